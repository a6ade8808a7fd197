load("//bazel:cc.bzl", "stfd_library", "stfd_test")

# What checks, generates and stores code without running a compiler.
stfd_library(
    name = "code",
    srcs = [
        "diagnostics.cc",
        "fields.cc",
        "files.cc",
        "generated_sources.cc",
        "images.cc",
        "includes.cc",
        "kept_files.cc",
        "module_store.cc",
        "scratch_folder.cc",
        "source_unit.cc",
    ],
    hdrs = [
        "diagnostics.h",
        "fields.h",
        "files.h",
        "generated_sources.h",
        "images.h",
        "includes.h",
        "kept_files.h",
        "module_store.h",
        "scratch_folder.h",
        "source_unit.h",
    ],
    visibility = ["//tests/fuzz:__pkg__"],
    deps = [
        "//daemon/ops",
        "//daemon/ops/algorithms",
        "//posix",
    ],
)

stfd_library(
    name = "compile",
    srcs = [
        "code_store.cc",
        "compiler.cc",
        "compiler_process.cc",
        "file_broker.cc",
        "file_broker.h",
        "host_files.cc",
        "host_files.h",
        "landlock.cc",
        "landlock.h",
        "notified_calls.cc",
        "notified_calls.h",
        "nvrtc.cc",
        "nvrtc.h",
        "sandbox.cc",
        "syscall_filter.cc",
        "syscall_filter.h",
        "toolchain.cc",
        "trapped_opens.cc",
        "trapped_opens.h",
    ],
    hdrs = [
        "code_store.h",
        "compiler.h",
        "compiler_process.h",
        "sandbox.h",
        "toolchain.h",
    ],
    visibility = [
        "//daemon:__pkg__",
        "//daemon/front:__pkg__",
    ],
    deps = [
        ":code",
        "//daemon/base:subprocess",
        "//daemon/base:worker_pool",
        "//daemon/ops",
        "//daemon/ops/algorithms",
        "//daemon/ops/algorithms:precompiled",
        "//posix",
        "@stfd_env//:cuda_headers",
    ],
)

stfd_test(
    name = "compile_test",
    srcs = [
        "code_store_test.cc",
        "module_store_test.cc",
        "sandbox_test.cc",
        "source_unit_test.cc",
        "test_folder.h",
    ],
    data = ["//daemon:stfd"],
    deps = [
        ":compile",
        "//daemon/base:testing",
        "//daemon/ops/algorithms",
    ],
)

load("//bazel:cc.bzl", "stfd_library", "stfd_test")

stfd_library(
    name = "compile",
    srcs = [
        "code_store.cc",
        "compiler.cc",
        "compiler_process.cc",
        "diagnostics.cc",
        "fields.cc",
        "fields.h",
        "files.cc",
        "generated_sources.cc",
        "images.cc",
        "includes.cc",
        "module_store.cc",
        "nvrtc.cc",
        "nvrtc.h",
        "scratch_folder.cc",
        "source_unit.cc",
        "toolchain.cc",
    ],
    hdrs = [
        "code_store.h",
        "compiler.h",
        "compiler_process.h",
        "diagnostics.h",
        "files.h",
        "generated_sources.h",
        "images.h",
        "includes.h",
        "module_store.h",
        "scratch_folder.h",
        "source_unit.h",
        "toolchain.h",
    ],
    visibility = [
        "//daemon:__pkg__",
        "//daemon/front:__pkg__",
    ],
    deps = [
        "//daemon/base:subprocess",
        "//daemon/base:worker_pool",
        "//daemon/ops",
        "//daemon/ops/algorithms",
        "//daemon/ops/algorithms:precompiled",
        "@env//:cuda_headers",
    ],
)

stfd_test(
    name = "compile_test",
    srcs = [
        "code_store_test.cc",
        "module_store_test.cc",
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

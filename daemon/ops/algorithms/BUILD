load("@stfd_env//:paths.bzl", "PREFIX")
load("//bazel:cc.bzl", "embedded_file", "stfd_binary", "stfd_library", "stfd_test")
load(":precompile.bzl", "precompiled_records")

_USERS = [
    "//bench:__subpackages__",
    "//daemon:__subpackages__",
]

genrule(
    name = "kernel_archive",
    srcs = glob(["kernels/**"]),
    outs = ["kernels.archive"],
    cmd = r"for file in $(SRCS); do printf '%s\0' $$file; cat $$file; printf '\0'; done >$@",
)

embedded_file(
    name = "kernel_files",
    src = "kernels.archive",
    function = "stfd::algorithms::KernelFiles",
)

stfd_library(
    name = "algorithms",
    srcs = [
        "algorithms.cc",
        "client_function.cc",
        "generator.cc",
        "kernel_text.cc",
        "kernel_text.h",
        "recipes.cc",
        "scan_tuning.cc",
        "variant.cc",
    ],
    hdrs = [
        "algorithms.h",
        "client_function.h",
        "generator.h",
        "kernels/contract.h",
        "recipes.h",
        "scan_tuning.h",
        "variant.h",
    ],
    textual_hdrs = ["scan_by_key_table.inc"],
    visibility = _USERS,
    deps = [
        ":kernel_files",
        "//daemon/ir",
        "//daemon/ops:prelude",
    ],
)

stfd_library(
    name = "offline_compiler",
    srcs = ["offline/compiler.cc"],
    hdrs = ["offline/compiler.h"],
    local_defines = [r"STFD_ENVIRONMENT=\"%s\"" % PREFIX],
    visibility = ["//bench/tuning:__pkg__"],
    deps = ["@stfd_env//:cuda_headers"],
)

stfd_binary(
    name = "compile_image",
    srcs = ["offline/compile_image.cc"],
    deps = [":offline_compiler"],
)

stfd_binary(
    name = "write_source",
    srcs = ["offline/write_source.cc"],
    deps = [":algorithms"],
)

# Sums and sorts. Each also serves the other types that get the same source.
precompiled_records(
    name = "precompiled.records",
    compute_capabilities = [
        80,
        90,
    ],
    variants = [
        ("reduce", "none", "float32"),
        ("scan", "none", "float32"),
        ("scan", "none", "int32"),
        ("scan_by_key", "int32", "float32"),
        ("scan_by_key", "int32", "int32"),
        ("scan_by_key", "int64", "float64"),
        ("scan_by_key", "int64", "int64"),
        ("sort", "int32", "int32"),
        ("sort", "int32", "none"),
    ],
)

embedded_file(
    name = "precompiled_records_data",
    src = "precompiled.records",
    function = "stfd::algorithms::PrecompiledRecords",
)

stfd_library(
    name = "precompiled",
    srcs = ["precompiled.cc"],
    hdrs = ["precompiled.h"],
    visibility = _USERS,
    deps = [":precompiled_records_data"],
)

stfd_test(
    name = "algorithms_test",
    srcs = ["algorithms_test.cc"],
    local_defines = select({
        "//bazel:sanitizer": ["STFD_SANITIZER"],
        "//conditions:default": [],
    }),
    deps = [
        ":algorithms",
        ":offline_compiler",
        ":precompiled",
    ],
)

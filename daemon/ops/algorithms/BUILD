load("//bazel:cc.bzl", "embedded_file", "stfd_library")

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
    name = "precompiled",
    srcs = ["precompiled.cc"],
    hdrs = ["precompiled.h"],
    visibility = _USERS,
)

load("//bazel:cc.bzl", "stfd_library")

stfd_library(
    name = "prelude",
    srcs = ["prelude.cc"],
    hdrs = ["prelude.h"],
    visibility = ["//daemon/ops:__subpackages__"],
)

stfd_library(
    name = "ops",
    srcs = [
        "checks.cc",
        "library_checks.cc",
        "library_checks.h",
        "source.cc",
    ],
    hdrs = [
        "checks.h",
        "source.h",
    ],
    visibility = [
        "//daemon/compile:__pkg__",
        "//daemon/stf/fusion:__pkg__",
    ],
    deps = [
        ":prelude",
        "//daemon/ir",
    ],
)

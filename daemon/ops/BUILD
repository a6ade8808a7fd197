load("//bazel:cc.bzl", "stfd_library")

stfd_library(
    name = "ops",
    srcs = [
        "checks.cc",
        "prelude.cc",
        "source.cc",
    ],
    hdrs = [
        "checks.h",
        "source.h",
    ],
    visibility = ["//daemon/compile:__pkg__"],
    deps = ["//daemon/ir"],
)

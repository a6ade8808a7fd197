load("//bazel:cc.bzl", "stfd_library")

stfd_library(
    name = "device",
    srcs = ["footprint.cc"],
    hdrs = [
        "device.h",
        "footprint.h",
    ],
    visibility = [
        "//daemon:__pkg__",
        "//daemon/device:__subpackages__",
        "//daemon/engine:__pkg__",
    ],
    deps = ["//daemon/ir"],
)

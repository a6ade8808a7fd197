load("//bazel:cc.bzl", "stfd_library")

stfd_library(
    name = "testing",
    testonly = True,
    srcs = [
        "fake_front.cc",
        "watched_device.cc",
    ],
    hdrs = [
        "fake_front.h",
        "watched_device.h",
    ],
    visibility = ["//daemon/engine:__pkg__"],
    deps = [
        "//daemon/channel",
        "//daemon/device/host",
        "//daemon/engine",
    ],
)

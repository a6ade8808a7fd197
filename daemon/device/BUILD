load("//bazel:cc.bzl", "stfd_library", "stfd_test")

stfd_library(
    name = "device",
    srcs = [
        "footprint.cc",
        "profiler.cc",
    ],
    hdrs = [
        "device.h",
        "footprint.h",
        "profiler.h",
    ],
    visibility = [
        "//daemon:__pkg__",
        "//daemon/device:__subpackages__",
        "//daemon/engine:__pkg__",
        "//daemon/front:__pkg__",
    ],
    deps = [
        "//daemon/ir",
        "//posix",
        "@env//:nvtx",
    ],
)

# What both back ends use.
stfd_library(
    name = "support",
    srcs = [
        "selection.cc",
        "shared_object.cc",
    ],
    hdrs = [
        "patching.h",
        "selection.h",
        "shared_object.h",
    ],
    linkopts = ["-ldl"],
    visibility = ["//daemon/device:__subpackages__"],
    deps = [
        ":device",
        "//posix",
    ],
)

stfd_test(
    name = "device_test",
    size = "small",
    srcs = ["device_test.cc"],
    tags = ["tsan"],
    deps = [
        ":device",
        ":support",
        "//daemon/base:testing",
        "//daemon/device/cuda",
        "//daemon/device/host",
        "//daemon/device/testing",
    ],
)

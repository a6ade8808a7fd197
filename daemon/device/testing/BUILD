load("//bazel:cc.bzl", "stfd_library")

stfd_library(
    name = "testing",
    testonly = True,
    srcs = [
        "nvtx_recorder.cc",
        "test_machine.cc",
    ],
    hdrs = [
        "nvtx_recorder.h",
        "test_machine.h",
    ],
    visibility = ["//daemon/device:__pkg__"],
    deps = [
        "//daemon/device",
        "//posix",
        "@env//:nvtx",
    ],
)

load("//bazel:cc.bzl", "stfd_library")

stfd_library(
    name = "testing",
    testonly = True,
    srcs = [
        "algebra_case.cc",
        "nvtx_recorder.cc",
        "test_machine.cc",
    ],
    hdrs = [
        "algebra_case.h",
        "backend_fixture.h",
        "nvtx_recorder.h",
        "test_machine.h",
    ],
    visibility = ["//daemon/device:__pkg__"],
    deps = [
        "//daemon/base:testing",
        "//daemon/device",
        "//posix",
        "@env//:gtest",
        "@env//:nvtx",
    ],
)

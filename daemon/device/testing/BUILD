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
        "//daemon/device:support",
        "//posix",
        "@stfd_env//:gtest",
        "@stfd_env//:nvtx",
    ],
)

# The test's end of :faulty.
stfd_library(
    name = "fault_injector",
    testonly = True,
    srcs = ["fault_injector.cc"],
    hdrs = ["fault_injector.h"],
    visibility = [
        "//daemon/device:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//posix"],
)

stfd_library(
    name = "faulty",
    testonly = True,
    srcs = ["faulty.cc"],
    hdrs = ["faulty.h"],
    visibility = [
        "//daemon/device:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":fault_injector",
        "//daemon/device",
    ],
)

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
        "priorities.h",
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
        "@stfd_env//:nvtx",
    ],
)

# What both back ends use.
stfd_library(
    name = "support",
    srcs = [
        "host_algebra.cc",
        "matrix_problem.cc",
        "openblas.h",
        "selection.cc",
        "shared_library.cc",
        "shared_object.cc",
    ],
    hdrs = [
        "host_algebra.h",
        "matrix_problem.h",
        "patching.h",
        "selection.h",
        "shared_library.h",
        "shared_object.h",
    ],
    linkopts = ["-ldl"],
    visibility = ["//daemon/device:__subpackages__"],
    deps = [
        ":device",
        "//posix",
        "@stfd_env//:openblas_headers",
    ],
)

stfd_test(
    name = "device_test",
    size = "small",
    srcs = [
        "device_test.cc",
        "faulty_test.cc",
        "linear_algebra_test.cc",
        "memory_test.cc",
        "priority_test.cc",
        "start_order_test.cc",
    ],
    tags = ["tsan"],
    deps = [
        ":device",
        ":support",
        "//daemon/base:testing",
        "//daemon/device/cuda",
        "//daemon/device/cuda:start_order",
        "//daemon/device/host",
        "//daemon/device/testing",
        "//daemon/device/testing:fault_injector",
        "//daemon/device/testing:faulty",
    ],
)

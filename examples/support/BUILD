load("//bazel:cc.bzl", "stfd_library")

# For the demo, the tests and the benchmarks.
stfd_library(
    name = "private_daemon",
    srcs = [
        "child.cc",
        "private_daemon.cc",
    ],
    hdrs = [
        "child.h",
        "private_daemon.h",
    ],
    data = [
        "//client/stfctl",
        "//daemon:stfd",
    ],
    visibility = ["//:__subpackages__"],
    deps = ["//posix"],
)

load("//bazel:cc.bzl", "stfd_binary", "stfd_library", "stfd_test")

stfd_library(
    name = "call_counter",
    testonly = True,
    srcs = ["call_counter.cc"],
    hdrs = ["call_counter.h"],
    alwayslink = True,
)

stfd_binary(
    name = "call_counter.so",
    testonly = True,
    linkshared = True,
    deps = [":call_counter"],
)

stfd_test(
    name = "launch_path_test",
    srcs = ["launch_path_test.cc"],
    data = [":call_counter.so"],
    deps = [
        ":call_counter",
        "//client/cpp:admin",
        "//tests/support",
    ],
)

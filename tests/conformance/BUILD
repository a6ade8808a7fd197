load("//bazel:cc.bzl", "stfd_binary", "stfd_library", "stfd_test")

stfd_library(
    name = "fixtures",
    testonly = True,
    hdrs = ["conformance.h"],
    visibility = ["//tests/conformance/library:__pkg__"],
    deps = ["//tests/support"],
)

stfd_binary(
    name = "doomed_client",
    testonly = True,
    srcs = ["doomed_client.cc"],
    deps = ["//client/cpp:stfd"],
)

# What every back end must do, seen through the public client.
stfd_test(
    name = "conformance_test",
    timeout = "long",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["doomed_client.cc"],
    ),
    data = [":doomed_client"],
    visibility = ["//:__subpackages__"],
    deps = [
        "//client/cpp:admin",
        "//client/cpp:stfd",
        "//examples/support:private_daemon",
        "//posix",
        "//tests/support",
    ],
)

load("//bazel:cc.bzl", "stfd_test")

# What every back end must do, seen through the public client.
stfd_test(
    name = "conformance_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//:__subpackages__"],
    deps = [
        "//client/cpp:admin",
        "//client/cpp:stfd",
        "//posix",
        "//tests/support",
    ],
)

load("//bazel:cc.bzl", "stfd_test")

# What library tasks must do on every back end, against references that share no code with them.
stfd_test(
    name = "library_test",
    timeout = "long",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//:__subpackages__"],
    deps = [
        "//client/cpp:stfd",
        "//tests/conformance:fixtures",
        "//tests/support",
    ],
)

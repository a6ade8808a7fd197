load("//bazel:cc.bzl", "stfd_binary")

stfd_binary(
    name = "soak",
    srcs = [
        "census.cc",
        "census.h",
        "checked_client.cc",
        "checked_client.h",
        "crowd.cc",
        "crowd.h",
        "main.cc",
    ],
    deps = [
        "//client/cpp:admin",
        "//client/cpp:stfd",
        "//examples/support:private_daemon",
        "@stfd_env//:cli11",
        "@stfd_env//:cudart",
    ],
)

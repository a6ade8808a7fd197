load("//bazel:cc.bzl", "stfd_library")

stfd_library(
    name = "support",
    testonly = True,
    srcs = [
        "checks.cc",
        "fixture.cc",
        "rendezvous.cc",
        "test_daemon.cc",
    ],
    hdrs = [
        "checks.h",
        "fixture.h",
        "rendezvous.h",
        "shared_memory.h",
        "test_daemon.h",
        "work.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//client/cpp:admin",
        "//client/cpp:stfd",
        "//examples/support:private_daemon",
        "//posix",
        "@env//:gtest",
    ],
)

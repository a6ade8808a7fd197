load("//bazel:cc.bzl", "stfd_binary", "stfd_library")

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
        "shifting.h",
        "state_folder.h",
        "test_daemon.h",
        "work.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//client/cpp:admin",
        "//client/cpp:stfd",
        "//examples/support:private_daemon",
        "//posix",
        "@stfd_env//:gtest",
    ],
)

# The daemon, with back ends that fail, stall and die when a test says so.
stfd_binary(
    name = "stfd_faulty",
    testonly = True,
    srcs = ["stfd_faulty.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//daemon:run",
        "//daemon/device/cuda",
        "//daemon/device/host",
        "//daemon/device/testing:faulty",
    ],
)

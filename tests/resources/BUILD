load("//bazel:cc.bzl", "stfd_test")

# The memory resources. The tests in gpu_test.cc are skipped where there is no GPU.
stfd_test(
    name = "resources_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        "//client/cpp:memory_resource",
        "//tests/gpu:slow_fill",
        "//tests/support",
        "@stfd_env//:cudart",
    ],
)

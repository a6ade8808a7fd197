load("//bazel:cc.bzl", "stfd_binary", "stfd_test")

stfd_binary(
    name = "worker",
    testonly = True,
    srcs = ["worker.cc"],
    deps = ["//client/cpp:stfd"],
)

stfd_binary(
    name = "forking_client",
    testonly = True,
    srcs = ["forking_client.cc"],
    deps = ["//client/cpp:stfd"],
)

stfd_binary(
    name = "nvtx_logger.so",
    testonly = True,
    srcs = ["nvtx_logger.cc"],
    linkshared = True,
    deps = ["@env//:nvtx"],
)

stfd_test(
    name = "integration_test",
    timeout = "long",
    srcs = [
        "clients_test.cc",
        "compiler_test.cc",
        "daemon_test.cc",
        "fixture.cc",
        "fixture.h",
        "fork_test.cc",
        "library_test.cc",
        "limits_test.cc",
        "model_test.cc",
        "mutation_test.cc",
        "protocol_test.cc",
        "raw_session.cc",
        "raw_session.h",
        "ring_test.cc",
        "stfctl_test.cc",
        "users_test.cc",
    ],
    data = [
        ":forking_client",
        ":nvtx_logger.so",
        ":worker",
    ],
    deps = [
        "//client/cpp:admin",
        "//examples/support:private_daemon",
        "//posix",
        "//proto:layouts",
        "//proto:services",
        "@env//:json",
    ],
)

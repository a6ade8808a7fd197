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
    visibility = ["//tests/recovery:__pkg__"],
    deps = ["//client/cpp:stfd"],
)

stfd_binary(
    name = "nvtx_logger.so",
    testonly = True,
    srcs = ["nvtx_logger.cc"],
    linkshared = True,
    deps = ["@stfd_env//:nvtx"],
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
        "rpc_stream_test.cc",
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
        "//client/cpp:rpc_stream",
        "//examples/support:private_daemon",
        "//posix",
        "//proto:layouts",
        "//proto:services",
        "@stfd_env//:json",
    ],
)

# Apart from the rest, because these go through the client library.
stfd_test(
    name = "ledger_test",
    timeout = "long",
    srcs = [
        "failures_test.cc",
        "fairness_test.cc",
        "ledger_fixture.cc",
        "ledger_fixture.h",
        "quotas_test.cc",
        "//tests/recovery:acting_as.h",
    ],
    deps = [
        "//client/cpp:admin",
        "//client/cpp:stfd",
        "//examples/support:private_daemon",
        "//tests/support",
    ],
)

load("//bazel:cc.bzl", "stfd_binary", "stfd_test")

package(default_visibility = ["//:__pkg__"])

EXAMPLES = [
    "axpy",
    "cholesky",
    "conjugate_gradient",
    "halo_exchange",
    "heat",
    "mlp",
    "own_kernel",
    "pagerank",
    "running_total",
]

[stfd_binary(
    name = name,
    srcs = [name + ".cc"],
    deps = ["//client/cpp:stfd"] + (["@stfd_env//:cudart"] if name == "own_kernel" else []),
) for name in EXAMPLES]

stfd_binary(
    name = "consumer",
    srcs = [
        "batches.h",
        "consumer.cc",
    ],
    deps = ["//client/cpp:stfd"],
)

stfd_binary(
    name = "producer",
    srcs = [
        "batches.h",
        "producer.cc",
    ],
    data = [":consumer"],
    deps = [
        "//client/cpp:stfd",
        "//examples/support:private_daemon",
    ],
)

stfd_binary(
    name = "demo_client",
    srcs = ["demo_client.cc"],
    deps = [
        "//client/cpp:stfd",
        "@stfd_env//:cudart",
    ],
)

stfd_binary(
    name = "demo",
    srcs = ["demo.cc"],
    data = [":demo_client"],
    deps = [
        "//client/cpp:admin",
        "//examples/support:private_daemon",
    ],
)

stfd_test(
    name = "examples_test",
    srcs = ["examples_test.cc"],
    data = EXAMPLES + [
        ":demo",
        ":producer",
    ],
    deps = [
        "//client/cpp:admin",
        "//examples/support:private_daemon",
    ],
)

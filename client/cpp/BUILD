load("//bazel:cc.bzl", "stfd_library")

package(default_visibility = ["//:__subpackages__"])

stfd_library(
    name = "headers",
    hdrs = glob(["include/stfd/*.h"]),
    includes = ["include"],
)

# Reaching the daemon's socket.
stfd_library(
    name = "dial",
    srcs = [
        "descriptors.cc",
        "dial.cc",
    ],
    hdrs = [
        "descriptors.h",
        "dial.h",
    ],
    deps = [
        ":headers",
        "//posix",
        "//proto:layouts",
        "//proto:services",
    ],
)

stfd_library(
    name = "admin",
    srcs = ["admin.cc"],
    hdrs = ["admin.h"],
    deps = [":dial"],
)

stfd_library(
    name = "stfd",
    srcs = [
        "array.cc",
        "call.cc",
        "callback_thread.cc",
        "callback_thread.h",
        "client.cc",
        "connection.cc",
        "connection.h",
        "cuda_driver.cc",
        "cuda_driver.h",
        "fence.cc",
        "future.cc",
        "graph.cc",
        "graph_builder.cc",
        "graph_builder.h",
        "handle.h",
        "launch.h",
        "pending.h",
        "prepared.cc",
        "prepared.h",
        "ring_client.cc",
        "ring_client.h",
        "rpc_stream.cc",
        "rpc_stream.h",
        "slots.cc",
        "stream_order.cc",
        "stream_order.h",
        "types.cc",
        "view.cc",
        "wire.cc",
        "wire.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":dial",
        ":headers",
        "//proto:arena",
        "@env//:cuda_headers",
    ],
)

load("//bazel:cc.bzl", "stfd_library", "stfd_test")

package(default_visibility = ["//:__subpackages__"])

stfd_library(
    name = "headers",
    hdrs = glob(
        ["include/stfd/*.h"],
        exclude = ["include/stfd/memory_resource.h"],
    ),
    includes = ["include"],
)

# Reaching the daemon's socket.
stfd_library(
    name = "dial",
    srcs = [
        "descriptors.cc",
        "dial.cc",
        "fork_guard.cc",
    ],
    hdrs = [
        "descriptors.h",
        "dial.h",
        "fork_guard.h",
    ],
    deps = [
        ":headers",
        "//posix",
        "//proto:layouts",
    ],
)

# For the tools. The client itself does without gRPC's library.
stfd_library(
    name = "grpc_channel",
    srcs = ["grpc_channel.cc"],
    hdrs = ["grpc_channel.h"],
    deps = [
        ":dial",
        "//proto:services",
    ],
)

stfd_library(
    name = "rpc_stream",
    srcs = [
        "http2_call.cc",
        "rpc_stream.cc",
    ],
    hdrs = [
        "http2_call.h",
        "rpc_stream.h",
    ],
    deps = [
        ":dial",
        "//proto:messages",
        "@stfd_env//:nghttp2",
    ],
)

stfd_library(
    name = "admin",
    srcs = ["admin.cc"],
    hdrs = ["admin.h"],
    deps = [":grpc_channel"],
)

stfd_library(
    name = "cuda_api",
    srcs = ["cuda_api.cc"],
    hdrs = ["cuda_api.h"],
    deps = [
        ":headers",
        "//posix:gpu_uuid",
        "@stfd_env//:cuda_headers",
    ],
)

# What lets threads share a ring without a lock.
stfd_library(
    name = "numbering",
    srcs = ["numbering.cc"],
    hdrs = [
        "completion_table.h",
        "numbering.h",
        "pending.h",
    ],
    deps = [
        ":headers",
        "//proto:layouts",
        "//proto:messages",
    ],
)

stfd_test(
    name = "numbering_test",
    srcs = ["numbering_test.cc"],
    tags = ["tsan"],
    deps = [":numbering"],
)

stfd_library(
    name = "make_way",
    srcs = ["make_way.cc"],
    hdrs = ["make_way.h"],
    deps = ["//proto:layouts"],
)

stfd_test(
    name = "make_way_test",
    size = "small",
    srcs = ["make_way_test.cc"],
    linkopts = ["-pthread"],
    deps = [":make_way"],
)

stfd_library(
    name = "stfd",
    srcs = [
        "algorithms.cc",
        "array.cc",
        "call.cc",
        "callback_thread.cc",
        "callback_thread.h",
        "client.cc",
        "connection.cc",
        "connection.h",
        "cuda_driver.cc",
        "cuda_driver.h",
        "cuda_memory.cc",
        "cuda_memory.h",
        "fence.cc",
        "future.cc",
        "graph.cc",
        "graph_builder.cc",
        "graph_builder.h",
        "handle.h",
        "heap.cc",
        "heap.h",
        "launch.h",
        "library_task.cc",
        "library_task.h",
        "linear_algebra.cc",
        "mapped_allocations.cc",
        "mapped_allocations.h",
        "prepared.cc",
        "prepared.h",
        "raw_resource.cc",
        "ring_client.cc",
        "ring_client.h",
        "slots.cc",
        "stream_mark.cc",
        "stream_mark.h",
        "stream_order.cc",
        "stream_order.h",
        "types.cc",
        "unobserved_errors.cc",
        "unobserved_errors.h",
        "view.cc",
        "wire.cc",
        "wire.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":cuda_api",
        ":dial",
        ":headers",
        ":make_way",
        ":numbering",
        ":rpc_stream",
        "//posix:gpu_uuid",
        "//proto:arena",
    ],
    alwayslink = True,
)

# Optional, because it needs CCCL and the CUDA headers.
stfd_library(
    name = "memory_resource",
    hdrs = ["include/stfd/memory_resource.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":stfd",
        "@stfd_env//:libcudacxx",
    ],
)

stfd_test(
    name = "building_test",
    size = "small",
    srcs = ["building_test.cc"],
    deps = [
        ":stfd",
        "//posix:gpu_uuid",
    ],
)

# What packages install.
cc_binary(
    name = "libstfd.so.0",
    additional_linker_inputs = ["exports.map"],
    linkopts = [
        "-Wl,--version-script=$(location exports.map)",
        "-Wl,-soname,libstfd.so.0",
        "-Wl,-z,defs",
    ],
    linkshared = True,
    deps = [":stfd"],
)

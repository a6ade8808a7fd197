load("//bazel:cc.bzl", "stfd_library")

stfd_library(
    name = "cuda",
    srcs = [
        "backend.cc",
        "driver.cc",
        "driver.h",
        "graph.cc",
        "graph.h",
        "memory.cc",
        "memory.h",
        "module.cc",
        "module.h",
        "node_params.cc",
        "node_params.h",
        "queue.cc",
        "queue.h",
        "transfers.cc",
        "transfers.h",
    ],
    hdrs = ["backend.h"],
    visibility = ["//daemon:__pkg__"],
    deps = [
        "//daemon/device",
        "@env//:cuda_headers",
    ],
)

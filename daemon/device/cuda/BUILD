load("//bazel:cc.bzl", "embedded_file", "stfd_library")
load("//bazel:cuda.bzl", "EVERY_GPU", "cuda_image")

stfd_library(
    name = "cuda",
    srcs = [
        "backend.cc",
        "builtin_arguments.h",
        "builtins.cc",
        "builtins.h",
        "driver.cc",
        "driver.h",
        "executable.h",
        "gpus.cc",
        "gpus.h",
        "graph.cc",
        "graph.h",
        "host_tasks.cc",
        "host_tasks.h",
        "issuer.cc",
        "issuer.h",
        "memory.cc",
        "memory.h",
        "module.cc",
        "module.h",
        "node_params.cc",
        "node_params.h",
        "queue.cc",
        "queue.h",
        "resources.h",
        "split_graph.cc",
        "split_graph.h",
        "stream_pool.cc",
        "stream_pool.h",
        "transfers.cc",
        "transfers.h",
        "unrolled_body.cc",
        "unrolled_body.h",
    ],
    hdrs = ["backend.h"],
    visibility = [
        "//daemon:__pkg__",
        "//daemon/device:__pkg__",
    ],
    deps = [
        ":builtins_image",
        "//daemon/base:worker_pool",
        "//daemon/device",
        "//daemon/device:support",
        "//posix",
        "@env//:cuda_headers",
        "@env//:spdlog",
    ],
)

cuda_image(
    name = "builtins.fatbin",
    src = "builtins.cu",
    hdrs = ["builtin_arguments.h"],
    architecture = EVERY_GPU,
    kind = "fatbin",
)

embedded_file(
    name = "builtins_image",
    src = "builtins.fatbin",
    function = "stfd::cuda::BuiltinsImage",
)

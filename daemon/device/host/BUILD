load("//bazel:cc.bzl", "stfd_library")

stfd_library(
    name = "host",
    srcs = [
        "backend.cc",
        "module.cc",
        "module.h",
        "queue.cc",
        "queue.h",
    ],
    hdrs = ["backend.h"],
    linkopts = ["-ldl"],
    visibility = [
        "//daemon:__pkg__",
        "//daemon/engine/testing:__pkg__",
    ],
    deps = [
        "//daemon/base:worker_pool",
        "//daemon/device",
        "//posix",
    ],
)

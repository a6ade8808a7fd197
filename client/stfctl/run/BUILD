load("//bazel:cc.bzl", "stfd_library")

stfd_library(
    name = "run",
    srcs = [
        "extents.cc",
        "extents.h",
        "files.h",
        "graph_file.cc",
        "graph_file.h",
        "npy.cc",
        "npy.h",
        "runner.cc",
    ],
    hdrs = ["runner.h"],
    visibility = ["//client/stfctl:__pkg__"],
    deps = [
        "//client/cpp:grpc_channel",
        "//posix:spelling",
    ],
)

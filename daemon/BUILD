load("//bazel:cc.bzl", "stfd_binary", "stfd_library")
load("//bazel:cuda.bzl", "shipped_headers")

# What source text can include. The daemon finds bazel-bin/daemon/include beside itself.
shipped_headers(name = "include")

stfd_binary(
    name = "stfd",
    srcs = ["main.cc"],
    data = [":include"],
    visibility = ["//visibility:public"],
    deps = [
        ":run",
        "//daemon/device/cuda",
        "//daemon/device/host",
    ],
)

stfd_library(
    name = "run",
    srcs = ["run.cc"],
    hdrs = ["run.h"],
    visibility = ["//tests/support:__pkg__"],
    deps = [
        "//daemon/compile",
        "//daemon/config",
        "//daemon/engine",
        "//daemon/front",
        "@stfd_env//:spdlog",
    ],
)

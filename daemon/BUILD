load("//bazel:cc.bzl", "stfd_binary")

stfd_binary(
    name = "stfd",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        "//daemon/compile",
        "//daemon/device/cuda",
        "//daemon/device/host",
        "//daemon/engine",
        "//daemon/front",
        "@env//:cli11",
        "@env//:spdlog",
    ],
)

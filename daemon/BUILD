load("//bazel:cc.bzl", "stfd_binary")
load("//bazel:cuda.bzl", "shipped_headers")

# What source text can include. The daemon finds bazel-bin/daemon/include beside itself.
shipped_headers(name = "include")

stfd_binary(
    name = "stfd",
    srcs = ["main.cc"],
    data = [":include"],
    visibility = ["//visibility:public"],
    deps = [
        "//daemon/compile",
        "//daemon/device/cuda",
        "//daemon/device/host",
        "//daemon/engine",
        "//daemon/front",
        "//posix:quantity",
        "@env//:cli11",
        "@env//:spdlog",
    ],
)

load("//bazel:cc.bzl", "stfd_binary")

package(default_visibility = ["//bench:__pkg__"])

# Two programs that compute one result and print it. Each links only what it needs.
stfd_binary(
    name = "with_cuda",
    srcs = ["with_cuda.cc"],
    deps = [
        "//bench:cuda_owners",
        "//bench:kernels",
    ],
)

stfd_binary(
    name = "with_stfd",
    srcs = ["with_stfd.cc"],
    deps = ["//client/cpp:stfd"],
)

load("//bazel:cc.bzl", "stfd_binary", "stfd_library", "stfd_test")
load("//bazel:cuda.bzl", "cuda_image", "cuda_library")

cuda_image(
    name = "kernels.fatbin",
    src = "kernels.cu",
    kind = "fatbin",
)

cuda_image(
    name = "axpy.fatbin",
    src = "axpy.cu",
    kind = "fatbin",
)

cuda_image(
    name = "axpy.ptx",
    src = "axpy.cu",
    architecture = "compute_80",
    kind = "ptx",
)

cuda_image(
    name = "axpy_sm_80.cubin",
    src = "axpy.cu",
    architecture = "sm_80",
    kind = "cubin",
)

cuda_image(
    name = "axpy_sm_90.cubin",
    src = "axpy.cu",
    architecture = "sm_90",
    kind = "cubin",
)

# Among the built files, where the test looks for its data.
genrule(
    name = "axpy_source",
    srcs = ["axpy.cu"],
    outs = ["axpy.source"],
    cmd = "cp $< $@",
)

cuda_library(
    name = "slow_fill",
    src = "slow_fill.cu",
    hdrs = ["slow_fill.h"],
    visibility = ["//tests/resources:__pkg__"],
)

stfd_binary(
    name = "stalled_client",
    srcs = ["stalled_client.cc"],
    deps = [
        "//client/cpp:stfd",
        "@stfd_env//:cudart",
    ],
)

stfd_library(
    name = "fixtures",
    testonly = True,
    srcs = ["device_memory.cc"],
    hdrs = [
        "device_memory.h",
        "gpu.h",
        "side_stream.h",
    ],
    data = ["kernels.fatbin"],
    visibility = ["//tests/recovery:__pkg__"],
    deps = [
        "//client/cpp:stfd",
        "//posix",
        "//tests/support",
        "@stfd_env//:cudart",
    ],
)

# What only CUDA can do. Its tests are skipped where there is no GPU.
stfd_test(
    name = "gpu_test",
    srcs = glob(["*_test.cc"]),
    data = [
        "axpy.fatbin",
        "axpy.ptx",
        "axpy.source",
        "axpy_sm_80.cubin",
        "axpy_sm_90.cubin",
        ":stalled_client",
    ],
    visibility = ["//:__subpackages__"],
    deps = [
        ":fixtures",
        ":slow_fill",
        "//client/cpp:admin",
        "//client/cpp:stfd",
        "//examples/support:private_daemon",
        "//posix",
        "//tests/support",
        "@stfd_env//:cudart",
    ],
)

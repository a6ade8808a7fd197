load("//bazel:cc.bzl", "stfd_library")

stfd_library(
    name = "compile",
    srcs = [
        "code_store.cc",
        "compiler.cc",
        "compiler_process.cc",
        "images.cc",
        "nvrtc.cc",
        "nvrtc.h",
    ],
    hdrs = [
        "code_store.h",
        "compiler.h",
        "compiler_process.h",
        "images.h",
    ],
    visibility = [
        "//daemon:__pkg__",
        "//daemon/front:__pkg__",
    ],
    deps = [
        "//daemon/base:subprocess",
        "//daemon/base:worker_pool",
        "//daemon/ops",
        "@env//:cuda_headers",
    ],
)

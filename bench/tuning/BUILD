load("//bazel:cc.bzl", "stfd_binary")

stfd_binary(
    name = "tune_scan_by_key",
    srcs = [
        "candidates.cc",
        "candidates.h",
        "main.cc",
        "table_file.cc",
        "table_file.h",
        "trial.cc",
        "trial.h",
    ],
    deps = [
        "//daemon/ops/algorithms",
        "//daemon/ops/algorithms:offline_compiler",
        "@stfd_env//:cli11",
        "@stfd_env//:cudart",
    ],
)

load("//bazel:cc.bzl", "stfd_library", "stfd_test")

stfd_library(
    name = "fusion",
    srcs = [
        "bundles.cc",
        "bundles.h",
        "fused_kernels.cc",
        "purity.cc",
        "rewriting.cc",
        "runs.cc",
        "runs.h",
        "situation.cc",
        "task_facts.cc",
        "wiring.cc",
        "wiring.h",
    ],
    hdrs = [
        "fused_kernels.h",
        "purity.h",
        "rewriting.h",
        "situation.h",
        "task_facts.h",
    ],
    visibility = ["//daemon/stf:__pkg__"],
    deps = [
        "//daemon/ops",
        "//daemon/stf",
    ],
)

stfd_test(
    name = "purity_test",
    srcs = ["purity_test.cc"],
    deps = [":fusion"],
)

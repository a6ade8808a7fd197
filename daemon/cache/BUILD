load("//bazel:cc.bzl", "stfd_library", "stfd_test")

stfd_library(
    name = "cache",
    srcs = [
        "graph_cache.cc",
        "miss_log.cc",
        "statistics.cc",
    ],
    hdrs = [
        "graph_cache.h",
        "miss_log.h",
        "statistics.h",
    ],
    visibility = ["//daemon/engine:__pkg__"],
    deps = ["//daemon/ir"],
)

stfd_test(
    name = "cache_test",
    srcs = ["cache_test.cc"],
    deps = [":cache"],
)

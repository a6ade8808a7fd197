load("//bazel:cc.bzl", "stfd_library", "stfd_test")

stfd_library(
    name = "engine",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "*_test.cc",
            "engine.h",
        ],
    ),
    hdrs = ["engine.h"],
    visibility = [
        "//daemon:__pkg__",
        "//daemon/engine/testing:__pkg__",
    ],
    deps = [
        "//daemon/base:heap_trimmer",
        "//daemon/base:worker_pool",
        "//daemon/cache",
        "//daemon/base:recycled",
        "//daemon/channel",
        "//daemon/device",
        "//daemon/quota",
        "//daemon/stf:planner",
    ],
)

stfd_test(
    name = "engine_test",
    srcs = ["engine_test.cc"],
    tags = ["tsan"],
    deps = ["//daemon/engine/testing"],
)

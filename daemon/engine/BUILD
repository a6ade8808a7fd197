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
            "crowd.h",
            "engine.h",
            "hurry.h",
        ],
    ),
    hdrs = [
        "crowd.h",
        "engine.h",
        "hurry.h",
    ],
    visibility = [
        "//daemon:__pkg__",
        "//daemon/engine/testing:__pkg__",
    ],
    deps = [
        "//daemon/base:heap_trimmer",
        "//daemon/base:recycled",
        "//daemon/base:side_thread",
        "//daemon/base:worker_pool",
        "//daemon/cache",
        "//daemon/channel",
        "//daemon/device",
        "//daemon/quota",
        "//daemon/stf:planner",
    ],
)

stfd_test(
    name = "engine_test",
    srcs = [
        "crowd_test.cc",
        "engine_test.cc",
        "hurry_test.cc",
    ],
    tags = ["tsan"],
    deps = ["//daemon/engine/testing"],
)

load("//bazel:cc.bzl", "stfd_library", "stfd_test")

package(default_visibility = [
    "//bench:__subpackages__",
    "//daemon:__subpackages__",
])

stfd_library(
    name = "base",
    srcs = [
        "digest.cc",
        "errors.cc",
        "text.cc",
    ],
    hdrs = [
        "clock.h",
        "digest.h",
        "errors.h",
        "lru_map.h",
        "text.h",
    ],
    deps = [
        "//posix:version",
        "@stfd_env//:absl",
        "@stfd_env//:utf8",
        "@stfd_env//:xxhash",
    ],
)

stfd_library(
    name = "worker_pool",
    srcs = ["worker_pool.cc"],
    hdrs = ["worker_pool.h"],
    linkopts = ["-pthread"],
    deps = ["@stfd_env//:absl"],
)

stfd_library(
    name = "side_thread",
    hdrs = ["side_thread.h"],
    linkopts = ["-pthread"],
    deps = [
        ":base",
        "//posix",
    ],
)

stfd_library(
    name = "recycled",
    hdrs = ["recycled.h"],
)

stfd_library(
    name = "heap_trimmer",
    srcs = ["heap_trimmer.cc"],
    hdrs = ["heap_trimmer.h"],
    linkopts = ["-pthread"],
)

stfd_library(
    name = "subprocess",
    srcs = ["subprocess.cc"],
    hdrs = ["subprocess.h"],
    deps = [
        ":base",
        "//posix",
    ],
)

stfd_library(
    name = "rate_limiter",
    hdrs = ["rate_limiter.h"],
    deps = [":base"],
)

stfd_library(
    name = "log",
    srcs = ["log.cc"],
    hdrs = ["log.h"],
    deps = [
        ":rate_limiter",
        "@stfd_env//:json",
        "@stfd_env//:spdlog",
    ],
)

stfd_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [
        ":base",
        "@stfd_env//:gtest",
    ],
)

stfd_test(
    name = "base_test",
    srcs = [
        "base_test.cc",
        "log_test.cc",
    ],
    deps = [
        ":base",
        ":log",
        ":subprocess",
        ":testing",
    ],
)

stfd_test(
    name = "side_thread_test",
    srcs = ["side_thread_test.cc"],
    tags = ["tsan"],
    deps = [":side_thread"],
)

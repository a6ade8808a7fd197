load("//bazel:cc.bzl", "stfd_library")

stfd_library(
    name = "front",
    srcs = [
        "domain.cc",
        "domain.h",
        "engine_process.cc",
        "engine_process.h",
        "front.cc",
        "listener.cc",
        "listener.h",
        "node.cc",
        "node.h",
        "programs.cc",
        "programs.h",
        "session.cc",
        "session.h",
        "statistics.cc",
        "statistics.h",
        "tickets.cc",
        "tickets.h",
        "user_server.cc",
        "user_server.h",
    ],
    hdrs = [
        "front.h",
        "options.h",
    ],
    visibility = ["//daemon:__pkg__"],
    deps = [
        "//daemon/base:subprocess",
        "//daemon/channel",
        "//daemon/compile",
        "//proto:services",
        "@env//:spdlog",
    ],
)

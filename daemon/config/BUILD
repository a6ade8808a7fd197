load("//bazel:cc.bzl", "stfd_library")

stfd_library(
    name = "config",
    srcs = [
        "config_file.cc",
        "config_file.h",
        "configuration.cc",
        "flag_values.h",
        "flags.cc",
        "flags.h",
        "neighbour_flags.cc",
    ],
    hdrs = [
        "configuration.h",
        "settings.h",
    ],
    visibility = ["//daemon:__pkg__"],
    deps = [
        "//daemon/front:options",
        "//posix:command_tree",
        "//posix:quantity",
        "//posix:spelling",
        "@stfd_env//:cli11",
        "@stfd_env//:toml",
    ],
)

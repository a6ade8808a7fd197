load("//bazel:cc.bzl", "stfd_binary", "stfd_library", "stfd_test")

stfd_library(
    name = "output",
    srcs = [
        "cache_report.cc",
        "clients.cc",
        "json.cc",
        "report.cc",
        "table.cc",
        "text.cc",
        "timeline.cc",
        "top.cc",
        "totals.cc",
    ],
    hdrs = [
        "cache_report.h",
        "cells.h",
        "clients.h",
        "json.h",
        "names.h",
        "report.h",
        "table.h",
        "text.h",
        "timeline.h",
        "top.h",
        "totals.h",
    ],
    deps = [
        "//proto:messages",
        "@stfd_env//:absl",
        "@stfd_env//:json",
    ],
)

stfd_binary(
    name = "stfctl",
    srcs = [
        "cache_commands.cc",
        "commands.h",
        "daemon_commands.cc",
        "doctor.cc",
        "doctor.h",
        "main.cc",
        "run_command.cc",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":output",
        "//client/cpp:admin",
        "//client/cpp:cuda_api",
        "//client/cpp:stfd",
        "//client/stfctl/run",
        "//posix:command_tree",
        "//posix:quantity",
        "//posix:version",
    ],
)

stfd_test(
    name = "output_test",
    size = "small",
    srcs = ["output_test.cc"],
    deps = [":output"],
)

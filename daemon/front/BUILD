load("//bazel:cc.bzl", "stfd_library", "stfd_test")
load("//bazel:proto.bzl", "proto_messages")

stfd_library(
    name = "front",
    srcs = [
        "accounts.cc",
        "accounts.h",
        "admin_service.cc",
        "admin_service.h",
        "caller.cc",
        "caller.h",
        "check_up.cc",
        "check_up.h",
        "connection_census.cc",
        "connection_census.h",
        "culprits.cc",
        "culprits.h",
        "custody.cc",
        "custody.h",
        "descriptor_budget.h",
        "domain.h",
        "engine_process.cc",
        "engine_process.h",
        "engine_reports.cc",
        "engine_reports.h",
        "front.cc",
        "grpc_log.cc",
        "grpc_log.h",
        "hardware.h",
        "hub.cc",
        "hub.h",
        "ids.cc",
        "ids.h",
        "inquest.cc",
        "inquest.h",
        "inquiries.cc",
        "inquiries.h",
        "listener.cc",
        "listener.h",
        "member.h",
        "metrics.cc",
        "metrics.h",
        "program_archive.cc",
        "program_archive.h",
        "programs.cc",
        "programs.h",
        "reflection.cc",
        "reflection.h",
        "restart_pace.h",
        "roster.cc",
        "roster.h",
        "running_launches.cc",
        "running_launches.h",
        "service_manager.cc",
        "service_manager.h",
        "session.cc",
        "session.h",
        "standing_pins.h",
        "supervisor.cc",
        "supervisor.h",
        "surroundings.cc",
        "surroundings.h",
        "throttle.cc",
        "throttle.h",
        "turns.cc",
        "turns.h",
        "unanswered_requests.h",
        "user_server.cc",
        "user_server.h",
        "watchdog.cc",
        "watchdog.h",
    ],
    hdrs = [
        "child_arguments.h",
        "front.h",
    ],
    visibility = ["//daemon:__pkg__"],
    deps = [
        ":kept_program",
        ":options",
        ":request_parser",
        ":standard_services",
        ":statistics",
        ":tickets",
        "//daemon/base:heap_trimmer",
        "//daemon/base:subprocess",
        "//daemon/calls",
        "//daemon/channel",
        "//daemon/compile",
        "//daemon/device",
        "//daemon/quota",
        "//proto:services",
        "@stfd_env//:prometheus",
        "@stfd_env//:spdlog",
    ],
)

stfd_library(
    name = "request_parser",
    srcs = [
        "request_census.cc",
        "request_parser.cc",
        "wire_reader.h",
    ],
    hdrs = [
        "front_limits.h",
        "request_census.h",
        "request_parser.h",
    ],
    visibility = ["//tests/fuzz:__pkg__"],
    deps = [
        "//daemon/channel",
        "@stfd_env//:grpc",
    ],
)

stfd_library(
    name = "tickets",
    srcs = ["tickets.cc"],
    hdrs = ["tickets.h"],
    visibility = ["//tests/fuzz:__pkg__"],
    deps = [
        "//daemon/ir",
        "//posix",
        "//proto:layouts",
    ],
)

stfd_library(
    name = "options",
    hdrs = [
        "options.h",
        "policy.h",
    ],
    visibility = ["//daemon/config:__pkg__"],
    deps = [
        "//daemon/base:log",
        "//daemon/compile",
        "//daemon/device",
        "//daemon/quota",
    ],
)

stfd_library(
    name = "statistics",
    srcs = [
        "last_minute.cc",
        "statistics.cc",
    ],
    hdrs = [
        "last_minute.h",
        "statistics.h",
    ],
    deps = [
        "//daemon/channel:messages",
        "//daemon/ir",
    ],
)

stfd_test(
    name = "last_minute_test",
    size = "small",
    srcs = ["last_minute_test.cc"],
    deps = [":statistics"],
)

proto_messages(
    name = "standard_services",
    srcs = [
        "health.proto",
        "reflection.proto",
    ],
    alwayslink = True,
)

proto_messages(
    name = "kept_program",
    srcs = ["kept_program.proto"],
    imports = ["//proto:files"],
    deps = ["//proto:messages"],
)

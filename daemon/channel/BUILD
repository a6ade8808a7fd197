load("//bazel:cc.bzl", "stfd_library", "stfd_test")
load("//bazel:proto.bzl", "proto_messages")

package(default_visibility = [
    "//daemon:__subpackages__",
    "//tests/fuzz:__pkg__",
])

proto_messages(
    name = "messages",
    srcs = ["messages.proto"],
    imports = ["//proto:files"],
    deps = ["//proto:messages"],
)

stfd_library(
    name = "channel",
    srcs = [
        "channel.cc",
        "graph_decoder.cc",
        "library_decoder.cc",
        "library_decoder.h",
        "ring_server.cc",
        "wire.cc",
    ],
    hdrs = [
        "channel.h",
        "graph_decoder.h",
        "journal.h",
        "rankings.h",
        "ring_server.h",
        "wire.h",
    ],
    deps = [
        ":messages",
        "//daemon/ir",
        "//posix",
        "//proto:arena",
        "//proto:layouts",
    ],
)

stfd_test(
    name = "channel_test",
    srcs = ["channel_test.cc"],
    tags = ["tsan"],
    deps = [
        ":channel",
        "//daemon/base:testing",
    ],
)

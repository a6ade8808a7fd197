load("//bazel:cc.bzl", "stfd_library")
load("//bazel:proto.bzl", "proto_messages", "proto_services")

package(default_visibility = ["//visibility:public"])

filegroup(
    name = "files",
    srcs = glob(["stfd/v1/*.proto"]),
)

proto_messages(
    name = "messages",
    srcs = glob(["stfd/v1/*.proto"]),
    includes = ["."],
    alwayslink = True,  # Reflection needs the descriptors that no code refers to.
)

proto_services(
    name = "services",
    srcs = ["stfd/v1/service.proto"],
    imports = glob(
        ["stfd/v1/*.proto"],
        exclude = ["stfd/v1/service.proto"],
    ),
    visibility = [
        "//bench:__subpackages__",
        "//client:__subpackages__",
        "//daemon/front:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [":messages"],
)

stfd_library(
    name = "layouts",
    hdrs = [
        "stfd/v1/descriptors.h",
        "stfd/v1/ring.h",
    ],
    strip_include_prefix = ".",
)

stfd_library(
    name = "arena",
    hdrs = ["arena.h"],
    deps = ["@stfd_env//:protobuf"],
)

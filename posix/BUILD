load("//bazel:cc.bzl", "stfd_library")

# System-call wrappers, and the little else that the daemon and the client both need.
stfd_library(
    name = "posix",
    srcs = [
        "mapping.cc",
        "socket.cc",
    ],
    hdrs = [
        "futex.h",
        "mapping.h",
        "socket.h",
        "unique_fd.h",
    ],
    visibility = ["//:__subpackages__"],
)

stfd_library(
    name = "gpu_uuid",
    hdrs = ["gpu_uuid.h"],
    visibility = ["//:__subpackages__"],
)

stfd_library(
    name = "quantity",
    hdrs = ["quantity.h"],
    visibility = ["//:__subpackages__"],
)

stfd_library(
    name = "spelling",
    hdrs = ["spelling.h"],
    visibility = ["//:__subpackages__"],
)

stfd_library(
    name = "command_tree",
    hdrs = ["command_tree.h"],
    visibility = ["//:__subpackages__"],
    deps = [
        "@stfd_env//:cli11",
        "@stfd_env//:json",
    ],
)

stfd_library(
    name = "version",
    hdrs = ["version.h"],
    visibility = ["//:__subpackages__"],
)

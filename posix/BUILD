load("//bazel:cc.bzl", "stfd_library")

# System-call wrappers that the daemon and the client both need.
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

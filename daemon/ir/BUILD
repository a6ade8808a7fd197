load("//bazel:cc.bzl", "stfd_library", "stfd_test")

stfd_library(
    name = "ir",
    srcs = [
        "bindings.cc",
        "program.cc",
        "routine.cc",
        "types.cc",
        "view.cc",
    ],
    hdrs = [
        "bindings.h",
        "counters.h",
        "entries.h",
        "library_call.h",
        "limits.h",
        "node.h",
        "optimizations.h",
        "plan.h",
        "program.h",
        "report.h",
        "routine.h",
        "types.h",
        "view.h",
    ],
    visibility = [
        "//bench:__subpackages__",
        "//daemon:__subpackages__",
    ],
    deps = ["//daemon/base"],
)

stfd_test(
    name = "bindings_test",
    srcs = ["bindings_test.cc"],
    deps = [
        ":ir",
        "//daemon/base:testing",
    ],
)

load("//bazel:cc.bzl", "stfd_library", "stfd_test")

stfd_library(
    name = "stf",
    srcs = [
        "aliases.cc",
        "forms.cc",
        "hazards.cc",
        "lowering.cc",
        "nodes.cc",
        "planner.cc",
        "region.cc",
        "sizes.cc",
    ],
    hdrs = [
        "aliases.h",
        "forms.h",
        "hazards.h",
        "linked_program.h",
        "lowering.h",
        "nodes.h",
        "planner.h",
        "region.h",
        "sizes.h",
    ],
    visibility = ["//daemon/engine:__pkg__"],
    deps = ["//daemon/ir"],
)

stfd_test(
    name = "stf_test",
    srcs = [
        "hazards_test.cc",
        "overlap_test.cc",
        "test_views.h",
    ],
    deps = [":stf"],
)

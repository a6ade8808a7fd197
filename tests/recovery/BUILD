load("//bazel:cc.bzl", "stfd_binary", "stfd_library", "stfd_test")

stfd_library(
    name = "actor",
    testonly = True,
    srcs = ["actor.cc"],
    hdrs = [
        "acting_as.h",
        "actor.h",
    ],
    deps = ["//tests/support"],
)

stfd_binary(
    name = "chaos_client",
    testonly = True,
    srcs = [
        "chaos_client.cc",
        "chaos_model.cc",
        "chaos_model.h",
        "chaos_player.cc",
        "chaos_player.h",
    ],
    deps = [":actor"],
)

stfd_binary(
    name = "hoarding_client",
    testonly = True,
    srcs = ["hoarding_client.cc"],
    deps = [":actor"],
)

# Faults, deadlines and cancelling, on every back end.
stfd_test(
    name = "recovery_test",
    timeout = "long",
    srcs = glob(["*_test.cc"]) + [
        "fixture.cc",
        "fixture.h",
        "injection.h",
        "workload.cc",
        "workload.h",
    ],
    data = [
        ":chaos_client",
        ":hoarding_client",
        "//tests/integration:forking_client",
        "//tests/support:stfd_faulty",
    ],
    shard_count = 3,
    deps = [
        ":actor",
        "//client/cpp:admin",
        "//client/cpp:memory_resource",
        "//daemon/device/testing:fault_injector",
        "//tests/gpu:fixtures",
        "//tests/support",
    ],
)

exports_files(
    ["acting_as.h"],
    visibility = ["//tests/integration:__pkg__"],
)

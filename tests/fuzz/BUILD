load("//bazel:cc.bzl", "stfd_binary", "stfd_library", "stfd_test")

_HEADERS = [
    "fuzzers.h",
    "refusal.h",
    "script.h",
]

# name: (sources, deps)
_FUZZERS = {
    "graph": (
        [
            "fake_engine.cc",
            "fake_engine.h",
            "graph_fuzzer.cc",
            "plan_checks.cc",
            "plan_checks.h",
        ],
        [
            "//daemon/calls",
            "//daemon/compile:code",
            "//daemon/front:request_parser",
            "//daemon/stf:planner",
        ],
    ),
    "module": (
        ["module_fuzzer.cc"],
        ["//daemon/compile:code"],
    ),
    "ring": (
        ["ring_fuzzer.cc"],
        ["//daemon/channel"],
    ),
    "socket": (
        ["socket_fuzzer.cc"],
        ["//daemon/front:tickets"],
    ),
}

# It compiles the fuzzers itself, as one unit and unoptimised, which costs least. Its source
# sorts first, so clang-tidy also checks them through this unit and not one by one.
stfd_test(
    name = "corpus_test",
    srcs = ["corpus_test.cc"] + _HEADERS + [
        file
        for sources, _ in _FUZZERS.values()
        for file in sources
    ],
    data = glob([
        "corpus/*",
        "regressions/**",
    ]),
    deps = depset([dep for _, deps in _FUZZERS.values() for dep in deps]).to_list(),
)

# The rest is for `./dev fuzz`, which links libFuzzer's `main`.
[
    stfd_library(
        name = name + "_fuzzer",
        srcs = sources,
        hdrs = _HEADERS,
        tags = ["manual"],
        deps = deps,
    )
    for name, (sources, deps) in _FUZZERS.items()
]

[
    stfd_binary(
        name = name,
        srcs = ["entry.cc"],
        local_defines = ["STFD_FUZZER=Fuzz" + name.capitalize()],
        tags = ["manual"],
        deps = [name + "_fuzzer"] + ([":request_mutator"] if name == "graph" else []),
    )
    for name in _FUZZERS
]

stfd_library(
    name = "request_mutator",
    srcs = ["request_mutator.cc"],
    tags = ["manual"],
    deps = ["//proto:messages"],
    alwayslink = True,
)

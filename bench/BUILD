load("//bazel:cc.bzl", "stfd_binary", "stfd_library")
load("//bazel:cuda.bzl", "cuda_image", "cuda_library")

filegroup(
    name = "programs",
    srcs = [
        "kernels.fatbin",
        ":bench",
        ":cudastf_worker",
        ":worker",
    ],
    visibility = ["//:__pkg__"],
)

_KERNEL_HEADERS = [
    "formulas.h",
    "kernels.h",
]

# The same kernels twice: linked in for the peers, and as a file for the daemon.
cuda_library(
    name = "kernels",
    src = "kernels.cu",
    hdrs = _KERNEL_HEADERS,
)

cuda_image(
    name = "kernels.fatbin",
    src = "kernels.cu",
    hdrs = _KERNEL_HEADERS,
    kind = "fatbin",
)

stfd_library(
    name = "workload",
    srcs = ["workload.cc"],
    hdrs = ["workload.h"],
    deps = [":kernels"],
)

stfd_library(
    name = "contender",
    hdrs = ["contender.h"],
)

stfd_library(
    name = "cuda_owners",
    hdrs = [
        "check_cuda.h",
        "cuda_owners.h",
    ],
    deps = ["@env//:cudart"],
)

stfd_library(
    name = "solver",
    srcs = ["poisson.cc"],
    hdrs = [
        "poisson.h",
        "solver.h",
    ],
    deps = [":contender"],
)

stfd_library(
    name = "runner",
    srcs = ["runner.cc"],
    hdrs = [
        "kernel_call.h",
        "runner.h",
    ],
    deps = [
        ":contender",
        ":cuda_owners",
        ":workload",
        "@env//:cudart",
    ],
)

stfd_library(
    name = "cuda_runners",
    srcs = ["cuda_runners.cc"],
    hdrs = ["cuda_runners.h"],
    deps = [":runner"],
)

stfd_library(
    name = "stfd_runner",
    srcs = [
        "stfd_graph.cc",
        "stfd_runner.cc",
    ],
    hdrs = [
        "stfd_graph.h",
        "stfd_runner.h",
    ],
    deps = [
        ":runner",
        "//client/cpp:stfd",
        "//examples/support:private_daemon",
    ],
)

stfd_library(
    name = "remote",
    srcs = ["remote.cc"],
    hdrs = ["remote.h"],
    deps = [
        ":runner",
        ":solver",
        "//examples/support:private_daemon",
    ],
)

stfd_library(
    name = "echo",
    srcs = ["echo.cc"],
    hdrs = ["echo.h"],
    deps = [
        ":contender",
        "//proto:services",
    ],
)

_CUDASTF_FLAGS = [
    "--extended-lambda",
    "--expt-relaxed-constexpr",
    "-DNDEBUG",
    "-Xcompiler -O3",
]

# It holds no kernel that is launched, so one architecture is enough.
cuda_library(
    name = "cudastf_graph",
    src = "cudastf_graph.cu",
    hdrs = [
        "cudastf_graph.h",
        "kernel_call.h",
        "kernels.h",
        "workload.h",
    ],
    architecture = "sm_80",
    flags = _CUDASTF_FLAGS,
    deps = ["@env//:cuda_driver"],
)

# On a later GPU the driver compiles its PTX, before anything is timed.
cuda_library(
    name = "cudastf_solvers",
    src = "cudastf_solvers.cu",
    hdrs = [
        "check_cuda.h",
        "contender.h",
        "cuda_owners.h",
        "cudastf_solvers.h",
        "poisson.h",
        "solver.h",
    ],
    architecture = "sm_80",
    flags = _CUDASTF_FLAGS,
    deps = [
        ":solver",
        "@env//:cuda_driver",
    ],
)

# A program of its own, because it does not start without the driver.
stfd_binary(
    name = "cudastf_worker",
    srcs = ["cudastf_worker.cc"],
    deps = [
        ":cudastf_graph",
        ":cudastf_solvers",
        ":remote",
        ":runner",
    ],
)

stfd_binary(
    name = "worker",
    srcs = ["worker.cc"],
    deps = [
        ":cuda_runners",
        ":echo",
        ":remote",
        ":stfd_runner",
    ],
)

stfd_library(
    name = "results",
    srcs = ["results.cc"],
    hdrs = ["results.h"],
    deps = ["@env//:json"],
)

stfd_library(
    name = "sections",
    srcs = [
        "analysis_section.cc",
        "bandwidth_section.cc",
        "clients_section.cc",
        "footprint_section.cc",
        "grpc_section.cc",
        "idle_section.cc",
        "launch_section.cc",
        "noise.h",
        "plain_copy.cc",
        "plain_copy.h",
        "prepared_contender.h",
        "process_usage.cc",
        "process_usage.h",
        "race.cc",
        "race.h",
        "solve_section.cc",
        "stfd_solver.cc",
        "stfd_solver.h",
        "streaming_section.cc",
    ],
    hdrs = ["sections.h"],
    deps = [
        ":cuda_owners",
        ":cuda_runners",
        ":echo",
        ":remote",
        ":results",
        ":solver",
        ":stfd_runner",
        "//client/cpp:admin",
        "//client/cpp:stfd",
        "//examples/support:private_daemon",
    ],
)

stfd_binary(
    name = "bench",
    srcs = ["main.cc"],
    data = [
        "kernels.fatbin",
        ":cudastf_worker",
        ":worker",
    ],
    deps = [
        ":results",
        ":sections",
        "//examples/support:private_daemon",
        "@env//:cli11",
        "@env//:cudart",
    ],
)

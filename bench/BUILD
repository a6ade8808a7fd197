load("//bazel:cc.bzl", "stfd_binary", "stfd_library")
load("//bazel:cuda.bzl", "cuda_image", "cuda_library")

filegroup(
    name = "programs",
    srcs = [
        "kernels.fatbin",
        ":bench",
        ":cudastf_worker",
        ":library_worker",
        ":worker",
        "//bench/first_result:with_cuda",
        "//bench/first_result:with_stfd",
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
    visibility = ["//bench/first_result:__pkg__"],
)

cuda_image(
    name = "kernels.fatbin",
    src = "kernels.cu",
    hdrs = _KERNEL_HEADERS,
    kind = "fatbin",
)

stfd_library(
    name = "workload",
    srcs = [
        "patterns.cc",
        "workload.cc",
    ],
    hdrs = [
        "patterns.h",
        "workload.h",
    ],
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
        "cuda_graphs.h",
        "cuda_owners.h",
    ],
    visibility = ["//bench/first_result:__pkg__"],
    deps = ["@stfd_env//:cudart"],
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
        "@stfd_env//:cudart",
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
        "owning_client.cc",
        "stfd_graph.cc",
        "stfd_runner.cc",
    ],
    hdrs = [
        "owning_client.h",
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

# On a later GPU the driver compiles its PTX, before anything is timed.
cuda_library(
    name = "cudastf",
    src = "cudastf.cu",
    hdrs = [
        "check_cuda.h",
        "contender.h",
        "cuda_graphs.h",
        "cuda_owners.h",
        "cudastf_graph.cu",
        "cudastf_graph.h",
        "cudastf_solvers.cu",
        "cudastf_solvers.h",
        "cudastf_tasks.cu",
        "cudastf_tasks.h",
        "kernel_call.h",
        "kernels.h",
        "poisson.h",
        "solver.h",
        "workload.h",
    ],
    architecture = "sm_80",
    flags = [
        "--extended-lambda",
        "--expt-relaxed-constexpr",
        "-DNDEBUG",
        "-Xcompiler -O3",
    ],
    deps = [
        ":solver",
        "@stfd_env//:cuda_driver",
    ],
)

# CUB's tuning depends on the architecture that it is compiled for.
cuda_library(
    name = "cub_calls",
    src = "cub_calls.cu",
    hdrs = ["cub_calls.h"],
    architecture = "sm_90",
    flags = [
        "-DNDEBUG",
        "-DCCCL_DISABLE_NVTX",
    ],
)

cuda_library(
    name = "test_matrix",
    src = "test_matrix.cu",
    hdrs = [
        "check_cuda.h",
        "noise.h",
        "test_matrix.h",
    ],
    architecture = "sm_80",
    flags = ["--expt-relaxed-constexpr"],
)

# The work that stfd and the peers of library_worker both do.
stfd_library(
    name = "library_work",
    srcs = [
        "factorization.cc",
        "mlp.cc",
    ],
    hdrs = [
        "factorization.h",
        "mlp.h",
        "settings.h",
    ],
    deps = [
        ":contender",
        ":test_matrix",
        "//client/cpp:stfd",
    ],
)

# A program of its own, because it does not start without cuBLAS and cuSOLVER.
stfd_binary(
    name = "library_worker",
    srcs = [
        "captured_mlp.cc",
        "captured_mlp.h",
        "check_library.h",
        "cholesky_peers.cc",
        "cholesky_peers.h",
        "library_worker.cc",
    ],
    deps = [
        ":cuda_owners",
        ":cudastf",
        ":library_work",
        ":remote",
        ":test_matrix",
        "@stfd_env//:cuda_math",
    ],
)

# A program of its own, because it does not start without the driver.
stfd_binary(
    name = "cudastf_worker",
    srcs = ["cudastf_worker.cc"],
    deps = [
        ":cudastf",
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
    deps = ["@stfd_env//:json"],
)

stfd_library(
    name = "sections",
    srcs = [
        "algorithms_section.cc",
        "analysis_section.cc",
        "bandwidth_section.cc",
        "busy_client.cc",
        "busy_client.h",
        "bystander.cc",
        "bystander.h",
        "call_contender.h",
        "cholesky_section.cc",
        "churn_section.cc",
        "clients_section.cc",
        "common_array.h",
        "cub_race.cc",
        "cub_race.h",
        "faults_section.cc",
        "footprint_section.cc",
        "grpc_section.cc",
        "hang_section.cc",
        "idle_section.cc",
        "keepsakes.cc",
        "keepsakes.h",
        "launch_section.cc",
        "mlp_section.cc",
        "modules_section.cc",
        "mps.cc",
        "mps.h",
        "neighbour.cc",
        "neighbour.h",
        "neighbours_section.cc",
        "operations_section.cc",
        "optimizations_section.cc",
        "patterns_section.cc",
        "plain_copy.cc",
        "plain_copy.h",
        "prepared_contender.h",
        "priority_section.cc",
        "process_usage.cc",
        "process_usage.h",
        "race.cc",
        "race.h",
        "repeat_during.h",
        "scan_section.cc",
        "shares_section.cc",
        "solve_section.cc",
        "spread.h",
        "startup_section.cc",
        "stfd_factorization.cc",
        "stfd_factorization.h",
        "stfd_solver.cc",
        "stfd_solver.h",
        "streaming_section.cc",
        "team.cc",
        "team.h",
        "users.cc",
        "users.h",
        "visitor.cc",
        "visitor.h",
    ],
    hdrs = ["sections.h"],
    deps = [
        ":cub_calls",
        ":cuda_owners",
        ":cuda_runners",
        ":echo",
        ":library_work",
        ":remote",
        ":results",
        ":solver",
        ":stfd_runner",
        ":test_matrix",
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
        ":library_worker",
        ":worker",
        "//bench/first_result:with_cuda",
        "//bench/first_result:with_stfd",
    ],
    deps = [
        ":results",
        ":sections",
        "//examples/support:private_daemon",
        "@stfd_env//:cli11",
        "@stfd_env//:cudart",
    ],
)

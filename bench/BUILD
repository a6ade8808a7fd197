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
    "work/formulas.h",
    "work/kernels.h",
]

# The same kernels twice: linked in for the peers, and as a file for the daemon.
cuda_library(
    name = "kernels",
    src = "work/kernels.cu",
    hdrs = _KERNEL_HEADERS,
    visibility = ["//bench/first_result:__pkg__"],
)

cuda_image(
    name = "kernels.fatbin",
    src = "work/kernels.cu",
    hdrs = _KERNEL_HEADERS,
    kind = "fatbin",
)

stfd_library(
    name = "workload",
    srcs = [
        "work/patterns.cc",
        "work/workload.cc",
    ],
    hdrs = [
        "work/patterns.h",
        "work/workload.h",
    ],
    deps = [":kernels"],
)

stfd_library(
    name = "contender",
    hdrs = ["harness/contender.h"],
)

stfd_library(
    name = "cuda_owners",
    hdrs = [
        "harness/check_cuda.h",
        "harness/cuda_graphs.h",
        "harness/cuda_owners.h",
    ],
    visibility = ["//bench/first_result:__pkg__"],
    deps = ["@stfd_env//:cudart"],
)

stfd_library(
    name = "solver",
    srcs = ["work/poisson.cc"],
    hdrs = [
        "work/poisson.h",
        "work/solver.h",
    ],
    deps = [":contender"],
)

stfd_library(
    name = "runner",
    srcs = ["work/runner.cc"],
    hdrs = [
        "work/kernel_call.h",
        "work/runner.h",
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
    srcs = ["peers/cuda_runners.cc"],
    hdrs = ["peers/cuda_runners.h"],
    deps = [":runner"],
)

stfd_library(
    name = "stfd_runner",
    srcs = [
        "clients/owning_client.cc",
        "clients/stfd_graph.cc",
        "clients/stfd_runner.cc",
    ],
    hdrs = [
        "clients/owning_client.h",
        "clients/stfd_graph.h",
        "clients/stfd_runner.h",
    ],
    deps = [
        ":runner",
        "//client/cpp:stfd",
        "//examples/support:private_daemon",
    ],
)

stfd_library(
    name = "remote",
    srcs = ["harness/remote.cc"],
    hdrs = ["harness/remote.h"],
    deps = [
        ":runner",
        ":solver",
        "//examples/support:private_daemon",
    ],
)

stfd_library(
    name = "echo",
    srcs = ["peers/echo.cc"],
    hdrs = ["peers/echo.h"],
    deps = [
        ":contender",
        "//proto:services",
    ],
)

# On a later GPU the driver compiles its PTX, before anything is timed.
cuda_library(
    name = "cudastf",
    src = "peers/cudastf.cu",
    hdrs = [
        "harness/check_cuda.h",
        "harness/contender.h",
        "harness/cuda_graphs.h",
        "harness/cuda_owners.h",
        "peers/cudastf_graph.cu",
        "peers/cudastf_graph.h",
        "peers/cudastf_solvers.cu",
        "peers/cudastf_solvers.h",
        "peers/cudastf_tasks.cu",
        "peers/cudastf_tasks.h",
        "work/kernel_call.h",
        "work/kernels.h",
        "work/poisson.h",
        "work/solver.h",
        "work/workload.h",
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
    src = "peers/cub_calls.cu",
    hdrs = ["peers/cub_calls.h"],
    architecture = "sm_90",
    flags = [
        "-DNDEBUG",
        "-DCCCL_DISABLE_NVTX",
    ],
)

cuda_library(
    name = "test_matrix",
    src = "work/test_matrix.cu",
    hdrs = [
        "harness/check_cuda.h",
        "work/noise.h",
        "work/test_matrix.h",
    ],
    architecture = "sm_80",
    flags = ["--expt-relaxed-constexpr"],
)

# The work that stfd and the peers of library_worker both do.
stfd_library(
    name = "library_work",
    srcs = [
        "work/factorization.cc",
        "work/mlp.cc",
    ],
    hdrs = [
        "harness/settings.h",
        "work/factorization.h",
        "work/mlp.h",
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
        "peers/captured_mlp.cc",
        "peers/captured_mlp.h",
        "peers/check_library.h",
        "peers/cholesky_peers.cc",
        "peers/cholesky_peers.h",
        "peers/library_worker.cc",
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
    srcs = ["peers/cudastf_worker.cc"],
    deps = [
        ":cudastf",
        ":remote",
        ":runner",
    ],
)

stfd_binary(
    name = "worker",
    srcs = ["harness/worker.cc"],
    deps = [
        ":cuda_runners",
        ":echo",
        ":remote",
        ":stfd_runner",
    ],
)

stfd_library(
    name = "results",
    srcs = ["harness/results.cc"],
    hdrs = ["harness/results.h"],
    deps = ["@stfd_env//:json"],
)

stfd_library(
    name = "sections",
    srcs = [
        "clients/busy_client.cc",
        "clients/busy_client.h",
        "clients/bystander.cc",
        "clients/bystander.h",
        "clients/common_array.h",
        "clients/keepsakes.cc",
        "clients/keepsakes.h",
        "clients/neighbour.cc",
        "clients/neighbour.h",
        "clients/prepared_contender.h",
        "clients/stfd_factorization.cc",
        "clients/stfd_factorization.h",
        "clients/stfd_solver.cc",
        "clients/stfd_solver.h",
        "clients/users.cc",
        "clients/users.h",
        "clients/visitor.cc",
        "clients/visitor.h",
        "harness/call_contender.h",
        "harness/cub_race.cc",
        "harness/cub_race.h",
        "harness/process_usage.cc",
        "harness/process_usage.h",
        "harness/race.cc",
        "harness/race.h",
        "harness/repeat_during.h",
        "harness/spread.h",
        "harness/team.cc",
        "harness/team.h",
        "peers/mps.cc",
        "peers/mps.h",
        "peers/plain_copy.cc",
        "peers/plain_copy.h",
        "sections/algorithms.cc",
        "sections/analysis.cc",
        "sections/bandwidth.cc",
        "sections/cholesky.cc",
        "sections/churn.cc",
        "sections/clients.cc",
        "sections/faults.cc",
        "sections/footprint.cc",
        "sections/grpc.cc",
        "sections/hang.cc",
        "sections/idle.cc",
        "sections/launch.cc",
        "sections/mlp.cc",
        "sections/modules.cc",
        "sections/neighbours.cc",
        "sections/operations.cc",
        "sections/optimizations.cc",
        "sections/patterns.cc",
        "sections/priority.cc",
        "sections/scan.cc",
        "sections/shares.cc",
        "sections/solve.cc",
        "sections/startup.cc",
        "sections/streaming.cc",
    ],
    hdrs = ["sections/sections.h"],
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

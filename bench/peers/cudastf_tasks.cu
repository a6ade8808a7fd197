#include "bench/peers/cudastf_tasks.h"

#include <cuda/experimental/stf.cuh>
#include <exception>
#include <iostream>
#include <memory>
#include <utility>

#include "bench/harness/check_cuda.h"
#include "bench/harness/cuda_graphs.h"
#include "bench/harness/cuda_owners.h"

namespace stfd::bench {

namespace stf = cuda::experimental::stf;

namespace {

template <typename Context>
struct TokenContext {
  explicit TokenContext(size_t count) {
    for (size_t i = 0; i < count; ++i) tokens.push_back(context.token());
  }

  void Submit(const std::vector<StreamTask>& tasks) {
    for (const StreamTask& each : tasks) {
      auto task = context.task();
      task.add_deps(tokens[each.updates].rw());
      for (const size_t token : each.reads) task.add_deps(tokens[token].read());
      task->*[&each](cudaStream_t stream) {
        try {
          each.issue(stream);
        } catch (const std::exception& error) {
          // CUDASTF may abort before anybody else sees it.
          std::cerr << "A task of CUDASTF failed: " << error.what() << '\n';
          throw;
        }
      };
    }
  }

  Context context;
  std::vector<stf::logical_data_untyped> tokens;
};

struct StreamTokenContext : TokenContext<stf::stream_ctx> {
  using TokenContext::TokenContext;
  ~StreamTokenContext() { context.finalize(); }
};

}  // namespace

std::function<void()> RunOnCudastfStreams(size_t tokens, std::vector<StreamTask> tasks) {
  return [state = std::make_shared<StreamTokenContext>(tokens), tasks = std::move(tasks)] {
    state->Submit(tasks);
    Synchronize(state->context.fence());
  };
}

std::function<void()> RunAsCudastfGraph(size_t tokens, const std::vector<StreamTask>& tasks) {
  // A library may allocate at its first call, which CUDASTF's captures would else forbid.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  CheckCuda(cudaThreadExchangeStreamCaptureMode(&mode), "cudaThreadExchangeStreamCaptureMode");
  TokenContext<stf::graph_ctx> recorder(tokens);
  recorder.Submit(tasks);
  const auto executable =
      std::make_shared<CudaExecutable>(Instantiate(*recorder.context.finalize_as_graph()));
  return [executable, stream = std::shared_ptr<CUstream_st>(CreateStream())] {
    LaunchAndWait(*executable, stream.get());
  };
}

}  // namespace stfd::bench

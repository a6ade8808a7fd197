// Library calls as tasks of CUDASTF. Their dependencies are tokens, which cost it least.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <vector>

namespace stfd::bench {

struct StreamTask {
  size_t updates = 0;  // This and the next are numbers of tokens.
  std::vector<size_t> reads;
  std::function<void(cudaStream_t)> issue;
};

// Each returns a function that runs the tasks and waits for them.

// Every run submits them to one stream_ctx.
std::function<void()> RunOnCudastfStreams(size_t tokens, std::vector<StreamTask> tasks);

// A graph_ctx records them once, and every run launches that graph.
std::function<void()> RunAsCudastfGraph(size_t tokens, const std::vector<StreamTask>& tasks);

}  // namespace stfd::bench

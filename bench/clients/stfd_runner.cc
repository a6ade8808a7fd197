#include "bench/clients/stfd_runner.h"

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <utility>

#include "bench/harness/check_cuda.h"

namespace stfd::bench {

StfdRunner::StfdRunner(Workload work, const std::string& socket, Path path)
    : Runner(std::move(work)),
      path_(path),
      client_({.socket = socket,
               .transport = path == Path::kGrpc ? Transport::kGrpc : Transport::kAuto}),
      borrowed_(client_.borrow(memory(),
                               {static_cast<int64_t>(workload().cells * workload().cell_size())})),
      kernel_(path == Path::kParallelFor ? nullptr : LoadKernel(client_, workload().kernel)),
      graph_(client_.prepare(Build())) {
  while (path == Path::kSubmit && equal_graphs_.size() < 2) equal_graphs_.push_back(Build());
  if (path != Path::kGrpc && !client_.uses_ring())
    throw std::runtime_error("the client has no ring");
  if (path == Path::kStreamOrdered) options_.stream = stream();
}

void StfdRunner::Launch(uint32_t number) {
  Future done = path_ == Path::kSubmit           ? client_.submit(equal_graphs_[number % 2])
                : path_ == Path::kBuildAndSubmit ? client_.submit(Build())
                                                 : graph_.launch(salts_.Of(number), options_);
  if (options_.stream) CheckCuda(cudaStreamSynchronize(stream()), "cudaStreamSynchronize");
  report_ = done.wait();
}

}  // namespace stfd::bench

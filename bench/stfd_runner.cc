#include "bench/stfd_runner.h"

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <utility>

#include "bench/check_cuda.h"
#include "bench/stfd_graph.h"

namespace stfd::bench {

StfdRunner::StfdRunner(Workload work, const std::string& socket, Path path)
    : Runner(std::move(work)),
      client_({.socket = socket,
               .transport = path == Path::kGrpc ? Transport::kGrpc : Transport::kAuto}),
      borrowed_(client_.borrow(memory(),
                               {static_cast<int64_t>(workload().cells * workload().cell_size())})),
      graph_(client_.prepare(
          BuildGraph(workload(), borrowed_, LoadKernel(client_, workload().kernel)))) {
  if (path != Path::kGrpc && !client_.uses_ring())
    throw std::runtime_error("the client has no ring");
  if (path == Path::kStreamOrdered) options_.stream = stream();
}

void StfdRunner::Launch(uint32_t number) {
  Future done = LaunchNumber(graph_, workload(), number, options_);
  if (options_.stream) CheckCuda(cudaStreamSynchronize(stream()), "cudaStreamSynchronize");
  report_ = done.wait();
}

}  // namespace stfd::bench

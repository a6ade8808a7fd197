#include "bench/peers/cudastf_graph.h"

#include <array>
#include <cuda/experimental/stf.cuh>
#include <vector>

namespace stfd::bench {

namespace stf = cuda::experimental::stf;

struct CudastfGraph::Resources {
  stf::async_resources_handle handle;
};

CudastfGraph::CudastfGraph(const Workload& workload, uint32_t* memory, Tracking tracking)
    : workload_(workload),
      memory_(memory),
      tracking_(tracking),
      resources_(std::make_unique<Resources>()) {}

CudastfGraph::~CudastfGraph() = default;

bool CudastfGraph::Launch(std::span<KernelCall> calls) {
  stf::graph_ctx context(resources_->handle);
  const size_t size = workload_.cell_size();
  std::vector<stf::logical_data_untyped> cells;
  cells.reserve(workload_.cells);
  for (size_t cell = 0; cell < workload_.cells; ++cell) {
    if (tracking_ == Tracking::kTokens) {
      cells.push_back(context.token());
    } else {
      // On the device already, so nothing is allocated or copied.
      cells.push_back(context.logical_data(stf::make_slice(memory_ + cell * size, size),
                                           stf::data_place::device(0)));
    }
  }

  for (size_t index = 0; index < calls.size(); ++index) {
    const Workload::Task& task = workload_.tasks[index];
    auto kernel = context.cuda_kernel();
    const bool overwrites = workload_.kernel == KernelKind::kStencil;
    kernel.add_deps(overwrites ? cells[task.output].write() : cells[task.output].rw());
    for (size_t i = 0; workload_.has_inputs() && i < task.inputs.size(); ++i) {
      if (workload_.IsTracked(task, i)) kernel.add_deps(cells[task.inputs[i]].read());
    }
    KernelCall& call = calls[index];
    std::array<void*, 5> arguments = call.Arguments();
    stf::cuda_kernel_desc description;
    description.configure_raw(call.function, dim3(call.blocks), dim3(call.threads), 0,
                              static_cast<int>(call.array_count) + 1,
                              const_cast<const void**>(arguments.data()));
    kernel.start().add_kernel_desc(std::move(description)).end();
  }

  context.finalize();
  const stf::executable_graph_cache_stat& statistics = *context.graph_get_cache_stat();
  return statistics.update_cnt == 1 && statistics.instantiate_cnt == 0;
}

}  // namespace stfd::bench

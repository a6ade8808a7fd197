#include "bench/clients/stfd_graph.h"

#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "bench/work/formulas.h"
#include "examples/support/child.h"

namespace stfd::bench {
namespace {

std::string SaltOf(size_t task) { return "salt" + std::to_string(task); }

std::vector<Argument> Unnamed(const std::vector<NamedArgument>& named) {
  std::vector<Argument> arguments;
  arguments.reserve(named.size());
  for (const NamedArgument& each : named) arguments.push_back(each.argument);
  return arguments;
}

}  // namespace

KernelOfTask LoadKernel(Client& client, KernelKind kind) {
  if (client.backend() != "cuda") return nullptr;
  std::ifstream file(support::BuiltFile("bench/kernels.fatbin"), std::ios::binary);
  const std::string image(std::istreambuf_iterator<char>(file), {});
  return [kernel = client.load_fatbin(image).kernel(SymbolOf(kind))](size_t) { return kernel; };
}

Graph BuildGraph(const Workload& workload, const View<uint32_t>& memory,
                 const KernelOfTask& kernel_of, Generated generated) {
  const auto size = static_cast<int64_t>(workload.cell_size());
  const auto cell = [&](int64_t index) { return memory.slice(index * size, (index + 1) * size); };
  Graph graph("bench");
  for (size_t index = 0; index < workload.tasks.size(); ++index) {
    const Workload::Task& task = workload.tasks[index];
    std::vector<NamedArgument> arguments;
    if (workload.has_inputs()) {
      const bool overwrites = workload.kernel == KernelKind::kStencil;
      arguments = {{"x", overwrites ? write(cell(task.output)) : rw(cell(task.output))},
                   {"left", read(cell(task.inputs[0]))},
                   {"centre", read(cell(task.inputs[1]))},
                   {"right", read(cell(task.inputs[2]))}};
    } else {
      arguments = {{"x", rw(cell(task.output))}};
    }
    if (workload.varied == index || workload.varies_all) {
      arguments.push_back({"salt", graph.param<uint32_t>(SaltOf(index))});
    } else {
      arguments.push_back({"salt", task.salt});
    }
    if (kernel_of) {
      graph.kernel(kernel_of(index), {.grid = workload.blocks, .block = workload.threads()},
                   Unnamed(arguments));
    } else if (generated == Generated::kParallelFor) {
      graph.parallel_for({Range(0, size)}, kChainSourceByIndex, arguments);
    } else {
      graph.map(workload.has_inputs() ? kStencilSource : kChainSource, arguments);
    }
  }
  return graph;
}

Salts::Salts(const Workload& workload) : workload_(workload) {
  workload.ForEachVaried(0,
                         [&](size_t task, uint32_t /*salt*/) { names_.push_back(SaltOf(task)); });
}

std::span<const Binding> Salts::Of(uint32_t launch) {
  bindings_.clear();
  workload_.ForEachVaried(launch, [&](size_t /*task*/, uint32_t salt) {
    bindings_.emplace_back(names_[bindings_.size()], salt);
  });
  return bindings_;
}

}  // namespace stfd::bench

#include "bench/stfd_graph.h"

#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "bench/formulas.h"
#include "examples/support/child.h"

namespace stfd::bench {
namespace {

constexpr char kVariedSalt[] = "salt";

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
                 const KernelOfTask& kernel_of) {
  const auto size = static_cast<int64_t>(workload.cell_size());
  const auto cell = [&](int64_t index) { return memory.slice(index * size, (index + 1) * size); };
  Graph graph("bench");
  for (size_t index = 0; index < workload.tasks.size(); ++index) {
    const Workload::Task& task = workload.tasks[index];
    std::vector<NamedArgument> arguments;
    if (workload.is_stencil()) {
      arguments = {{"x", write(cell(task.output))},
                   {"left", read(cell(task.inputs[0]))},
                   {"centre", read(cell(task.inputs[1]))},
                   {"right", read(cell(task.inputs[2]))}};
    } else {
      arguments = {{"x", rw(cell(task.output))}};
    }
    if (workload.varied == index) {
      arguments.push_back({"salt", graph.param<uint32_t>(kVariedSalt)});
    } else {
      arguments.push_back({"salt", task.salt});
    }
    if (kernel_of) {
      graph.kernel(kernel_of(index), {.grid = workload.blocks, .block = kThreads},
                   Unnamed(arguments));
    } else {
      graph.map(workload.is_stencil() ? kStencilSource : kChainSource, arguments);
    }
  }
  return graph;
}

Future LaunchNumber(const Prepared& graph, const Workload& workload, uint32_t number,
                    const LaunchOptions& options) {
  if (!workload.varied) return graph.launch({}, options);
  return graph.launch({Binding(kVariedSalt, number)}, options);
}

}  // namespace stfd::bench

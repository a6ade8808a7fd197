#include "bench/clients/visitor.h"

#include <atomic>
#include <cstdint>
#include <format>
#include <optional>
#include <random>
#include <stdexcept>
#include <vector>

#include "bench/work/kernels.h"
#include "stfd/stfd.h"

namespace stfd::bench {

void Visit(const std::string& socket, User user) {
  constexpr uint32_t kTasks = 16;
  // No cache outside the daemon may know the source from an earlier run.
  static std::atomic<uint32_t> next_addend = std::random_device()();
  const uint32_t addend = next_addend++;

  Client client = ConnectAs(user, {.socket = socket});
  const Array<uint32_t> x = client.zeros<uint32_t>({kThreads});
  std::optional<Module> module;
  if (client.backend() == "cuda") {
    module = client.compile(std::format(
        "extern \"C\" __global__ void Add(unsigned* x) {{ x[threadIdx.x] += {}u; }}", addend));
  }
  Graph graph("visit");
  for (uint32_t task = 0; task < kTasks; ++task) {
    if (module) {
      graph.kernel(module->kernel("Add"), {.block = kThreads}, {rw(x)});
    } else {
      graph.map(std::format("x += {}u;", addend), {{"x", rw(x)}});
    }
  }
  client.submit(graph, {.cache = CachePolicy::kAlways}).wait();
  if (x.to_vector() != std::vector<uint32_t>(kThreads, kTasks * addend))
    throw std::runtime_error("a visitor's result is wrong");
}

}  // namespace stfd::bench

// Graphs wide enough for their kernels to be lined up.
#include <functional>
#include <random>
#include <utility>
#include <vector>

#include "tests/gpu/gpu.h"

namespace stfd::test {
namespace {

// The two earlier tasks whose cells a task reads. Cell 0 has no task.
using InputsOf = std::function<std::pair<int, int>(int task)>;

void CheckWideGraph(Client& client, int tasks, const InputsOf& inputs_of, std::mt19937& dice) {
  const Kernel mix = LoadKernel(client, "hasty_mix");
  std::vector<uint32_t> expected(tasks + 1, 1);
  const auto cells = client.array(expected);
  const auto cell = [&](int index) { return cells.slice(index, index + 1); };
  std::vector<std::pair<int, int>> inputs(tasks + 1);
  Graph graph;
  const Param slow = graph.param("slow", int32_t{0});
  for (int task = 1; task <= tasks; ++task) {
    const auto [a, b] = inputs[task] = inputs_of(task);
    // The first of a line often outlasts all that follow it.
    const Argument cycles = task == 1 || dice() % 16 == 0 ? Argument(slow) : Argument(int32_t{0});
    graph.kernel(mix, {}, {read(cell(a)), read(cell(b)), rw(cell(task)), cycles});
  }
  const Prepared prepared = client.prepare(graph);
  for (const int32_t cycles : {2'000'000, 0, 20'000, 2'000'000}) {
    prepared.launch({{"slow", cycles}}, {.cache = CachePolicy::kAlways});
    prepared.launch({{"slow", cycles}}, {.cache = CachePolicy::kAlways});
    for (int launch = 0; launch < 2; ++launch) {
      for (int task = 1; task <= tasks; ++task) {
        const auto [a, b] = inputs[task];
        expected[task] = 3 * expected[a] + 5 * expected[b] + 7 * expected[task] + 1;
      }
    }
    ASSERT_EQ(cells.to_vector(), expected) << tasks << " tasks, " << cycles << " cycles";
  }
}

TEST_F(Gpu, WideGraphsKeepTheirOrderAndEndWithTheirSlowestKernel) {
  std::mt19937 dice(7);
  const auto any_below = [&](int end) { return static_cast<int>(dice() % end); };
  const std::vector<InputsOf> shapes = {
      [](int /*task*/) { return std::pair(0, 0); },
      [](int task) { return std::pair(task / 2, 0); },
      [](int task) { return std::pair((task - 1) / 4 * 4, 0); },  // A trunk with side branches.
      [&](int task) { return std::pair((task - 1) / 4 * 4, any_below(task)); },
      [&](int task) { return std::pair(any_below(std::min(task, 8)), 0); },
      [&](int task) { return std::pair(any_below(task), any_below(task)); },
  };
  // The smallest ends in a beacon, and the largest has two segments.
  for (const int tasks : {60, 300, 1500}) {
    for (const InputsOf& shape : shapes) CheckWideGraph(client(), tasks, shape, dice);
  }
}

TEST_F(Gpu, LinedUpKernelsStillRunAtOnce) {
  constexpr int32_t kKernels = 96;
  const Kernel gather = LoadKernel(client(), "gather");
  const auto arrived = client().zeros<int32_t>({1});
  const auto seen = client().zeros<int32_t>({kKernels});
  Graph graph;
  // Declared as read, so that the kernels are independent.
  for (int i = 0; i < kKernels; ++i)
    graph.kernel(gather, {}, {read(arrived), kKernels, write(seen.slice(i, i + 1))});
  client().submit(graph, {.cache = CachePolicy::kAlways});
  EXPECT_EQ(seen.to_vector(), Ints(kKernels, kKernels));
}

}  // namespace
}  // namespace stfd::test

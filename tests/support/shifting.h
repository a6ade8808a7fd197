#pragma once

#include <cstdint>
#include <vector>

#include "stfd/stfd.h"

namespace stfd::test {

// A chain of parallel_for tasks, each of which reads what other threads of the one before it wrote.
// The size "n" says how many elements take part, and all tasks take the scalar "a".
class ShiftingChain {
 public:
  ShiftingChain(Client& client, int tasks, int64_t capacity)
      : tasks_(tasks), expected_(2 * capacity), values_(client.zeros<uint32_t>({2 * capacity})) {
    Graph graph("shifting");
    const Size n = graph.dim("n");
    const Param a = graph.param<uint32_t>("a");
    const View<uint32_t> halves[] = {values_.slice(0, capacity),
                                     values_.slice(capacity, 2 * capacity)};
    for (int task = 0; task < tasks; ++task) {
      graph.parallel_for(
          {Range(0, n)}, "y(i) += 3 * x(n - 1 - i) + a + i;",
          {{"x", read(halves[task % 2])}, {"y", rw(halves[1 - task % 2])}, {"n", n}, {"a", a}});
    }
    graph_ = client.prepare(graph);
  }

  Report Launch(int64_t n, uint32_t a) {
    const size_t capacity = expected_.size() / 2;
    for (int task = 0; task < tasks_; ++task) {
      const uint32_t* x = &expected_[task % 2 * capacity];
      uint32_t* y = &expected_[(1 - task % 2) * capacity];
      for (int64_t i = 0; i < n; ++i) y[i] += 3 * x[n - 1 - i] + a + i;
    }
    return graph_.launch({{"n", n}, {"a", a}}).wait();
  }

  bool IsRight() const { return values_.to_vector() == expected_; }

 private:
  int tasks_;
  std::vector<uint32_t> expected_;
  Array<uint32_t> values_;
  Prepared graph_;
};

}  // namespace stfd::test

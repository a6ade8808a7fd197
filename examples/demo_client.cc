// One of the demo's processes. All build the same graph, each over its own memory and numbers.
#include <cuda_runtime_api.h>

#include <iostream>
#include <map>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "stfd/stfd.h"

namespace {

constexpr int kCount = 4096;
constexpr int kLaunches = 100;

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

// Rows x, y and z. On a GPU they are this process's own memory, which it reads back by itself.
class Rows {
 public:
  Rows(stfd::Client& client, const std::vector<int>& values) {
    if (client.backend() != "cuda") {
      array_ = client.array(values, stfd::Extents{3, kCount});
      return;
    }
    void* memory = nullptr;
    check(cudaMalloc(&memory, kBytes));
    own_.reset(memory);
    check(cudaMemcpy(memory, values.data(), kBytes, cudaMemcpyHostToDevice));
    check(cudaDeviceSynchronize());
    array_ = client.borrow(static_cast<int*>(memory), {3, kCount});
  }

  stfd::View<int> row(int index) const { return array_.select(0, index); }
  const char* origin() const {
    return own_ ? "cudaMalloc memory shared by IPC handle" : "the daemon's memory";
  }

  std::vector<int> read() const {
    if (!own_) return array_.to_vector();
    std::vector<int> values(array_.size());
    check(cudaMemcpy(values.data(), own_.get(), kBytes, cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  static constexpr size_t kBytes = sizeof(int) * 3 * kCount;

  std::unique_ptr<void, decltype(&cudaFree)> own_{nullptr, &cudaFree};
  stfd::Array<int> array_;  // Released before the memory is freed.
};

bool run(int number) {
  stfd::Client client({.name = "demo-" + std::to_string(number)});
  std::vector<int> expected(size_t{3} * kCount);
  std::iota(expected.begin(), expected.end(), number);
  const Rows rows(client, expected);

  // The first two tasks are independent, and run side by side.
  stfd::Graph graph("demo");
  graph.map("y += a * x;",
            {{"x", stfd::read(rows.row(0))}, {"y", stfd::rw(rows.row(1))}, {"a", number}});
  graph.fill(rows.row(2), number);
  graph.map("z += y;", {{"y", stfd::read(rows.row(1))}, {"z", stfd::rw(rows.row(2))}});
  const stfd::Prepared step = client.prepare(graph);

  std::map<stfd::CacheOutcome, int> outcomes;
  for (int i = 0; i < kLaunches; ++i) ++outcomes[step.launch().wait().cache];

  for (int i = 0; i < kCount; ++i) {
    expected[kCount + i] += kLaunches * number * expected[i];
    expected[2 * kCount + i] = number + expected[kCount + i];
  }
  const bool right = rows.read() == expected;
  std::cout << "client " << number << ", " << rows.origin() << ": "
            << (right ? "correct" : "WRONG");
  for (const auto& [outcome, count] : outcomes) std::cout << ", " << count << ' ' << outcome;
  std::cout << '\n';
  return right;
}

}  // namespace

int main(int argc, char** argv) try {
  return argc == 2 && run(std::stoi(argv[1])) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

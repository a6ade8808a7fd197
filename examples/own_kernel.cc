// A CUDA kernel of one's own, on one's own memory, in order with one's own stream. Needs a GPU.
#include <cuda_runtime_api.h>

#include <iostream>
#include <stdexcept>
#include <vector>

#include "stfd/stfd.h"

namespace {

constexpr const char* kSource = R"(
__global__ void scale(float* x, int n, float factor) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= factor;
})";

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

}  // namespace

int main() {
  std::vector<float> values(1000, 2.0F);
  const size_t bytes = values.size() * sizeof(float);
  void* memory = nullptr;
  cudaStream_t stream = nullptr;
  check(cudaMalloc(&memory, bytes));
  check(cudaStreamCreate(&stream));
  {
    stfd::Client client;
    const auto x = client.borrow(static_cast<float*>(memory), {std::ssize(values)});

    stfd::Graph graph("scale");
    const stfd::Size n = graph.dim("n");
    graph.kernel(client.compile(kSource).kernel("scale"), {.grid = ceil_div(n, 256), .block = 256},
                 {stfd::rw(graph.data<float>("x", {n})), n.as<int>(), 21.0F});
    const stfd::Prepared scale = client.prepare(graph);

    check(cudaMemcpyAsync(memory, values.data(), bytes, cudaMemcpyHostToDevice, stream));
    stfd::Future done = scale.launch({{"x", x}}, {.stream = stream});
    check(cudaMemcpyAsync(values.data(), memory, bytes, cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));
    done.wait();  // The stream goes on after a failure too; this throws the error.
  }  // The daemon has let go of the memory.
  check(cudaFree(memory));

  std::cout << values.front() << ' ' << values.back() << '\n';
}

// Launches behind a stream that does not get there, says so, and waits for its input to end.
#include <cuda_runtime_api.h>

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "stfd/stfd.h"

int main() {
  void* memory = nullptr;
  cudaStream_t stream = nullptr;
  if (cudaMalloc(&memory, sizeof(int)) != cudaSuccess ||
      cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) != cudaSuccess) {
    return EXIT_FAILURE;
  }
  stfd::Client client;
  const auto x = client.borrow(static_cast<int*>(memory), {1});
  stfd::Graph graph;
  graph.fill(x, 1);
  const stfd::Prepared fill = client.prepare(graph);
  // What the first launch on a stream sets up might wait for the stream.
  fill.launch({}, {.stream = stream}).wait();

  const auto stall = [](void*) { std::this_thread::sleep_for(std::chrono::minutes(2)); };
  if (cudaLaunchHostFunc(stream, stall, nullptr) != cudaSuccess) return EXIT_FAILURE;
  const stfd::Future launch = fill.launch({}, {.stream = stream});
  std::cout << (launch.wait_for(std::chrono::milliseconds(30)) ? "ran" : "held") << '\n'
            << std::flush;
  std::cin.get();
  std::_Exit(EXIT_SUCCESS);  // The destructors would wait for the launch.
}

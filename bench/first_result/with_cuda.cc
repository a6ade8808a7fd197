#include <array>
#include <iostream>

#include "bench/harness/cuda_owners.h"
#include "bench/work/kernels.h"

namespace stfd::bench {
namespace {

void PrintFirstResult() {
  const CudaMemory<uint32_t> memory = CopyToDevice(std::vector<uint32_t>(kThreads, 1));
  uint32_t* x = memory.get();
  uint32_t salt = 2;
  std::array<void*, 2> arguments = {static_cast<void*>(&x), &salt};
  CheckCuda(cudaLaunchKernel(AddressOf(KernelKind::kChain), dim3(1), dim3(kThreads),
                             arguments.data(), 0, nullptr),
            "cudaLaunchKernel");
  std::cout << CopyToHost(x, kThreads).back() << '\n' << std::flush;
}

}  // namespace
}  // namespace stfd::bench

int main() try { stfd::bench::PrintFirstResult(); } catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}

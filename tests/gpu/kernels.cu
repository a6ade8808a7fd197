// Kernels that the tests send to the daemon. Those that spin give up by themselves.
#include <cooperative_groups.h>

namespace cg = cooperative_groups;

// Reports how it was launched.
extern "C" __global__ void describe(int* seen) {
  if (blockIdx.x + blockIdx.y + blockIdx.z + threadIdx.x + threadIdx.y + threadIdx.z != 0) return;
  unsigned cluster_blocks = 1;
#if __CUDA_ARCH__ >= 900
  asm volatile("mov.u32 %0, %%cluster_nctarank;" : "=r"(cluster_blocks));
#endif
  unsigned shared_bytes = 0;
  asm volatile("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared_bytes));
  seen[0] = 100 * gridDim.z + 10 * gridDim.y + gridDim.x;
  seen[1] = 100 * blockDim.z + 10 * blockDim.y + blockDim.x;
  seen[2] = shared_bytes;
  seen[3] = cluster_blocks;
  seen[4] = cg::this_grid().is_valid();
}

// Each block reads what another block wrote, and the last one writes late.
extern "C" __global__ void reverse_blocks(int first, int* scratch, int* out) {
  if (blockIdx.x == gridDim.x - 1) {
    for (const long long start = clock64(); clock64() - start < 200'000;) {
    }
  }
  if (threadIdx.x == 0) scratch[blockIdx.x] = first + blockIdx.x;
  cg::this_grid().sync();
  if (threadIdx.x == 0) out[blockIdx.x] = scratch[gridDim.x - 1 - blockIdx.x];
}

// Reads early and writes late, so that a missing order shows on either side.
extern "C" __global__ void slow_increment(const volatile int* x, volatile int* y) {
  const int value = *x;
  for (const long long start = clock64(); clock64() - start < 400'000;) {
  }
  *y = value + 1;
}

// Posts `value`, and keeps what is posted `distance` words away.
extern "C" __global__ void exchange(volatile int* mine, int distance, int value) {
  mine[0] = value;
  for (const long long start = clock64(); clock64() - start < 3'000'000'000 && !mine[distance];) {
  }
  mine[1] = mine[distance];
}

struct Mixed {
  signed char small;
  double large;
  int several[3];
};

extern "C" __global__ void unpack(short before, Mixed mixed, bool after, float real,
                                  long long* out) {
  out[0] = before;
  out[1] = mixed.small;
  out[2] = static_cast<long long>(mixed.large);
  out[3] = mixed.several[2];
  out[4] = after;
  out[5] = static_cast<long long>(real);
}

extern "C" __global__ void number(int* x, long long stride, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) x[i * stride] = i + 1;
}

extern "C" __global__ void store(int* to) { *to = 1; }

extern "C" __global__ void scale(int* x, long long stride, int factor, double offset) {
  int& element = x[threadIdx.x * stride];
  element = element * factor + static_cast<int>(offset);
}

// Lets its dependents start at once, which an ordinary edge must ignore, and writes late.
extern "C" __global__ void hasty_mix(const unsigned* a, const unsigned* b, unsigned* out,
                                     int cycles) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
  const unsigned value = 3 * *a + 5 * *b + 7 * *out + 1;
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
  *out = value;
}

// Waits for all the others, and keeps how many came.
extern "C" __global__ void gather(int* arrived, int all, int* seen) {
  atomicAdd(arrived, 1);
  const volatile int& count = *arrived;
  for (const long long start = clock64(); clock64() - start < 500'000'000 && count < all;) {
  }
  *seen = count;
}

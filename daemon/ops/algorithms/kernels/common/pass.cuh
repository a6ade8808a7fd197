// The entry points of an algorithm, and their arguments. It follows the prelude.
#pragma once

#include "daemon/ops/algorithms/kernels/contract.h"

#ifdef __CUDACC_RTC__
// The prelude has 16-bit floats of its own, and these headers are slow to compile.
#define CCCL_DISABLE_FP16_SUPPORT

// As STFD_ENTRY, with the size of the block.
#define STFD_PASS(number, threads)                                            \
  static __forceinline__ void Pass##number(const Arguments& p);               \
  extern "C" __global__ void __launch_bounds__(threads)                       \
      stfd_pass##number(const __grid_constant__ Arguments p, uint64_t gate) { \
    if (stfd_enter(gate)) Pass##number(p);                                    \
  }                                                                           \
  static __forceinline__ void Pass##number(const Arguments& p)
#endif

namespace stfd::algorithms {

// PassArguments, from the other side. Addresses are pointers here, so that the compiler knows them
// to be in global memory. Telling it so with __cvta_global_to_generic can hang NVRTC 13.0.
struct Arguments {
  char* workspace;
  uint64_t* violation;
  void* arguments[8];
  Word constants[8];

  template <class T>
  T* Workspace(Word offset = 0) const {
    return reinterpret_cast<T*>(workspace + offset);
  }
  template <class T>
  T* Array(int argument) const {
    return static_cast<T*>(arguments[argument]);
  }
  template <class T>
  T Number(int argument) const {
    return bits<T>(uint64_t(arguments[argument]));
  }
  template <class T>
  T Constants() const {
    T copy;
    STFD_MEMCPY(&copy, constants, sizeof(copy));
    return copy;
  }

  void Report(uint64_t kind, uint64_t argument, Word index) const {
    const uint64_t what = kind | argument << 32;
#ifdef __CUDACC_RTC__
    asm volatile("st.v2.u64 [%0], {%1, %2};" ::"l"(violation), "l"(what), "l"(index));
#else
    if (violation[0] != 0) return;
    violation[0] = what;
    violation[1] = index;
#endif
  }
};

}  // namespace stfd::algorithms

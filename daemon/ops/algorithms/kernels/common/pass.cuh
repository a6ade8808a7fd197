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

template <class T>
inline T* PointerTo(uint64_t address) {
#ifdef __CUDACC_RTC__
  // Or every access would first have to find out which memory it is to.
  return static_cast<T*>(__cvta_global_to_generic(address));
#else
  return reinterpret_cast<T*>(address);
#endif
}

// PassArguments, from the other side.
struct Arguments {
  uint64_t workspace;
  uint64_t violation;
  uint64_t arguments[8];
  Word constants[8];

  template <class T>
  T* Workspace(Word offset = 0) const {
    return PointerTo<T>(workspace + offset);
  }
  template <class T>
  T* Array(int argument) const {
    return PointerTo<T>(arguments[argument]);
  }
  template <class T>
  T Number(int argument) const {
    return bits<T>(arguments[argument]);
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
    uint64_t* words = PointerTo<uint64_t>(violation);
    if (words[0] != 0) return;
    words[0] = what;
    words[1] = index;
#endif
  }
};

}  // namespace stfd::algorithms

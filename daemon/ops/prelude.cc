#include "daemon/ops/prelude.h"

#include <string>

namespace stfd {
namespace {

// It includes no header, which would take longer to compile than all the rest.
constexpr std::string_view kBasics = R"prelude(
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;

#ifdef __CUDACC_RTC__
// A kernel may start before the one before it has ended, and then has a gate other than 0. Gates
// below 8 are those of daemon/ir/entries.h. In an unrolled loop it is the address of a word that is
// negative once the loop is over. The first kernels of a round have 1 added to it. They let the
// next ones start only when the word is up to date.
extern "C" { __device__ int stfd_entries_are_gated; }
#if __CUDA_ARCH__ >= 900
#define STFD_CONTROL(what) asm volatile("griddepcontrol." what ";" ::: "memory")
#else
#define STFD_CONTROL(what)
#endif
static inline bool stfd_enter(uint64_t gate) {
  if (gate == 0) return true;
  if (gate < 8) {
    if (gate & 1) STFD_CONTROL("wait");
    if (gate & 2) STFD_CONTROL("launch_dependents");
    return true;
  }
  if (gate & 1) STFD_CONTROL("wait");
  STFD_CONTROL("launch_dependents");
  const int64_t rounds = *(const volatile int64_t*)(gate & ~1ull);
  STFD_CONTROL("wait");
  return rounds >= 0;
}
#define STFD_ENTRY(name, Params) \
  static __forceinline__ void name##_work(const Params& p); \
  extern "C" __global__ void name(const __grid_constant__ Params p, uint64_t gate) { \
    if (stfd_enter(gate)) name##_work(p); \
  } \
  static __forceinline__ void name##_work(const Params& p)
#define STFD_GLOBAL __device__
#define STFD_LIBM(name) ::name
#define STFD_MEMCPY memcpy
#else
typedef __SIZE_TYPE__ size_t;
#define STFD_ENTRY(name, Params) \
  extern "C" __attribute__((visibility("default"))) void name(const Params& p)
#define STFD_GLOBAL static
#define STFD_LIBM(name) __builtin_##name
#define STFD_MEMCPY __builtin_memcpy
#endif

namespace stfd {

template <class To, class From> inline To bits(From from) {
  To to;
  STFD_MEMCPY(&to, &from, sizeof(to));
  return to;
}

// Stands between fused tasks, so that each is optimised and rounded as if it were alone.
template <class T> inline T opaque(T x) {
#ifdef __CUDACC_RTC__
  if constexpr ((T)0.5 == 0.5 && sizeof(T) == 4) asm volatile("" : "+f"(x));
  else if constexpr ((T)0.5 == 0.5) asm volatile("" : "+d"(x));
  else if constexpr (sizeof(T) == 8) asm volatile("" : "+l"(x));
  else {
    uint32_t word = x;
    asm volatile("" : "+r"(word));
    x = (T)word;
  }
#else
  asm volatile("" : "+g"(x));
#endif
  return x;
}

struct half_format {
#ifdef __CUDACC_RTC__
  static uint16_t encode(float x) { uint16_t h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h; }
  static float decode(uint16_t h) { float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h)); return x; }
#else
  static uint16_t encode(float x) {
    const uint32_t sign = bits<uint32_t>(x) >> 16 & 0x8000, size = bits<uint32_t>(x) & 0x7fffffff;
    if (size > 0x7f800000) return 0x7fff;
    if (size >= 0x477ff000) return sign | 0x7c00;
    // Adding 0.5 leaves a subnormal's bits, rounded, at the bottom of the sum.
    if (size < 0x38800000) return sign | (bits<uint32_t>(bits<float>(size) + 0.5f) & 0x7ff);
    return sign | (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
  }
  static float decode(uint16_t h) {
    const uint32_t size = (h & 0x7fffu) << 13;
    const float x = (h & 0x7c00) == 0x7c00 ? bits<float>(size | 0x7f800000) : bits<float>(size) * 0x1p112f;
    return h & 0x8000 ? -x : x;
  }
#endif
};

struct bfloat16_format {
  static uint16_t encode(float x) {
    const uint32_t word = bits<uint32_t>(x);
    return x != x ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;
  }
  static float decode(uint16_t h) { return bits<float>((uint32_t)h << 16); }
};

// Stored in 16 bits, computed as float.
template <class Format> struct narrow {
  uint16_t stored;
  narrow() = default;
  template <class T> narrow(T x) : stored(Format::encode((float)x)) {}
  operator float() const { return Format::decode(stored); }
  template <class T> narrow& operator+=(T x) { return *this = (float)*this + x; }
  template <class T> narrow& operator-=(T x) { return *this = (float)*this - x; }
  template <class T> narrow& operator*=(T x) { return *this = (float)*this * x; }
  template <class T> narrow& operator/=(T x) { return *this = (float)*this / x; }
};
typedef narrow<half_format> half;
typedef narrow<bfloat16_format> bfloat16;

template <class T> struct traits { typedef T value; typedef double real; };
template <> struct traits<float> { typedef float value; typedef float real; };
template <class F> struct traits<narrow<F>> : traits<float> {};
template <class T> using value = typename traits<T>::value;
template <class T> using real = typename traits<T>::real;

template <class T, class Element, int Rank> struct array {
  T* data;
  int64_t shape[Rank];
  int64_t strides[Rank];
  template <class... Index> Element operator()(Index... index) const {
    static_assert(sizeof...(Index) == Rank, "the number of indices is not the array's rank");
    const int64_t at[] = {(int64_t)index...};
    int64_t offset = 0;
    for (int axis = 0; axis < Rank; ++axis) offset += at[axis] * strides[axis];
    return data[offset];
  }
  int64_t extent(int axis) const { return shape[axis]; }
  int64_t size() const {
    int64_t count = 1;
    for (int axis = 0; axis < Rank; ++axis) count *= shape[axis];
    return count;
  }
};

// Stands in for an element that a task may not touch: zero for reading, and a sink for writing.
STFD_GLOBAL uint64_t spare[2];

// One point's view of an array whose indices are checked. With OwnRow, `of` holds only the rows of
// a piece, and the point may touch only that of its first index.
template <class T, class Element, int Rank, bool Written, bool Bounds, bool OwnRow> struct guarded {
  const array<T, Element, Rank>& of;
  uint64_t* violation;
  uint64_t argument;
  int64_t row, row_in_piece;

  Element refuse(uint64_t kind, uint64_t axis, int64_t index) const {
    const uint64_t what = kind | axis << 16 | argument << 32;
#ifdef __CUDACC_RTC__
    asm volatile("st.v2.u64 [%0], {%1, %2};" :: "l"(violation), "l"(what), "l"(index));
#else
    if (violation[0] == 0) violation[0] = what, violation[1] = index;
#endif
    return *(T*)&spare[Written];
  }
  template <class... Index> Element operator()(Index... index) const {
    static_assert(sizeof...(Index) == Rank, "the number of indices is not the array's rank");
    const int64_t at[] = {(int64_t)index...};
    int64_t offset = 0;
    for (int axis = 0; axis < Rank; ++axis) {
      if (Bounds && (uint64_t)at[axis] >= (uint64_t)of.shape[axis]) return refuse(1, axis, at[axis]);
      offset += (OwnRow && axis == 0 ? row_in_piece : at[axis]) * of.strides[axis];
    }
    if (OwnRow && at[0] != row) return refuse(2, 0, at[0]);
    return of.data[offset];
  }
  int64_t extent(int axis) const { return of.extent(axis); }
  int64_t size() const { return of.size(); }
};

template <int Rank> struct point {
  int64_t index[Rank];
  point(uint64_t flat, const int64_t* extent) {
    for (int axis = Rank - 1; axis > 0; --axis) {
      index[axis] = flat % (uint64_t)extent[axis];
      flat /= (uint64_t)extent[axis];
    }
    index[0] = flat;
  }
  int64_t offset(const int64_t* strides) const {
    int64_t sum = 0;
    for (int axis = 0; axis < Rank; ++axis) sum += index[axis] * strides[axis];
    return sum;
  }
};

}  // namespace stfd

#ifndef INFINITY
#define INFINITY (stfd::bits<float>(0x7f800000u))
#define NAN (stfd::bits<float>(0x7fffffffu))
#endif
#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif

// These hide the global ones, so that both back ends pick the same overloads.
namespace stfd_task {

using stfd::bfloat16;
using stfd::half;

#define STFD_UNARY(name) \
  inline float name##f(float x) { return STFD_LIBM(name##f)(x); } \
  template <class T> inline auto name(T x) { \
    if constexpr (sizeof(stfd::real<T>) == 4) return name##f(x); \
    else return STFD_LIBM(name)((double)x); \
  }
#define STFD_BINARY(name) \
  inline float name##f(float x, float y) { return STFD_LIBM(name##f)(x, y); } \
  template <class X, class Y> inline auto name(X x, Y y) { \
    if constexpr (sizeof(stfd::real<decltype(x + y)>) == 4) return name##f(x, y); \
    else return STFD_LIBM(name)((double)x, (double)y); \
  }
STFD_UNARY(acos) STFD_UNARY(acosh) STFD_UNARY(asin) STFD_UNARY(asinh) STFD_UNARY(atan)
STFD_UNARY(atanh) STFD_UNARY(cbrt) STFD_UNARY(ceil) STFD_UNARY(cos) STFD_UNARY(cosh)
STFD_UNARY(erf) STFD_UNARY(erfc) STFD_UNARY(exp) STFD_UNARY(exp2) STFD_UNARY(expm1)
STFD_UNARY(fabs) STFD_UNARY(floor) STFD_UNARY(lgamma) STFD_UNARY(log) STFD_UNARY(log10)
STFD_UNARY(log1p) STFD_UNARY(log2) STFD_UNARY(rint) STFD_UNARY(round) STFD_UNARY(sin)
STFD_UNARY(sinh) STFD_UNARY(sqrt) STFD_UNARY(tan) STFD_UNARY(tanh) STFD_UNARY(tgamma)
STFD_UNARY(trunc)
STFD_BINARY(atan2) STFD_BINARY(copysign) STFD_BINARY(fmax) STFD_BINARY(fmin) STFD_BINARY(fmod)
STFD_BINARY(hypot) STFD_BINARY(pow) STFD_BINARY(remainder)

inline float fmaf(float x, float y, float z) { return STFD_LIBM(fmaf)(x, y, z); }
template <class X, class Y, class Z> inline auto fma(X x, Y y, Z z) {
  if constexpr (sizeof(stfd::real<decltype(x + y + z)>) == 4) return fmaf(x, y, z);
  else return STFD_LIBM(fma)((double)x, (double)y, (double)z);
}
template <class T> inline auto rsqrt(T x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return rsqrt(x); }
template <class T> inline auto abs(T x) { return x <= 0 ? 0 - x : +x; }
template <class T> inline bool isnan(T x) { return x != x; }
template <class T> inline bool isinf(T x) { return fabs(x) == INFINITY; }
template <class T> inline bool isfinite(T x) { return fabs(x) < INFINITY; }
template <class X, class Y> inline auto min(X x, Y y) { return y < x || x != x ? +y : +x; }
template <class X, class Y> inline auto max(X x, Y y) { return y > x || x != x ? +y : +x; }

// The host back end runs a task on one thread.
template <class T, class V> inline T atomicAdd(T* to, V x) {
#ifdef __CUDACC_RTC__
  if constexpr (sizeof(T) == 8 && (T)0.5 == 0) return ::atomicAdd((uint64_t*)to, (uint64_t)x);
  else return ::atomicAdd(to, (T)x);
#else
  static_assert(sizeof(T) >= 4, "atomicAdd takes 32- and 64-bit types");
  const T old = *to;
  *to += (T)x;
  return old;
#endif
}

}  // namespace stfd_task
)prelude";

// How the elements or points of a task are visited, and their contributions merged. `Sums` holds
// one running result per reduced argument. The order of merging depends only on the count.
constexpr std::string_view kSweeps = R"prelude(
namespace stfd {

struct combine_params {
  uint64_t argument;
  int64_t count;
  const uint64_t* partials;
  void* result;
  uint64_t accumulate;
};

template <class Sum> inline Sum partial(const uint64_t* word) {
  Sum sum;
  STFD_MEMCPY(&sum.v, word, sizeof(sum.v));
  return sum;
}

template <class T, class Sum> inline void store_result(const combine_params& p, const Sum& sum) {
  Sum result;
  if (p.accumulate) result.v = *(T*)p.result;
  result.merge(sum);
  *(T*)p.result = result.v;
}

#ifdef __CUDACC_RTC__
// Of a block of 32 or 256 threads, into its first.
template <class Sums> inline void merge_block(Sums& sums) {
  constexpr int kWords = (sizeof(Sums) + 3) / 4;
  __shared__ uint32_t of_warp[8][kWords];
  uint32_t words[kWords] = {};
  Sums other;
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) {
    memcpy(words, &sums, sizeof(Sums));
#pragma unroll
    for (int i = 0; i < kWords; ++i) words[i] = __shfl_down_sync(~0u, words[i], distance);
    memcpy(&other, words, sizeof(Sums));
    sums.merge(other);
  }
  if (blockDim.x == 32) return;
  if (threadIdx.x % 32 == 0) memcpy(of_warp[threadIdx.x / 32], &sums, sizeof(Sums));
  __syncthreads();
  if (threadIdx.x != 0) return;
#pragma unroll
  for (int warp = 1; warp < 8; ++warp) {
    memcpy(&other, of_warp[warp], sizeof(Sums));
    sums.merge(other);
  }
}

template <class Sums, class Params> inline void save_block(const Params& p, Sums& sums) {
  if constexpr (Sums::any) {
    merge_block(sums);
    if (threadIdx.x == 0) sums.save(p, blockIdx.x);
  }
}

template <class Sums, bool Unroll, class Params, class Visit> inline void sweep(const Params& p, Visit visit) {
  const int64_t threads = (int64_t)gridDim.x * blockDim.x;
  Sums sums;
  int64_t at = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
  if constexpr (Sums::any && Unroll) {
    // Few blocks do all the work, so each thread needs several loads in flight.
    for (; at + 3 * threads < p.count; at += 4 * threads) {
#pragma unroll
      for (int k = 0; k < 4; ++k) visit(at + k * threads, sums);
    }
  }
#pragma unroll 1
  for (; at < p.count; at += threads) visit(at, sums);
  save_block(p, sums);
}

// Loads several elements before it stores any, which the compiler could not prove to be safe.
template <class Sums, class Item, int Items, class Params> inline void sweep_flat(const Params& p) {
  const int64_t threads = (int64_t)gridDim.x * blockDim.x;
  const int64_t chunk = p.count > threads ? Items : 1;
  Sums sums;
#pragma unroll 1
  for (int64_t at = (int64_t)blockIdx.x * blockDim.x * chunk + threadIdx.x; at < p.count;
       at += threads * chunk) {
    Item items[Items];
    if (Items > 1 && chunk > 1 && at + (Items - 1) * blockDim.x < p.count) {
#pragma unroll
      for (int k = 0; k < Items; ++k) items[k].load(p, at + k * blockDim.x);
#pragma unroll
      for (int k = 0; k < Items; ++k) items[k].run(p, at + k * blockDim.x, sums);
      continue;
    }
#pragma unroll 1
    for (int64_t k = 0, one = at; k < chunk && one < p.count; ++k, one += blockDim.x) {
      items[0].load(p, one);
      items[0].run(p, one, sums);
    }
  }
  save_block(p, sums);
}

template <class Sums, class Item, class Batch> inline void sweep_batch(const Batch& batch) {
  sweep_flat<Sums, Item, 1>(batch.of[blockIdx.y]);
}

template <class T, class Sum> inline void combine(const combine_params& p) {
  Sum sum;
#pragma unroll 1
  for (int at = threadIdx.x; at < p.count; at += 4 * blockDim.x) {
    Sum some[4];
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      if (at + k * blockDim.x < p.count) some[k] = partial<Sum>(p.partials + at + k * blockDim.x);
    }
#pragma unroll
    for (int k = 0; k < 4; ++k) sum.merge(some[k]);
  }
  merge_block(sum);
  if (threadIdx.x == 0) store_result<T>(p, sum);
}
#else
// One thread does it all, and leaves one partial result. Runs are merged pairwise, for accuracy.
template <class Sums, bool Unroll, class Params, class Visit> inline void sweep(const Params& p, Visit visit) {
  const int64_t count = p.count, run = Sums::any ? 256 : count;
  Sums pending[64];
  int depth = 0;
  for (int64_t at = 0, runs = 0; at < count; ++runs) {
    Sums sums;
    for (const int64_t end = count - at < run ? count : at + run; at < end; ++at) visit(at, sums);
    pending[depth++] = sums;
    for (int64_t n = runs; n & 1; n >>= 1, --depth) pending[depth - 2].merge(pending[depth - 1]);
  }
  for (; depth > 1; --depth) pending[depth - 2].merge(pending[depth - 1]);
  pending[0].save(p, 0);
}

template <class Sums, class Item, int Items, class Params> inline void sweep_flat(const Params& p) {
  sweep<Sums, false>(p, [&](int64_t at, Sums& sums) {
    Item item;
    item.load(p, at);
    item.run(p, at, sums);
  });
}

template <class Sums, class Item, class Batch> inline void sweep_batch(const Batch& batch) {
  for (int64_t member = 0; member < batch.members; ++member) sweep_flat<Sums, Item, 1>(batch.of[member]);
}

template <class T, class Sum> inline void combine(const combine_params& p) {
  store_result<T>(p, p.count > 0 ? partial<Sum>(p.partials) : Sum());
}
#endif

}  // namespace stfd
)prelude";

}  // namespace

std::string_view Prelude() {
  static const std::string kText = std::string(kBasics).append(kSweeps);
  return kText;
}

}  // namespace stfd

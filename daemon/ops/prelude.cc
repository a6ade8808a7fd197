#include "daemon/ops/source.h"

namespace stfd {

// It includes no header, which would take longer to compile than all the rest.
std::string_view Prelude() {
  return R"prelude(
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;

#ifdef __CUDACC_RTC__
#define STFD_ENTRY(name, Params) extern "C" __global__ void name(const __grid_constant__ Params p)
#define STFD_FOR_EACH(at) \
  for (int64_t at = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; at < p.count; \
       at += (int64_t)gridDim.x * blockDim.x)
#define STFD_LIBM(name) ::name
#define STFD_MEMCPY memcpy
#else
typedef __SIZE_TYPE__ size_t;
#define STFD_ENTRY(name, Params) \
  extern "C" __attribute__((visibility("default"))) void name(const Params& p)
#define STFD_FOR_EACH(at) for (int64_t at = 0, count = p.count; at < count; ++at)
#define STFD_LIBM(name) __builtin_##name
#define STFD_MEMCPY __builtin_memcpy
#endif

namespace stfd {

template <class To, class From> inline To bits(From from) {
  To to;
  STFD_MEMCPY(&to, &from, sizeof(to));
  return to;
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
}

}  // namespace stfd

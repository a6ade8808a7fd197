// What the generator chooses from for an Operator, an Equality or a Predicate.
#pragma once

#include "daemon/ops/algorithms/kernels/common/numbers.cuh"

namespace stfd::algorithms {

template <int kStart>
struct StartsAt {
  template <class T>
  static T Start() {
    return T(kStart);
  }
};

// Integers wrap, and only unsigned ones are sure to.
template <class T>
inline auto Wrapping(T x) {
  if constexpr (kFloating<T>) {
    return x;
  } else if constexpr (sizeof(T) == 8) {
    return uint64_t(x);
  } else {
    return uint32_t(x);
  }
}

struct Sum : StartsAt<0> {
  static auto Apply(auto a, auto b) -> decltype(a) { return Wrapping(a) + Wrapping(b); }
};

struct Product : StartsAt<1> {
  static auto Apply(auto a, auto b) -> decltype(a) { return Wrapping(a) * Wrapping(b); }
};

struct Min {
  template <class T>
  static T Start() {
    return Largest<T>();
  }
  static bool Beats(auto a, auto b) { return a < b; }
  static auto Apply(auto a, auto b) { return Beats(b, a) || a != a ? b : a; }
};

struct Max {
  template <class T>
  static T Start() {
    return Smallest<T>();
  }
  static bool Beats(auto a, auto b) { return a > b; }
  static auto Apply(auto a, auto b) { return Beats(b, a) || a != a ? b : a; }
};

struct And : StartsAt<-1> {
  static auto Apply(auto a, auto b) -> decltype(a) { return a & b; }
};

struct Or : StartsAt<0> {
  static auto Apply(auto a, auto b) -> decltype(a) { return a | b; }
};

struct Xor : StartsAt<0> {
  static auto Apply(auto a, auto b) -> decltype(a) { return a ^ b; }
};

struct Equal {
  static bool Apply(auto a, auto b) { return a == b; }
};

struct NotZero {
  static bool Apply(auto x) { return x != 0; }
};

// The client's own text. As an Operator it has no starting value.
template <auto kFunction>
struct Client {
  static auto Apply(auto... operands) { return kFunction(operands...); }
};

}  // namespace stfd::algorithms

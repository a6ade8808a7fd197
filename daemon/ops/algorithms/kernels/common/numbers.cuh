// The limits of the element types, and conversions between them.
#pragma once

namespace stfd::algorithms {

template <class A, class B>
constexpr bool kSameType = false;
template <class A>
constexpr bool kSameType<A, A> = true;

template <class T>
constexpr bool kFloating = kSameType<value<T>, float> || kSameType<T, double>;

template <class T>
inline T Largest() {
  if constexpr (kFloating<T>) {
    return INFINITY;
  } else if constexpr (T(-1) > T(0)) {
    return T(-1);
  } else {
    return T(~0ull >> (65 - 8 * sizeof(T)));
  }
}

template <class T>
inline T Smallest() {
  if constexpr (kFloating<T>) {
    return -INFINITY;
  } else {
    return T(Largest<T>() ^ T(-1));
  }
}

// To a `To`, and on to the type in which that is computed.
template <class To, class From>
inline value<To> Convert(From from) {
  const value<From> x = from;
  if constexpr (kSameType<To, From>) {
    return x;
  } else if constexpr (kFloating<From> && !kFloating<To> && !kSameType<To, bool>) {
    // A cast leaves these cases undefined, and the back ends would differ.
    if (x != x) return 0;
    if (x <= value<From>(Smallest<To>())) return Smallest<To>();
    return x >= value<From>(Largest<To>()) ? Largest<To>() : To(x);
  } else {
    return To(x);
  }
}

}  // namespace stfd::algorithms

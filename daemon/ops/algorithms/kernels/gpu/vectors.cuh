// Loads and stores of several elements at once.
#pragma once

namespace stfd::algorithms {

constexpr int kVectorBytes = 16;

inline bool IsVectorAligned(const void* address) { return uint64_t(address) % kVectorBytes == 0; }

// The widest word of which so many bytes are a multiple.
template <int kBytes>
inline auto WidestWord() {
  static_assert(kBytes % 4 == 0);
  if constexpr (kBytes % 16 == 0) {
    return uint4();
  } else if constexpr (kBytes % 8 == 0) {
    return uint2();
  } else {
    return uint32_t();
  }
}

template <class T, int kCount>
__forceinline__ void LoadVectors(const T* from, T (&items)[kCount]) {
  using Wide = decltype(WidestWord<sizeof(items)>());
  Wide words[sizeof(items) / sizeof(Wide)];
#pragma unroll
  for (int i = 0; i < sizeof(items) / sizeof(Wide); ++i) {
    words[i] = reinterpret_cast<const Wide*>(from)[i];
  }
  memcpy(items, words, sizeof(items));
}

template <class T, int kCount>
__forceinline__ void StoreVectors(T* to, const T (&items)[kCount]) {
  using Wide = decltype(WidestWord<sizeof(items)>());
  Wide words[sizeof(items) / sizeof(Wide)];
  memcpy(words, items, sizeof(items));
#pragma unroll
  for (int i = 0; i < sizeof(items) / sizeof(Wide); ++i) reinterpret_cast<Wide*>(to)[i] = words[i];
}

// Calls visit(element, index) for the share of one `member` among `members` threads. Which elements
// those are, and their order, does not depend on the array's alignment.
template <class T, class Visit>
__forceinline__ void VisitShare(const T* array, Word length, Word member, Word members,
                                Visit visit) {
  constexpr int kPerVector = kVectorBytes / sizeof(T);
  constexpr int kInFlight = sizeof(T) >= 4 ? 4 : 2;
  const Word whole = length / kPerVector * kPerVector;
  const Word step = members * kPerVector;
  const bool aligned = IsVectorAligned(array);
#pragma unroll 1
  for (Word first = member * kPerVector; first < whole; first += kInFlight * step) {
    T items[kInFlight][kPerVector];
#pragma unroll
    for (int v = 0; v < kInFlight; ++v) {
      // Loading the first vector again costs less than a branch between the loads.
      const T* from = array + (first + v * step < whole ? first + v * step : first);
      if (aligned) {
        LoadVectors(from, items[v]);
      } else {
#pragma unroll
        for (int i = 0; i < kPerVector; ++i) items[v][i] = from[i];
      }
    }
#pragma unroll
    for (int v = 0; v < kInFlight; ++v) {
      if (first + v * step >= whole) break;
#pragma unroll
      for (int i = 0; i < kPerVector; ++i) visit(items[v][i], first + v * step + i);
    }
  }
#pragma unroll 1
  for (Word i = whole + member; i < length; i += members) visit(array[i], i);
}

}  // namespace stfd::algorithms

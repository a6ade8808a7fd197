// What the producer and the consumer agree on. Element i of batch b is (b + 1) * i.
#pragma once

#include <cstdint>

namespace batches {

inline constexpr int kCount = 50;
inline constexpr int kSlots = 2;
inline constexpr int64_t kLength = 10'000;

}  // namespace batches

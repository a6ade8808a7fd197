#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <source_location>
#include <span>
#include <variant>

#include "stfd/client.h"

namespace stfd::detail {

using SlotValue = std::variant<AnyView, Scalar>;

struct SlotBinding {
  uint32_t slot = 0;
  const SlotValue* value = nullptr;
};

// A pair of words in the ring, and the value that orders one launch.
struct StreamTicket {
  uint32_t pair = 0;
  uint32_t value = 0;
};

// A launch, whichever transport takes it.
struct Launch {
  uint64_t prepared = 0;
  std::span<const SlotBinding> bindings;
  CachePolicy policy = CachePolicy::kDefault;
  std::source_location call_site;
  uint32_t loops = 0;  // Of its graph.
  std::span<const FencePoint> waits;
  std::span<const FencePoint> signals;
  std::chrono::nanoseconds deadline{};
  std::optional<Drawing> drawing;
  std::optional<CUstream_st*> stream;
  std::optional<StreamTicket> ticket;  // Connection gets it for `stream`.
};

}  // namespace stfd::detail

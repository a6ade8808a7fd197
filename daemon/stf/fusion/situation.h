#pragma once

#include <cstdint>
#include <vector>

#include "daemon/stf/lowering.h"

namespace stfd {

// All about a launch's bindings that decides what is fused. It has no size and no address.
struct Situation {
  static constexpr Place kAnyDevice = kPlaces;

  struct OfView {
    uint32_t elements = 0;  // Equal for views that give each index the same element.
    uint32_t shape = 0;     // Equal for equal shapes.
    // Where a task must run to use it without a transfer; kHost if no device can.
    Place site = kAnyDevice;
    bool contiguous = false;
    bool small = false;
    bool on_host = false;

    bool operator==(const OfView&) const = default;
  };

  static Situation Of(const Frame& frame, const Signature& signature);

  std::vector<OfView> views;  // By Slot::at.
  std::vector<Form> forms;
  Aliases aliases;

  bool operator==(const Situation&) const = default;
};

}  // namespace stfd

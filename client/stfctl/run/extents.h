#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "client/stfctl/run/npy.h"

namespace stfd::ctl {

// Works out sizes as the daemon will, to make the arrays that are only written. The daemon checks
// the result.
class KnownSizes {
 public:
  // Both go by slot. The shapes are those of the inputs.
  KnownSizes(const v1::GraphDef& graph, const std::map<uint32_t, int64_t>& set,
             const std::map<uint32_t, Shape>& shapes);

  std::optional<Shape> ShapeOf(uint32_t slot) const;

 private:
  std::optional<int64_t> ValueOf(const v1::Size& size) const;
  std::optional<int64_t> Compute(const v1::SizeSlot& size) const;

  const v1::GraphDef& graph_;
  const std::map<uint32_t, Shape>& shapes_;
  std::map<uint32_t, int64_t> values_;
};

}  // namespace stfd::ctl

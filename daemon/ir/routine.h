// What a library task does. stfd.v1.Library describes each routine and its arguments.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "daemon/ir/types.h"

namespace stfd {

// Numbered as the fields of stfd.v1.Library.
enum class Routine : uint8_t {
  kNone,
  kReduce,
  kSegmentedReduce,
  kArgReduce,
  kScan,
  kScanByKey,
  kSort,
  kSelect,
  kHistogram,
  kSpmv,
  kMatmul,
  kSyrk,
  kTrsm,
  kPotrf,
};

std::string_view NameOf(Routine routine);

// Numbered as stfd.v1.Activation.
enum class Activation : uint8_t { kNone, kRelu, kGelu };

// An option that only adds an argument shows as a parameter of that name.
struct RoutineOptions {
  Routine kind = Routine::kNone;
  Reduction reduction = Reduction::kNone;  // kNone for a scan with the client's operator.
  Activation activation = Activation::kNone;
  std::optional<uint8_t> axis;
  bool exclusive = false;
  bool descending = false;
  bool upper = false;
  bool right = false;
  bool unit_diagonal = false;
};

}  // namespace stfd

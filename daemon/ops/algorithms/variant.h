// What an algorithm's source and recipe depend on, apart from the graph around it.
#pragma once

#include <string_view>

#include "daemon/ir/program.h"
#include "daemon/ir/routine.h"
#include "daemon/ir/types.h"

namespace stfd::algorithms {

// A type is kNone where the task has no such array.
struct Variant {
  RoutineOptions routine;
  DataType keys = DataType::kNone;
  DataType values = DataType::kNone;  // Or samples.
  DataType result = DataType::kNone;  // Or counts.
  DataType offsets = DataType::kNone;
  DataType columns = DataType::kNone;
  DataType flags = DataType::kNone;
  bool with_value = false;
  bool with_initial = false;
  bool with_edges = false;
  bool with_beta = false;
  std::string_view source;
  std::string_view equal_source;
};

// It points into the operation.
Variant VariantOf(const Program& program, const Operation& operation);

inline int BytesOf(DataType type) { return InfoOf(type).bytes; }

}  // namespace stfd::algorithms

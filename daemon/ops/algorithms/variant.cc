#include "daemon/ops/algorithms/variant.h"

#include <initializer_list>

namespace stfd::algorithms {

Variant VariantOf(const Program& program, const Operation& operation) {
  const auto type_of = [&](std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) {
      if (operation.Has(name))
        return program.ParameterSlot(operation, operation.IndexOf(name)).type;
    }
    return DataType::kNone;
  };
  return {.routine = operation.routine,
          .keys = type_of({"keys"}),
          .values = type_of({"values", "samples"}),
          .result = type_of({"result", "counts"}),
          .offsets = type_of({"offsets", "row_offsets"}),
          .columns = type_of({"columns"}),
          .flags = type_of({"flags"}),
          .with_value = operation.Has("value"),
          .with_initial = operation.Has("initial"),
          .with_edges = operation.Has("edges"),
          .with_beta = operation.Has("beta"),
          .source = operation.source,
          .equal_source = operation.equal_source};
}

}  // namespace stfd::algorithms

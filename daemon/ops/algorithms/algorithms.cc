#include "daemon/ops/algorithms/algorithms.h"

#include "daemon/ops/algorithms/generator.h"
#include "daemon/ops/algorithms/recipes.h"
#include "daemon/ops/algorithms/variant.h"

namespace stfd {

std::string AlgorithmSource(const Program& program, const Operation& operation,
                            uint32_t compute_capability) {
  return algorithms::SourceOf(algorithms::VariantOf(program, operation), compute_capability);
}

Recipe RecipeFor(const Program& program, const Operation& operation,
                 std::span<const Geometry> arrays, uint32_t compute_capability) {
  return algorithms::RecipeOf(algorithms::VariantOf(program, operation), arrays,
                              compute_capability);
}

bool WorksInPlace(const Operation& operation, size_t written, size_t read) {
  // A tile reads only its own values, but also the key before it.
  const Routine routine = operation.routine.kind;
  return (routine == Routine::kScan || routine == Routine::kScanByKey) &&
         written == operation.IndexOf("result") && read == operation.IndexOf("values");
}

}  // namespace stfd

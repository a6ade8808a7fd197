// The kernels of the library's parallel algorithms, and how they are launched.
//
// The operation is an OpKind::kAlgorithm that has passed CheckOperation. A `compute_capability` of
// 0 stands for the host.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "daemon/ir/node.h"
#include "daemon/ir/program.h"
#include "daemon/ir/view.h"

namespace stfd {

// A whole translation unit, with the first few of kPassEntries. No size appears in it.
std::string AlgorithmSource(const Program& program, const Operation& operation,
                            uint32_t compute_capability);

struct Recipe {
  uint64_t workspace_bytes = 0;
  std::vector<Pass> passes;  // At least one. They run one after another.
};

// `arrays` goes by parameter, and has passed CheckShapes. A written array is not empty.
Recipe RecipeFor(const Program& program, const Operation& operation,
                 std::span<const Geometry> arrays, uint32_t compute_capability);

// Whether the written parameter may be the very array that the other one reads.
bool WorksInPlace(const Operation& operation, size_t written, size_t read);

}  // namespace stfd

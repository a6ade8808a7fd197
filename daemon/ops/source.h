// Generates the kernels of maps, parallel_fors and fills. The same text compiles as CUDA
// and as host C++. Their entry points and arguments are described in daemon/ir/entries.h.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/ir/program.h"
#include "daemon/ops/prelude.h"

namespace stfd {

// The operation has passed CheckOperation. Sizes, boxes and addresses never appear in the text, so
// equal operations of different graphs compile once.
std::string GenerateSource(const Program& program, const Operation& operation);

struct FusedEntries {
  bool indexed = false;         // Beside the flat one.
  uint32_t batch_capacity = 0;  // If not 0, the flat one is for a batch.
};

// For a map that no task of the program has. `slots` are its arguments.
std::string GenerateFusedSource(const Program& program, const Operation& operation,
                                std::span<const uint32_t> slots, const FusedEntries& entries);

// What the source of a parallel_for may call its indices.
std::vector<std::string> IndexNames(size_t rank);

}  // namespace stfd

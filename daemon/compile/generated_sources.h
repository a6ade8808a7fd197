#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/base/digest.h"
#include "daemon/ir/program.h"

namespace stfd {

// The different texts that a program's operations compile from.
struct GeneratedSources {
  struct Unit {
    Digest digest;  // By which engines know the module.
    std::string text;
    uint32_t first_task = 0;
    bool for_host = false;  // For tasks that are placed there.
    bool needs_prelude = false;
    bool includes_host_files = false;  // Which no key in the module store covers.
  };

  std::vector<Unit> units;
  // By operation, one more than an index in `units`; 0 for those that need none.
  std::vector<uint32_t> on_device;
  std::vector<uint32_t> on_host;
};

// Checks all operations. A `compute_capability` of 0 stands for the host back end.
absl::StatusOr<GeneratedSources> GenerateSources(const Program& program,
                                                 uint32_t compute_capability);

}  // namespace stfd

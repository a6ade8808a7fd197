// Random graphs over one client's buffers, run by the daemon and by the interpreter.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stfd/stfd.h"

namespace stfd::test {

// What the daemon has reported, so that a test can tell that its trials reached the hard cases.
struct Coverage {
  int launches = 0;
  int with_transfers = 0;
  int with_evictions = 0;  // A quota made them carry more than they did without one.
  int over_quota = 0;      // Refused, since other bindings had set the quota.
  int on_several_devices = 0;
  int native_loops = 0;
  int driven_loops = 0;  // Of cached launches.
  int loops_of_no_rounds = 0;
  int loops_at_their_bound = 0;
  int fused = 0;
  int pruned = 0;
};

struct TrialOptions {
  uint32_t seed = 0;
  std::vector<CachePolicy> policies;
  // See model::Recipe.
  bool flat = false;
  bool fusable = false;
  bool counts_edges = false;  // Of flat graphs, in launches that fuse nothing.
  // Compares after each launch, which finds the one at fault but lets none overlap.
  bool one_by_one = false;
};

// Describes the first difference, if there is one.
std::optional<std::string> RunTrial(Client& client, const TrialOptions& options,
                                    Coverage& coverage);

}  // namespace stfd::test

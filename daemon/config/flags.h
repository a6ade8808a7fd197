#pragma once

#include "CLI/CLI.hpp"
#include "daemon/front/options.h"

namespace stfd {

void AddFlags(CLI::App& app, Options& options);
// Those about deadlines, faults, priorities and quotas. AddFlags calls it.
void AddNeighbourFlags(CLI::App& app, Options& options);

}  // namespace stfd

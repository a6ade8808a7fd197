#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "bench/peers/cub_calls.h"
#include "stfd/stfd.h"

namespace stfd::bench {

// One algorithm, for stfd and for CUB, from the same input into the same output.
struct CubRace {
  std::string title;
  int64_t items = 0;
  Graph graph;
  CubCall call;
  std::function<void()> spoil;   // Overwrites the output with something wrong.
  std::function<void()> verify;  // Throws unless the output is right.
  std::optional<double> at_least = std::nullopt;
};

// Emits a row against the faster of plain stream launches and a captured graph.
void RaceCub(Client& client, const CubRace& race);

}  // namespace stfd::bench

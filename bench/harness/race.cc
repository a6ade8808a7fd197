#include "bench/harness/race.h"

#include <algorithm>
#include <cstddef>
#include <exception>
#include <format>
#include <vector>

#include "bench/harness/results.h"

namespace stfd::bench {
namespace {

constexpr int kRounds = 7;
constexpr size_t kMaxSamples = 1000;  // Of a turn.

struct Entry {
  std::string name;
  Contender* contender = nullptr;
  size_t samples_per_turn = 0;
  std::vector<double> times;
  bool failed = false;
};

}  // namespace

std::map<std::string, double> Race(const std::string& title,
                                   const std::map<std::string, Contender*>& contenders,
                                   std::chrono::milliseconds time_each, size_t min_samples) {
  std::vector<Entry> entries;
  entries.reserve(contenders.size());
  for (const auto& [name, contender] : contenders) entries.push_back({name, contender});
  const auto for_each_entry = [&](auto step) {
    for (Entry& entry : entries) {
      try {
        if (!entry.failed) step(entry);
      } catch (const std::exception& error) {
        EmitFailure(std::format("{}, {}: {}", title, entry.name, error.what()));
        entry.failed = true;
        entry.times.clear();
      }
    }
  };

  for_each_entry([&](Entry& entry) {
    // The first may compile or instantiate.
    entry.contender->Sample(1);
    const double fit =
        Microseconds(time_each) / kRounds / Median(entry.contender->Sample(min_samples));
    entry.samples_per_turn = std::clamp(static_cast<size_t>(fit), min_samples, kMaxSamples);
  });
  for (int round = 0; round < kRounds; ++round) {
    for_each_entry([](Entry& entry) {
      // The first of a turn pay for switching contexts and waking threads.
      const size_t warm_up = entry.samples_per_turn / 5;
      const std::vector<double> times = entry.contender->Sample(warm_up + entry.samples_per_turn);
      entry.times.insert(entry.times.end(), times.begin() + static_cast<ptrdiff_t>(warm_up),
                         times.end());
    });
  }
  for_each_entry([](Entry& entry) { entry.contender->Check(); });

  std::map<std::string, double> medians;
  for (const Entry& entry : entries) medians[entry.name] = Median(entry.times);
  return medians;
}

}  // namespace stfd::bench

// Measures the tuning of scan by key on the first GPU, and writes the table.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <format>
#include <fstream>
#include <iostream>
#include <limits>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "CLI/CLI.hpp"
#include "bench/tuning/candidates.h"
#include "bench/tuning/table_file.h"
#include "bench/tuning/trial.h"

namespace stfd::tuning {
namespace {

constexpr int kUsageError = 2;
constexpr std::array kDelaysNs = {0, 200, 800};

struct Options {
  std::vector<int> key_bytes = {1, 2, 4, 8};
  std::vector<int> value_bytes = {1, 2, 4, 8};
  int64_t items = 1 << 26;
  unsigned jobs = std::max(std::thread::hardware_concurrency(), 1U);
  std::string output;
  bool verbose = false;
};

// With short runs a tile hardly waits for another. With one long run each waits for all before it.
struct Timing {
  algorithms::ScanTuning tuning;
  double short_runs_seconds = 0;
  double one_run_seconds = 0;

  double Score() const { return short_runs_seconds + one_run_seconds; }
};

std::vector<Timing> TimeAll(const Contest& contest, int64_t items) {
  constexpr int64_t kShortRun = 100;
  const Trial short_runs(contest, items, kShortRun);
  const Trial one_run(contest, items, std::numeric_limits<int64_t>::max());
  std::vector<Timing> timings;
  for (const Candidate& candidate : contest.candidates) {
    const Kernels kernels(candidate.cubin);
    for (const int delay_ns : kDelaysNs) {
      algorithms::ScanTuning tuning = candidate.tuning;
      tuning.delay_ns = delay_ns;
      if (!short_runs.IsRight(kernels, tuning) || !one_run.IsRight(kernels, tuning)) {
        throw std::runtime_error(std::format("{} is wrong for keys of {} and values of {} bytes",
                                             TextOf(tuning), contest.key_bytes,
                                             contest.value_bytes));
      }
      timings.push_back(
          {tuning, short_runs.Seconds(kernels, tuning), one_run.Seconds(kernels, tuning)});
    }
  }
  std::ranges::stable_sort(timings, {}, &Timing::Score);
  return timings;
}

// The best first.
void Report(const Contest& contest, const std::vector<Timing>& timings, const Options& options) {
  const double gigabytes =
      static_cast<double>(options.items * (contest.key_bytes + 2 * contest.value_bytes)) / 1e9;
  for (const Timing& timing : timings) {
    const bool is_best = &timing == &timings.front();
    const bool is_fallback = timing.tuning == contest.candidates.front().tuning;
    if (!is_best && !is_fallback && !options.verbose) continue;
    std::cerr << std::format(
        "keys {} values {}  {:<46} short runs {:5.0f} GB/s  one run {:5.0f} GB/s{}{}\n",
        contest.key_bytes, contest.value_bytes, TextOf(timing.tuning),
        gigabytes / timing.short_runs_seconds, gigabytes / timing.one_run_seconds,
        is_best ? "  best" : "", is_fallback ? "  fallback" : "");
  }
}

void Tune(const Options& options) {
  const uint32_t compute_capability = ComputeCapability();
  std::vector<Contest> contests;
  for (const int key_bytes : options.key_bytes) {
    for (const int value_bytes : options.value_bytes) {
      contests.push_back(ContestFor(key_bytes, value_bytes));
    }
  }
  std::cerr << std::format("compiling for sm_{} in {} processes\n", compute_capability,
                           options.jobs);
  CompileAll(contests, compute_capability, options.jobs);

  std::vector<algorithms::ScanByKeyRow> rows;
  for (const Contest& contest : contests) {
    const std::vector<Timing> timings = TimeAll(contest, options.items);
    Report(contest, timings, options);
    rows.push_back(
        {compute_capability, contest.key_bytes, contest.value_bytes, timings.front().tuning});
  }
  if (options.output.empty()) {
    std::cout << TableWith(rows);
  } else if (!(std::ofstream(options.output) << TableWith(rows) << std::flush)) {
    throw std::runtime_error("cannot write " + options.output);
  }
}

}  // namespace
}  // namespace stfd::tuning

int main(int argc, char** argv) {
  stfd::tuning::Options options;
  CLI::App app(
      "Finds the fastest scan by key on the first GPU, and prints a new "
      "daemon/ops/algorithms/scan_by_key_table.inc. Rows that are not measured stay as they are.");
  app.option_defaults()->always_capture_default();
  const CLI::IsMember sizes({1, 2, 4, 8});
  app.add_option("--key-bytes", options.key_bytes, "The sizes of keys")->check(sizes);
  app.add_option("--value-bytes", options.value_bytes, "The sizes of values")->check(sizes);
  app.add_option("--items", options.items, "The length of a timed scan")
      ->check(CLI::Range(stfd::tuning::kSampleItems, int64_t{1} << 32));
  app.add_option("--jobs", options.jobs, "Processes that compile")->check(CLI::Range(1U, 1024U));
  app.add_option("--output", options.output, "Write the table to this file");
  app.add_flag("--verbose", options.verbose, "Show the speed of every candidate");
  try {
    app.parse(argc, argv);
    stfd::tuning::Tune(options);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : stfd::tuning::kUsageError;
  } catch (const std::exception& error) {
    std::cerr << "tune_scan_by_key: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}

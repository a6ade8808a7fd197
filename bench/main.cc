// Runs each section in a process of its own, so that a crash, a hang or a CUDA fault in one leaves
// the others their figures.
#include <cuda_runtime_api.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <format>
#include <fstream>
#include <functional>
#include <iostream>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "CLI/CLI.hpp"
#include "bench/harness/results.h"
#include "bench/sections/sections.h"
#include "examples/support/child.h"
#include "examples/support/private_daemon.h"

namespace stfd::bench {
namespace {

constexpr int kUsageError = 2;
constexpr unsigned kSectionSeconds = 90;
constexpr unsigned kSecondsPerTiling = 20;
constexpr unsigned kSecondsPerFault = 2;

using WithDaemon = std::function<void(support::PrivateDaemon&)>;
using WithOwnDaemons = void (*)(const Settings&);

struct Section {
  const char* name;
  const char* rows;
  std::variant<WithDaemon, WithOwnDaemons> measure;
  bool needs_gpu = true;
  const char* cache_size = nullptr;    // If not the daemon's default.
  unsigned seconds = kSectionSeconds;  // After which it is ended.
};

// The script reports as a section does.
void RunScript(const char* part) {
  const std::filesystem::path script = std::filesystem::exists("WORKSPACE")
                                           ? "bench/python/main.py"
                                           : support::BuiltFile("bench/python/main.py");
  support::Child child(
      {"/usr/bin/env", "python3", script, support::BuiltFile("daemon/stfd"), part});
  while (const std::optional<std::string> line = child.ReadLine())
    std::cout << *line << '\n' << std::flush;
  if (const int status = child.Wait(); status != 0)
    throw std::runtime_error(std::format("its script ended with status {}", status));
}

// `settings` must outlive them.
std::vector<Section> Sections(const Settings& settings) {
  const auto with = [&settings](auto measure, auto... more) {
    return [=, &settings](const support::PrivateDaemon& daemon) {
      measure(daemon, settings, more...);
    };
  };
  return {
      {"launch", "prepared launches of 1 task, a chain and a stencil", MeasureLaunches},
      {"clients", "the throughput of 8 processes", MeasureClients},
      {"optimizations", "fusion, early launch, rebinding and submitting again",
       MeasureOptimizations},
      {"patterns", "the efficiency of Task Bench's patterns", MeasurePatterns, true, nullptr, 150},
      {"mps", "8 to 32 processes beside MPS", MeasureAgainstMps},
      {"crowd", "64 processes that launch as fast as they can", MeasureCrowd, false},
      {"startup", "a new process's first result", MeasureStartup},
      {"grpc", "a launch over plain gRPC", MeasureGrpc},
      {"bandwidth", "a triad and a sum over 2^28 floats", MeasureBandwidth},
      {"cg", "conjugate gradient with 10^4 and 10^6 unknowns", MeasureSolves},
      {"streaming", "4 GiB of host memory through a quota of 1 GiB", MeasureStreaming, true,
       "4GiB"},
      {"analysis", "new graphs of 10,000 and 100,000 tasks", MeasureAnalysis, false},
      {"idle", "CPU and memory of an idle daemon", MeasureIdle, false},
      {"footprint", "the cache's estimate of its size", MeasureFootprint, true, "16GiB"},
      {"scan", "scan by key of 2^24 and 2^28 items", with(MeasureScansByKey)},
      {"algorithms", "reduce, scan, sort, select and histogram", with(MeasureAlgorithms)},
      {"cholesky", "tile Cholesky", with(MeasureCholesky), true, "16GiB",
       kSectionSeconds + kSecondsPerTiling * static_cast<unsigned>(settings.tilings.size())},
      {"mlp", "an MLP in fp16, with batches of 1 to 256", with(MeasureMlp, 16)},
      {"mlp32", "the same MLP in fp32", with(MeasureMlp, 32), true, "8GiB"},
      {"modules", "known modules after a restart", MeasureModules},
      {"neighbours", "what recapture and first library calls cost other clients",
       MeasureNeighbours},
      {"faults", "from a fault to a bystander's next good result", MeasureFaults, false, nullptr,
       30 + kSecondsPerFault * settings.faults},
      {"priority", "a chain beside a client that fills the chip", MeasurePriorities, false, nullptr,
       40},
      {"churn", "a cached loop while other clients come and go", MeasureChurn, false, nullptr, 40},
      {"hang", "status and statistics during a long kernel", MeasureHang, false, nullptr, 30},
      {"shares", "the work that two busy clients complete", MeasureShares, false, nullptr, 45},
      {"operations", "stfctl and metrics with 10,000 cache entries", MeasureOperations, false,
       nullptr, 120},
      {"python", "the Python client beside PyTorch", +[](const Settings&) { RunScript("serving"); },
       true, nullptr, 300},
      {"compiled", "a chain of maps beside torch.compile",
       +[](const Settings&) { RunScript("compiled"); }, true, nullptr, 150},
  };
}

// From ORDER:TILE.
Tiling ParseTiling(const std::string& text) {
  constexpr int64_t kLargestOrder = 1 << 16;
  constexpr int64_t kMostTilesInRow = 128;
  std::istringstream words(text);
  Tiling tiling;
  char colon = 0;
  if (!(words >> tiling.order >> colon >> tiling.tile) || colon != ':' || !words.eof() ||
      tiling.tile <= 0 || tiling.tile > tiling.order || tiling.order > kLargestOrder ||
      tiling.order > kMostTilesInRow * tiling.tile) {
    throw CLI::ValidationError("--tilings",
                               std::format("cannot use \"{}\"; write it like 8192:1024, with an "
                                           "order of at most {} and 1 to {} tiles in a row",
                                           text, kLargestOrder, kMostTilesInRow));
  }
  return tiling;
}

std::optional<std::string> GpuName() {
  cudaDeviceProp properties{};
  if (cudaGetDeviceProperties(&properties, 0) != cudaSuccess) return std::nullopt;
  return properties.name;
}

void RunHere(const Section& section, const Settings& settings) {
  alarm(section.seconds);
  std::vector<std::string> flags = {"--backend", settings.backend};
  if (section.cache_size != nullptr)
    flags.insert(flags.end(), {"--cache-size", section.cache_size});
  try {
    if (const auto* measure = std::get_if<WithOwnDaemons>(&section.measure))
      return (*measure)(settings);
    support::PrivateDaemon daemon(flags);
    std::get<WithDaemon>(section.measure)(daemon);
  } catch (const std::exception& error) {
    EmitFailure(error.what());
  }
}

void RunInChild(const Section& section, const Settings& settings, const std::string& backend,
                Results& results) {
  std::cerr << "Measuring " << section.rows << '\n';
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::string> command = {
      support::BuiltFile("bench/bench"),          "--section", section.name, "--backend", backend,
      std::format("--faults={}", settings.faults)};
  if (settings.small) command.emplace_back("--small");
  for (const Tiling& tiling : settings.tilings)
    command.push_back(std::format("--tilings={}:{}", tiling.order, tiling.tile));
  support::Child child(command);
  while (const std::optional<std::string> line = child.ReadLine()) results.Add(section.name, *line);
  if (const int status = child.Wait(); status == 128 + SIGALRM) {
    results.failures.push_back(std::format("{}: not done in {} s", section.name, section.seconds));
  } else if (status != 0) {
    results.failures.push_back(std::format("{}: ended with status {}", section.name, status));
  }
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  std::cerr << std::format("  took {:.0f} s\n", took.count());
}

// Reports after each section, so that a run which is cut short keeps what it has.
Results RunAll(const std::vector<std::string>& only, const Settings& settings,
               std::ofstream& json) {
  const std::optional<std::string> gpu = GpuName();
  Results results{.device = gpu.value_or("the host back end")};
  for (const Section& section : Sections(settings)) {
    if (!only.empty() && std::ranges::count(only, std::string(section.name)) == 0) continue;
    if (section.needs_gpu && !gpu) {
      results.skipped.push_back({section.name, section.rows});
    } else {
      const size_t first_row = results.rows.size();
      RunInChild(section, settings, gpu ? "cuda" : "host", results);
      results.PrintTable(std::cout, first_row);
      std::cout.flush();
      // A later text is never shorter. A pipe gets only the last.
      if (json.tellp() == 0) {
        results.PrintJson(json);
        json.seekp(0);
      }
    }
  }
  return results;
}

int Main(int argc, char** argv) {
  CLI::App app(
      "Measures stfd beside its peers. Errors and wrong results fail; missed targets do not.",
      "bench");
  Settings settings;
  std::vector<std::string> names;
  std::string footer = "Sections:";
  for (const Section& section : Sections(settings)) {
    names.emplace_back(section.name);
    footer += std::format("\n{}: {}{}", section.name, section.rows,
                          section.needs_gpu ? " (needs a GPU)" : "");
  }
  app.footer(footer);
  std::vector<std::string> only;
  std::string json_path;
  app.add_option("--only", only, "Run just these sections, separated by commas")
      ->delimiter(',')
      ->check(CLI::IsMember(names).description(""))
      ->type_name("NAMES");
  app.add_option("--json", json_path, "Also write the results to this file")->type_name("FILE");
  app.add_option_function<std::vector<std::string>>(
         "--tilings",
         [&](const std::vector<std::string>& words) {
           for (const std::string& word : words) settings.tilings.push_back(ParseTiling(word));
         },
         "For the cholesky section: compare these, such as 8192:512,8192:1000, in both layouts")
      ->delimiter(',')
      ->type_name("ORDER:TILE");
  app.add_flag("--small", settings.small,
               "Give the library tasks little data, to check them quickly");
  app.add_option("--faults", settings.faults, "For the faults section: how many to cause")
      ->check(CLI::Range(1, 10'000).description(""))
      ->capture_default_str();
  // Hidden: how this program calls itself.
  std::string own_section;
  app.add_option("--section", own_section)->check(CLI::IsMember(names))->group("");
  app.add_option("--backend", settings.backend)->needs("--section")->group("");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kUsageError;
  }
  if (!own_section.empty()) {
    // Listed again, because their time limits follow from the settings.
    for (const Section& section : Sections(settings)) {
      if (own_section == section.name) RunHere(section, settings);
    }
    return EXIT_SUCCESS;
  }

  // Opened first, so that a bad path does not waste a run.
  std::ofstream json;
  if (!json_path.empty()) json.open(json_path);
  if (!json) throw std::runtime_error("cannot write " + json_path);
  const Results results = RunAll(only, settings, json);
  results.PrintSummary(std::cout);
  if (json.is_open()) results.PrintJson(json);
  if (!json.flush()) throw std::runtime_error("cannot write " + json_path);
  return results.failures.empty() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace stfd::bench

int main(int argc, char** argv) {
  try {
    return stfd::bench::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "bench: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}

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
#include <format>
#include <fstream>
#include <functional>
#include <iostream>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "bench/results.h"
#include "bench/sections.h"
#include "examples/support/child.h"
#include "examples/support/private_daemon.h"

namespace stfd::bench {
namespace {

constexpr int kUsageError = 2;
constexpr unsigned kSectionSeconds = 90;
constexpr unsigned kSecondsPerTiling = 20;

struct Section {
  const char* name;
  const char* rows;
  std::function<void(support::PrivateDaemon&)> measure;
  bool needs_gpu = true;
  const char* cache_size = nullptr;  // If not the daemon's default.
};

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
      {"cholesky", "tile Cholesky", with(MeasureCholesky), true, "16GiB"},
      {"mlp", "an MLP in fp16, with batches of 1 to 256", with(MeasureMlp, 16)},
      {"mlp32", "the same MLP in fp32", with(MeasureMlp, 32), true, "8GiB"},
      {"modules", "known modules after a restart", MeasureModules},
      {"neighbours", "what recapture and first library calls cost other clients",
       MeasureNeighbours},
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

unsigned SecondsAllowed(const Settings& settings) {
  return kSectionSeconds + kSecondsPerTiling * settings.tilings.size();
}

std::optional<std::string> GpuName() {
  cudaDeviceProp properties{};
  if (cudaGetDeviceProperties(&properties, 0) != cudaSuccess) return std::nullopt;
  return properties.name;
}

void RunHere(const Section& section, const Settings& settings, const std::string& backend) {
  alarm(SecondsAllowed(settings));
  std::vector<std::string> flags = {"--backend", backend};
  if (section.cache_size != nullptr)
    flags.insert(flags.end(), {"--cache-size", section.cache_size});
  try {
    support::PrivateDaemon daemon(flags);
    section.measure(daemon);
  } catch (const std::exception& error) {
    EmitFailure(error.what());
  }
}

void RunInChild(const Section& section, const Settings& settings, const std::string& backend,
                Results& results) {
  std::cerr << "Measuring " << section.rows << '\n';
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::string> command = {support::BuiltFile("bench/bench"), "--section", section.name,
                                      "--backend", backend};
  if (settings.small) command.emplace_back("--small");
  for (const Tiling& tiling : settings.tilings)
    command.push_back(std::format("--tilings={}:{}", tiling.order, tiling.tile));
  support::Child child(command);
  while (const std::optional<std::string> line = child.ReadLine()) results.Add(section.name, *line);
  if (const int status = child.Wait(); status == 128 + SIGALRM) {
    results.failures.push_back(
        std::format("{}: not done in {} s", section.name, SecondsAllowed(settings)));
  } else if (status != 0) {
    results.failures.push_back(std::format("{}: ended with status {}", section.name, status));
  }
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  std::cerr << std::format("  took {:.0f} s\n", took.count());
}

Results RunAll(const std::vector<std::string>& only, const Settings& settings) {
  const std::optional<std::string> gpu = GpuName();
  Results results{.device = gpu.value_or("the host back end")};
  for (const Section& section : Sections(settings)) {
    if (!only.empty() && std::ranges::count(only, std::string(section.name)) == 0) continue;
    if (section.needs_gpu && !gpu) {
      results.skipped.push_back({section.name, section.rows});
    } else {
      RunInChild(section, settings, gpu ? "cuda" : "host", results);
    }
  }
  return results;
}

int Main(int argc, char** argv) {
  CLI::App app(
      "Measures stfd beside its peers. Errors and wrong results fail; missed targets do not.",
      "bench");
  Settings settings;
  const std::vector<Section> sections = Sections(settings);
  std::vector<std::string> names;
  std::string footer = "Sections:";
  for (const Section& section : sections) {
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
  // Hidden: how this program calls itself.
  std::string own_section;
  std::string backend = "auto";
  app.add_option("--section", own_section)->check(CLI::IsMember(names))->group("");
  app.add_option("--backend", backend)->needs("--section")->group("");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kUsageError;
  }
  if (!own_section.empty()) {
    RunHere(*std::ranges::find_if(sections,
                                  [&](const Section& each) { return own_section == each.name; }),
            settings, backend);
    return EXIT_SUCCESS;
  }

  // Opened first, so that a bad path does not waste a run.
  std::ofstream json;
  if (!json_path.empty()) json.open(json_path);
  if (!json) throw std::runtime_error("cannot write " + json_path);
  const Results results = RunAll(only, settings);
  results.PrintTable(std::cout);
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

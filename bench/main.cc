// Runs each section in a process of its own, so that a crash, a hang or a CUDA fault in one leaves
// the others their figures.
#include <cuda_runtime_api.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <format>
#include <fstream>
#include <iostream>
#include <optional>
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

struct Section {
  const char* name;
  const char* rows;
  void (*measure)(const support::PrivateDaemon&);
  bool needs_gpu = true;
  const char* cache_size = nullptr;  // If not the daemon's default.
};

constexpr std::array<Section, 9> kSections = {{
    {"launch", "prepared launches of 1 task, a chain and a stencil", MeasureLaunches},
    {"clients", "the throughput of 8 processes", MeasureClients},
    {"grpc", "a launch over plain gRPC", MeasureGrpc},
    {"bandwidth", "a triad and a sum over 2^28 floats", MeasureBandwidth},
    {"cg", "conjugate gradient with 10^4 and 10^6 unknowns", MeasureSolves},
    {"streaming", "4 GiB of host memory through a quota of 1 GiB", MeasureStreaming, true, "4GiB"},
    {"analysis", "new graphs of 10,000 and 100,000 tasks", MeasureAnalysis, false},
    {"idle", "CPU and memory of an idle daemon", MeasureIdle, false},
    {"footprint", "the cache's estimate of its size", MeasureFootprint, true, "16GiB"},
}};

std::optional<std::string> GpuName() {
  cudaDeviceProp properties{};
  if (cudaGetDeviceProperties(&properties, 0) != cudaSuccess) return std::nullopt;
  return properties.name;
}

void RunHere(const Section& section, const std::string& backend) {
  alarm(kSectionSeconds);
  std::vector<std::string> flags = {"--backend", backend};
  if (section.cache_size != nullptr)
    flags.insert(flags.end(), {"--cache-size", section.cache_size});
  try {
    section.measure(support::PrivateDaemon(flags));
  } catch (const std::exception& error) {
    EmitFailure(error.what());
  }
}

void RunInChild(const Section& section, const std::string& backend, Results& results) {
  std::cerr << "Measuring " << section.rows << '\n';
  support::Child child(
      {support::BuiltFile("bench/bench"), "--section", section.name, "--backend", backend});
  while (const std::optional<std::string> line = child.ReadLine()) results.Add(section.name, *line);
  if (const int status = child.Wait(); status == 128 + SIGALRM) {
    results.failures.push_back(std::format("{}: not done in {} s", section.name, kSectionSeconds));
  } else if (status != 0) {
    results.failures.push_back(std::format("{}: ended with status {}", section.name, status));
  }
}

Results RunAll(const std::vector<std::string>& only) {
  const std::optional<std::string> gpu = GpuName();
  Results results{.device = gpu.value_or("the host back end")};
  for (const Section& section : kSections) {
    if (!only.empty() && std::ranges::count(only, std::string(section.name)) == 0) continue;
    if (section.needs_gpu && !gpu) {
      results.skipped.push_back({section.name, section.rows});
    } else {
      RunInChild(section, gpu ? "cuda" : "host", results);
    }
  }
  return results;
}

int Main(int argc, char** argv) {
  CLI::App app(
      "Measures stfd beside its peers. Errors and wrong results fail; missed targets do not.",
      "bench");
  std::vector<std::string> names;
  std::string footer = "Sections:";
  for (const Section& section : kSections) {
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
    RunHere(*std::ranges::find_if(kSections,
                                  [&](const Section& each) { return own_section == each.name; }),
            backend);
    return EXIT_SUCCESS;
  }

  // Opened first, so that a bad path does not waste a run.
  std::ofstream json;
  if (!json_path.empty()) json.open(json_path);
  if (!json) throw std::runtime_error("cannot write " + json_path);
  const Results results = RunAll(only);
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

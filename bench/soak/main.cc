// Loads a private daemon with many clients, and checks that it does not grow.
#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <format>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>

#include "CLI/CLI.hpp"
#include "bench/soak/census.h"
#include "bench/soak/checked_client.h"
#include "bench/soak/crowd.h"
#include "client/cpp/admin.h"
#include "examples/support/private_daemon.h"

namespace stfd::soak {
namespace {

constexpr int kUsageError = 2;
constexpr unsigned kGraceSeconds = 60;  // After the time limit, to take the last figures.
constexpr int kWarmUpDivisor = 10;
constexpr char kCacheSize[] = "64MiB";  // Small enough to be full.

struct Plan {
  std::string backend = "auto";
  int clients = 200;
  Amount amount = {.launches = 1'000'000, .visits = 1000};
  unsigned seconds = 600;
};

// The daemon dies with this process.
void GiveUpAfter(unsigned seconds) {
  std::signal(SIGALRM, [](int) {
    constexpr std::string_view kMessage = "soak: FAILED: it hangs\n";
    std::ignore = ::write(STDERR_FILENO, kMessage.data(), kMessage.size());
    _exit(EXIT_FAILURE);
  });
  alarm(seconds);
}

void AllowAllDescriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Whether it did all of it.
bool RunPhase(const char* name, Crowd& crowd, const Amount& amount, Clock::time_point deadline) {
  const Clock::time_point start = Clock::now();
  const Tally tally = crowd.Work(amount, deadline);
  std::cout
      << std::format(
             "{}: {} checked launches ({} by ring, {} by gRPC) and {} visitors ({} killed) in "
             "{:.0f} s\n",
             name, tally.by_ring + tally.by_grpc, tally.by_ring, tally.by_grpc, tally.visits,
             tally.killed, std::chrono::duration<double>(Clock::now() - start).count())
      << std::flush;
  return tally.by_ring + tally.by_grpc >= amount.launches && tally.visits >= amount.visits;
}

void PrintCacheOutcomes(const std::string& socket) {
  const v1::CacheCounters counters = get_cache_stats(socket).devices(0).counters();
  std::cout << std::format(
      "cache: {} hits, {} updates, {} instantiations, {} bypasses, {} evictions\n", counters.hits(),
      counters.updates(), counters.instantiations(), counters.bypasses(), counters.evictions());
}

// Throws unless it passes.
void Soak(const Plan& plan) {
  GiveUpAfter(plan.seconds + kGraceSeconds);
  AllowAllDescriptors();
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(plan.seconds);
  support::PrivateDaemon daemon({"--backend", plan.backend, "--cache-size", kCacheSize});
  const std::string& socket = daemon.socket();
  std::cout << std::format("{} clients on the {} back end\n", plan.clients,
                           get_status(socket).backend());

  CheckedClient(socket, 1).FusePassingGraphs();
  // The first warms the daemon up. The second warms up the sessions that stay to the end.
  const Amount warm_up{plan.amount.launches / kWarmUpDivisor, plan.amount.visits / kWarmUpDivisor};
  std::optional<Crowd> crowd(std::in_place, socket, plan.clients);
  RunPhase("first warm-up", *crowd, warm_up, deadline);
  crowd.reset();
  const Census empty_before = TakeCensus(socket, 0);
  crowd.emplace(socket, plan.clients);
  RunPhase("second warm-up", *crowd, warm_up, deadline);
  const Census full_before = TakeCensus(socket, plan.clients);

  const bool complete = RunPhase("soak", *crowd, plan.amount, deadline);
  PrintCacheOutcomes(socket);
  bool flat = Compare(std::format("With {} idle clients", plan.clients), full_before,
                      TakeCensus(socket, plan.clients), std::cout);
  crowd.reset();
  flat &= Compare("With no client", empty_before, TakeCensus(socket, 0), std::cout);

  if (!flat) throw std::runtime_error("the daemon grew");
  if (!complete) throw std::runtime_error(std::format("not done in {} s", plan.seconds));
  if (const int status = daemon.Stop(); status != 0)
    throw std::runtime_error(std::format("the daemon ended with status {}", status));
  std::cout << "\nsoak: passed\n";
}

int Main(int argc, char** argv) {
  CLI::App app(
      "Loads a private daemon with many clients. It fails on an error, a wrong result or growth.",
      "soak");
  app.option_defaults()->always_capture_default();
  Plan plan;
  app.add_option("--backend", plan.backend, "auto takes a GPU if there is one")
      ->check(CLI::IsMember({"auto", "cuda", "host"}));
  app.add_option("--clients", plan.clients, "Clients that stay connected")
      ->check(CLI::Range(1, 1000).description(""));
  app.add_option("--launches", plan.amount.launches, "Their launches, after the warm-up")
      ->check(CLI::Range(int64_t{0}, int64_t{10'000'000'000}).description(""));
  app.add_option("--visitors", plan.amount.visits, "Clients that come and go meanwhile")
      ->check(CLI::Range(0, 10'000'000).description(""));
  app.add_option("--seconds", plan.seconds, "When to stop and fail if that is not done")
      ->check(CLI::Range(1, 1'000'000).description(""));
  // Hidden: how this program calls itself.
  std::string doomed_socket;
  uint32_t first_number = 0;
  app.add_option("--doomed", doomed_socket)->group("");
  app.add_option("--number", first_number)->needs("--doomed")->group("");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kUsageError;
  }
  if (!doomed_socket.empty()) RunDoomedVisitors(doomed_socket, first_number);
  Soak(plan);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace stfd::soak

int main(int argc, char** argv) {
  try {
    return stfd::soak::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "soak: FAILED: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}

// How fast the daemon answers an operator while one kernel holds the whole chip for seconds.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <format>
#include <future>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "bench/clients/busy_client.h"
#include "bench/clients/users.h"
#include "bench/clients/visitor.h"
#include "bench/harness/contender.h"
#include "bench/harness/results.h"
#include "bench/harness/spread.h"
#include "bench/sections/sections.h"
#include "client/cpp/admin.h"

namespace stfd::bench {
namespace {

constexpr std::chrono::milliseconds kHangTrial(2);
constexpr std::chrono::milliseconds kHangTime(2500);
constexpr std::chrono::milliseconds kQuestionPause(10);

bool NamesLaunchOf(const v1::GetStatusResponse& status, uint64_t client) {
  return std::ranges::any_of(status.engines(), [&](const v1::EngineStatus& engine) {
    return std::ranges::count(engine.running(), client, &v1::RunningLaunch::client) > 0;
  });
}

// In milliseconds.
template <typename Question>
double TimeAnswer(Question question) {
  std::this_thread::sleep_for(kQuestionPause);
  return TimeEach(1, question).front() / 1000;
}

void MeasureAnswers(const std::string& socket, const Load& load, User user) {
  BusyClient hanger(ConnectAs(user, {.socket = socket}), load);
  std::vector<double> status_times;
  std::vector<double> statistics_times;
  int named = 0;
  int listed = 0;

  const Clock::time_point start = Clock::now();
  Future kernel = hanger.Launch();
  // It needs the GPU, so the engine has work that waits for the kernel.
  std::future<void> visit = std::async(std::launch::async, Visit, socket, user);
  while (!kernel.ready()) {
    status_times.push_back(
        TimeAnswer([&] { named += NamesLaunchOf(get_status(socket), hanger.id()); }));
    statistics_times.push_back(TimeAnswer([&] {
      listed += std::ranges::count(get_cache_stats(socket).clients(), hanger.id(),
                                   &v1::ClientCacheStats::client);
    }));
  }
  const std::chrono::duration<double> ran = Clock::now() - start;
  kernel.wait();
  visit.get();
  hanger.Check();
  if (ran < kHangTime / 2) throw std::runtime_error("the long kernel ended too early");

  const auto emit = [&](const char* question, const Spread& spread, int true_answers) {
    const std::string title = std::format("hang, {}{}, worst", user ? "two users, " : "", question);
    Emit({.name = title,
          .unit = "ms",
          .figure = spread.worst,
          .at_most = user ? std::nullopt : std::optional(50.0),
          .note = std::format("{} in {:.1f} s; {} named the kernel's client", spread.Describe("ms"),
                              ran.count(), true_answers)});
    if (true_answers == 0) EmitFailure(title + ": no answer named the kernel's client");
  };
  emit("status", Spread(status_times), named);
  emit("statistics", Spread(statistics_times), listed);
}

}  // namespace

void MeasureHang(const Settings& settings) {
  const support::PrivateDaemon daemon = StartOpenDaemon(settings);
  Load load = BusyClient::Calibrate(daemon.socket(), {}, kHangTrial);
  load.steps *= kHangTime / kHangTrial;
  Attempt("one user", [&] { MeasureAnswers(daemon.socket(), load, std::nullopt); });
  if (CanMeasureTwoUsers()) MeasureAnswers(daemon.socket(), load, kOtherUser);
}

}  // namespace stfd::bench

// How two busy clients split the device, by the work that each completes.
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <format>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "bench/clients/busy_client.h"
#include "bench/clients/users.h"
#include "bench/harness/results.h"
#include "bench/sections/sections.h"

namespace stfd::bench {
namespace {

constexpr uint32_t kHeavyWeight = 3;
constexpr std::chrono::milliseconds kContestWarmUp(200);
constexpr std::chrono::milliseconds kContestWindow(1200);

// The first client has weight 1. A wave is the same work for both.
struct Contest {
  const char* title;
  Load first;
  Load second;
  uint32_t second_weight = kHeavyWeight;
  size_t queued = 8;
};

std::vector<Contest> Contests(const std::string& socket) {
  constexpr std::chrono::milliseconds kLaunchTime(1);
  const Load filling = BusyClient::Calibrate(socket, {.waves = 100}, kLaunchTime);
  const Load one_block = BusyClient::Calibrate(socket, {.fills_chip = false}, kLaunchTime);
  return {
      {"1:3, chip-filling", filling, filling},
      {"1:3, chip-filling, one at a time", filling, filling, kHeavyWeight, 1},
      {"1:3, one block", one_block, one_block},
      {"1:1, 0.2 and 10 ms", Load{.waves = 20, .steps = filling.steps},
       Load{.waves = 1000, .steps = filling.steps}, 1},
  };
}

void MeasureContest(const std::string& title, const Contest& contest, BusyClient& first,
                    BusyClient& second, double rate_alone) {
  double first_rate = 0;
  double second_rate = 0;
  const auto window = [&] {
    std::this_thread::sleep_for(kContestWarmUp);
    const WorkMeter first_meter(first);
    const WorkMeter second_meter(second);
    std::this_thread::sleep_for(kContestWindow);
    first_rate = first_meter.WavesPerSecond();
    second_rate = second_meter.WavesPerSecond();
  };
  first.RunDuring(contest.queued, [&] { second.RunDuring(contest.queued, window); });

  // The first has the smaller due, so its share is off by the larger part.
  const double share = first_rate / (first_rate + second_rate);
  const double due = 1.0 / (1 + contest.second_weight);
  Emit({.name = title,
        .unit = "% off",
        .figure = 100 * std::abs(share / due - 1),
        .at_most = 10,
        .note =
            std::format("{:.1f} % and {:.1f} %; together {:.0f} % of the first alone", 100 * share,
                        100 * (1 - share), 100 * (first_rate + second_rate) / rate_alone)});
}

}  // namespace

void MeasureShares(const Settings& settings) {
  const support::PrivateDaemon daemon =
      StartOpenDaemon(settings, {"--weight", std::format("{}={}", kThirdUser, kHeavyWeight)});
  const std::string& socket = daemon.socket();
  const bool two_users = CanMeasureTwoUsers();
  for (const Contest& contest : Contests(socket)) {
    BusyClient first(Client({.socket = socket}), contest.first);
    const double rate_alone = first.MeasureRate(contest.queued);
    const auto against = [&](User user, uint32_t client_weight) {
      const std::string title =
          std::format("shares, {}, {}", user ? "two users" : "one user", contest.title);
      Attempt(title, [&] {
        BusyClient second(ConnectAs(user, {.socket = socket, .weight = client_weight}),
                          contest.second);
        MeasureContest(title, contest, first, second, rate_alone);
      });
    };
    against(std::nullopt, contest.second_weight);
    if (two_users) against(contest.second_weight == kHeavyWeight ? kThirdUser : kOtherUser, 1);
  }
}

}  // namespace stfd::bench

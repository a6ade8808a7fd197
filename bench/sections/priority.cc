// A short chain beside a client that fills the chip with short blocks.
#include <chrono>
#include <cstddef>
#include <format>
#include <optional>
#include <string>
#include <thread>

#include "bench/clients/busy_client.h"
#include "bench/clients/neighbour.h"
#include "bench/clients/users.h"
#include "bench/harness/results.h"
#include "bench/harness/spread.h"
#include "bench/sections/sections.h"

namespace stfd::bench {
namespace {

constexpr int kFillerWaves = 100;
constexpr std::chrono::microseconds kFillerBlockTime(10);
constexpr size_t kFillerQueue = 8;
constexpr char kReservedSms[] = "16";
constexpr std::chrono::milliseconds kChainWindow(600);

// Back to back, the chain may keep the chip to itself, and few of its launches meet a stall. After
// a pause each finds the chip full.
constexpr std::chrono::microseconds kChainPauses[] = {std::chrono::microseconds(0),
                                                      std::chrono::microseconds(500)};

struct Filler {
  BusyClient& client;
  double rate_alone;  // On the whole chip.
};

void MeasureChain(const std::string& title, Neighbour chain, const std::optional<Filler>& filler,
                  std::optional<double> target = std::nullopt) {
  for (const std::chrono::microseconds pause : kChainPauses) {
    std::optional<Spread> spread;
    std::string note;
    const auto window = [&] {
      if (!filler) return std::this_thread::sleep_for(kChainWindow);
      const WorkMeter meter(filler->client);
      std::this_thread::sleep_for(kChainWindow);
      note = std::format("; the filler keeps {:.1f} %",
                         100 * meter.WavesPerSecond() / filler->rate_alone);
    };
    const auto measure = [&] { spread.emplace(chain.TimeDuring(window, pause)); };
    const auto measure_when_full = [&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      measure();
    };
    filler ? filler->client.RunDuring(kFillerQueue, measure_when_full) : measure();
    Emit({.name = std::format("chain's p99, {}{}", title, pause.count() > 0 ? ", pauses" : ""),
          .unit = "us",
          .figure = spread->p99,
          .at_most = target,
          .note = spread->Describe("us") + note});
  }
}

}  // namespace

void MeasurePriorities(const Settings& settings) {
  const bool two_users = CanMeasureTwoUsers();
  Load load;
  double rate_alone = 0;
  const auto beside = [&](const std::string& title, const std::string& socket, User filler_user,
                          Priority priority, std::optional<double> target = std::nullopt) {
    Attempt(title, [&] {
      BusyClient filler(ConnectAs(filler_user, {.socket = socket}), load);
      MeasureChain(title, Neighbour(socket, priority), Filler{filler, rate_alone}, target);
    });
  };
  const auto measure_filler = [&](const std::string& socket) {
    return BusyClient(Client({.socket = socket}), load).MeasureRate(kFillerQueue);
  };

  {
    const support::PrivateDaemon daemon = StartOpenDaemon(settings);
    const std::string& socket = daemon.socket();
    load = BusyClient::Calibrate(socket, {.waves = kFillerWaves}, kFillerWaves * kFillerBlockTime);
    rate_alone = measure_filler(socket);
    MeasureChain("alone", Neighbour(socket), std::nullopt);
    beside("equal", socket, std::nullopt, Priority::kNormal);
    beside("high", socket, std::nullopt, Priority::kHigh, 500);
    if (two_users) {
      beside("two users, equal", socket, kOtherUser, Priority::kNormal);
      beside("two users, high", socket, kOtherUser, Priority::kHigh);
    }
  }

  const support::PrivateDaemon daemon = StartOpenDaemon(settings, {"--reserved-sms", kReservedSms});
  Emit({.name = "filler alone, reserved SMs",
        .unit = "waves/s",
        .figure = measure_filler(daemon.socket()),
        .peer = "all SMs",
        .peer_figure = rate_alone,
        .score = Score::kRatio,
        .note = std::format("on all SMs a wave of blocks takes {:.1f} us", 1e6 / rate_alone)});
  beside("reserved SMs", daemon.socket(), std::nullopt, Priority::kHigh, 100);
  if (two_users) beside("two users, reserved SMs", daemon.socket(), kOtherUser, Priority::kHigh);
}

}  // namespace stfd::bench

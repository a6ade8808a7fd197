#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include <atomic>
#include "daemon/front/engine_process.h"
#include "daemon/front/engine_reports.h"
#include "daemon/front/hardware.h"
#include "daemon/front/options.h"
#include "daemon/front/restart_pace.h"
#include "daemon/front/roster.h"
#include "daemon/front/standing_pins.h"
#include "daemon/front/turns.h"

namespace stfd {

// Keeps the engine of one trust domain, which is started for the first client, replaced if it dies
// and stopped when long idle. Thread-safe.
class Supervisor {
 public:
  struct Setup {
    std::vector<uid_t> users;  // Ascending.
    const LiveOptions& options;
    const Hardware& hardware;
    Turns& turns;
    std::function<void()> engine_came_or_went;  // Is to call Configure.
    std::function<void(const channel::Snapshot::Favourite&)> keep;
    std::function<void(channel::FusionOrder)> fuse;
    std::unique_ptr<StandingPins> pins;
  };

  static absl::StatusOr<std::unique_ptr<Supervisor>> Create(Setup setup);
  Supervisor(Setup setup, posix::UniqueFd journal_file, journal::Mapped<journal::Domain> journal);
  ~Supervisor() { Join(); }

  // As the roster's, and sees that there will be an engine.
  absl::Status Open(uint64_t id, const channel::OpenClient& terms,
                    const std::shared_ptr<EngineClient>& client);
  Roster& roster() { return roster_; }
  EngineReports& reports() { return reports_; }
  StandingPins& pins() const { return *setup_.pins; }

  bool Serves(uid_t uid) const;
  bool HasEngine();
  uint32_t restarts();
  // Whether its thread has done something since then, or waits for something to do.
  bool HasProgressedSince(Instant then) const { return pulse_.load() >= then; }
  void Configure(const channel::Settings& settings);
  // The engine of the moment, if there is one.
  void Tell(const channel::ToEngine& message);
  // Those that have run for more than a moment.
  std::vector<RunningLaunch> LongLaunches() const;
  // Adds what the caller may see.
  void Describe(const Caller& caller, v1::GetStatusResponse& status);

  // Ends all sessions and the engine. Join waits for that.
  void Stop();
  void Join();

 private:
  struct Life {
    std::optional<Instant> resumed;
    std::optional<Death> death;  // Empty if it is no longer needed.
  };

  void Supervise();
  Life Attend(EngineProcess& engine);
  void Listen(EngineProcess& engine, Life& life);
  void Dispatch(EngineProcess& engine, channel::FromEngine& message,
                std::vector<posix::UniqueFd> fds);
  void OnResumed(EngineProcess& engine);
  void AwaitExit(EngineProcess& engine, Life& life);
  // Whether it is to be replaced even if no client asks. `pause` is to pass before any next one.
  bool Mourn(const Life& life, Duration& pause);

  const Setup setup_;
  const std::string name_;  // For the log.
  const size_t devices_ = setup_.hardware.devices.size();
  const std::shared_ptr<const Channel::Packet> journal_message_;
  const journal::Mapped<journal::Domain> journal_;
  Roster roster_{setup_.options.Get()->quarantine_time};
  EngineReports reports_;
  RestartPace pace_;  // The thread's.
  std::atomic<Instant> pulse_ = Instant::max();

  std::mutex mutex_;  // Taken before the roster's and the reports'.
  std::condition_variable changed_;
  EngineProcess* engine_ = nullptr;  // The thread's, while it takes messages.
  bool ready_ = false;
  bool healthy_ = true;
  bool stopping_ = false;
  uint32_t restarts_ = 0;
  std::optional<v1::Notice> last_fault_;

  std::thread thread_;
};

}  // namespace stfd

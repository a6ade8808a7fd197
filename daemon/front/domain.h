#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "daemon/base/clock.h"
#include "daemon/base/worker_pool.h"
#include "daemon/front/engine_process.h"
#include "daemon/front/programs.h"

namespace stfd {

// One user's share of the daemon: its programs, and its engine, which is started for the first
// client, replaced if it dies and stopped when long idle. Thread-safe.
class Domain {
 public:
  // Called on any thread, with no lock held.
  class Client {
   public:
    virtual ~Client() = default;
    virtual void OnEngineReady() = 0;
    virtual void OnResponse(v1::SessionResponse response, std::vector<posix::UniqueFd> fds) = 0;
    // The engine holds nothing of the client's any more, or has expelled it. OK after Close.
    virtual void OnEnded(const absl::Status& why) = 0;
  };

  struct Setup {
    uid_t uid = 0;
    std::string backend;
    Selection selection;
    Duration idle_time{};
    Duration poll_time{};
    Programs::Rights rights;
    ModuleStore::Options module_store;
    std::function<void()> engine_came_or_went;  // Is to call Configure.
  };

  Domain(Setup setup, Compiler& compiler);
  ~Domain() { Join(); }

  void Open(uint64_t id, const v1::Hello& hello, const std::shared_ptr<Client>& client);
  // Between OnEngineReady and Close; dropped otherwise.
  void Send(const channel::ToEngine& request, std::vector<posix::UniqueFd> fds = {});
  void Close(uint64_t id);

  // For work that blocks, such as Programs::Compile.
  WorkerPool& workers() { return workers_; }
  Programs& programs() { return programs_; }

  bool HasEngine();
  void Configure(const channel::Settings& settings);

  // Asks the engine for fresh statistics. Await gives up at the deadline; the last ones then serve.
  uint64_t RequestSnapshot();
  void AwaitSnapshot(uint64_t serial, Instant deadline);
  void Describe(v1::GetStatusResponse& status);
  void Describe(v1::GetCacheStatsResponse& stats);

  // Ends all sessions and the engine. Join waits for that.
  void Stop();
  void Join();

 private:
  struct Member {
    std::shared_ptr<Client> client;
    v1::Hello hello;
    bool closing = false;
  };

  void Supervise();
  bool RunEngine();
  absl::Status Listen(EngineProcess& engine);
  void OnReady();
  void OnSnapshot(channel::Snapshot snapshot);
  void OnClientMessage(channel::FromEngine& message, std::vector<posix::UniqueFd> fds);
  bool StopIfIdle();
  // With the mutex held.
  void Introduce(uint64_t id, const Member& member);

  const Setup setup_;
  Programs programs_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<uint64_t, Member> members_;
  EngineProcess* engine_ = nullptr;  // The supervisor's, while it takes messages.
  bool ready_ = false;               // The engine knows all members.
  bool stopping_ = false;
  uint32_t restarts_ = 0;
  Instant idle_since_;
  uint64_t snapshots_asked_ = 0;
  channel::Snapshot snapshot_;
  v1::GetCacheStatsResponse retired_;  // Of earlier engines.

  WorkerPool workers_{16};
  std::thread supervisor_;
};

}  // namespace stfd

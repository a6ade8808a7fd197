#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "daemon/base/clock.h"
#include "daemon/front/caller.h"
#include "daemon/front/engine_process.h"

namespace stfd {

// Keeps the engine of one trust domain, which is started for the first client, replaced if it dies
// and stopped when long idle. Thread-safe.
class Supervisor {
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
    std::vector<uid_t> users;  // Ascending.
    bool draining = false;
    std::string backend;
    Selection selection;
    Duration idle_time{};
    Duration poll_time{};
    std::function<void()> engine_came_or_went;  // Is to call Configure.
  };

  explicit Supervisor(Setup setup);
  ~Supervisor() { Join(); }

  void Open(uint64_t id, uid_t uid, const v1::Hello& hello, const std::shared_ptr<Client>& client);
  // Between OnEngineReady and Close; dropped otherwise.
  void Send(const channel::ToEngine& request, std::vector<posix::UniqueFd> fds = {});
  void Close(uint64_t id);

  bool Serves(uid_t uid) const;
  bool HasEngine();
  void Configure(const channel::Settings& settings);
  // While it drains, Open refuses. Returns the number of open sessions.
  uint32_t SetDraining(bool draining);
  // If there is no engine, or it ends first, the answer is that nothing was dropped.
  std::future<v1::FlushCacheResponse> FlushCache(const v1::FlushCacheRequest& request);

  // Asks the engine for fresh statistics. Await gives up at the deadline; the last ones then serve.
  uint64_t RequestSnapshot();
  void AwaitSnapshot(uint64_t serial, Instant deadline);
  // Adds what the caller may see.
  void Describe(const Caller& caller, v1::GetStatusResponse& status);
  void Describe(const Caller& caller, v1::GetCacheStatsResponse& stats);

  // Ends all sessions and the engine. Join waits for that.
  void Stop();
  void Join();

 private:
  struct Member {
    std::shared_ptr<Client> client;
    uid_t uid = 0;
    v1::Hello hello;
    bool closing = false;
  };

  void Supervise();
  bool RunEngine();
  absl::Status Listen(EngineProcess& engine);
  void OnReady();
  void OnSnapshot(channel::Snapshot snapshot);
  void OnFlushed(const v1::FlushCacheResponse& flushed);
  void OnClientMessage(channel::FromEngine& message, std::vector<posix::UniqueFd> fds);
  bool StopIfIdle();
  // With the mutex held.
  void Introduce(uint64_t id, const Member& member);
  uint32_t CountOpen(const Caller& caller = {.is_operator = true}) const;

  const Setup setup_;
  const std::string name_;  // For the log.

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<uint64_t, Member> members_;
  EngineProcess* engine_ = nullptr;  // The thread's, while it takes messages.
  bool ready_ = false;               // The engine knows all members.
  bool stopping_ = false;
  bool draining_;
  uint32_t restarts_ = 0;
  Instant idle_since_;
  uint64_t snapshots_asked_ = 0;
  channel::Snapshot snapshot_;
  v1::GetCacheStatsResponse retired_;                         // Of earlier engines.
  std::deque<std::promise<v1::FlushCacheResponse>> flushes_;  // That the engine has yet to answer.

  std::thread thread_;
};

}  // namespace stfd

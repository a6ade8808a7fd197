#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <atomic>
#include <functional>
#include <optional>
#include <thread>
#include "daemon/compile/compiler.h"
#include "daemon/front/accounts.h"
#include "daemon/front/caller.h"
#include "daemon/front/descriptor_budget.h"
#include "daemon/front/domain.h"
#include "daemon/front/hardware.h"
#include "daemon/front/ids.h"
#include "daemon/front/options.h"
#include "daemon/front/supervisor.h"
#include "daemon/front/tickets.h"
#include "daemon/front/turns.h"

namespace stfd {

// What all sessions share: ids, tickets, accounts, the compiler and the domains. Thread-safe.
class Hub {
 public:
  enum class Freshness : uint8_t { kAskEngines, kLastReported };

  // `state_folder` is empty if there is none.
  Hub(const Options& options, Hardware hardware, std::filesystem::path state_folder);

  uint64_t NewId() { return ids_.Next(); }
  Tickets& tickets() { return tickets_; }
  Accounts& accounts() { return accounts_; }
  Compiler& compiler() { return compiler_; }
  std::shared_ptr<const Options> options() const { return options_.Get(); }
  const Hardware& hardware() const { return hardware_; }
  const std::filesystem::path& state_folder() const { return state_folder_; }
  std::vector<Supervisor*> VisibleTo(const Caller& caller);
  absl::StatusOr<Domain*> DomainOf(uid_t uid);

  // All but the client's id and token.
  v1::Welcome Greeting(uid_t uid) const;

  // These block for a moment while the engines report.
  v1::GetStatusResponse Status(const Caller& caller, Freshness freshness = Freshness::kAskEngines);
  v1::GetCacheStatsResponse CacheStats(const Caller& caller,
                                       Freshness freshness = Freshness::kAskEngines);
  v1::GetQuotasResponse Quotas(const Caller& caller);
  uint64_t EngineRestarts();

  // These are refused unless the caller is an operator, and are logged.
  absl::StatusOr<v1::ResizeCacheResponse> ResizeCache(const Caller& caller,
                                                      const v1::ResizeCacheRequest& request);
  absl::StatusOr<v1::DrainResponse> Drain(const Caller& caller, const v1::DrainRequest& request);

  // Is told, with the mutex held, whether new clients are accepted.
  void SetAdmissionWatcher(std::function<void(bool)> watcher);
  void Reconfigure(const absl::StatusOr<Reloaded>& reloaded);
  // Makes the programs in the state folder ready, in the background.
  void BeginWarming();
  // In the state folder, and for later engines.
  void ForgetPins();
  // Whether every supervisor has. It takes the locks that sessions need.
  bool HasProgressedSince(Instant then);

  // Refuses new clients for good, and counts the present ones.
  uint32_t BeginStopping();
  // When a client last had work; empty if none is left.
  std::optional<Instant> LastBusy();
  void Stop();

 private:
  // As VisibleTo, with statistics of that freshness.
  std::vector<Supervisor*> Survey(const Caller& caller, Freshness freshness);
  void Keep(const channel::Snapshot::Favourite& favourite);
  void Fuse(channel::FusionOrder order);
  // With the mutex held.
  absl::StatusOr<Supervisor*> SupervisorOf(const std::vector<uid_t>& users);
  void ShareBudget();
  absl::Status Refusal() const;
  uint32_t SetDraining(bool draining);

  LiveOptions options_;
  const Hardware hardware_;
  const std::filesystem::path state_folder_;
  const Instant started_ = Clock::now();
  Ids ids_;
  Tickets tickets_{DescriptorBudget::OfThisProcess().tickets};
  Accounts accounts_{options_};
  Turns turns_{hardware_.devices.size()};
  Compiler compiler_;

  std::mutex mutex_;  // Taken before any supervisor's.
  bool stopping_ = false;
  bool draining_ = false;
  bool leaving_ = false;  // It drains in order to stop.
  std::function<void(bool)> admission_watcher_;
  uint64_t cache_bytes_ = options()->cache_bytes;
  std::string config_error_;
  std::vector<std::string> restart_settings_;
  std::map<uid_t, std::unique_ptr<Supervisor>> supervisors_;  // By their lowest user.
  std::map<uid_t, std::unique_ptr<Domain>> domains_;  // By user. Their workers use the supervisors.
  std::atomic<uint32_t> programs_warming_ = 0;
  std::jthread warmer_;
};

}  // namespace stfd

#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "daemon/compile/compiler.h"
#include "daemon/front/domain.h"
#include "daemon/front/options.h"
#include "daemon/front/tickets.h"

namespace stfd {

struct Hardware {
  std::string backend;
  std::vector<v1::Device> devices;  // At least one.

  uint32_t compute_capability() const { return devices.front().compute_capability(); }
  bool IsGpu() const { return compute_capability() != 0; }
};

// What all sessions share: ids, tickets, the compiler and the domains. Thread-safe.
class Hub {
 public:
  // `state_folder` is empty if there is none.
  Hub(const Options& options, Hardware hardware, std::filesystem::path state_folder);

  uint64_t NewId();
  Tickets& tickets() { return tickets_; }
  // Null once the daemon is stopping.
  Domain* DomainOf(uid_t uid);

  // All but the client's id and token.
  v1::Welcome Greeting() const;

  // These block for a moment while the engines report.
  v1::GetStatusResponse Status(uid_t caller);
  v1::GetCacheStatsResponse CacheStats(uid_t caller);

  void Stop();

 private:
  // Those that the caller may see, with fresh statistics.
  std::vector<Domain*> Survey(uid_t caller);
  void ShareBudget();

  const Options options_;
  const Hardware hardware_;
  const std::filesystem::path state_folder_;
  const uint32_t epoch_;
  const Instant started_ = Clock::now();
  std::atomic<uint64_t> serial_ = 0;
  Tickets tickets_;
  Compiler compiler_;

  std::mutex mutex_;  // Taken before any domain's.
  bool stopping_ = false;
  std::map<uid_t, std::unique_ptr<Domain>> domains_;
};

}  // namespace stfd

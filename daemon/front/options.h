#pragma once

#include <sys/types.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/base/clock.h"
#include "daemon/base/log.h"
#include "daemon/compile/sandbox.h"
#include "daemon/device/device.h"
#include "daemon/front/policy.h"
#include "daemon/ir/optimizations.h"
#include "daemon/ir/report.h"

namespace stfd {

// Everything that an operator can set.
struct Options {
  std::string socket = "/run/stfd/stfd.sock";
  mode_t socket_mode = 0660;
  std::string state_dir;
  // To be tried in turn; the first that has a device is used.
  std::vector<std::string> backends;
  Selection selection;
  uint64_t device_quota_bytes = 0;   // 0 for half of each device's memory.
  uint64_t cache_bytes = 512 << 20;  // Per device.
  CachePolicy cache_policy = CachePolicy::kAuto;
  Optimizations optimizations;
  Duration poll_time = std::chrono::milliseconds(2);
  Duration engine_idle_time = std::chrono::hours(1);
  std::vector<std::string> library_folders;  // Empty for the usual ones.
  std::string include_dir;                   // Empty to look beside the program.
  bool toolkit_headers = true;
  uint64_t module_cache_bytes = 256 << 20;  // Per trust domain.
  std::string host_compiler = "c++";
  std::vector<std::string> host_compiler_reads;
  SandboxKind compiler_sandbox = SandboxKind::kAuto;
  std::vector<uid_t> host_code_users;  // Beside the daemon's own.
  std::optional<gid_t> operator_group;
  std::vector<std::vector<uid_t>> trust_domains;  // Each ascending; no user is in two.
  Duration hello_time = std::chrono::seconds(30);
  uint32_t rate_limit = 2000;  // Each user's new sessions in a second, and as many admin calls.
  Duration run_deadline = std::chrono::seconds(60);
  Duration max_run_deadline = std::chrono::hours(24);
  Duration engine_hang_time = std::chrono::seconds(60);
  Duration quarantine_time = std::chrono::seconds(10);
  uint64_t headroom_bytes = 1 << 30;
  Policy policy;
  Duration drain_time = std::chrono::seconds(30);
  std::string metrics_address;  // Empty for none.
  std::string log_level = "info";
  LogFormat log_format = LogFormat::kText;

  Duration DefaultDeadline() const { return std::min(run_deadline, max_run_deadline); }
};

struct Reloaded {
  Options options;
  std::vector<std::string> restart_settings;  // Those that the file has changed in vain.
};

// The options as of the last reload. Thread-safe.
class LiveOptions {
 public:
  explicit LiveOptions(const Options& options) { Set(options); }

  std::shared_ptr<const Options> Get() const { return current_.load(); }
  void Set(const Options& options) { current_ = std::make_shared<const Options>(options); }

 private:
  std::atomic<std::shared_ptr<const Options>> current_;
};

}  // namespace stfd

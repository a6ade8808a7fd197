#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string_view>
#include <vector>

#include "stfd/error.h"

namespace stfd {

// See stfd/v1/cache.proto for these three.
enum class CachePolicy : uint8_t { kDefault, kAuto, kAlways, kNever, kPin };
enum class CacheOutcome : uint8_t { kNone, kHit, kUpdated, kInstantiated, kBypassed };
enum class CacheReason : uint8_t {
  kNone,
  kFirstSeen,
  kEvicted,
  kAllBusy,
  kPatchRefused,
  kEngineRestarted,
  kPolicy,
  kTooLarge,
  kNotAdmitted,
};

// Such as "hit" and "first_seen".
std::string_view name_of(CacheOutcome outcome);
std::string_view name_of(CacheReason reason);
std::ostream& operator<<(std::ostream& out, CacheOutcome outcome);
std::ostream& operator<<(std::ostream& out, CacheReason reason);

// What one loop did. See stfd/v1/cache.proto for this and the next.
struct LoopReport {
  uint32_t task = 0;
  uint64_t rounds = 0;  // Of an inner loop: in all rounds of the outer ones together.
  bool reached_bound = false;
  bool driven_by_engine = false;

  bool operator==(const LoopReport&) const = default;
};

// What happened to a launch.
struct Report {
  CacheOutcome cache = CacheOutcome::kNone;
  CacheReason reason = CacheReason::kNone;
  uint32_t nodes = 0;
  uint32_t edges = 0;
  uint32_t nodes_patched = 0;
  std::chrono::nanoseconds queued{};
  std::chrono::nanoseconds building{};
  std::chrono::nanoseconds running{};
  uint32_t transfers = 0;
  uint64_t transferred_bytes = 0;
  uint64_t arena_bytes = 0;
  uint32_t device_mask = 0;            // Bit i is set if a node ran on Client::devices()[i].
  std::vector<LoopReport> loops = {};  // In program order.
  uint32_t fused_tasks = 0;            // Those that shared a kernel with others.
  uint32_t pruned_tasks = 0;  // Those that did not run, because nothing reads their results.
};

namespace detail {
class Connection;
struct Pending;
}  // namespace detail

// The end of a launch, a release, a signal or a wait. Dropping it does not wait; if it then fails,
// the client's next call throws the error.
class Future {
 public:
  // `error` is null on success. Both last until the callback returns.
  using Callback = std::function<void(const Report& report, const Error* error)>;

  Future() = default;  // Ready, with an empty report.
  Future(std::shared_ptr<detail::Connection> connection, std::shared_ptr<detail::Pending> pending);
  Future(Future&&) noexcept = default;
  Future& operator=(Future&& other) noexcept;
  ~Future();

  // Throws stfd::Error if it failed.
  Report wait();
  // Whether wait() would return at once.
  bool ready() const { return wait_for({}); }
  bool wait_for(std::chrono::nanoseconds timeout) const;

  // True if it had not started, and now never will. It then fails with kCancelled, which counts as
  // looked at. Later commands still run. A release cannot be cancelled.
  bool cancel();

  // Calls back once when it has ended, even if the future is dropped before. An error then counts
  // as looked at. A client's callbacks run one at a time on a thread of its own, and may use it. If
  // one throws, the client's next call throws an Error with that message.
  // An empty future, or one whose client is gone, waits here for the callback and rethrows.
  void then(Callback callback) const;

 private:
  std::shared_ptr<detail::Connection> connection_;
  std::shared_ptr<detail::Pending> pending_;
};

}  // namespace stfd

#pragma once

#include <chrono>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string_view>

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
};

namespace detail {
class Connection;
struct Pending;
}  // namespace detail

// The end of a launch or a release. Dropping it does not wait; if it then fails, the client's next
// call throws the error.
class Future {
 public:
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

 private:
  std::shared_ptr<detail::Connection> connection_;
  std::shared_ptr<detail::Pending> pending_;
};

}  // namespace stfd

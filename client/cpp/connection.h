#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/cpp/callback_thread.h"
#include "client/cpp/completion_table.h"
#include "client/cpp/fork_guard.h"
#include "client/cpp/launch.h"
#include "client/cpp/numbering.h"
#include "client/cpp/pending.h"
#include "client/cpp/ring_client.h"
#include "client/cpp/rpc_stream.h"
#include "client/cpp/stream_order.h"
#include "client/cpp/unobserved_errors.h"
#include "stfd/client.h"

namespace stfd::detail {

// Something that only later daemons do.
struct Feature {
  std::string_view name;  // In Welcome.features.
  std::string_view what;
};

inline constexpr Feature kModel = {
    "model",
    "temporaries, tokens, reductions, places, loops, calls, bounds checks, quotas or drawings"};
inline constexpr Feature kSharing = {"sharing", "shared, named or sealed buffers"};
inline constexpr Feature kFences = {"fences", "fences"};
inline constexpr Feature kLibrary = {"library", "library tasks or options for compiling"};
inline constexpr Feature kMapDevice = {"map_device", "GPU memory that a client can map"};
inline constexpr Feature kNeighbours = {
    "neighbours", "priorities, weights, deadlines, cancelling or undefined bytes"};

// One session: numbers its commands, sends them by either transport, and matches up the answers.
// Thread-safe. Once the session has ended, every request fails with the reason. In a forked child
// every call throws before it takes a lock, but for those that destructors make, which do nothing.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Connection(ClientOptions options);
  ~Connection() { Close(); }

  const ClientOptions& options() const { return options_; }
  const v1::Welcome& welcome() const {
    ThrowIfForked();
    return welcome_;
  }
  bool connected() {
    ThrowIfForked();
    const std::scoped_lock lock(mutex_);
    return !farewell_.has_value();
  }
  bool uses_ring() const {
    ThrowIfForked();
    return uses_ring_;
  }
  // Throws kUnsupported if the daemon lacks it, since that would ignore what it does not know.
  void Require(const Feature& feature) const;

  // Tags and sends a request that is no command, and waits.
  v1::SessionResponse Call(v1::SessionRequest& request);
  // The same, but any error is this request's own.
  v1::SessionResponse Ask(v1::SessionRequest& request);
  std::shared_ptr<Pending> Send(v1::Command command);
  std::shared_ptr<Pending> Send(const Launch& launch);
  // In order, and as far as they fit the ring with one store to its tail. `sent` must not throw.
  void SendAll(std::span<const Launch> launches,
               const std::function<void(std::shared_ptr<Pending>)>& sent);

  // False if the deadline came first.
  bool Wait(Pending& pending, Clock::time_point deadline = Clock::time_point::max());
  // Waits, and throws its error, or else one that nobody looked at.
  void Finish(Pending& pending);
  void WaitForAll();
  // See Future::cancel.
  bool Cancel(Pending& pending);

  std::vector<Notice> TakeNotices();

  // See Future::then.
  void Then(const std::shared_ptr<Pending>& pending, Future::Callback callback);
  void FinishCallbacks() {
    if (!InForkedChild()) callbacks_.Finish();
  }

  // Nobody will look at its error.
  void Abandon(Pending& pending);
  // For a call that may not throw.
  void ThrowLater(std::string_view context, const Error& error);
  void ThrowUnobserved();

  // Returns once the daemon holds nothing of ours.
  void Close();

 private:
  void Greet();
  v1::SessionResponse AnswerTo(Pending& request);
  std::shared_ptr<Pending> AskForRing();
  void OpenRing(const std::shared_ptr<Pending>& opened);
  void CheckSize(const v1::SessionRequest& request) const;
  // For a command, with `send_mutex_` held.
  std::shared_ptr<Pending> Post(v1::SessionRequest& request);
  std::optional<uint32_t> BytesInRing(const Launch& launch) const {
    return uses_ring_ ? RingClient::BytesFor(launch) : std::nullopt;
  }
  std::shared_ptr<Pending> SendInTurn(Launch launch, std::optional<uint32_t> bytes_in_ring);
  std::shared_ptr<Pending> Publish(const Launch& launch, uint32_t bytes);
  // Null if there is no room now.
  std::shared_ptr<Pending> TryWrite(Numbering::Writer& writer, const Launch& launch,
                                    uint32_t bytes);

  bool Poll(Pending& pending);
  // Whether that launch has ended. If so, its Pending is done.
  bool Harvest(uint16_t completion, uint64_t sequence);
  void HarvestAll();
  void Complete(Pending& pending);
  // `ready` is asked until it is true, for as long as polling pays.
  bool PollAWhile(Clock::time_point deadline, absl::FunctionRef<bool()> ready) const;
  bool WaitOnRing(uint16_t completion, uint64_t sequence, Clock::time_point deadline);
  // `awaited` is the only launch that matters, or 0.
  void SleepOnRing(Clock::time_point deadline, uint64_t awaited, absl::FunctionRef<bool()> awake);
  void SleepForCallbacks(const std::function<bool()>& awake);
  void KeepCallbackError(const std::exception_ptr& thrown);
  void OnResponse(v1::SessionResponse response);
  void OnEnded(const std::string& why);
  // With `mutex_` held.
  void OnNotice(Notice notice);
  void Wake();
  void WakeRing();

  const ClientOptions options_;
  v1::Welcome welcome_;
  bool uses_ring_ = false;

  // These take no lock on the way of a launch through the ring.
  Numbering numbering_;
  CompletionTable completions_;
  UnobservedErrors unobserved_;

  // Keeps commands over gRPC, and launches with streams, in order. Taken before `mutex_`.
  std::mutex send_mutex_;

  std::mutex mutex_;
  std::condition_variable answered_;
  uint64_t next_tag_ = 1;
  std::unordered_map<uint64_t, std::shared_ptr<Pending>> by_tag_;
  std::deque<Notice> notices_;
  std::atomic<uint32_t> failures_seen_ = 0;
  std::optional<Error> farewell_;    // Why the session ended, or is about to.
  std::atomic<bool> ended_ = false;  // Then `farewell_` no longer changes.
  uint32_t callback_sleepers_ = 0;   // On the ring, where answers over gRPC must wake them too.

  // Set once, under `mutex_`. With plain gRPC the ring serves only to order streams.
  std::unique_ptr<RingClient> ring_;
  std::unique_ptr<StreamOrder> streams_;

  CallbackThread callbacks_;
  std::unique_ptr<RpcStream> rpc_;
};

}  // namespace stfd::detail

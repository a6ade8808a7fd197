#include "client/cpp/connection.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <thread>

#include "absl/strings/str_cat.h"
#include "client/cpp/descriptors.h"
#include "client/cpp/dial.h"
#include "client/cpp/wire.h"
#include "posix/futex.h"

namespace stfd::detail {
namespace {

using std::chrono::microseconds;

constexpr uint32_t kProtocolVersion = 1;
constexpr size_t kKeptNotices = 64;
constexpr size_t kKeptErrors = 64;

ClientOptions WithDefaults(ClientOptions options) {
  options.socket = SocketPath(options.socket);
  if (options.name.empty()) options.name = program_invocation_short_name;
  Utf8(options.name, "the client's name");
  return options;
}

Error Reworded(const Error& error, std::string_view before, std::string_view after) {
  Error::Details details = error.details();
  details.compile_log.clear();  // It is in what() already.
  return {error.code(), absl::StrCat(before, error.what(), after), std::move(details)};
}

}  // namespace

Connection::Connection(ClientOptions options)
    : options_(WithDefaults(std::move(options))),
      callbacks_({.sleep = [this](const auto& awake) { SleepForCallbacks(awake); },
                  .wake =
                      [this] {
                        const std::scoped_lock lock(mutex_);
                        Wake();
                      },
                  .threw = [this](const auto& thrown) { KeepCallbackError(thrown); }}) {
  rpc_ = RpcStream::Open(options_.socket,
                         {[this](v1::SessionResponse response) { OnResponse(std::move(response)); },
                          [this](const std::string& why) { OnEnded(why); }});
  try {
    Greet();
  } catch (...) {
    Close();
    throw;
  }
}

void Connection::Greet() {
  v1::SessionRequest request;
  v1::Hello& hello = *request.mutable_hello();
  hello.set_protocol_version(kProtocolVersion);
  hello.set_client_name(options_.name);
  hello.set_pid(getpid());
  hello.set_cache_policy(static_cast<v1::CachePolicy>(options_.cache));
  hello.set_priority(static_cast<v1::Priority>(options_.priority));
  hello.set_weight(options_.weight);
  welcome_ = Call(std::move(request)).welcome();
  if (options_.priority != Priority::kDefault || options_.weight > 1) Require(kNeighbours);
  if (options_.transport == Transport::kGrpc ||
      std::ranges::count(welcome_.features(), "ring") == 0)
    return;
  try {
    OpenRing();
    uses_ring_ = true;
  } catch (const Error&) {
    // Such as through a proxy that passes no descriptors. gRPC alone still works.
    if (ended_) throw;
  }
}

void Connection::OpenRing() {
  const auto request = std::make_shared<v1::SessionRequest>();
  request->mutable_open_ring()->set_layout_version(ring::kLayoutVersion);
  const std::shared_ptr<Pending> opened = Post(request, nullptr);
  Wait(*opened);
  if (opened->error) throw Error(*opened->error);
  std::vector<posix::UniqueFd> fds =
      Redeem(options_.socket, welcome_.token(), opened->response->ring().ticket(), 2);
  const std::scoped_lock lock(mutex_);
  ring_ = std::make_unique<RingClient>(fds[0].get(), std::move(fds[1]));
  streams_ = std::make_unique<StreamOrder>(ring_->memory());
  for (uint16_t completion = ring::kCompletions; completion > 0;)
    free_completions_.push_back(--completion);
}

void Connection::Require(const Feature& feature) const {
  ThrowIfForked();
  if (std::ranges::count(welcome_.features(), feature.name) > 0) return;
  throw Error(
      ErrorCode::kUnsupported,
      absl::StrCat("the daemon, version ", welcome_.daemon_version(), ", lacks the feature \"",
                   feature.name, "\", so it has no ", feature.what));
}

void Connection::Close() {
  {
    const std::scoped_lock lock(mutex_);
    if (!farewell_) farewell_.emplace(ErrorCode::kUnavailable, "the client has been closed");
  }
  rpc_->Close();
}

v1::SessionResponse Connection::Call(const std::shared_ptr<v1::SessionRequest>& request) {
  ThrowUnobserved();
  return Ask(request);
}

v1::SessionResponse Connection::Ask(const std::shared_ptr<v1::SessionRequest>& request) {
  ThrowIfForked();
  CheckSize(*request);
  const std::shared_ptr<Pending> pending = Post(request, nullptr);
  Wait(*pending);
  // No other error now: the caller must get what the daemon has made for it.
  if (pending->error) throw Error(*pending->error);
  return std::move(*pending->response);
}

std::shared_ptr<Pending> Connection::Send(v1::Command command) {
  ThrowIfForked();
  const auto request = std::make_shared<v1::SessionRequest>();
  *request->mutable_command() = std::move(command);
  const std::scoped_lock sending(send_mutex_);
  return Post(request, &next_sequence_);
}

// gRPC would end the whole session over it.
void Connection::CheckSize(const v1::SessionRequest& request) const {
  const v1::Limits& limits = welcome_.limits();
  constexpr uint64_t kEnvelopeBytes = 64;
  if (const uint64_t size = request.ByteSizeLong() + kEnvelopeBytes;
      !request.has_hello() && size > limits.message_bytes()) {
    throw Error(ErrorCode::kLimitExceeded,
                "too many bytes in a request: " + std::to_string(size) + ", and the limit is " +
                    std::to_string(limits.message_bytes()),
                {.limit = Error::Limit{size, limits.message_bytes()}});
  }
}

// A command takes its number from `sequence`, once nothing can stop it from being sent.
std::shared_ptr<Pending> Connection::Post(const std::shared_ptr<v1::SessionRequest>& request,
                                          uint64_t* sequence) {
  auto pending = std::make_shared<Pending>();
  // The last place is for cancelling, which may be the only way to free the others.
  const uint32_t limit = std::max(welcome_.limits().requests_in_flight(), 2U);
  const uint32_t places = request->has_cancel() ? limit : limit - 1;
  std::unique_lock lock(mutex_);
  answered_.wait(lock, [&] { return by_tag_.size() < places; });
  if (ended_) throw Error(*farewell_);
  request->set_tag(next_tag_++);
  if (sequence != nullptr)
    request->mutable_command()->set_sequence(pending->sequence = (*sequence)++);
  by_tag_.emplace(request->tag(), pending);
  lock.unlock();
  rpc_->Send(request);
  return pending;
}

std::shared_ptr<Pending> Connection::Send(Launch launch, std::optional<CUstream_st*> stream) {
  ThrowIfForked();
  const std::scoped_lock sending(send_mutex_);
  const bool by_ring = uses_ring_ && ring_->Stage(launch);
  const auto request = by_ring ? nullptr : std::make_shared<v1::SessionRequest>();
  if (by_ring) {
    WaitForRingRoom();
  } else {
    *request->mutable_command() = ToProto(launch);
    CheckSize(*request);
  }
  // From here on only the end of the session can stop the launch, and so leave its stream waiting.
  if (stream && ring_ == nullptr) OpenRing();
  while (stream && !ended_ && !(launch.stream = streams_->Enter(*stream)))
    std::this_thread::sleep_for(microseconds(50));
  try {
    if (by_ring) return Publish(launch);
    if (launch.stream) {
      v1::StreamOrder& order = *request->mutable_command()->mutable_launch()->mutable_stream();
      order.set_pair(launch.stream->pair);
      order.set_value(launch.stream->value);
    }
    return Post(request, &next_sequence_);
  } catch (const Error&) {
    if (launch.stream) streams_->ReleaseAll();
    throw;
  }
}

void Connection::WaitForRingRoom() {
  const auto has_completion = [this] {
    const std::scoped_lock lock(mutex_);
    if (free_completions_.empty()) HarvestAll();
    return !free_completions_.empty() || ended_;
  };
  while (!has_completion()) SleepOnRing(Clock::time_point::max(), has_completion);
  while (!ring_->HasRoom() && !ended_) std::this_thread::sleep_for(microseconds(20));
}

std::shared_ptr<Pending> Connection::Publish(const Launch& launch) {
  auto pending = std::make_shared<Pending>();
  {
    const std::scoped_lock lock(mutex_);
    if (ended_) throw Error(*farewell_);
    pending->sequence = next_sequence_++;
    pending->completion = free_completions_.back();
    free_completions_.pop_back();
    by_completion_[*pending->completion] = pending;
  }
  ring_->Publish(launch, pending->sequence, *pending->completion);
  return pending;
}

bool Connection::Poll(Pending& pending) {
  if (pending.done.load(std::memory_order_acquire)) return true;
  if (!pending.completion || !ring_->HasCompleted(pending)) return false;
  const std::scoped_lock lock(mutex_);
  Harvest(*pending.completion);
  return true;
}

bool Connection::Wait(Pending& pending, Clock::time_point deadline) {
  ThrowIfForked();
  if (Poll(pending)) return true;
  // Waking from sleep takes longer than most launches do.
  const Clock::time_point start = Clock::now();
  for (Clock::time_point now = start; now < deadline && now - start < options_.poll_time;
       now = Clock::now()) {
    for (int spin = 0; spin < 32; ++spin) {
      if (Poll(pending)) return true;
      posix::CpuRelax();
    }
    if (now - start > microseconds(30)) sched_yield();  // The daemon may need this core.
  }
  while (!Poll(pending)) {
    if (Clock::now() >= deadline) return false;
    if (pending.completion) {
      SleepOnRing(deadline, [&] { return Poll(pending); });
    } else {
      std::unique_lock lock(mutex_);
      // The library converts it to another clock, in which a far deadline overflows.
      answered_.wait_until(lock, std::min(deadline, Clock::now() + std::chrono::hours(1)),
                           [&] { return pending.done.load(); });
    }
  }
  return true;
}

void Connection::SleepOnRing(Clock::time_point deadline, const std::function<bool()>& awake) {
  ring::Control& control = ring_->memory().control;
  ++control.sleepers;
  const uint32_t seen = control.completions;
  if (!awake())
    posix::FutexWait(control.completions, seen,
                     std::max(deadline - Clock::now(), Clock::duration::zero()));
  --control.sleepers;
}

void Connection::Finish(Pending& pending) {
  Wait(pending);
  if (!pending.error) return ThrowUnobserved();
  pending.observed = true;
  throw Error(*pending.error);
}

void Connection::WaitForAll() {
  ThrowIfForked();
  std::vector<std::shared_ptr<Pending>> all;
  {
    const std::scoped_lock lock(mutex_);
    std::ranges::copy_if(by_completion_, std::back_inserter(all),
                         [](const auto& pending) { return pending != nullptr; });
    for (const auto& [tag, pending] : by_tag_) {
      if (pending->sequence != 0) all.push_back(pending);
    }
  }
  for (const std::shared_ptr<Pending>& pending : all) Wait(*pending);
}

bool Connection::Cancel(Pending& pending) {
  ThrowIfForked();
  if (Poll(pending)) return false;
  Require(kNeighbours);
  const auto request = std::make_shared<v1::SessionRequest>();
  request->mutable_cancel()->set_sequence(pending.sequence);
  if (!Ask(request).cancelled().cancelled()) return false;
  pending.observed = true;
  return true;
}

std::vector<Notice> Connection::TakeNotices() {
  ThrowIfForked();
  const std::scoped_lock lock(mutex_);
  const std::deque<Notice> taken = std::exchange(notices_, {});
  return {taken.begin(), taken.end()};
}

void Connection::Then(const std::shared_ptr<Pending>& pending, Future::Callback callback) {
  ThrowIfForked();
  pending->observed = true;
  callbacks_.Add({[this, pending] { return Poll(*pending); },
                  [this, pending, callback = std::move(callback)] {
                    callback(pending->report, pending->error ? &*pending->error : nullptr);
                  }},
                 shared_from_this());
}

void Connection::KeepCallbackError(const std::exception_ptr& thrown) {
  constexpr std::string_view kContext = "a callback threw: ";
  const std::scoped_lock lock(mutex_);
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    KeepError(kContext, error);
  } catch (const std::exception& error) {
    KeepError(kContext, Error(ErrorCode::kInternal, error.what()));
  } catch (...) {
    KeepError(kContext, Error(ErrorCode::kInternal, "something that is no std::exception"));
  }
}

void Connection::SleepForCallbacks(const std::function<bool()>& awake) {
  std::unique_lock lock(mutex_);
  if (!uses_ring_) return answered_.wait(lock, awake);
  ++callback_sleepers_;
  lock.unlock();
  SleepOnRing(Clock::time_point::max(), awake);
  lock.lock();
  --callback_sleepers_;
}

void Connection::Wake() {
  answered_.notify_all();
  if (callback_sleepers_ > 0 || ended_) WakeRing();
}

void Connection::WakeRing() {
  if (ring_ == nullptr) return;
  ++ring_->memory().control.completions;
  posix::FutexWakeAll(ring_->memory().control.completions);
}

void Connection::Harvest(uint16_t completion) {
  std::shared_ptr<Pending>& pending = by_completion_[completion];
  if (pending == nullptr || !ring_->HasCompleted(*pending)) return;
  ring_->ReadOutcome(*pending);
  Complete(*std::exchange(pending, nullptr));
  free_completions_.push_back(completion);
}

void Connection::HarvestAll() {
  for (uint16_t completion = 0; completion < ring::kCompletions; ++completion) Harvest(completion);
}

void Connection::Complete(Pending& pending) {
  if (pending.abandoned) KeepError(pending);
  pending.done.store(true, std::memory_order_release);
}

void Connection::KeepError(const Pending& pending) {
  if (pending.error && !pending.observed) KeepError("an earlier launch failed: ", *pending.error);
}

void Connection::KeepError(std::string_view context, const Error& error) {
  // The first ones are kept, since they tend to be the causes of the rest.
  if (unobserved_.size() == kKeptErrors) {
    ++unobserved_.back().later;
    return;
  }
  unobserved_.push_back({Reworded(error, context, "")});
  has_unobserved_ = true;
}

void Connection::Abandon(Pending& pending) {
  if (InForkedChild()) return;
  if (pending.done.load(std::memory_order_acquire) && !pending.error) return;
  const std::scoped_lock lock(mutex_);
  pending.abandoned = true;
  if (pending.done) KeepError(pending);
}

void Connection::ThrowLater(std::string_view context, const Error& error) {
  const std::scoped_lock lock(mutex_);
  KeepError(context, error);
}

void Connection::ThrowUnobserved() {
  ThrowIfForked();
  const uint32_t failures = uses_ring_ ? ring_->memory().control.failures.load() : 0;
  if (failures == failures_seen_ && !has_unobserved_) return;
  const std::scoped_lock lock(mutex_);
  HarvestAll();
  failures_seen_ = failures;
  if (unobserved_.empty()) return;
  const auto [error, later] = std::move(unobserved_.front());
  unobserved_.pop_front();
  has_unobserved_ = !unobserved_.empty();
  if (later == 0) throw Error(error);
  throw Reworded(error, "", absl::StrCat(" (and ", later, " more after it)"));
}

void Connection::OnResponse(v1::SessionResponse response) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_tag_.extract(response.tag());
  if (found.empty()) {
    if (response.has_notice()) OnNotice(FromProto(response.notice()));
    if (response.has_error()) farewell_ = FromProto(response.error());
    return;
  }
  Pending& pending = *found.mapped();
  if (response.has_error()) pending.error = FromProto(response.error());
  pending.report = FromProto(response.done().report());
  pending.response = std::make_unique<v1::SessionResponse>(std::move(response));
  Complete(pending);
  Wake();
}

void Connection::OnNotice(Notice notice) {
  if (notices_.size() == kKeptNotices) notices_.pop_front();
  notices_.push_back(std::move(notice));
  // The engine may have died between writing a completion and announcing it.
  HarvestAll();
  WakeRing();
}

void Connection::OnEnded(const std::string& why) {
  const std::scoped_lock lock(mutex_);
  if (!farewell_)
    farewell_.emplace(
        ErrorCode::kUnavailable,
        "the daemon restarted or stopped (" + why +
            "), and this session's buffers and prepared graphs are gone; connect again");
  HarvestAll();
  const auto fail = [this](std::shared_ptr<Pending>& pending) {
    if (pending == nullptr) return;
    pending->error = farewell_;
    Complete(*std::exchange(pending, nullptr));
  };
  for (auto& [tag, pending] : by_tag_) fail(pending);
  by_tag_.clear();
  std::ranges::for_each(by_completion_, fail);
  ended_ = true;
  if (ring_ != nullptr) streams_->ReleaseAll();
  Wake();
}

}  // namespace stfd::detail

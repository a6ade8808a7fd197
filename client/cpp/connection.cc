#include "client/cpp/connection.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/descriptors.h"
#include "client/cpp/dial.h"
#include "client/cpp/make_way.h"
#include "client/cpp/wire.h"
#include "posix/futex.h"

namespace stfd::detail {
namespace {

using std::chrono::microseconds;

constexpr uint32_t kProtocolVersion = 1;
constexpr size_t kKeptNotices = 64;

ClientOptions WithDefaults(ClientOptions options) {
  options.socket = SocketPath(options.socket);
  if (options.name.empty()) options.name = program_invocation_short_name;
  Utf8(options.name, "the client's name");
  return options;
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
  rpc_ = std::make_unique<RpcStream>(
      Connect(options_.socket),
      RpcStream::Callbacks{
          [this](v1::SessionResponse response) { OnResponse(std::move(response)); },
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
  const std::shared_ptr<Pending> greeted = Post(request);
  // Before the welcome says whether there is a ring, which saves a new process a round trip.
  std::shared_ptr<Pending> ring;
  try {
    if (options_.transport != Transport::kGrpc) ring = AskForRing();
  } catch (const Error&) {
    // The session has ended, and the hello's answer says why.
    if (!greeted->error) throw;
  }
  welcome_ = AnswerTo(*greeted).welcome();
  if (options_.priority != Priority::kDefault || options_.weight > 1) Require(kNeighbours);
  if (ring == nullptr || std::ranges::count(welcome_.features(), "ring") == 0) return;
  try {
    OpenRing(ring);
    numbering_.UseRing(ring_->memory().control, ring_->doorbell());
    uses_ring_ = true;
  } catch (const Error&) {
    // Such as through a proxy that passes no descriptors. gRPC alone still works.
    if (ended_) throw;
  }
}

std::shared_ptr<Pending> Connection::AskForRing() {
  v1::SessionRequest request;
  request.mutable_open_ring()->set_layout_version(ring::kLayoutVersion);
  return Post(request);
}

void Connection::OpenRing(const std::shared_ptr<Pending>& opened) {
  std::vector<posix::UniqueFd> fds =
      Redeem(options_.socket, welcome_.token(), AnswerTo(*opened).ring().ticket(), 2);
  const std::scoped_lock lock(mutex_);
  ring_ = std::make_unique<RingClient>(fds[0].get(), std::move(fds[1]));
  streams_ = std::make_unique<StreamOrder>(ring_->memory());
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

v1::SessionResponse Connection::Call(v1::SessionRequest& request) {
  ThrowUnobserved();
  return Ask(request);
}

v1::SessionResponse Connection::Ask(v1::SessionRequest& request) {
  ThrowIfForked();
  CheckSize(request);
  return AnswerTo(*Post(request));
}

v1::SessionResponse Connection::AnswerTo(Pending& request) {
  Wait(request);
  // No other error now: the caller must get what the daemon has made for it.
  if (request.error) throw Error(*request.error);
  return std::move(*request.response);
}

std::shared_ptr<Pending> Connection::Send(v1::Command command) {
  ThrowIfForked();
  v1::SessionRequest request;
  *request.mutable_command() = std::move(command);
  const std::scoped_lock sending(send_mutex_);
  return Post(request);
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

// A command takes its number once nothing can stop it from being sent.
std::shared_ptr<Pending> Connection::Post(v1::SessionRequest& request) {
  auto pending = std::make_shared<Pending>();
  // The last place is for cancelling, which may be the only way to free the others.
  const uint32_t told = welcome_.limits().requests_in_flight();
  const uint32_t limit = told == 0 ? 3 : std::max(told, 2U);  // Two go before the welcome.
  const uint32_t places = request.has_cancel() ? limit : limit - 1;
  std::unique_lock lock(mutex_);
  answered_.wait(lock, [&] { return by_tag_.size() < places; });
  if (ended_) throw Error(*farewell_);
  request.set_tag(next_tag_++);
  if (request.has_command())
    request.mutable_command()->set_sequence(pending->sequence = numbering_.TakeNumber());
  by_tag_.emplace(request.tag(), pending);
  lock.unlock();
  rpc_->Send(request);
  return pending;
}

std::shared_ptr<Pending> Connection::Send(const Launch& launch) {
  ThrowIfForked();
  const std::optional<uint32_t> bytes = BytesInRing(launch);
  return bytes && !launch.stream ? Publish(launch, *bytes) : SendInTurn(launch, bytes);
}

void Connection::SendAll(std::span<const Launch> launches,
                         const std::function<void(std::shared_ptr<Pending>)>& sent) {
  ThrowIfForked();
  std::optional<Numbering::Writer> writer;
  for (const Launch& launch : launches) {
    std::shared_ptr<Pending> pending;
    if (const std::optional<uint32_t> bytes = BytesInRing(launch); bytes && !launch.stream) {
      if (!writer) writer.emplace(numbering_);
      pending = TryWrite(*writer, launch, *bytes);
    }
    if (pending == nullptr) {
      writer.reset();
      pending = Send(launch);
    }
    sent(std::move(pending));
  }
}

std::shared_ptr<Pending> Connection::SendInTurn(Launch launch,
                                                std::optional<uint32_t> bytes_in_ring) {
  v1::SessionRequest request;
  if (!bytes_in_ring) {
    *request.mutable_command() = ToProto(launch);
    CheckSize(request);
  }

  // From here on only the end of the session can stop the launch, and so leave its stream waiting.
  const std::scoped_lock sending(send_mutex_);
  if (launch.stream && ring_ == nullptr) OpenRing(AskForRing());
  while (launch.stream && !ended_ && !(launch.ticket = streams_->Enter(*launch.stream)))
    std::this_thread::sleep_for(microseconds(50));
  const absl::Cleanup release = [&] {
    if (launch.ticket && ended_) streams_->ReleaseAll();
  };
  if (bytes_in_ring) return Publish(launch, *bytes_in_ring);
  if (launch.ticket) {
    v1::StreamOrder& order = *request.mutable_command()->mutable_launch()->mutable_stream();
    order.set_pair(launch.ticket->pair);
    order.set_value(launch.ticket->value);
  }
  return Post(request);
}

std::shared_ptr<Pending> Connection::Publish(const Launch& launch, uint32_t bytes) {
  const auto has_completion = [this] {
    if (completions_.AreAllHeld()) HarvestAll();
    return !completions_.AreAllHeld() || ended_;
  };
  while (true) {
    if (Numbering::Writer writer(numbering_); auto pending = TryWrite(writer, launch, bytes))
      return pending;
    if (!completions_.AreAllHeld()) std::this_thread::sleep_for(microseconds(20));
    if (PollAWhile(Clock::time_point::max(), has_completion)) continue;
    while (!has_completion()) SleepOnRing(Clock::time_point::max(), 0, has_completion);
  }
}

std::shared_ptr<Pending> Connection::TryWrite(Numbering::Writer& writer, const Launch& launch,
                                              uint32_t bytes) {
  if (ended_) throw Error(*farewell_);
  std::shared_ptr<Pending> pending = completions_.Take();
  if (pending == nullptr) return nullptr;
  const uint16_t completion = *pending->completion;
  const std::optional<Numbering::Reservation> place = writer.Reserve(bytes);
  if (!place) {
    completions_.GiveBack(completion);
    return nullptr;
  }
  pending->sequence = place->sequence;
  ring_->Write(launch, bytes, *place, completion);
  completions_.Hold(*pending);
  if (ended_) Harvest(completion, place->sequence);  // OnEnded may have missed it.
  return pending;
}

bool Connection::Poll(Pending& pending) {
  if (pending.done.load(std::memory_order_acquire)) return true;
  return pending.completion && Harvest(*pending.completion, pending.sequence);
}

bool Connection::Harvest(uint16_t completion, uint64_t sequence) {
  const bool ended = ended_;
  const bool completed = ring_->HasCompleted(completion, sequence);
  // Another thread may have settled it, and a later launch used the completion.
  if (!completed && !ended) return completions_.HolderOf(completion) != sequence;
  completions_.Settle(completion, sequence, [&](Pending& pending) {
    if (completed) {
      ring_->ReadOutcome(pending);
    } else {
      pending.error = farewell_;
    }
    Complete(pending);
  });
  return true;
}

void Connection::HarvestAll() {
  for (uint16_t completion = 0; completion < ring::kCompletions; ++completion) {
    if (const uint64_t sequence = completions_.HolderOf(completion)) Harvest(completion, sequence);
  }
}

void Connection::Complete(Pending& pending) {
  unobserved_.LetGo(pending);
  pending.done.store(true, std::memory_order_release);
}

// Waking from sleep takes longer than most launches do.
bool Connection::PollAWhile(Clock::time_point deadline, absl::FunctionRef<bool()> ready) const {
  if (ready()) return true;
  const ring::Waiting advice = uses_ring_
                                   ? ring_->memory().control.waiting.load(std::memory_order_relaxed)
                                   : ring::Waiting::kYield;
  if (advice == ring::Waiting::kSleep) return false;
  const Clock::duration spin_time =
      advice == ring::Waiting::kSpin ? ring::kSpinTime : microseconds(4);
  const int factor = advice == ring::Waiting::kSpin ? ring::kPollFactorWithFreeCores : 1;
  bool makes_way = uses_ring_ && advice == ring::Waiting::kYield;
  const Clock::time_point start = Clock::now();
  for (Clock::time_point now = start; now < deadline && (now - start) / factor < options_.poll_time;
       now = Clock::now()) {
    for (int spin = 0; spin < 32; ++spin) {
      if (ready()) return true;
      posix::CpuRelax();
    }
    makes_way = makes_way && MakeWay(ring_->memory().control);
    if (now - start > spin_time) sched_yield();  // The daemon may need this core.
  }
  return false;
}

bool Connection::Wait(Pending& pending, Clock::time_point deadline) {
  ThrowIfForked();
  const auto done = [&] { return pending.done.load(); };
  if (done()) return true;
  if (pending.completion) return WaitOnRing(*pending.completion, pending.sequence, deadline);
  if (PollAWhile(deadline, done)) return true;
  std::unique_lock lock(mutex_);
  // The library converts it to another clock, in which a far deadline overflows.
  while (!done() && Clock::now() < deadline)
    answered_.wait_until(lock, std::min(deadline, Clock::now() + std::chrono::hours(1)), done);
  return done();
}

bool Connection::WaitOnRing(uint16_t completion, uint64_t sequence, Clock::time_point deadline) {
  const auto ended = [&] { return Harvest(completion, sequence); };
  if (PollAWhile(deadline, ended)) return true;
  while (!ended()) {
    if (Clock::now() >= deadline) return false;
    SleepOnRing(deadline, sequence, ended);
  }
  return true;
}

void Connection::SleepOnRing(Clock::time_point deadline, uint64_t awaited,
                             absl::FunctionRef<bool()> awake) {
  ring::Control& control = ring_->memory().control;
  const bool first = control.sleepers++ == 0;
  if (first) control.awaited = awaited;
  const uint32_t seen = control.completions;
  if (!awake())
    posix::FutexWait(control.completions, seen,
                     std::max(deadline - Clock::now(), Clock::duration::zero()));
  if (first) control.awaited = 0;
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
  // The latest first, since the others have mostly ended by then.
  std::array<std::pair<uint64_t, uint16_t>, ring::kCompletions> in_ring;
  size_t count = 0;
  for (uint16_t completion = 0; completion < ring::kCompletions; ++completion) {
    if (const uint64_t sequence = completions_.HolderOf(completion))
      in_ring[count++] = {sequence, completion};
  }
  std::ranges::sort(std::span(in_ring).first(count), std::greater());
  std::vector<std::shared_ptr<Pending>> all;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [tag, pending] : by_tag_) {
      if (pending->sequence != 0) all.push_back(pending);
    }
  }
  for (const auto& [sequence, completion] : std::span(in_ring).first(count))
    WaitOnRing(completion, sequence, Clock::time_point::max());
  for (const std::shared_ptr<Pending>& pending : all) Wait(*pending);
}

bool Connection::Cancel(Pending& pending) {
  ThrowIfForked();
  if (Poll(pending)) return false;
  Require(kNeighbours);
  numbering_.AwaitPublishing();
  v1::SessionRequest request;
  request.mutable_cancel()->set_sequence(pending.sequence);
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
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    unobserved_.Keep(kContext, error);
  } catch (const std::exception& error) {
    unobserved_.Keep(kContext, Error(ErrorCode::kInternal, error.what()));
  } catch (...) {
    unobserved_.Keep(kContext, Error(ErrorCode::kInternal, "something that is no std::exception"));
  }
}

void Connection::SleepForCallbacks(const std::function<bool()>& awake) {
  std::unique_lock lock(mutex_);
  if (!uses_ring_) return answered_.wait(lock, awake);
  ++callback_sleepers_;
  lock.unlock();
  SleepOnRing(Clock::time_point::max(), 0, awake);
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

void Connection::Abandon(Pending& pending) {
  if (!InForkedChild()) unobserved_.LetGo(pending);
}

void Connection::ThrowLater(std::string_view context, const Error& error) {
  unobserved_.Keep(context, error);
}

void Connection::ThrowUnobserved() {
  ThrowIfForked();
  const uint32_t failures = uses_ring_ ? ring_->memory().control.failures.load() : 0;
  if (failures != failures_seen_) {
    HarvestAll();
    failures_seen_ = failures;
  }
  unobserved_.Throw();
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
  ended_ = true;
  HarvestAll();
  for (const auto& [tag, pending] : by_tag_) {
    pending->error = farewell_;
    Complete(*pending);
  }
  by_tag_.clear();
  if (ring_ != nullptr) streams_->ReleaseAll();
  Wake();
}

}  // namespace stfd::detail

#include "daemon/front/supervisor.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "daemon/base/errors.h"
#include "daemon/channel/wire.h"
#include "daemon/front/statistics.h"
#include "spdlog/spdlog.h"

namespace stfd {
namespace {

constexpr Duration kStartTime = std::chrono::minutes(2);

absl::Status Stopping() { return Fail(ErrorKind::kUnavailable, "the daemon is stopping"); }

absl::Status Draining() {
  return Fail(ErrorKind::kUnavailable, "the daemon is draining, and accepts no new clients");
}

}  // namespace

Supervisor::Supervisor(Setup setup)
    : setup_(std::move(setup)),
      name_(absl::StrCat(setup_.users.size() > 1 ? "users " : "user ",
                         absl::StrJoin(setup_.users, ","))),
      draining_(setup_.draining),
      thread_([this] { Supervise(); }) {}

void Supervisor::Open(uint64_t id, uid_t uid, const v1::Hello& hello,
                      const std::shared_ptr<Client>& client) {
  std::unique_lock lock(mutex_);
  if (stopping_ || draining_) {
    const absl::Status why = stopping_ ? Stopping() : Draining();
    lock.unlock();
    return client->OnEnded(why);
  }
  const Member& member = members_[id] = {client, uid, hello};
  if (!ready_) return changed_.notify_all();
  Introduce(id, member);
  lock.unlock();
  client->OnEngineReady();
}

void Supervisor::Introduce(uint64_t id, const Member& member) {
  channel::ToEngine message;
  message.set_client(id);
  message.set_uid(member.uid);
  *message.mutable_open_client() = member.hello;
  engine_->channel().Send(message);
}

void Supervisor::Send(const channel::ToEngine& request, std::vector<posix::UniqueFd> fds) {
  const std::scoped_lock lock(mutex_);
  const auto member = members_.find(request.client());
  if (ready_ && member != members_.end() && !member->second.closing)
    engine_->channel().Send(request, std::move(fds));
}

void Supervisor::Close(uint64_t id) {
  std::unique_lock lock(mutex_);
  const auto member = members_.find(id);
  if (member == members_.end() || std::exchange(member->second.closing, true)) return;
  if (ready_) {
    channel::ToEngine message;
    message.set_client(id);
    message.set_close_client(true);
    return engine_->channel().Send(message);
  }
  const std::shared_ptr<Client> client = members_.extract(member).mapped().client;
  lock.unlock();
  client->OnEnded(absl::OkStatus());
}

void Supervisor::Supervise() {
  for (bool replace = false;;) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return stopping_ || replace || !members_.empty(); });
      if (stopping_) break;
    }
    const Instant started = Clock::now();
    replace = RunEngine();
    std::this_thread::sleep_until(started + std::chrono::milliseconds(100));  // In a crash loop.
  }
  std::unique_lock lock(mutex_);
  const std::map<uint64_t, Member> members = std::exchange(members_, {});
  lock.unlock();
  for (const auto& [id, member] : members) member.client->OnEnded(Stopping());
}

// True if it died after it had started well.
bool Supervisor::RunEngine() {
  absl::StatusOr<std::unique_ptr<EngineProcess>> engine =
      EngineProcess::Start("engine", setup_.backend, setup_.selection);
  absl::Status cause = engine.ok() ? Listen(**engine) : engine.status();

  std::unique_lock lock(mutex_);
  // Clients that come from now on wait for the next engine. So do those after an idle stop.
  const bool was_idle = engine.ok() && engine_ == nullptr;
  const bool died = std::exchange(ready_, false) && !stopping_;
  const bool stopping = stopping_;
  const auto members = was_idle ? std::map<uint64_t, Member>() : std::exchange(members_, {});
  engine_ = nullptr;
  if (died) ++restarts_;
  Retire(std::exchange(snapshot_, {}).cache(), retired_);
  for (auto& flush : std::exchange(flushes_, {})) flush.set_value({});
  changed_.notify_all();
  lock.unlock();

  // Clients are told only once it is gone, because they may then free what it had borrowed.
  const std::string exit = engine.ok() ? (*engine)->Stop() : "";
  const std::string why = cause.ok() ? "it " + exit : std::string(cause.message());
  if (stopping || was_idle) {
    cause = Stopping();
    spdlog::info("the engine of {} {}", name_, exit);
  } else {
    cause = died ? Fail(ErrorKind::kEngineLost, "the engine died (", why,
                        "); this session's buffers are lost, so connect again")
                 : Fail(ErrorKind::kUnavailable, "the daemon cannot start an engine: ", why);
    spdlog::error("the engine of {} {}: {}", name_, died ? "died" : "did not start", why);
  }
  for (const auto& [id, member] : members) member.client->OnEnded(cause);
  setup_.engine_came_or_went();
  return died;
}

// Until the channel closes. Returns the engine's last words, if it had any.
absl::Status Supervisor::Listen(EngineProcess& engine) {
  {
    const std::scoped_lock lock(mutex_);
    engine_ = &engine;
    idle_since_ = Clock::now();
    if (stopping_) return absl::OkStatus();
  }
  setup_.engine_came_or_went();
  channel::FromEngine message;
  std::vector<posix::UniqueFd> fds;
  const auto patience = std::clamp<std::chrono::milliseconds>(
      std::chrono::duration_cast<std::chrono::milliseconds>(setup_.idle_time / 4),
      std::chrono::milliseconds(10), std::chrono::seconds(10));
  const Instant started = Clock::now();
  bool ready = false;
  while (true) {
    // After one answer the next is likely soon, and waking up would add a fifth to its latency.
    const Duration poll_time = message.has_response() ? setup_.poll_time : Duration::zero();
    message.Clear();
    const Channel::Result result = engine.Receive(message, fds, patience, poll_time);
    ready |= message.has_ready();
    if (!ready && Clock::now() - started > kStartTime)
      return Fail(ErrorKind::kUnavailable, "it hung while starting");
    if (result == Channel::Result::kClosed) return absl::OkStatus();
    if (result == Channel::Result::kMessage) {
      if (message.has_fatal()) return FromProto(message.fatal());
      if (message.has_ready()) {
        spdlog::info("the engine of {} is ready (pid {})", name_, engine.pid());
        OnReady();
      } else if (message.has_snapshot()) {
        OnSnapshot(std::move(*message.mutable_snapshot()));
      } else if (message.has_cache_flushed()) {
        OnFlushed(message.cache_flushed());
      } else {
        OnClientMessage(message, std::move(fds));
        continue;
      }
    }
    if (StopIfIdle()) return absl::OkStatus();
  }
}

void Supervisor::OnReady() {
  std::unique_lock lock(mutex_);
  ready_ = true;
  for (const auto& [id, member] : members_) Introduce(id, member);
  const std::map<uint64_t, Member> members = members_;
  lock.unlock();
  for (const auto& [id, member] : members) member.client->OnEngineReady();
}

void Supervisor::OnSnapshot(channel::Snapshot snapshot) {
  // Clients' code runs in the engine, so it must not be able to speak for other domains.
  KeepUsers(*snapshot.mutable_cache(), [this](uint32_t uid) { return Serves(uid); });
  const std::scoped_lock lock(mutex_);
  snapshot.set_serial(std::max(snapshot.serial(), snapshot_.serial()));
  snapshot_ = std::move(snapshot);
  changed_.notify_all();
}

void Supervisor::OnFlushed(const v1::FlushCacheResponse& flushed) {
  const std::scoped_lock lock(mutex_);
  if (flushes_.empty()) return;
  flushes_.front().set_value(flushed);
  flushes_.pop_front();
}

void Supervisor::OnClientMessage(channel::FromEngine& message, std::vector<posix::UniqueFd> fds) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Client> client = members_.at(message.client()).client;
  if (message.has_client_closed()) {
    members_.erase(message.client());
    idle_since_ = Clock::now();
  }
  lock.unlock();
  if (message.has_response())
    return client->OnResponse(std::move(*message.mutable_response()), std::move(fds));
  if (message.has_client_closed()) return client->OnEnded(absl::OkStatus());
  client->OnEnded(FromProto(message.expel_client()));
  Close(message.client());
}

bool Supervisor::StopIfIdle() {
  const std::scoped_lock lock(mutex_);
  const v1::GetCacheStatsResponse& cache = snapshot_.cache();
  if (!ready_ || !members_.empty() || Clock::now() - idle_since_ < setup_.idle_time ||
      snapshot_.engine().kept_buffers() > 0 ||
      std::ranges::any_of(cache.devices(), &v1::DeviceCacheStats::pinned_entries)) {
    return false;
  }
  engine_ = nullptr;
  ready_ = false;
  return true;
}

bool Supervisor::Serves(uid_t uid) const { return std::ranges::binary_search(setup_.users, uid); }

bool Supervisor::HasEngine() {
  const std::scoped_lock lock(mutex_);
  return engine_ != nullptr;
}

void Supervisor::Configure(const channel::Settings& settings) {
  channel::ToEngine message;
  *message.mutable_settings() = settings;
  const std::scoped_lock lock(mutex_);
  if (engine_ != nullptr) engine_->channel().Send(message);
}

uint32_t Supervisor::SetDraining(bool draining) {
  const std::scoped_lock lock(mutex_);
  draining_ = draining;
  return CountOpen();
}

uint32_t Supervisor::CountOpen(const Caller& caller) const {
  return std::ranges::count_if(members_, [&](const auto& entry) {
    return !entry.second.closing && caller.Sees(entry.second.uid);
  });
}

std::future<v1::FlushCacheResponse> Supervisor::FlushCache(const v1::FlushCacheRequest& request) {
  std::promise<v1::FlushCacheResponse> promise;
  std::future<v1::FlushCacheResponse> answer = promise.get_future();
  const std::scoped_lock lock(mutex_);
  if (!ready_) {
    promise.set_value({});
    return answer;
  }
  channel::ToEngine message;
  *message.mutable_flush_cache() = request;
  engine_->channel().Send(message);
  flushes_.push_back(std::move(promise));
  return answer;
}

uint64_t Supervisor::RequestSnapshot() {
  const std::scoped_lock lock(mutex_);
  if (!ready_) return 0;
  channel::ToEngine message;
  message.set_send_snapshot(++snapshots_asked_);
  engine_->channel().Send(message);
  return snapshots_asked_;
}

void Supervisor::AwaitSnapshot(uint64_t serial, Instant deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline, [&] { return !ready_ || snapshot_.serial() >= serial; });
}

void Supervisor::Describe(const Caller& caller, v1::GetStatusResponse& status) {
  const std::scoped_lock lock(mutex_);
  status.set_clients(status.clients() + CountOpen(caller));
  if (engine_ == nullptr) return;
  v1::EngineStatus& engine = *status.add_engines() = snapshot_.engine();
  engine.set_pid(engine_->pid());
  engine.set_uid(setup_.users.front());
  engine.mutable_uids()->Assign(setup_.users.begin(), setup_.users.end());
  engine.set_ready(ready_);
  engine.set_clients(CountOpen());
  engine.set_restarts(restarts_);
}

void Supervisor::Describe(const Caller& caller, v1::GetCacheStatsResponse& stats) {
  std::unique_lock lock(mutex_);
  const v1::GetCacheStatsResponse retired = retired_;
  const v1::GetCacheStatsResponse current = snapshot_.cache();
  lock.unlock();
  Accumulate(retired, stats);
  Accumulate(current, stats);
  KeepUsers(stats, [&](uint32_t uid) { return caller.Sees(uid); });
}

void Supervisor::Stop() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  if (engine_ != nullptr) engine_->channel().Shutdown();
  changed_.notify_all();
}

void Supervisor::Join() {
  if (thread_.joinable()) thread_.join();
}

}  // namespace stfd

#include "daemon/front/supervisor.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/front/statistics.h"
#include "spdlog/spdlog.h"

namespace stfd {
namespace {

absl::Status SessionLost() {
  return Fail(ErrorKind::kUnavailable,
              "the daemon restarted or stopped, and this session's buffers and prepared graphs are "
              "gone; connect again");
}

std::shared_ptr<const Channel::Packet> JournalMessage(posix::UniqueFd file) {
  channel::ToEngine message;
  message.set_journal(true);
  std::vector<posix::UniqueFd> fds;
  fds.push_back(std::move(file));
  return Channel::Pack(message, std::move(fds));
}

Death LastWords(const v1::Error& fatal) {
  return {v1::FAULT_KIND_CRASH, ValidUtf8(fatal.message(), 1024)};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Supervisor>> Supervisor::Create(Setup setup) {
  ASSIGN_OR_RETURN(posix::UniqueFd file, journal::Mapped<journal::Domain>::CreateFile());
  ASSIGN_OR_RETURN(auto mapped, journal::Mapped<journal::Domain>::Open(file));
  return std::make_unique<Supervisor>(std::move(setup), std::move(file), std::move(mapped));
}

Supervisor::Supervisor(Setup setup, posix::UniqueFd journal_file,
                       journal::Mapped<journal::Domain> journal)
    : setup_(std::move(setup)),
      name_(absl::StrCat(setup_.users.size() > 1 ? "users " : "user ",
                         absl::StrJoin(setup_.users, ","))),
      journal_message_(JournalMessage(std::move(journal_file))),
      journal_(std::move(journal)),
      thread_([this] { Supervise(); }) {}

absl::Status Supervisor::Open(uint64_t id, const channel::OpenClient& terms,
                              const std::shared_ptr<EngineClient>& client) {
  RETURN_IF_ERROR(roster_.Open(id, terms, client));
  const std::scoped_lock lock(mutex_);
  changed_.notify_all();
  return absl::OkStatus();
}

void Supervisor::Supervise() {
  Duration pause{};
  for (bool replace = false;;) {
    {
      pulse_ = Instant::max();
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, pause, [this] { return stopping_; });
      changed_.wait(lock, [&] { return stopping_ || replace || roster_.HasMembers(); });
      if (stopping_) break;
    }
    pulse_ = Clock::now();
    const auto engine =
        EngineProcess::Start("engine", setup_.hardware.backend, setup_.options.Get()->selection);
    Life life =
        engine.ok()
            ? Attend(**engine)
            : Life{.death = Death{v1::FAULT_KIND_CRASH, std::string(engine.status().message())}};
    if (!life.death) {
      spdlog::info("the engine of {} {}", name_, (*engine)->Stop());
      journal_->keys_noted = 0;
    } else if (engine.ok()) {
      AwaitExit(**engine, life);
    }
    ClearRunningLaunches(*journal_, devices_);
    reports_.Retire(std::exchange(journal_->counters, {}));
    pause = {};
    replace = life.death && Mourn(life, pause);
    if (!replace) setup_.engine_came_or_went();
  }
  // Clients are told only once it is gone, because they may then free what it had borrowed.
  roster_.EndAll(SessionLost());
}

Supervisor::Life Supervisor::Attend(EngineProcess& engine) {
  Life life;
  std::unique_lock lock(mutex_);
  if (stopping_) return life;
  engine_ = &engine;
  engine.channel().CountSendsIn(journal_->sends);
  engine.channel().Send(journal_message_);
  lock.unlock();
  setup_.engine_came_or_went();
  engine.channel().Send(pins().Message());
  roster_.HandOver(engine.channel());
  setup_.turns.Add(*journal_);

  Listen(engine, life);

  setup_.turns.Remove(*journal_);
  lock.lock();
  roster_.Detach();
  reports_.Detach();
  engine_ = nullptr;
  ready_ = false;
  if (stopping_) life.death.reset();
  healthy_ = !life.death;
  return life;
}

void Supervisor::Listen(EngineProcess& engine, Life& life) {
  std::shared_ptr<const Options> options = setup_.options.Get();
  Watchdog watchdog(*journal_, devices_, engine.channel(), options->engine_hang_time);
  channel::FromEngine message;
  std::vector<posix::UniqueFd> fds;
  while (!life.death) {
    // After one answer the next is likely soon, and waking up would add a fifth to its latency.
    const Duration poll_time = message.has_response() ? options->poll_time : Duration::zero();
    message.Clear();
    const Channel::Result result = engine.Receive(message, fds, watchdog.next_check(), poll_time);
    if (result == Channel::Result::kClosed || message.has_fatal()) {
      life.death = message.has_fatal() ? LastWords(message.fatal()) : Death{};
      return;
    }
    const Instant now = Clock::now();
    if (result == Channel::Result::kMessage) {
      watchdog.Heard(now);
      Dispatch(engine, message, std::move(fds));
    }
    if (message.has_resumed()) {
      life.resumed = now;
      watchdog.Resumed();
      OnResumed(engine);
    }
    if (now < watchdog.next_check()) continue;
    pulse_ = now;
    options = setup_.options.Get();
    life.death = watchdog.Check(now);
    // In this order, because a client's last snapshot comes before it is gone.
    if (!life.death && !roster_.HasMembers() && !reports_.KeepsSomething() &&
        roster_.DetachIfIdle(options->engine_idle_time)) {
      return;
    }
  }
}

void Supervisor::Dispatch(EngineProcess& engine, channel::FromEngine& message,
                          std::vector<posix::UniqueFd> fds) {
  if (message.has_snapshot()) {
    // Clients' code runs in the engine, so it must not be able to speak for other domains.
    KeepUsers(*message.mutable_snapshot(), [this](uint32_t uid) { return Serves(uid); });
    std::ranges::for_each(message.snapshot().favourites(), setup_.keep);
    return reports_.OnSnapshot(std::move(*message.mutable_snapshot()));
  }
  if (message.has_answer()) return reports_.OnAnswer(std::move(*message.mutable_answer()));
  if (message.has_fusion_order()) {
    if (Serves(message.fusion_order().uid()))
      setup_.fuse(std::move(*message.mutable_fusion_order()));
    return;
  }
  roster_.OnMessage(message, std::move(fds));
  if (!message.has_settle()) return;
  channel::ToEngine settled;
  settled.set_settled(true);
  engine.channel().Send(settled);
}

void Supervisor::OnResumed(EngineProcess& engine) {
  spdlog::info("the engine of {} is ready (pid {})", name_, engine.pid());
  {
    const std::scoped_lock lock(mutex_);
    reports_.Attach(engine.channel());
    ready_ = healthy_ = true;
  }
  roster_.OnResumed();
}

// What it had sent before it died still counts.
void Supervisor::AwaitExit(EngineProcess& engine, Life& life) {
  const int status = engine.Kill();
  Death& death = *life.death;
  channel::FromEngine message;
  std::vector<posix::UniqueFd> fds;
  while (engine.Receive(message, fds, Clock::now()) == Channel::Result::kMessage) {
    if (message.has_resumed()) life.resumed = Clock::now();
    Dispatch(engine, message, std::move(fds));
  }
  if (death.kind != v1::FAULT_KIND_UNSPECIFIED) return;
  const bool from_outside =
      WIFSIGNALED(status) && (WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM);
  death = {from_outside ? v1::FAULT_KIND_KILLED : v1::FAULT_KIND_CRASH,
           "it " + DescribeExit(status)};
}

bool Supervisor::Mourn(const Life& life, Duration& pause) {
  const Death& death = *life.death;
  spdlog::error("the engine of {} {}: {}", name_, life.resumed ? "died" : "did not start",
                absl::Utf8SafeCHexEscape(death.cause));
  const bool replace = life.resumed || roster_.HasAnythingToLose();
  {
    const std::scoped_lock lock(mutex_);
    healthy_ = false;
    if (replace) ++restarts_;
    last_fault_ = NoticeOf(death);
  }
  if (!replace) {
    roster_.EndAll(
        Fail(ErrorKind::kUnavailable, "the daemon cannot start an engine: ", death.cause));
    pause = std::chrono::milliseconds(100);
    return false;
  }
  if (life.resumed) {
    const Duration served = Clock::now() - *life.resumed;
    pace_.NoteDeath(served, roster_.Bury(death));
  } else {
    pace_.NoteDeath(Duration::zero(), /*explained=*/false);
  }
  pause = pace_.Pause();
  if (!pace_.IsHopeless()) return true;
  pace_ = {};
  spdlog::error("no engine of {} can take over, so its sessions end", name_);
  roster_.EndAll(Fail(ErrorKind::kEngineLost, "no new engine could take over (", death.cause,
                      "); this session's buffers are lost, so connect again"));
  reports_.OnSnapshot({});
  return false;
}

bool Supervisor::Serves(uid_t uid) const { return std::ranges::binary_search(setup_.users, uid); }

bool Supervisor::HasEngine() {
  const std::scoped_lock lock(mutex_);
  return engine_ != nullptr;
}

uint32_t Supervisor::restarts() {
  const std::scoped_lock lock(mutex_);
  return restarts_;
}

void Supervisor::Configure(const channel::Settings& settings) {
  channel::ToEngine message;
  *message.mutable_settings() = settings;
  Tell(message);
}

void Supervisor::Tell(const channel::ToEngine& message) {
  const std::scoped_lock lock(mutex_);
  if (engine_ != nullptr) engine_->channel().Send(message);
}

std::vector<RunningLaunch> Supervisor::LongLaunches() const {
  std::vector<RunningLaunch> launches = ReadRunningLaunches(*journal_, devices_);
  const Instant lately = Clock::now() - std::chrono::milliseconds(5);
  std::erase_if(launches, [&](const RunningLaunch& launch) { return launch.began > lately; });
  return launches;
}

void Supervisor::Describe(const Caller& caller, v1::GetStatusResponse& status) {
  status.set_clients(status.clients() + roster_.CountOpen(caller));
  const std::scoped_lock lock(mutex_);
  if (engine_ == nullptr && healthy_) return;
  if (!healthy_) status.set_healthy(false);
  v1::EngineStatus& engine = *status.add_engines() = reports_.Status();
  engine.set_pid(engine_ != nullptr ? engine_->pid() : 0);
  engine.set_uid(setup_.users.front());
  engine.mutable_uids()->Assign(setup_.users.begin(), setup_.users.end());
  engine.set_ready(ready_);
  engine.set_restarts(restarts_);
  if (last_fault_) *engine.mutable_last_fault() = *last_fault_;
  roster_.Describe(caller, LongLaunches(), setup_.hardware.devices, engine);
}

void Supervisor::Stop() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  roster_.Refuse(Fail(ErrorKind::kUnavailable, "the daemon is stopping"));
  if (engine_ != nullptr) engine_->channel().Shutdown();
  changed_.notify_all();
}

void Supervisor::Join() {
  if (thread_.joinable()) thread_.join();
}

}  // namespace stfd

#include "daemon/engine/serve.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <iterator>

#include "daemon/base/errors.h"
#include "daemon/base/heap_trimmer.h"
#include "daemon/channel/channel.h"
#include "daemon/channel/wire.h"
#include "daemon/engine/hurry.h"
#include "daemon/engine/inquiries.h"
#include "daemon/engine/long_launches.h"
#include "daemon/engine/requests.h"
#include "daemon/engine/sequencer.h"
#include "daemon/engine/takeover.h"
#include "posix/futex.h"
#include "proto/arena.h"

namespace stfd {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

// Rings and the device are polled all the time; these need a system call or the driver's lock.
constexpr Duration kChannelInterval = milliseconds(2);  // Unless the front has sent something.
constexpr Duration kHealthInterval = milliseconds(2);
constexpr Duration kSnapshotInterval = milliseconds(500);

// The engine's thread. It owns every client, the scheduler, the hazards and the cache.
class Engine {
 public:
  Engine(Machine& machine, Channel& channel, journal::Domain& journal)
      : machine_(machine), channel_(channel), journal_(journal) {
    loop_.Watch(channel.fd());
    machine.SetFaultAlarm([this](const absl::Status& fault) { responder_.DieIfFatal(fault); });
  }
  ~Engine() { machine_.SetFaultAlarm(nullptr); }

  void Run() {
    Instant last_work = Clock::now();
    while (!Finished()) {
      const Instant now = Clock::now();
      if (Step(now)) {
        last_work = now;
        changed_ = true;
      } else if (MayPoll(now - last_work)) {
        Pause(now, now - last_work);
      } else if (Sleep(now - last_work)) {
        last_work = Clock::now();
        changed_ = true;
      }
    }
  }

 private:
  // Until it serves, what concerns clients is put aside in `held_back_`.
  enum class Phase : uint8_t { kHandover, kTakeover, kServing };

  bool MayPoll(Duration idle) const {
    const bool patient = crowd_.waiting() == ring::Waiting::kSpin && !launcher_.busy().empty();
    return (patient ? idle / ring::kPollFactorWithFreeCores : idle) < poll_time_;
  }

  // Those whom we wait for may need this core. But a crowd would not give it back at once, so short
  // gaps are spun through.
  void Pause(Instant now, Duration idle) {
    constexpr Duration kYieldInterval = microseconds(10);
    const bool crowded = crowd_.waiting() != ring::Waiting::kSpin;
    if (now < next_yield_ || idle < (crowded ? microseconds(25) : ring::kSpinTime))
      return posix::CpuRelax();
    next_yield_ = now + kYieldInterval;
    sched_yield();
  }

  bool Step(Instant now) {
    bool worked = scheduler_.Poll(now);
    if (phase_ == Phase::kServing) {
      for (const std::unique_ptr<Client>& client : clients_.all()) {
        // Issuing takes microseconds, in which another client's launch may have ended.
        if (TakeCommands(*client)) {
          worked = true;
          if (launcher_.busy().size() > 1) scheduler_.Poll(now);
        }
        if (!client->held.empty()) worked |= scheduler_.PollHeld(*client);
      }
    }
    worked |= loop_.ResumeReturned();
    if (now >= next_channel_ || journal_.sends != sends_seen_) worked |= PollChannel(now);
    worked |= shared_.Poll();
    if (closing_ > 0) worked |= RetireClients();
    // Not straight after other work, which may have made launches ready.
    if (maintenance_.pending() > 0) {
      worked |= scheduler_.Poll(now);
      maintenance_.Poll(now, launcher_.BusySince());
    }
    if (loading_.pending() > 0) {
      worked |= scheduler_.Poll(now);
      loading_.Poll(now, launcher_.LongSince(now));
    }
    if (now >= next_health_) PollSlowly(now);
    vault_.Flush();
    return worked;
  }

  bool TakeCommands(Client& client) {
    size_t taken = 0;
    while (taken < crowd_.commands_in_a_row() && sequencer_.Poll(client)) ++taken;
    return taken > 0;
  }

  bool PollChannel(Instant now) {
    if (stopping_) return false;
    sends_seen_ = journal_.sends;
    next_channel_ = {};
    std::vector<posix::UniqueFd> fds;
    switch (channel_.Receive(*message_, fds)) {
      case Channel::Result::kMessage:
        Handle({std::exchange(message_, NewOnArena<channel::ToEngine>()), std::move(fds),
                RoundUp(channel_.received_bytes(), 1024)});
        return true;
      case Channel::Result::kPartial:
        return true;
      case Channel::Result::kClosed:
        Stop();
        return true;
      case Channel::Result::kNothing:
        break;
    }
    next_channel_ = now + kChannelInterval;
    return false;
  }

  void PollSlowly(Instant now) {
    next_health_ = now + kHealthInterval;
    if (Maintenance::Stalled(now + kHealthInterval, launcher_.BusySince())) {
      const absl::Status health = launcher_.CheckHealth();
      if (!health.ok()) responder_.DieIfFatal(Fail(ErrorKind::kEngineLost, health.message()));
    }
    for (Lane* lane : launcher_.busy()) WatchLongLaunch(*lane, now);
    ShareCores(now);
    machine_.SetCongested(launcher_.IsCongested());
    probation_.Expire(now);
    arenas_.Trim(now);
    if (changed_ && now >= next_snapshot_) SendSnapshot(0);
  }

  void ShareCores(Instant now) {
    const size_t busy = std::ranges::count_if(clients_.all(), [&](const auto& client) {
      return now - client->last_launch < Crowd::kBusyTime;
    });
    crowd_.Count(busy);
    if (launch_thread_) hurry_.Update(busy, crowd_.cores(), journal_.commands, now);
    machine_.SetHurried(hurry_.on());
    std::array<int, 2> wanted = {-1, -1};
    if (hurry_.on() && crowd_.waiting() == ring::Waiting::kYield)
      wanted = {sched_getcpu(), machine_.CoreOfLaunchThread()};
    for (const std::unique_ptr<Client>& client : clients_.all()) {
      if (client->ring != nullptr) client->ring->Advise(crowd_.waiting(), wanted);
    }
  }

  // True if the last look found work.
  bool Sleep(Duration idle) {
    std::optional<Duration> timeout;
    if (changed_ || arenas_.MayTrim()) timeout = kSnapshotInterval;
    // Neither a GPU nor a client's stream can wake us. Naps grow with the wait, and so add a
    // small fraction to it.
    if (launcher_.MustBePolled() || maintenance_.pending() + loading_.pending() > 0 ||
        std::ranges::any_of(clients_.all(),
                            [](const auto& client) { return !client->held.empty(); })) {
      timeout = std::clamp<Duration>(idle / 64, microseconds(20), milliseconds(2));
    }
    bool worked = false;
    SetSleeping(true);
    loop_.Sleep(timeout, [&] {
      next_channel_ = {};
      return (worked = Step(Clock::now())) || Finished();
    });
    SetSleeping(false);
    next_channel_ = {};
    return worked;
  }

  void SetSleeping(bool sleeping) {
    for (const std::unique_ptr<Client>& client : clients_.all()) {
      if (client->ring != nullptr) client->ring->SetSleeping(sleeping);
    }
  }

  void Handle(Incoming incoming) {
    const channel::ToEngine& message = *incoming.message;
    if (message.has_settings()) return Configure(message.settings());
    if (message.has_send_snapshot()) return SendSnapshot(message.send_snapshot());
    if (message.has_inquiry()) return void(inquiries_.Serve(message.inquiry()));
    if (message.has_pins()) return inquiries_.Restore(message.pins());
    if (message.has_fused_code()) return fuser_.OnCode(message.fused_code());
    if (message.has_settled()) return vault_.OnSettled();
    if (message.has_ping()) {
      channel_.Send(channel::FromEngine());
    } else if (message.has_resume()) {
      probation_.Begin(message.resume());
      TakeOver(message.resume().answered_requests());
    } else if (phase_ == Phase::kServing ||
               (phase_ == Phase::kHandover && message.has_open_client())) {
      HandleOfClient(std::move(incoming));
    } else {
      held_back_.push_back(std::move(incoming));
    }
  }

  void HandleOfClient(Incoming incoming) {
    const channel::ToEngine& message = *incoming.message;
    if (message.has_open_client()) return OpenClient(incoming);
    Client* client = clients_.Find(message.client());
    if (client == nullptr) {
      if (message.has_close_client()) SendClosed(message.client());
    } else if (message.has_close_client()) {
      BeginClosing(*client);
    } else if (message.request().original().has_command()) {
      client->forwarded.push_back(incoming.request());
    } else if (message.request().original().has_cancel()) {
      sequencer_.Cancel(*client, message.request());
    } else {
      requests_.Serve(*client, std::move(incoming));
    }
  }

  void OpenClient(const Incoming& incoming) {
    const uint64_t id = incoming.message->client();
    const absl::Status opened =
        clients_.Open(id, epoch_, incoming.message->open_client(), incoming.fds).status();
    if (opened.ok()) return;
    // Without its journal there is no telling what its launches have written.
    if (phase_ != Phase::kServing)
      responder_.DieIfFatal(Fail(ErrorKind::kEngineLost, opened.message()));
    responder_.Expel(id, opened);
  }

  Detached TakeOver(uint64_t answered_requests) {
    phase_ = Phase::kTakeover;
    Takeover takeover({loop_, vault_, responder_, clients_, allocations_, memory_, shared_,
                       undefined_, fences_, admission_},
                      std::exchange(held_back_, {}), answered_requests);
    std::vector<std::unique_ptr<Command>> commands = co_await takeover.Run();
    std::vector<Incoming> rest = takeover.TakeRest();
    std::ranges::move(std::exchange(held_back_, {}), std::back_inserter(rest));

    // The front must know this before any launch starts.
    SendSnapshot(0);
    channel::FromEngine message;
    message.set_resumed(true);
    vault_.Send(message);
    vault_.Secure();

    phase_ = Phase::kServing;
    if (stopping_) CloseAll();
    // Nothing starts for a client that has left meanwhile.
    for (const Incoming& incoming : rest) {
      Client* client = clients_.Find(incoming.message->client());
      if (client != nullptr && incoming.message->has_close_client()) BeginClosing(*client);
    }
    for (std::unique_ptr<Command>& command : commands) scheduler_.Add(std::move(command));
    if (stopping_) co_return;
    for (Incoming& incoming : rest) HandleOfClient(std::move(incoming));
  }

  void Configure(const channel::Settings& settings) {
    epoch_ = settings.epoch();
    poll_time_ = Duration(settings.poll_ns());
    launch_thread_ = settings.launch_thread();
    admission_.Configure(settings);
    arranger_.Configure(settings);
    library_.Configure(settings);
    allocations_.Configure(settings);
    calls_.SetFolders({settings.library_folders().begin(), settings.library_folders().end()});
    launcher_.SetCacheBudget(settings.cache_bytes());
  }

  void BeginClosing(Client& client) {
    if (std::exchange(client.closing, true)) return;
    ++closing_;
    // At once, because its running kernels may take long, and its other commands are dropped.
    for (const auto& [id, held] : client.fences) {
      if (held->handle.right != nullptr) held->handle.fence->Break(journal::Breakage::kOwnerLeft);
    }
    launcher_.CancelLoops();
    shared_.WakeWaiters();
  }

  // A closing client first waits for its running commands, and then for its buffers to be freed.
  bool RetireClients() {
    bool worked = false;
    for (const std::unique_ptr<Client>& client : clients_.all()) {
      if (!client->closing || client->unfinished > 0) continue;
      for (const auto& [id, buffer] : client->buffers.TakeAll()) Free(*client, id, buffer);
      worked = true;
    }
    if (!worked) return false;
    for (std::unique_ptr<Client>& client : clients_.TakeClosed()) Forget(std::move(client));
    return true;
  }

  void Forget(std::unique_ptr<Client> client) {
    const uint64_t id = client->id;
    launcher_.ClientLeft(*client);
    shared_.ClientLeft(*client);
    memory_.DropSlabs(client->memory);
    totals_.ClientLeft(*client);
    if (client->ring != nullptr) {
      loop_.Unwatch(client->ring->doorbell());
      vault_.Erase(channel::Record::KIND_RING, id);
    }
    client.reset();  // Which erases its other records.
    --closing_;
    // The front may stop an engine that has no client, unless it knows of something to keep.
    if (clients_.all().empty()) SendSnapshot(0);
    SendClosed(id);
  }

  void SendClosed(uint64_t client) {
    channel::FromEngine message;
    message.set_client(client);
    message.set_client_closed(true);
    vault_.Send(message);
  }

  Detached Free(Client& client, uint64_t id, Buffer buffer) {
    ++client.unfinished;
    vault_.Erase(channel::Record::KIND_BUFFER, id);
    (co_await shared_.Free(client, buffer)).IgnoreError();
    --client.unfinished;
  }

  void SendSnapshot(uint64_t serial) {
    channel::FromEngine message;
    channel::Snapshot& snapshot = *message.mutable_snapshot();
    snapshot.set_serial(serial);
    for (Place place = 0; const Device* device : machine_.devices()) {
      totals_.DescribeDevice(place, device->info().uuid, launcher_.CacheOf(place).graphs().usage(),
                             *snapshot.mutable_cache()->add_devices());
      ++place;
    }
    totals_.Describe(*snapshot.mutable_cache());
    v1::EngineStatus& status = *snapshot.mutable_engine();
    for (const std::unique_ptr<Client>& client : clients_.all()) {
      *snapshot.mutable_cache()->add_clients() = Totals::Describe(*client);
      status.set_buffers(status.buffers() + client->buffers.size());
    }
    totals_.HandOverFavourites(snapshot);
    clients_.DescribeAccounts(snapshot);
    allocations_.Describe(status);
    shared_.Describe(status);
    status.set_suspects(probation_.suspects());
    status.set_modules(library_.modules());
    status.set_maintenance_pending(maintenance_.pending() + loading_.pending());
    channel_.Send(message);
    changed_ = false;
    next_snapshot_ = Clock::now() + kSnapshotInterval;
  }

  void Stop() {
    stopping_ = true;
    if (phase_ != Phase::kTakeover) CloseAll();
    launcher_.SetCacheBudget(0);
    vault_.OnFrontGone();
    fuser_.OnFrontGone();
  }

  void CloseAll() {
    for (const std::unique_ptr<Client>& client : clients_.all()) BeginClosing(*client);
  }

  void DropCaches(Place place) {
    launcher_.EvictIdle(place);
    arenas_.Trim(Instant::max());
  }

  bool Finished() {
    if (!stopping_ || phase_ == Phase::kTakeover || !clients_.all().empty()) return false;
    library_.ForgetPrograms();
    shared_.DropAll();
    arenas_.Trim(Instant::max());
    return maintenance_.pending() == 0 && !loop_.HasJobsAway();
  }

  Machine& machine_;
  Channel& channel_;
  journal::Domain& journal_;
  EventLoop loop_;
  Vault vault_{channel_};
  Crowd crowd_;
  Hurry hurry_;
  Responder responder_{channel_, vault_, crowd_};
  Totals totals_{journal_};
  Probation probation_;
  Maintenance maintenance_{loop_};
  // For calls that compute for long and freeze only briefly. Brief launches go on beside them.
  Maintenance loading_{loop_};
  LibraryCalls calls_{machine_, loop_, loading_};
  UndefinedBytes undefined_{vault_};
  Allocations allocations_{machine_, loop_, maintenance_, vault_, undefined_, journal_};
  MemoryManager memory_{
      machine_, loop_, maintenance_, vault_, undefined_, allocations_, [this](Place place) {
        DropCaches(place);
      }};
  SharedBuffers shared_{memory_, vault_, journal_};
  FenceRegistry fences_{journal_, vault_};
  ArenaPool arenas_{memory_};
  Library library_{machine_, loop_, maintenance_, calls_};
  Launcher launcher_{{machine_, loop_, maintenance_, loading_, memory_, arenas_, undefined_,
                      probation_, journal_}};
  Scheduler scheduler_{machine_,   loop_,  launcher_,  memory_, shared_,
                       undefined_, vault_, responder_, totals_};
  Fuser fuser_{channel_, library_, journal_};
  Arranger arranger_{machine_, loop_, calls_, fuser_, launcher_, probation_};
  Admission admission_{loop_, library_, arranger_, totals_};
  Sequencer sequencer_{admission_, scheduler_, responder_, vault_};
  Requests requests_{
      {machine_, loop_, vault_, memory_, shared_, fences_, library_, admission_, responder_}};
  Clients clients_{machine_.devices().size(), journal_, channel_};
  Inquiries inquiries_{{machine_, loop_, channel_, clients_, launcher_, scheduler_, totals_}};

  Phase phase_ = Phase::kHandover;
  std::vector<Incoming> held_back_;
  size_t closing_ = 0;

  std::shared_ptr<channel::ToEngine> message_ = NewOnArena<channel::ToEngine>();
  uint32_t epoch_ = 0;
  Duration poll_time_{};
  bool launch_thread_ = false;  // It is allowed.
  bool stopping_ = false;
  bool changed_ = false;  // Since the last snapshot.
  uint64_t sends_seen_ = 0;
  Instant next_yield_;
  Instant next_channel_;
  Instant next_health_;
  Instant next_snapshot_;
};

}  // namespace

void Serve(Machine& machine, Channel& channel, journal::Domain& journal) {
  const HeapTrimmer trimmer;
  const Recycler recycler;
  Engine(machine, channel, journal).Run();
}

}  // namespace stfd

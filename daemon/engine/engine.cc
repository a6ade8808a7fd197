#include "daemon/engine/engine.h"

#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cstdlib>

#include "daemon/base/errors.h"
#include "daemon/channel/channel.h"
#include "daemon/channel/wire.h"
#include "daemon/engine/requests.h"
#include "daemon/engine/sequencer.h"
#include "posix/futex.h"
#include "proto/arena.h"

namespace stfd {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

// Rings and the device are polled all the time; these need a system call or the driver's lock.
constexpr Duration kChannelInterval = microseconds(10);
constexpr Duration kHealthInterval = milliseconds(2);
constexpr Duration kSnapshotInterval = milliseconds(500);

// The engine's thread. It owns every client, the scheduler, the hazards and the cache.
class Engine {
 public:
  Engine(Machine& machine, Channel& channel) : machine_(machine), channel_(channel) {
    loop_.Watch(channel.fd());
  }

  void Run() {
    Instant last_work = Clock::now();
    while (!Finished()) {
      const Instant now = Clock::now();
      if (Step(now)) {
        last_work = now;
        changed_ = true;
      } else if (now - last_work < poll_time_) {
        posix::CpuRelax();
      } else if (Sleep(now - last_work)) {
        last_work = Clock::now();
        changed_ = true;
      }
    }
  }

 private:
  bool Step(Instant now) {
    bool worked = scheduler_.Poll();
    for (const std::unique_ptr<Client>& client : clients_) {
      worked |= sequencer_.Poll(*client);
      worked |= scheduler_.PollHeld(*client);
    }
    worked |= loop_.ResumeReturned();
    if (now >= next_channel_) worked |= PollChannel(now, worked);
    if (closing_ > 0) worked |= RetireClients();
    // Not straight after other work, which may have made launches ready.
    if (maintenance_.pending() > 0) {
      worked |= scheduler_.Poll();
      maintenance_.Poll(now, launcher_.BusySince());
    }
    if (loading_.pending() > 0) {
      worked |= scheduler_.Poll();
      loading_.Poll(now, launcher_.LongSince(now));
    }
    if (now >= next_health_) PollSlowly(now);
    return worked;
  }

  bool PollChannel(Instant now, bool busy) {
    if (stopping_) return false;
    std::vector<posix::UniqueFd> fds;
    switch (channel_.Receive(*message_, fds)) {
      case Channel::Result::kMessage:
        Handle(std::exchange(message_, NewOnArena<channel::ToEngine>()), std::move(fds));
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
    // On a crowded machine, those whom we wait for may need this core.
    if (!busy) sched_yield();
    return false;
  }

  void PollSlowly(Instant now) {
    next_health_ = now + kHealthInterval;
    if (Maintenance::Stalled(now + kHealthInterval, launcher_.BusySince())) {
      const absl::Status health = launcher_.CheckHealth();
      if (!health.ok()) responder_.DieIfFatal(Fail(ErrorKind::kEngineLost, health.message()));
    }
    arenas_.Trim(now);
    if (changed_ && now >= next_snapshot_) SendSnapshot(0);
  }

  // True if the last look found work.
  bool Sleep(Duration idle) {
    std::optional<Duration> timeout;
    if (changed_ || arenas_.MayTrim()) timeout = kSnapshotInterval;
    // Neither a GPU nor a client's stream can wake us. Naps grow with the wait, and so add a
    // small fraction to it.
    if (launcher_.BusySince() || maintenance_.pending() + loading_.pending() > 0 ||
        std::ranges::any_of(clients_, [](const auto& client) { return !client->held.empty(); })) {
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
    for (const std::unique_ptr<Client>& client : clients_) {
      if (client->ring != nullptr) client->ring->SetSleeping(sleeping);
    }
  }

  void Handle(const std::shared_ptr<channel::ToEngine>& message, std::vector<posix::UniqueFd> fds) {
    if (message->has_settings()) return Configure(message->settings());
    if (message->has_send_snapshot()) return SendSnapshot(message->send_snapshot());
    if (message->has_flush_cache()) return FlushCache(message->flush_cache());
    if (message->has_open_client()) {
      clients_.push_back(std::make_unique<Client>(message->client(), message->uid(), epoch_,
                                                  message->open_client()));
      by_id_.emplace(message->client(), clients_.back().get());
      return;
    }
    Client& client = *by_id_.at(message->client());
    if (message->has_close_client()) return BeginClosing(client);
    std::shared_ptr<channel::Request> request(message, message->mutable_request());
    if (request->original().has_command()) return client.forwarded.push_back(std::move(request));
    requests_.Serve(client, std::move(request), std::move(fds));
  }

  void Configure(const channel::Settings& settings) {
    epoch_ = settings.epoch();
    poll_time_ = Duration(settings.poll_ns());
    admission_.Configure(settings);
    calls_.SetFolders({settings.library_folders().begin(), settings.library_folders().end()});
    launcher_.SetCacheBudget(settings.cache_bytes());
  }

  void FlushCache(const v1::FlushCacheRequest& request) {
    channel::FromEngine message;
    v1::FlushCacheResponse& total = *message.mutable_cache_flushed();
    for (size_t device = 0; device < machine_.devices().size(); ++device) {
      const GraphCache::Flushed flushed = launcher_.FlushCache(device, request.include_pinned());
      total.set_executables(total.executables() + flushed.executables);
      total.set_bytes(total.bytes() + flushed.bytes);
      total.set_pinned_entries_kept(total.pinned_entries_kept() +
                                    launcher_.CacheUsage(device).pinned_entries);
    }
    channel_.Send(message);
  }

  void BeginClosing(Client& client) {
    if (std::exchange(client.closing, true)) return;
    ++closing_;
    // At once, because its running kernels may take long, and its other commands are dropped.
    for (const auto& [id, handle] : client.fences) {
      if (handle.right != nullptr) handle.fence->Break("its owner has left");
    }
    launcher_.CancelLoops();
    shared_.WakeWaiters();
  }

  // A closing client first waits for its running commands, and then for its buffers to be freed.
  bool RetireClients() {
    bool worked = false;
    for (const std::unique_ptr<Client>& client : clients_) {
      if (!client->closing || client->unfinished > 0) continue;
      for (const Buffer& buffer : client->buffers.TakeAll()) Free(*client, buffer);
      worked = true;
    }
    if (!worked) return false;
    const auto gone = std::ranges::stable_partition(
        clients_, [](const auto& client) { return !client->closing || client->unfinished > 0; });
    const std::vector<std::unique_ptr<Client>> retired(std::move_iterator(gone.begin()),
                                                       std::move_iterator(gone.end()));
    clients_.erase(gone.begin(), gone.end());
    for (const std::unique_ptr<Client>& client : retired) Forget(*client);
    return true;
  }

  void Forget(Client& client) {
    shared_.ClientLeft(client);
    memory_.DropSlabs(client.memory);
    totals_.ClientLeft(client);
    if (client.ring != nullptr) loop_.Unwatch(client.ring->doorbell());
    by_id_.erase(client.id);
    --closing_;
    // The front may stop an engine that has no client, unless it knows of something to keep.
    if (clients_.empty()) SendSnapshot(0);
    channel::FromEngine message;
    message.set_client(client.id);
    message.set_client_closed(true);
    channel_.Send(message);
  }

  Detached Free(Client& client, Buffer buffer) {
    ++client.unfinished;
    (co_await shared_.Free(client, buffer)).IgnoreError();
    --client.unfinished;
  }

  void SendSnapshot(uint64_t serial) {
    channel::FromEngine message;
    channel::Snapshot& snapshot = *message.mutable_snapshot();
    snapshot.set_serial(serial);
    for (Place place = 0; const Device* device : machine_.devices()) {
      totals_.DescribeDevice(place, device->info().uuid, launcher_.CacheUsage(place),
                             *snapshot.mutable_cache()->add_devices());
      ++place;
    }
    totals_.Describe(*snapshot.mutable_cache());
    v1::EngineStatus& status = *snapshot.mutable_engine();
    for (const std::unique_ptr<Client>& client : clients_) {
      *snapshot.mutable_cache()->add_clients() = Totals::Describe(*client);
      status.set_buffers(status.buffers() + client->buffers.size());
    }
    memory_.Describe(status);
    shared_.Describe(status);
    status.set_modules(library_.modules());
    status.set_maintenance_pending(maintenance_.pending() + loading_.pending());
    channel_.Send(message);
    changed_ = false;
    next_snapshot_ = Clock::now() + kSnapshotInterval;
  }

  void Stop() {
    stopping_ = true;
    for (const std::unique_ptr<Client>& client : clients_) BeginClosing(*client);
    launcher_.SetCacheBudget(0);
  }

  bool Finished() {
    if (!stopping_ || !clients_.empty()) return false;
    library_.ForgetPrograms();
    shared_.DropAll();
    arenas_.Trim(Instant::max());
    return maintenance_.pending() == 0 && !loop_.HasJobsAway();
  }

  Machine& machine_;
  Channel& channel_;
  EventLoop loop_;
  Responder responder_{channel_};
  Totals totals_;
  Maintenance maintenance_{loop_};
  // For calls that compute for long and freeze only briefly. Brief launches go on beside them.
  Maintenance loading_{loop_};
  LibraryCalls calls_{machine_, loop_, loading_};
  MemoryManager memory_{machine_, loop_, maintenance_};
  SharedBuffers shared_{memory_};
  FenceRegistry fences_;
  ArenaPool arenas_{memory_};
  Library library_{machine_, loop_, maintenance_, calls_};
  Launcher launcher_{machine_, loop_, maintenance_, loading_, arenas_};
  Scheduler scheduler_{machine_, loop_, launcher_, shared_, responder_, totals_};
  Admission admission_{machine_, loop_, library_, calls_, launcher_, totals_};
  Sequencer sequencer_{admission_, scheduler_, responder_};
  Requests requests_{machine_, loop_, memory_, shared_, fences_, library_, admission_, responder_};

  std::vector<std::unique_ptr<Client>> clients_;
  absl::flat_hash_map<uint64_t, Client*> by_id_;
  size_t closing_ = 0;

  std::shared_ptr<channel::ToEngine> message_ = NewOnArena<channel::ToEngine>();
  uint32_t epoch_ = 0;
  Duration poll_time_{};
  bool stopping_ = false;
  bool changed_ = false;  // Since the last snapshot.
  Instant next_channel_;
  Instant next_health_;
  Instant next_snapshot_;
};

// The first message: the devices, or why there are none.
int Greet(Channel& channel, const absl::StatusOr<std::vector<DeviceInfo>>& info) {
  channel::FromEngine message;
  if (info.ok()) {
    for (const DeviceInfo& one : *info) {
      v1::Device& device = *message.mutable_ready()->add_devices();
      device.set_uuid(one.uuid);
      device.set_name(one.name);
      device.set_memory_bytes(one.memory_bytes);
      device.set_compute_capability(one.compute_capability);
    }
  } else {
    *message.mutable_fatal() = ToProto(info.status());
  }
  channel.Send(message);
  channel.Flush();
  return info.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace

int RunEngine(const Backend& backend, const Selection& selection, posix::UniqueFd socket) {
  Channel channel(std::move(socket));
  const absl::StatusOr<std::unique_ptr<Machine>> machine = backend.open(selection);
  if (!machine.ok()) return Greet(channel, machine.status());
  std::vector<DeviceInfo> info;
  for (const Device* device : (*machine)->devices()) info.push_back(device->info());
  Greet(channel, info);
  prctl(PR_SET_TIMERSLACK, 1000);  // The default would add 50 microseconds to every nap.
  Engine(**machine, channel).Run();
  return EXIT_SUCCESS;
}

int RunProbe(const Backend& backend, const Selection& selection, posix::UniqueFd socket) {
  Channel channel(std::move(socket));
  return Greet(channel, backend.describe(selection));
}

}  // namespace stfd

#include "daemon/engine/launcher.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "daemon/base/errors.h"
#include "daemon/channel/wire.h"
#include "daemon/engine/client.h"
#include "daemon/engine/execution.h"
#include "daemon/engine/long_launches.h"
#include "daemon/engine/session_ended.h"

namespace stfd {
namespace {

using Action = GraphCache::Action;
using Patience = GraphCache::Patience;

// Enough to keep the device fed, and few enough that issuing never blocks and a drain is short.
constexpr size_t kMaxLaunchesPerLane = 4;

// A library that loads a kernel stalls all clients until the running launches end.
constexpr Duration kBriefLaunch = std::chrono::milliseconds(5);

constexpr Duration kSharesInterval = std::chrono::microseconds(100);

bool IsBrief(const Command* command) {
  return command->graph->layout->bulk <= command->graph->planner->brief_bulk;
}

// A launch with a status shares no lane, or the next could overwrite it before it is read.
bool CanShareLane(const Command& command) {
  const Plan& plan = command.graph->plan();
  return plan.StatusBytes() == 0 && !plan.driven && command.status.ok();
}

}  // namespace

Launcher::Launcher(const Parts& parts) : parts_(parts) {
  for (size_t device = 0; device < parts.machine.devices().size(); ++device) {
    stations_.emplace_back(device, parts,
                           [this, device](std::unique_ptr<CachedGraph> graph, uint64_t bytes) {
                             Destroy(stations_[device], std::move(graph), bytes);
                           });
  }
}

void Launcher::SetCacheBudget(uint64_t bytes) {
  for (Station& station : stations_) station.cache.graphs().SetBudget(bytes);
}

void Launcher::EvictIdle(Place place) {
  for (Station& station : stations_) {
    if (place == kHost || place == station.device) station.cache.graphs().EvictIdle();
  }
}

void Launcher::Submit(Command& command) {
  Station& station = StationOf(command);
  station.turns.Add(command, now_);
  StartReady(station);
}

void Launcher::Withdraw(Command& command) {
  if (!command.graph) return;
  Station& station = StationOf(command);
  if (station.turns.Withdraw(command) || std::erase(station.waiting_for_room, &command) > 0 ||
      std::erase(station.waiting_for_loading, &command) > 0) {
    ended_.push_back(&command);
  }
}

bool Launcher::MustAwaitLoading(const Command& command) const {
  return parts_.loading.HoldsLaunches() && !IsBrief(&command);
}

bool Launcher::MayStart(const Station& station, const Command& command) {
  if (command.client->closing || !command.status.ok()) return true;  // It only ends.
  const Priority priority = command.client->priority;
  return station.turns.HasTurn(command) && station.lanes.HasIdle(priority) &&
         station.turns.ContenderOf(command).lanes < Lanes::MostOfOneClient(priority) &&
         (!parts_.probation.Active() || parts_.probation.Admits(command, now_, BusySince()));
}

bool Launcher::StartReady(Station& station) {
  bool progressed = false;
  while (station.turns.size() > 0 && !parts_.maintenance.HoldsLaunches()) {
    Command* command =
        station.turns.Take([&](const Command& next) { return MayStart(station, next); });
    if (command == nullptr) break;
    progressed = true;
    if (absl::Status refused = StartOrPark(station, *command); !refused.ok()) {
      command->status = std::move(refused);
      ended_.push_back(command);
    }
  }
  return progressed;
}

absl::Status Launcher::StartOrPark(Station& station, Command& command) {
  RETURN_IF_ERROR(command.status);
  if (command.client->closing) return SessionEnded();
  if (MustAwaitLoading(command)) {
    station.waiting_for_loading.push_back(&command);
    return absl::OkStatus();
  }
  if (station.cache.WouldPin(command)) RETURN_IF_ERROR(station.cache.CheckRoomForPin(command));
  ASSIGN_OR_RETURN(Lane * lane, station.lanes.Next(command.client->priority));
  const bool stalled = !busy_.empty() && Maintenance::Stalled(Clock::now(), BusySince());
  const Decision decision = station.cache.Decide(
      command, *lane, stalled ? Patience::kIfPolicyInsists : Patience::kAlways);
  if (decision.action == Action::kWait) {
    parts_.maintenance.Hurry();
    station.waiting_for_room.push_back(&command);
    return absl::OkStatus();
  }
  station.lanes.Take(*lane);
  ++station.turns.ContenderOf(command).lanes;
  busy_.push_back(lane);
  command.clock = lane->noted;
  Start(command, *lane, decision);
  return absl::OkStatus();
}

void Launcher::Unpark(Station& station, std::vector<Command*>& parked) {
  for (Command* command : std::views::reverse(parked))
    station.turns.Add(*command, now_, /*first=*/true);
  parked.clear();
}

void Launcher::Offer(Command& command) {
  if (Lane* lane = command.predecessors.front()->lane) Extend(*lane);
}

// It skips Scheduler::Begin, so none of the checks there may apply. And it counts as started, so it
// must not follow a launch by which another client could lose it.
bool Launcher::MayFollow(const Lane& lane, const Command& next) {
  // Inputs, outputs and drawings are made outside the lane, so it does not order them.
  const auto is_ahead = [&](const Command* other) {
    return other->lane == &lane && other->outputs.empty() && !other->dot;
  };
  return next.graph && !next.begun && next.client == lane.launches.back()->client &&
         !next.HasInputs() && next.graph->plan().device == lane.device && CanShareLane(next) &&
         next.doom.ok() && !MustAwaitLoading(next) &&
         std::ranges::all_of(next.predecessors, is_ahead) && !parts_.undefined.AreUsedBy(next) &&
         !stations_[lane.device].cache.WouldPin(next);
}

void Launcher::Extend(Lane& lane) {
  if (lane.launches.empty() || lane.launches.size() >= kMaxLaunchesPerLane) return;
  const Command& last = *lane.launches.back();
  if (last.successors.empty() || !last.mark || !CanShareLane(last) || last.client->closing) return;
  Station& station = stations_[lane.device];
  const bool lane_is_wanted =
      station.turns.HasWaiting(lane.priority) && !station.lanes.HasIdle(lane.priority);
  if (lane_is_wanted || !station.turns.HasTurn(last) || parts_.maintenance.HoldsLaunches() ||
      parts_.probation.Active()) {
    return;
  }
  for (Command* next : last.successors) {
    if (!MayFollow(lane, *next)) continue;
    // One that needs room made for it gets its chance when it is submitted. So does one that needs
    // arenas of its own, which would otherwise be allocated for the whole lane at once.
    const Decision decision = station.cache.Decide(*next, lane, Patience::kOnlyIfRoom);
    if (decision.action == Action::kWait ||
        (decision.action == Action::kBypass && next->graph->plan().total_arena_bytes > 0)) {
      continue;
    }
    next->begun = true;
    return Start(*next, lane, decision);
  }
}

void Launcher::Start(Command& command, Lane& lane, const Decision& decision) {
  const Instant now = command.Account(command.report.queued);
  if (lane.launches.empty()) lane.busy_since = now;
  lane.launches.push_back(&command);
  command.lane = &lane;
  stations_[lane.device].turns.Started(command, now);
  if (parts_.probation.Active()) parts_.probation.Started(command, now);
  if (ProfilerListens()) {
    const std::string& name = command.graph->labels->graph();
    command.range = ProfilerRange(name.empty() ? "launch" : name);
  }
  Issue(command, decision);
}

// Apart from Issue, whose frame is allocated for every warm launch.
Async<absl::Status> Launcher::House(Command& command, const Decision& decision) {
  ArenaLease lease;
  if (const Plan& plan = command.graph->plan(); plan.total_arena_bytes > 0) {
    const Payer payer = decision.action == Action::kBypass ? command.client->account : nullptr;
    CO_ASSIGN_OR_RETURN(lease, co_await parts_.arenas.Lease(plan, payer));
  }
  GiveArenas(command, decision, std::move(lease));
  co_return absl::OkStatus();
}

Detached Launcher::Issue(Command& command, Decision decision) {
  Lane& lane = *command.lane;
  DeviceCache& cache = stations_[lane.device].cache;
  while (true) {
    absl::Status housed;
    if (decision.action != Action::kReuse) housed = co_await House(command, decision);
    bool usable = false;
    if (housed.ok()) {
      PrepareStatus(command, decision);
      if (IsQuick(decision, command)) {
        usable = Execute(parts_.machine, command, decision, *lane.queue);
      } else {
        co_await parts_.loop.OnWorker(
            [&] { usable = Execute(parts_.machine, command, decision, *lane.queue); });
      }
    } else if (decision.action == Action::kBypass) {
      command.status = Labelled(*command.graph->labels, housed);
      command.retry = KindOf(housed) == ErrorKind::kOutOfMemory && !command.made_room;
      break;
    }
    if (usable) break;
    command.launch_status.reset();
    const CacheReason why =
        decision.action == Action::kReuse ? CacheReason::kPatchRefused : CacheReason::kNotAdmitted;
    cache.graphs().Drop(*decision.instance, why);
    cache.graphs().Release(*decision.instance);
    decision = why == CacheReason::kPatchRefused ? cache.Decide(command, lane, Patience::kNone)
                                                 : Decision{};
    decision.reason = why;
    if (!command.status.ok()) break;
  }
  command.instance = decision.instance;
  // Also after a failure, because some nodes may have been issued.
  const absl::StatusOr<uint64_t> mark = lane.queue->Mark();
  if (!mark.ok()) {
    command.status = Fail(ErrorKind::kEngineLost, mark.status().message());
    command.retry = false;
  }
  command.mark = KindOf(command.status) == ErrorKind::kEngineLost ? 0 : *mark;
  Extend(lane);
}

bool Launcher::Poll(Instant now, absl::FunctionRef<void(Command&)> ended) {
  now_ = now;
  for (size_t i = 0; i < busy_.size();) {
    Lane& lane = *busy_[i];
    const Command& first = *lane.launches.front();
    if (!first.mark || lane.queue->Reached() < *first.mark) {
      ++i;
      continue;
    }
    if (lane.launches.size() == 1) {
      busy_.erase(busy_.begin() + static_cast<ptrdiff_t>(i));
      Station& station = stations_[lane.device];
      station.lanes.GiveBack(lane);
      --station.turns.ContenderOf(first).lanes;
    }
    End(lane);
  }
  bool progressed = !ended_.empty();
  // The callback may start more launches, and so add to the list.
  for (size_t i = 0; i < ended_.size(); ++i) ended(*ended_[i]);  // NOLINT(modernize-loop-convert)
  ended_.clear();

  const bool resumed = std::exchange(was_held_, parts_.maintenance.HoldsLaunches()) && !was_held_;
  if (progressed || resumed) {
    for (Lane* lane : busy_) Extend(*lane);
  }
  // Not on the heels of a launch's end, when the next may be waiting to be read.
  const bool shares_are_due = now >= next_shares_ + (progressed ? kSharesInterval : Duration());
  if (shares_are_due) next_shares_ = now + kSharesInterval;
  for (Station& station : stations_) {
    if (shares_are_due && !station.turns.Idle()) station.turns.Update(now);
    if (!station.waiting_for_room.empty()) StopWaitingIfStalled(station);
    if (!parts_.loading.HoldsLaunches()) Unpark(station, station.waiting_for_loading);
    progressed |= StartReady(station);
  }
  return progressed;
}

bool Launcher::IsCongested() const {
  return std::ranges::any_of(stations_, [](const Station& one) { return one.turns.HasWide(); });
}

bool Launcher::MustBePolled() const {
  return !busy_.empty() || !ended_.empty() ||
         std::ranges::any_of(stations_, [](const Station& one) { return !one.turns.Idle(); });
}

// If a long launch has begun since they chose to wait, those that need not be cached go without.
void Launcher::StopWaitingIfStalled(Station& station) {
  if (!Maintenance::Stalled(Clock::now(), BusySince())) return;
  const auto insists = [](const Command* command) { return command->policy != CachePolicy::kAuto; };
  const auto others = std::ranges::stable_partition(station.waiting_for_room, insists);
  std::vector<Command*> impatient(others.begin(), others.end());
  station.waiting_for_room.erase(others.begin(), others.end());
  Unpark(station, impatient);
}

void Launcher::CancelLoops() {
  for (const Lane* lane : busy_) {
    const Command& command = *lane->launches.front();
    if (command.client->closing && command.launch_status) command.launch_status->Cancel();
  }
}

void Launcher::ClientLeft(Client& client) {
  for (Station& station : stations_) station.turns.Leave(client.contenders[station.device]);
}

void Launcher::End(Lane& lane) {
  Command& command = *lane.launches.front();
  Station& station = stations_[lane.device];
  lane.launches.pop_front();
  // Behind another launch on the lane it was still waiting.
  if (lane.busy_since > command.since) {
    command.report.queued += lane.busy_since - std::exchange(command.since, lane.busy_since);
  }
  const Instant began = command.since;
  lane.busy_since = command.Account(command.report.running);
  lane.noted->began.store(0, std::memory_order_release);
  if (!lane.launches.empty()) StartClockOfFollower(lane, lane.busy_since);
  station.turns.Ended(command, began, lane.busy_since);
  if (parts_.probation.Active()) parts_.probation.Ended(command);
  double& brief_bulk = command.graph->planner->brief_bulk;
  brief_bulk = command.report.running < kBriefLaunch
                   ? std::max(brief_bulk, command.graph->layout->bulk)
                   : -1;
  command.range = {};
  if (command.launch_status && command.status.ok()) {
    command.status = command.launch_status->Collect(*command.graph, command.report);
  }
  if (command.late && KindOf(command.status) != ErrorKind::kEngineLost)
    command.status = MissedDeadline(command.deadline);
  if (command.own_arenas != nullptr) parts_.arenas.GiveBack(std::move(*command.own_arenas));
  if (command.status.ok()) {
    station.cache.graphs().Count(command.client->id, *command.call_site, command.graph->plan().key,
                                 command.instance, command.report, command.since);
  }
  if (command.instance != nullptr) station.cache.graphs().Release(*command.instance);
  if (command.retry) {
    RetryWithRoom(command);
  } else {
    ended_.push_back(&command);
  }
}

Detached Launcher::RetryWithRoom(Command& command) {
  command.retry = false;
  command.made_room = true;
  command.status = absl::OkStatus();
  command.lane = nullptr;
  command.clock = nullptr;
  command.mark.reset();
  (co_await parts_.memory.MakeRoom(kHost)).IgnoreError();
  StationOf(command).turns.Add(command, now_, /*first=*/true);
}

Detached Launcher::Destroy(Station& station, std::unique_ptr<CachedGraph> graph, uint64_t bytes) {
  ArenaLease lease;
  if (graph != nullptr) lease = std::move(static_cast<GraphInstance&>(*graph).arenas());
  co_await parts_.maintenance.Run(Maintenance::Urgency::kBackground, bytes, [&] { graph.reset(); });
  parts_.arenas.GiveBack(std::move(lease));
  station.cache.graphs().Destroyed(bytes);
  // Not before all are gone, or the first to ask again would evict more than it needs to.
  if (!station.cache.graphs().HasDying()) Unpark(station, station.waiting_for_room);
}

absl::Status Launcher::CheckHealth() {
  // A fault is seen on every queue of a device. One that a worker is adding to might block.
  uint32_t checked = 0;
  for (const Lane* lane : busy_) {
    const Command& last = *lane->launches.back();
    const uint32_t devices = last.graph->plan().device_mask | 1U << lane->device;
    if (!last.mark || (devices & ~checked) == 0) continue;
    checked |= devices;
    RETURN_IF_ERROR(lane->queue->CheckHealth());
  }
  return absl::OkStatus();
}

std::optional<Instant> Launcher::BusySince() const {
  if (busy_.empty()) return std::nullopt;
  return std::ranges::min(busy_, {}, &Lane::busy_since)->busy_since;
}

std::optional<Instant> Launcher::LongSince(Instant now) const {
  std::optional<Instant> since;
  for (const Lane* lane : busy_) {
    if (now - lane->busy_since < kBriefLaunch && std::ranges::all_of(lane->launches, IsBrief))
      continue;
    since = std::min(lane->busy_since, since.value_or(now));
  }
  return since;
}

Place Launcher::LeastBusy() const {
  return std::ranges::min_element(
             stations_, {},
             [](const Station& station) { return station.lanes.busy() + station.turns.size(); })
      ->device;
}

}  // namespace stfd

#include "daemon/engine/launcher.h"

#include <algorithm>
#include <utility>

#include "daemon/base/errors.h"
#include "daemon/channel/wire.h"
#include "daemon/device/footprint.h"
#include "daemon/engine/client.h"
#include "daemon/engine/execution.h"
#include "daemon/engine/session_ended.h"

namespace stfd {
namespace {

using Action = GraphCache::Action;
using Patience = GraphCache::Patience;

// Enough to keep the device fed, and few enough that issuing never blocks and a drain is short.
constexpr size_t kMaxLaunchesPerLane = 4;

// A library that loads a kernel stalls all clients until the running launches end.
constexpr Duration kBriefLaunch = std::chrono::milliseconds(5);

bool IsBrief(const Command* command) {
  return command->graph->layout->bulk <= command->graph->planner->brief_bulk;
}

// A launch with a status shares no lane, or the next could overwrite it before it is read.
bool CanShareLane(const Command& command) {
  const Plan& plan = command.graph->plan();
  return plan.StatusBytes() == 0 && !plan.driven;
}

uint64_t CacheBytesFor(const Plan& plan) {
  // Instantiating it would freeze the context, and no segment can cut it.
  const bool huge_call = std::ranges::any_of(plan.calls, [](const Plan::CallDetail& call) {
    return call.driver_nodes > Topology::kMaxDriverNodes;
  });
  return huge_call ? ~uint64_t{0} : EstimateFootprint(plan) + plan.total_arena_bytes;
}

}  // namespace

Launcher::Launcher(Machine& machine, EventLoop& loop, Maintenance& maintenance,
                   const Maintenance& loading, ArenaPool& arenas)
    : machine_(machine),
      loop_(loop),
      maintenance_(maintenance),
      loading_(loading),
      arenas_(arenas) {
  for (size_t device = 0; device < machine.devices().size(); ++device) {
    stations_.emplace_back(device,
                           [this, device](std::unique_ptr<CachedGraph> graph, uint64_t bytes) {
                             Destroy(stations_[device], std::move(graph), bytes);
                           });
  }
}

void Launcher::SetCacheBudget(uint64_t bytes) {
  for (Station& station : stations_) station.cache.SetBudget(bytes);
}

void Launcher::Submit(Command& command) {
  Station& station = stations_[command.graph->plan().device];
  station.ready.push_back(&command);
  StartReady(station);
}

bool Launcher::MustAwaitLoading(const Command& command) const {
  return loading_.HoldsLaunches() && !IsBrief(&command);
}

bool Launcher::StartReady(Station& station) {
  bool progressed = false;
  while (!station.ready.empty() && !maintenance_.HoldsLaunches()) {
    Command& command = *station.ready.front();
    if (MustAwaitLoading(command)) {
      station.ready.pop_front();
      station.waiting_for_loading.push_back(&command);
      continue;
    }
    const absl::StatusOr<Lane*> lane = command.client->closing ? SessionEnded() : IdleLane(station);
    if (lane.ok() && *lane == nullptr) break;
    station.ready.pop_front();
    progressed = true;
    if (!lane.ok()) {
      command.status = lane.status();
      ended_.push_back(&command);
      continue;
    }
    const bool stalled = !busy_.empty() && Maintenance::Stalled(Clock::now(), BusySince());
    const Decision decision =
        Decide(command, **lane, stalled ? Patience::kIfPolicyInsists : Patience::kAlways);
    if (decision.action == Action::kWait) {
      maintenance_.Hurry();
      station.waiting_for_room.push_back(&command);
      continue;
    }
    station.idle.pop_back();
    busy_.push_back(*lane);
    Start(command, **lane, decision);
  }
  return progressed;
}

absl::StatusOr<Lane*> Launcher::IdleLane(Station& station) {
  if (station.idle.empty() && station.lanes.size() < Device::kMaxQueues) {
    ASSIGN_OR_RETURN(auto queue,
                     machine_.device(station.device).CreateQueue([this] { loop_.Wake(); }));
    station.idle.push_back(&station.lanes.emplace_back(station.device, std::move(queue)));
  }
  return station.idle.empty() ? nullptr : station.idle.back();
}

void Launcher::Offer(Command& command) {
  if (Lane* lane = command.predecessors.front()->lane) Extend(*lane);
}

void Launcher::Extend(Lane& lane) {
  if (lane.launches.empty() || lane.launches.size() >= kMaxLaunchesPerLane ||
      maintenance_.HoldsLaunches())
    return;
  const Command& last = *lane.launches.back();
  if (!last.mark || !CanShareLane(last)) return;
  // Inputs and outputs move outside the lane, so it does not order them.
  const auto is_ahead = [&](const Command* other) {
    return other->lane == &lane && other->outputs.empty();
  };
  for (Command* next : last.successors) {
    if (!next->graph || next->lane != nullptr || next->HasInputs() || next->client->closing ||
        next->graph->plan().device != lane.device || !CanShareLane(*next) ||
        MustAwaitLoading(*next) || !std::ranges::all_of(next->predecessors, is_ahead)) {
      continue;
    }
    // One that needs room made for it gets its chance when it is submitted. So does one that needs
    // arenas of its own, which would otherwise be allocated for the whole lane at once.
    const Decision decision = Decide(*next, lane, Patience::kOnlyIfRoom);
    if (decision.action == Action::kWait ||
        (decision.action == Action::kBypass && next->graph->plan().total_arena_bytes > 0)) {
      continue;
    }
    return Start(*next, lane, decision);
  }
}

Launcher::Decision Launcher::Decide(Command& command, const Lane& lane, Patience patience) {
  const Plan& plan = command.graph->plan();
  const Decision decision =
      stations_[lane.device].cache.Acquire({.key = plan.key,
                                            .footprint = [&] { return CacheBytesFor(plan); },
                                            .policy = command.policy,
                                            .client = command.client->id,
                                            .bindings = command.graph->layout.get(),
                                            .queue = &lane,
                                            .patience = patience});
  command.report.evictions += decision.evictions;
  return decision;
}

void Launcher::Start(Command& command, Lane& lane, const Decision& decision) {
  const Instant now = command.Account(command.report.queued);
  if (lane.launches.empty()) lane.busy_since = now;
  lane.launches.push_back(&command);
  command.lane = &lane;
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
    CO_ASSIGN_OR_RETURN(
        lease, co_await arenas_.Lease(plan, /*for_one_launch=*/decision.action == Action::kBypass));
  }
  GiveArenas(command, decision, std::move(lease));
  co_return absl::OkStatus();
}

Detached Launcher::Issue(Command& command, Decision decision) {
  Lane& lane = *command.lane;
  while (true) {
    absl::Status housed;
    if (decision.action != Action::kReuse) housed = co_await House(command, decision);
    bool usable = false;
    if (housed.ok()) {
      PrepareStatus(command, decision);
      if (IsQuick(decision, command)) {
        usable = Execute(machine_, command, decision, *lane.queue);
      } else {
        co_await loop_.OnWorker(
            [&] { usable = Execute(machine_, command, decision, *lane.queue); });
      }
    } else if (decision.action == Action::kBypass) {
      command.status = Labelled(*command.graph->labels, housed);
      break;
    }
    if (usable) break;
    command.launch_status.reset();
    const CacheReason why =
        decision.action == Action::kReuse ? CacheReason::kPatchRefused : CacheReason::kNotAdmitted;
    stations_[lane.device].cache.Drop(*decision.instance, why);
    stations_[lane.device].cache.Release(*decision.instance);
    decision =
        why == CacheReason::kPatchRefused ? Decide(command, lane, Patience::kNone) : Decision{};
    decision.reason = why;
    if (!command.status.ok()) break;
  }
  command.instance = decision.instance;
  // Also after a failure, because some nodes may have been issued.
  const absl::StatusOr<uint64_t> mark = lane.queue->Mark();
  if (!mark.ok()) command.status = Fail(ErrorKind::kEngineLost, mark.status().message());
  command.mark = KindOf(command.status) == ErrorKind::kEngineLost ? 0 : *mark;
  Extend(lane);
}

bool Launcher::Poll(absl::FunctionRef<void(Command&)> ended) {
  for (size_t i = 0; i < busy_.size();) {
    Lane& lane = *busy_[i];
    const std::optional<uint64_t>& mark = lane.launches.front()->mark;
    if (!mark || lane.queue->Reached() < *mark) {
      ++i;
      continue;
    }
    End(lane);
    if (!lane.launches.empty()) continue;
    busy_.erase(busy_.begin() + static_cast<ptrdiff_t>(i));
    stations_[lane.device].idle.push_back(&lane);
  }
  bool progressed = !ended_.empty();
  // The callback may start more launches, and so add to the list.
  for (size_t i = 0; i < ended_.size(); ++i) ended(*ended_[i]);  // NOLINT(modernize-loop-convert)
  ended_.clear();

  const bool resumed = std::exchange(was_held_, maintenance_.HoldsLaunches()) && !was_held_;
  if (progressed || resumed) {
    for (Lane* lane : busy_) Extend(*lane);
  }
  for (Station& station : stations_) {
    if (!station.waiting_for_room.empty()) StopWaitingIfStalled(station);
    if (auto& waiting = station.waiting_for_loading;
        !waiting.empty() && !loading_.HoldsLaunches()) {
      station.ready.insert(station.ready.begin(), waiting.begin(), waiting.end());
      waiting.clear();
    }
    progressed |= StartReady(station);
  }
  return progressed;
}

// If a long launch has begun since they chose to wait, those that need not be cached go without.
void Launcher::StopWaitingIfStalled(Station& station) {
  if (!Maintenance::Stalled(Clock::now(), BusySince())) return;
  const auto insists = [](const Command* command) { return command->policy != CachePolicy::kAuto; };
  const auto others = std::ranges::stable_partition(station.waiting_for_room, insists);
  station.ready.insert(station.ready.begin(), others.begin(), others.end());
  station.waiting_for_room.erase(others.begin(), others.end());
}

void Launcher::CancelLoops() {
  for (const Lane* lane : busy_) {
    const Command& command = *lane->launches.front();
    if (command.client->closing && command.launch_status) command.launch_status->Cancel();
  }
}

void Launcher::End(Lane& lane) {
  Command& command = *lane.launches.front();
  lane.launches.pop_front();
  // Behind another launch on the lane it was still waiting.
  if (lane.busy_since > command.since) {
    command.report.queued += lane.busy_since - std::exchange(command.since, lane.busy_since);
  }
  lane.busy_since = command.Account(command.report.running);
  double& brief_bulk = command.graph->planner->brief_bulk;
  brief_bulk = command.report.running < kBriefLaunch
                   ? std::max(brief_bulk, command.graph->layout->bulk)
                   : -1;
  command.range = {};
  if (command.launch_status && command.status.ok()) {
    command.status = command.launch_status->Collect(*command.graph, command.report);
  }
  if (command.own_arenas != nullptr) arenas_.GiveBack(std::move(*command.own_arenas));
  if (command.instance != nullptr) stations_[lane.device].cache.Release(*command.instance);
  ended_.push_back(&command);
}

Detached Launcher::Destroy(Station& station, std::unique_ptr<CachedGraph> graph, uint64_t bytes) {
  ArenaLease lease;
  if (graph != nullptr) lease = std::move(static_cast<GraphInstance&>(*graph).arenas());
  co_await maintenance_.Run(Maintenance::Urgency::kBackground, bytes, [&] { graph.reset(); });
  arenas_.GiveBack(std::move(lease));
  station.cache.Destroyed(bytes);
  // Not before all are gone, or the first to ask again would evict more than it needs to.
  if (station.cache.HasDying()) co_return;
  station.ready.insert(station.ready.begin(), station.waiting_for_room.begin(),
                       station.waiting_for_room.end());
  station.waiting_for_room.clear();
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
  return std::ranges::min_element(stations_, {},
                                  [](const Station& station) {
                                    return station.lanes.size() - station.idle.size() +
                                           station.ready.size();
                                  })
      ->device;
}

}  // namespace stfd

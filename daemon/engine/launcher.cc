#include "daemon/engine/launcher.h"

#include <algorithm>

#include "daemon/base/errors.h"
#include "daemon/device/footprint.h"
#include "daemon/engine/client.h"

namespace stfd {
namespace {

using Action = GraphCache::Action;
using Patience = GraphCache::Patience;

// Enough to keep the device fed, and few enough that issuing never blocks and a drain is short.
constexpr size_t kMaxLaunchesPerLane = 4;

// Whether it is quick, and sure not to block, so that the engine's thread may do it.
bool IsQuick(Action action, const Plan& plan) {
  constexpr size_t kFewNodes = 16;
  return action == Action::kReuse ? plan.segments.size() <= 1
                                  : action == Action::kBypass && plan.nodes.size() <= kFewNodes;
}

// Adds the time since the command's last phase ended to `phase`.
Instant Account(Command& command, Duration& phase) {
  const Instant now = Clock::now();
  phase += now - std::exchange(command.since, now);
  return now;
}

}  // namespace

Launcher::Launcher(Device& device, EventLoop& loop, Maintenance& maintenance)
    : device_(device),
      loop_(loop),
      maintenance_(maintenance),
      cache_(0, [this](std::unique_ptr<CachedGraph> graph, uint64_t bytes) {
        Destroy(std::move(graph), bytes);
      }) {}

void Launcher::Submit(Command& command) {
  ready_.push_back(&command);
  StartReady();
}

bool Launcher::StartReady() {
  bool progressed = false;
  while (!ready_.empty() && !maintenance_.HoldsLaunches()) {
    Command& command = *ready_.front();
    const absl::StatusOr<Lane*> lane = command.client->closing
                                           ? Fail(ErrorKind::kUnavailable, "the session has ended")
                                           : IdleLane();
    if (lane.ok() && *lane == nullptr) break;
    ready_.pop_front();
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
      waiting_for_room_.push_back(&command);
      continue;
    }
    idle_.pop_back();
    busy_.push_back(*lane);
    Start(command, **lane, decision);
  }
  return progressed;
}

absl::StatusOr<Lane*> Launcher::IdleLane() {
  if (idle_.empty() && lanes_.size() < Device::kMaxQueues) {
    ASSIGN_OR_RETURN(auto queue, device_.CreateQueue([this] { loop_.Wake(); }));
    idle_.push_back(&lanes_.emplace_back(std::move(queue)));
  }
  return idle_.empty() ? nullptr : idle_.back();
}

void Launcher::Offer(Command& command) {
  if (Lane* lane = command.predecessors.front()->lane) Extend(*lane);
}

void Launcher::Extend(Lane& lane) {
  if (lane.launches.empty() || lane.launches.size() >= kMaxLaunchesPerLane ||
      maintenance_.HoldsLaunches())
    return;
  const Command& last = *lane.launches.back();
  if (!last.mark) return;
  // Inputs and outputs move outside the lane, so it does not order them.
  const auto is_ahead = [&](const Command* other) {
    return other->lane == &lane && other->outputs.empty();
  };
  for (Command* next : last.successors) {
    if (!next->graph || next->lane != nullptr || !next->inputs.empty() || next->client->closing ||
        !std::ranges::all_of(next->predecessors, is_ahead)) {
      continue;
    }
    // One that needs room made for it gets its chance when it is submitted.
    const Decision decision = Decide(*next, lane, Patience::kOnlyIfRoom);
    if (decision.action != Action::kWait) return Start(*next, lane, decision);
  }
}

Launcher::Decision Launcher::Decide(Command& command, const Lane& lane, Patience patience) {
  const Plan& plan = command.graph->plan();
  const Decision decision = cache_.Acquire({.key = plan.key,
                                            .footprint = [&] { return EstimateFootprint(plan); },
                                            .policy = command.policy,
                                            .client = command.client->id,
                                            .bindings = command.graph->layout.get(),
                                            .queue = &lane,
                                            .patience = patience});
  command.report.evictions += decision.evictions;
  return decision;
}

void Launcher::Start(Command& command, Lane& lane, const Decision& decision) {
  const Instant now = Account(command, command.report.queued);
  if (lane.launches.empty()) lane.busy_since = now;
  lane.launches.push_back(&command);
  command.lane = &lane;
  Issue(command, decision);
}

Detached Launcher::Issue(Command& command, Decision decision) {
  Lane& lane = *command.lane;
  while (true) {
    bool usable = false;
    if (IsQuick(decision.action, command.graph->plan())) {
      usable = Run(command, decision, *lane.queue);
    } else {
      co_await loop_.OnWorker([&] { usable = Run(command, decision, *lane.queue); });
    }
    if (usable) break;
    const CacheReason why =
        decision.action == Action::kReuse ? CacheReason::kPatchRefused : CacheReason::kNotAdmitted;
    cache_.Drop(*decision.instance, why);
    cache_.Release(*decision.instance);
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

// False if the decision's executable is of no use.
bool Launcher::Run(Command& command, const Decision& decision, Queue& queue) {
  Report& report = command.report;
  report.reason = decision.action == Action::kReuse ? CacheReason::kNone : decision.reason;
  if (decision.action == Action::kBypass) {
    report.outcome = CacheOutcome::kBypassed;
    Account(command, report.building);
    command.status = IssueWithoutGraph(*command.graph, queue);
    return true;
  }
  if (decision.action == Action::kBuild)
    decision.instance->graph = std::make_unique<GraphInstance>();
  auto& instance = static_cast<GraphInstance&>(*decision.instance->graph);
  if (decision.action == Action::kBuild) {
    if (const absl::Status built = instance.Build(device_, *command.graph); !built.ok()) {
      // Without memory for a graph it can still be issued on streams.
      if (KindOf(built) != ErrorKind::kOutOfMemory) command.status = built;
      return false;
    }
    report.outcome = CacheOutcome::kInstantiated;
    Account(command, report.building);
  } else {
    const std::optional<uint32_t> patched = instance.Rebind(*command.graph);
    if (!patched) return false;
    report.outcome = *patched == 0 ? CacheOutcome::kHit : CacheOutcome::kUpdated;
    report.nodes_patched = *patched;
    Duration patching{};
    Account(command, patching);
    report.building += patching;
    report.saved = std::max(instance.build_time() - patching, Duration::zero());
  }
  command.status = instance.Launch(queue);
  return true;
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
    idle_.push_back(&lane);
  }
  const bool any_ended = !ended_.empty();
  // The callback may start more launches, and so add to the list.
  for (size_t i = 0; i < ended_.size(); ++i) ended(*ended_[i]);  // NOLINT(modernize-loop-convert)
  ended_.clear();

  // A long launch has begun since they chose to wait. Those that need not be cached go without.
  if (!waiting_for_room_.empty() && Maintenance::Stalled(Clock::now(), BusySince())) {
    const auto insists = [](const Command* command) {
      return command->policy != CachePolicy::kAuto;
    };
    const auto others = std::ranges::stable_partition(waiting_for_room_, insists);
    ready_.insert(ready_.begin(), others.begin(), others.end());
    waiting_for_room_.erase(others.begin(), others.end());
  }

  const bool resumed = std::exchange(was_held_, maintenance_.HoldsLaunches()) && !was_held_;
  if (any_ended || resumed) {
    for (Lane* lane : busy_) Extend(*lane);
  }
  return StartReady() || any_ended;
}

void Launcher::End(Lane& lane) {
  Command& command = *lane.launches.front();
  lane.launches.pop_front();
  // Behind another launch on the lane it was still waiting.
  if (lane.busy_since > command.since) {
    command.report.queued += lane.busy_since - std::exchange(command.since, lane.busy_since);
  }
  lane.busy_since = Account(command, command.report.running);
  if (command.instance != nullptr) cache_.Release(*command.instance);
  ended_.push_back(&command);
}

Detached Launcher::Destroy(std::unique_ptr<CachedGraph> graph, uint64_t bytes) {
  co_await maintenance_.Run(Maintenance::Urgency::kBackground, bytes, [&] { graph.reset(); });
  cache_.Destroyed(bytes);
  // Not before all are gone, or the first to ask again would evict more than it needs to.
  if (cache_.HasDying()) co_return;
  ready_.insert(ready_.begin(), waiting_for_room_.begin(), waiting_for_room_.end());
  waiting_for_room_.clear();
}

absl::Status Launcher::CheckHealth() {
  // A fault is seen on every queue. One that a worker is adding to might block.
  const auto lane = std::ranges::find_if(
      busy_, [](const Lane* busy) { return busy->launches.back()->mark.has_value(); });
  return lane == busy_.end() ? absl::OkStatus() : (*lane)->queue->CheckHealth();
}

std::optional<Instant> Launcher::BusySince() const {
  if (busy_.empty()) return std::nullopt;
  return std::ranges::min(busy_, {}, &Lane::busy_since)->busy_since;
}

}  // namespace stfd

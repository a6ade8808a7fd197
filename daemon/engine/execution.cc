#include "daemon/engine/execution.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <utility>

#include "daemon/base/errors.h"
#include "daemon/engine/client.h"
#include "daemon/engine/plan_runner.h"

namespace stfd {
namespace {

using Action = GraphCache::Action;

GraphInstance* InstanceOf(const GraphCache::Decision& decision) {
  return decision.instance != nullptr ? static_cast<GraphInstance*>(decision.instance->graph.get())
                                      : nullptr;
}

const Arenas& ArenasOf(const Command& command, GraphInstance* instance) {
  static constexpr Arenas kNone{};
  if (instance != nullptr) return instance->arenas().arenas;
  return command.own_arenas != nullptr ? command.own_arenas->arenas : kNone;
}

// If a later patch is refused, the rest runs on streams, which loops and library calls would mind.
bool PatchesWhileRunning(const BoundGraph& graph) {
  const Plan& plan = graph.plan();
  return graph.program().optimizations.overlapped_patching && plan.loops.empty() &&
         plan.calls.empty() && !plan.driven;
}

}  // namespace

void GiveArenas(Command& command, const GraphCache::Decision& decision, ArenaLease&& arenas) {
  if (decision.action == Action::kBuild) {
    decision.instance->graph = std::make_unique<GraphInstance>(std::move(arenas));
  } else if (!arenas.buffers.empty()) {
    command.own_arenas = std::make_unique<ArenaLease>(std::move(arenas));
  }
}

void PrepareStatus(Command& command, const GraphCache::Decision& decision) {
  const Plan& plan = command.graph->plan();
  if (plan.StatusBytes() == 0) return;
  command.launch_status.emplace(plan, ArenasOf(command, InstanceOf(decision)));
  if (command.client->closing) command.launch_status->Cancel();
}

bool IsQuick(const GraphCache::Decision& decision, const Command& command) {
  const Action action = decision.action;
  constexpr size_t kFewNodes = 16;
  const Plan& plan = command.graph->plan();
  if (plan.driven || plan.has_host_nodes || std::popcount(plan.device_mask) > 1) return false;
  if (action == Action::kReuse) {
    // The driver may refuse to patch a copy, and issuing the rest on streams would take long.
    // Capturing a call again takes as long as patching hundreds of kernels.
    return plan.nodes.size() <= Topology::kMaxNodes &&
           (plan.segments.size() <= 1 || plan.has_only_kernels) &&
           (plan.calls.empty() || InstanceOf(decision)->HoldsCallsOf(*command.graph));
  }
  return action == Action::kBypass && plan.nodes.size() <= kFewNodes && plan.loops.empty() &&
         plan.calls.empty() && command.times.empty();
}

void StartClock(journal::Lane& clock, const Command& command, Instant now) {
  clock.began.store(0, std::memory_order_relaxed);
  clock.deadline_ns.store(command.deadline.count(), std::memory_order_release);
  clock.client.store(command.client->id, std::memory_order_release);
  clock.sequence.store(command.sequence, std::memory_order_release);
  clock.began.store(journal::Ticks(now), std::memory_order_release);
}

bool Execute(Machine& machine, Command& command, const GraphCache::Decision& decision,
             Queue& queue) {
  const BoundGraph& graph = *command.graph;
  GraphInstance* instance = InstanceOf(decision);
  Report& report = command.report;
  report.reason = decision.action == Action::kReuse ? CacheReason::kNone : decision.reason;
  if (decision.action == Action::kBypass) {
    report.outcome = CacheOutcome::kBypassed;
    command.Account(report.building);
  } else if (decision.action == Action::kBuild) {
    command.Reach(journal::Stage::kBuilding);
    if (const absl::Status built =
            instance->Build(machine.device(graph.plan().device), graph, command.client->priority);
        !built.ok()) {
      // Without memory for a graph it can still be issued on streams.
      if (KindOf(built) != ErrorKind::kOutOfMemory) command.status = built;
      return false;
    }
    report.outcome = CacheOutcome::kInstantiated;
    report.lost = instance->build_time();
    command.Account(report.building);
  } else {
    const size_t segments = PatchesWhileRunning(graph) ? 1 : graph.plan().segments.size();
    if (!instance->Rebind(graph) || !instance->PatchSegments(graph, segments)) return false;
    Duration patching{};
    command.Account(patching);
    report.building += patching;
    report.saved = std::max(instance->build_time() - patching, Duration::zero());
  }
  command.Reach(journal::Stage::kStarted);
  if (command.clock != nullptr) StartClock(*command.clock, command, command.since);
  command.status =
      PlanRunner({machine, queue, graph, ArenasOf(command, instance), instance,
                  command.launch_status ? &*command.launch_status : nullptr, command.times})
          .Run();
  if (decision.action == Action::kReuse) {
    report.nodes_patched = instance->patched();
    report.outcome = report.nodes_patched == 0 ? CacheOutcome::kHit : CacheOutcome::kUpdated;
  }
  // One that the engine drives has also waited for the device.
  if (decision.action == Action::kBypass && !graph.plan().driven && graph.plan().loops.empty())
    report.lost = Clock::now() - command.since;
  return true;
}

}  // namespace stfd

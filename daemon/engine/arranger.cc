#include "daemon/engine/arranger.h"

#include <algorithm>
#include <span>

#include "daemon/base/errors.h"

namespace stfd {
namespace {

// Analysing more than this would keep other clients waiting. Pieces and transfers cost more.
bool IsLarge(const LinkedProgram& program, std::span<const View> views) {
  size_t items = program.tasks.size() + program.slots.size();
  if (program.plain && program.devices == 1 &&
      std::ranges::count(views, MemoryKind::kHostOnly, &View::memory) == 0) {
    return items > 4096;
  }
  if (items > 512) return true;
  for (const Task& task : program.tasks) items += program.places[task.operation].size();
  return items > 512;
}

}  // namespace

void Arranger::Configure(const channel::Settings& settings) {
  const auto devices = static_cast<Place>(machine_.devices().size());
  for (Place device = 0; device < devices; ++device) {
    const uint64_t memory = machine_.device(device).info().memory_bytes;
    fleet_.quota_bytes[device] = settings.device_quota_bytes() != 0
                                     ? std::min(settings.device_quota_bytes(), memory)
                                     : memory / 2;
    for (Place other = 0; other < devices; ++other) {
      if (other != device && machine_.ArePeers(device, other)) fleet_.peers[device] |= 1U << other;
    }
  }
}

Async<absl::StatusOr<std::shared_ptr<const Layout>>> Arranger::Resolve(
    const Client& client, const PreparedGraph& graph, const std::vector<Binding>& bindings) {
  // Workspaces can push arrays out of the device, which changes how they lie, and so the calls.
  constexpr int kAttempts = 16;
  for (int attempt = 1;; ++attempt) {
    CO_ASSIGN_OR_RETURN(PreparedGraph::Placement placement, graph.Place(bindings, client.buffers));
    absl::StatusOr<std::shared_ptr<const Layout>> resolved;
    std::vector<LibraryCall> unprepared;
    Fleet fleet = fleet_;
    fleet.least_busy = launcher_.LeastBusy();
    fleet.has_pins = launcher_.HasPins();
    const auto resolve = [&] {
      resolved = graph.planner()->Resolve(
          std::move(placement.views), std::move(placement.sizes), fleet,
          [this](const Kernel& kernel, const LaunchShape& shape) {
            return machine_.device(kernel.place).CheckLaunch(kernel, shape);
          },
          [&](const LibraryCall& call) {
            const std::optional<CallCost> cost = calls_.CostOf(call);
            if (!cost) unprepared.push_back(call);
            return cost;
          });
    };
    if (IsLarge(graph.planner()->program(), placement.views)) {
      co_await loop_.OnWorker(resolve);
    } else {
      resolve();
    }
    if (resolved.ok() || unprepared.empty() || attempt == kAttempts ||
        KindOf(resolved.status()) != ErrorKind::kInternal) {
      co_return resolved;
    }
    CO_RETURN_IF_ERROR(co_await calls_.Prepare(unprepared));
  }
}

Async<absl::StatusOr<std::shared_ptr<const Layout>>> Arranger::ResolveAndFuse(
    const Command& command, const PreparedGraph& graph, const std::vector<Binding>& bindings) {
  const bool waits =
      graph.planner()->program().optimizations.fuse_after == 0 && !command.readmitted;
  while (true) {
    CO_ASSIGN_OR_RETURN(auto layout, co_await Resolve(*command.client, graph, bindings));
    if (!layout->awaits_kernels) co_return layout;
    fuser_.Request(graph.planner(), *command.client);
    if (!waits) co_return layout;
    if (layout->generation != graph.planner()->generation()) continue;
    if (!fuser_.busy()) co_return layout;
    co_await fuser_.NextDelivery();
  }
}

Async<absl::Status> Arranger::Arrange(Command& command, PreparedGraph& graph, Scalars scalars,
                                      const std::vector<Binding>& bindings) {
  if (absl::Status banned = probation_.CheckBans(command); !banned.ok()) {
    if (!command.readmitted) co_return banned;
    command.doom = std::move(banned);
  }
  const BufferTable& buffers = command.client->buffers;
  PreparedGraph::OlderLayouts& older = command.client->older_layouts;
  if (Planner& planner = *graph.planner();
      planner.generation() == 0 && planner.CanGain() &&
      planner.launches >= planner.program().optimizations.fuse_after) {
    planner.Reconsider();
  } else if (planner.order_again_at && command.since > *planner.order_again_at) {
    planner.order_again_at.reset();
    fuser_.Request(graph.planner(), *command.client);
  }
  std::shared_ptr<const Layout> layout = graph.Recall(bindings, buffers, older);
  if (layout == nullptr) {
    CO_ASSIGN_OR_RETURN(layout, co_await ResolveAndFuse(command, graph, bindings));
    // See BufferTable::Forgive.
    if (!command.readmitted) graph.Remember(bindings, layout, buffers, older);
  }
  const Plan& plan = *layout->plan;
  Report& report = command.report;
  report.nodes = plan.nodes.size();
  report.edges = plan.edges;
  report.transfers = plan.transfers;
  report.transferred_bytes = plan.transferred_bytes;
  report.arena_bytes = plan.used_arena_bytes;
  report.device_mask = plan.device_mask;
  command.graph =
      BoundGraph{graph.planner(), std::move(layout), std::move(scalars), graph.labels()};
  report.fused_tasks = command.graph->planned().fused_tasks;
  report.pruned_tasks = command.graph->planned().pruned_tasks;
  co_return absl::OkStatus();
}

}  // namespace stfd

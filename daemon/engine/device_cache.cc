#include "daemon/engine/device_cache.h"

#include <algorithm>
#include <span>
#include <utility>

#include "daemon/device/footprint.h"
#include "daemon/engine/client.h"
#include "daemon/engine/inspection.h"

namespace stfd {
namespace {

uint64_t CacheBytesFor(const Plan& plan) {
  // Instantiating it would freeze the context, and no segment can cut it.
  const bool huge_call = std::ranges::any_of(plan.calls, [](const Plan::CallDetail& call) {
    return call.driver_nodes > Topology::kMaxDriverNodes;
  });
  return huge_call ? ~uint64_t{0} : EstimateFootprint(plan) + plan.total_arena_bytes;
}

// A few labels for each node are small beside what the budget counts for that. More are left out.
std::shared_ptr<const Sample> SampleOf(const Command& command) {
  BoundGraph graph = *command.graph;
  if (std::cmp_greater(graph.labels->tasks_size() + graph.labels->sections_size(),
                       2 * graph.plan().nodes.size() + 16)) {
    auto named = std::make_shared<v1::Labels>();
    named->set_graph(graph.labels->graph());
    graph.labels = std::move(named);
  }
  return std::make_shared<const Sample>(std::move(graph), command.program);
}

}  // namespace

DeviceCache::DeviceCache(journal::Domain& journal, GraphCache::Destroy destroy)
    : journal_(journal), graphs_(0, std::move(destroy)) {
  const uint64_t noted = std::min<uint64_t>(journal.keys_noted, journal::kRecentKeys);
  for (const uint64_t hash : std::span(journal.keys).first(noted)) graphs_.NoteLost(hash);
}

void DeviceCache::InheritPin(const Command& command) {
  const std::optional<uint64_t> original = command.graph->layout->original_key;
  const std::shared_ptr<const PlanKey>& key = command.graph->plan().key;
  if (!original || command.policy == CachePolicy::kNever || graphs_.FindEntry(key->hash) != nullptr)
    return;
  if (graphs_.HasStandingPin(*original)) return graphs_.Pin(key->hash);
  auto pin = pins_.extract(*original);
  if (!pin) return;
  if (!graphs_.HasPin(*pin.mapped().key)) return;
  graphs_.Unpin(*original);
  graphs_.Pin(key->hash);
  pins_[key->hash] = {key, std::move(pin.mapped().charge)};
}

absl::Status DeviceCache::CheckRoomForPin(const Command& command) {
  InheritPin(command);
  if (graphs_.HasStandingPin(command.graph->plan().key->hash)) return absl::OkStatus();
  const Account& account = *command.client->account;
  // The cache forgets the pin of an entry that has been gone for long.
  if (!account.HasRoom(Resource::kPinnedEntries, 1))
    absl::erase_if(pins_, [this](const auto& pin) { return !graphs_.HasPin(*pin.second.key); });
  return account.CheckRoom(Resource::kPinnedEntries, 1);
}

GraphCache::Decision DeviceCache::Decide(Command& command, const Lane& lane,
                                         GraphCache::Patience patience) {
  const Plan& plan = command.graph->plan();
  const Client& client = *command.client;
  InheritPin(command);
  const bool pins = WouldPin(command);
  const GraphCache::Decision decision =
      graphs_.Acquire({.key = plan.key,
                       .footprint = [&] { return CacheBytesFor(plan); },
                       .policy = command.policy,
                       .requester = {client.id, command.call_site},
                       .bindings = command.graph->layout.get(),
                       .queue = &lane,
                       .patience = patience,
                       .priority = client.priority,
                       .original = command.graph->layout->original_key});
  command.report.evictions += decision.evictions;
  if (decision.action == GraphCache::Action::kBuild) {
    journal_.keys[journal_.keys_noted++ % journal::kRecentKeys] = plan.key->hash;
    GraphCache::SetSample(*decision.instance, [&] { return SampleOf(command); });
  }
  if (pins && graphs_.HasPin(*plan.key)) {
    command.pins = true;
    pins_[plan.key->hash] = {plan.key, Charge(client.account, {{Resource::kPinnedEntries, 1}})};
  }
  return decision;
}

bool DeviceCache::Unpin(uint64_t hash) {
  pins_.erase(hash);
  return graphs_.Unpin(hash);
}

GraphCache::Flushed DeviceCache::Flush(bool even_pinned) {
  if (even_pinned) pins_.clear();
  return graphs_.Flush(even_pinned);
}

}  // namespace stfd

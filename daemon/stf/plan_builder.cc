#include "daemon/stf/plan_builder.h"

#include <algorithm>
#include <array>
#include <bit>
#include <iterator>
#include <numeric>
#include <utility>

#include "daemon/base/digest.h"
#include "daemon/stf/key_words.h"
#include "daemon/stf/nodes.h"

namespace stfd {
namespace {

constexpr uint32_t kHostBit = 1U << kHost;

// The host as one end of a copy is no place where anything runs.
uint32_t PlacesOf(const PlanBuilder::Item& item) {
  if (item.step.form == Form::kEmpty) return 0;
  return 1U << item.step.place | ((1U << item.from | 1U << item.to) & ~kHostBit);
}

}  // namespace

PlanBuilder::PlanBuilder(const LinkedProgram& program, const Aliases& aliases,
                         uint32_t segment_nodes)
    : program_(program),
      overlaps_(aliases),
      segment_nodes_(segment_nodes),
      next_key_(aliases.group.size()) {
  scopes_.push_back({DependencyFinder(overlaps_, program_.optimizations.edge_reduction)});
}

void PlanBuilder::MakeRoom(size_t nodes, uint64_t driver_nodes) {
  const Part& part = scope().open;
  if (part.items.size() + nodes > segment_nodes_ ||
      part.driver_nodes + driver_nodes > Topology::kMaxDriverNodes) {
    CloseSegment();
  }
}

void PlanBuilder::Add(const Item& item, std::span<const Touch> touches) {
  MakeRoom(1, item.driver_nodes);
  Part& part = scope().open;
  scope().finder.AddNode(touches, part.topology);
  part.items.push_back(item);
  part.places |= PlacesOf(item);
  part.driver_nodes += item.driver_nodes;
  ++steps_;
}

void PlanBuilder::AddNeedingValues(const Item& item) {
  CloseSegment();
  Add(item, {});
  scope().open.needs_values = true;
  CloseSegment();
}

void PlanBuilder::CloseSegment() {
  if (scope().open.items.empty()) return;
  scope().closed.push_back(std::exchange(scope().open, {}));
  scope().finder.Clear();
  ++segments_closed_;
}

void PlanBuilder::OpenLoop() {
  if (++depth_ == scopes_.size())
    scopes_.push_back({DependencyFinder(overlaps_, program_.optimizations.edge_reduction)});
}

void PlanBuilder::CloseLoop(const Step& step, std::span<const Touch> touches, bool may_be_node) {
  Plan::Loop& loop = plan_.loops[step.detail];
  loop.driven = !may_be_node || !scope().closed.empty() ||
                scope().open.items.size() >= Topology::kMaxNodes ||
                (scope().open.places & ~(1U << step.place)) != 0;
  if (loop.driven) {
    CloseSegment();
    std::vector<Part> body = std::exchange(scope().closed, {});
    --depth_;
    CloseSegment();
    scope().closed.push_back({.stage = {true, step.detail, static_cast<uint32_t>(body.size())}});
    std::ranges::move(body, std::back_inserter(scope().closed));
    return;
  }

  const Part body = std::exchange(scope().open, {});
  std::vector<Touch> all = scope().finder.Summary();
  all.insert(all.end(), touches.begin(), touches.end());
  scope().finder.Clear();
  --depth_;
  loop.body_nodes = body.items.size();
  MakeRoom(1 + loop.body_nodes, 1 + body.driver_nodes);
  Add({step}, all);
  Part& part = scope().open;
  part.topology.Append(body.topology, 0, loop.body_nodes);
  part.driver_nodes += body.driver_nodes;
  part.items.insert(part.items.end(), body.items.begin(), body.items.end());
}

NodeSet PlanBuilder::Ancestors(std::span<const Touch> touches) const {
  return scopes_[depth_].finder.Ancestors(touches);
}

bool PlanBuilder::Pending(uint32_t key) const {
  for (size_t depth = 0; depth <= depth_; ++depth) {
    if (scopes_[depth].finder.Touched(key)) return true;
  }
  return false;
}

bool PlanBuilder::Follows(const NodeSet& ancestors, uint32_t key) const {
  for (size_t depth = 0; depth < depth_; ++depth) {
    if (scopes_[depth].finder.Touched(key)) return false;
  }
  return scopes_[depth_].finder.Covers(ancestors, key);
}

void PlanBuilder::AppendToKey(const Item& item, std::span<const uint16_t> predecessors,
                              std::vector<uint64_t>& words) {
  const Step& step = item.step;
  const Task& task = program_.tasks[step.task];
  uint64_t fixed = 0;
  if (step.form == Form::kFill) fixed = program_.slots[program_.ArgumentsOf(task)[0]].bytes;
  if (step.form == Form::kCopy) fixed = item.from | item.to << 8;
  if (step.form == Form::kLoop) fixed = plan_.loops[step.detail].body_nodes;
  if (step.form == Form::kUserKernel) {
    const Operation& operation = program_.operations[task.operation];
    const auto& [x, y, z] = operation.cluster;
    fixed = x | y << 8 | z << 16 | (operation.cooperative ? 1 << 24 : 0);
  }
  words.push_back(std::bit_cast<uint64_t>(KeyNode{step.form, step.place,
                                                  static_cast<uint16_t>(predecessors.size()),
                                                  static_cast<uint32_t>(fixed)}));
  if (step.form == Form::kLibrary) {
    const auto call = std::bit_cast<std::array<uint64_t, sizeof(LibraryCall) / sizeof(uint64_t)>>(
        plan_.calls[step.detail].call);
    words.insert(words.end(), call.begin(), call.end());
  }
  if (IsKernel(step.form)) {
    const Kernel& kernel = *program_.KernelOf(plan_, step);
    words.insert(words.end(), {kernel.id.high, kernel.id.low});
    if (!kernel.parameters.empty()) {
      plan_.argument_bytes += kernel.parameters.back().offset + kernel.parameters.back().bytes;
    }
  }
  for (size_t i = 0; i < predecessors.size(); ++i) {
    if (i % 4 == 0) words.push_back(0);
    words.back() = words.back() << 16 | predecessors[i];
  }
}

void PlanBuilder::AppendSegment(Part& part, std::vector<uint64_t>& words) {
  words.push_back(part.items.size() << 1 | static_cast<uint64_t>(part.needs_values));
  const auto first_node = static_cast<uint32_t>(plan_.nodes.size());
  for (uint32_t node = 0; const Item& item : part.items) {
    AppendToKey(item, part.topology.Predecessors(node++), words);
    plan_.nodes.push_back(item.step);
    plan_.has_only_kernels &= IsKernel(item.step.form);
  }
  plan_.edges += part.topology.edges() + (plan_.segments.empty() ? 0 : 1);
  plan_.device_mask |= part.places & ~kHostBit;
  plan_.has_host_nodes |= (part.places & kHostBit) != 0;
  part.stage.index = plan_.segments.size();
  plan_.segments.push_back({first_node, std::move(part.topology), part.needs_values});
}

void PlanBuilder::IndexUsers() {
  const auto for_each_use = [&](auto visit) {
    for (uint32_t node = 0; node < plan_.nodes.size(); ++node) {
      const Step& step = plan_.nodes[node];
      const Task& task = program_.tasks[step.task];
      for (const uint32_t slot : program_.ArgumentsOf(task)) visit(slot, node);
      for (const Size& size : program_.operations[task.operation].sizes) {
        if (size.kind == Size::Kind::kSlot) visit(size.value, node);
      }
      // A copy that is made for one task may carry the data of another.
      for (const Operand& operand : OperandsOf(program_, plan_, step)) {
        if (operand.view != Operand::kArena) visit(program_.data_slots[operand.view], node);
      }
    }
  };
  plan_.user_starts.resize(program_.slots.size() + 1);
  for_each_use([&](size_t slot, uint32_t) { ++plan_.user_starts[slot + 1]; });
  std::partial_sum(plan_.user_starts.begin(), plan_.user_starts.end(), plan_.user_starts.begin());
  plan_.users.resize(plan_.user_starts.back());
  std::vector<uint32_t> next = plan_.user_starts;
  for_each_use([&](size_t slot, uint32_t node) { plan_.users[next[slot]++] = node; });
}

Plan PlanBuilder::Finish(Place device) && {
  CloseSegment();
  PlanKey key;
  key.words.reserve(4 * steps_);
  plan_.nodes.reserve(steps_);
  // Driven loops are no part of the key: the engine takes them from the Plan that it launches.
  for (Part& part : scope().closed) {
    if (!part.stage.is_loop) AppendSegment(part, key.words);
    plan_.driven |= part.stage.is_loop || part.needs_values;
    plan_.stages.push_back(part.stage);
  }
  for (Place place = 0; place < kPlaces; ++place) {
    if (plan_.arena_bytes[place] == 0) continue;
    key.words.push_back(kKeyArena | plan_.arena_bytes[place] << 8 | place);
    plan_.total_arena_bytes += plan_.arena_bytes[place];
  }
  key.hash = HashBytes(key.words.data(), key.words.size() * sizeof(uint64_t));
  plan_.key = std::make_shared<const PlanKey>(std::move(key));
  const bool idle = plan_.device_mask != 0 && (plan_.device_mask >> device & 1) == 0;
  plan_.device = idle ? std::countr_zero(plan_.device_mask) : device;
  IndexUsers();
  return std::move(plan_);
}

}  // namespace stfd

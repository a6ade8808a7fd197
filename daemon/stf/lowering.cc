#include "daemon/stf/lowering.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "daemon/base/digest.h"

namespace stfd {
namespace {

// A set of the nodes of one segment.
class NodeSet {
 public:
  void Add(uint32_t node) { words_[node / 64] |= uint64_t{1} << (node % 64); }
  void Add(const NodeSet& other) {
    for (size_t i = 0; i < words_.size(); ++i) words_[i] |= other.words_[i];
  }

  // The highest node up to `last` that is in this set and not in `excluded`, or -1.
  int Highest(const NodeSet& excluded, uint32_t last) const {
    for (int i = static_cast<int>(last / 64); i >= 0; --i) {
      if (const uint64_t left = words_[i] & ~excluded.words_[i]; left != 0) {
        return i * 64 + 63 - std::countl_zero(left);
      }
    }
    return -1;
  }

 private:
  std::array<uint64_t, Topology::kMaxNodes / 64> words_{};
};

// Finds the edges of one segment after another. Segments run in order, so each starts afresh.
class DependencyFinder {
 public:
  DependencyFinder(const Program& program, const Aliases& aliases)
      : program_(program),
        aliases_(aliases),
        history_of_(aliases.group.size(), kUntouched),
        overlap_starts_(aliases.group.size() + 1) {
    for (const auto& pair : aliases.overlaps) ++overlap_starts_[pair.first + 1];
    std::partial_sum(overlap_starts_.begin(), overlap_starts_.end(), overlap_starts_.begin());
  }

  void StartSegment() {
    for (const History& history : histories_) history_of_[history.group] = kUntouched;
    histories_.clear();
    ancestors_.clear();
  }

  // Adds a node for the task, with no edge that others imply.
  void AddNode(const Task& task, const std::vector<bool>& empty, Topology& topology) {
    const uint32_t node = topology.nodes();
    NodeSet hazards;
    ForEachAccess(task, empty,
                  [&](uint32_t group, bool writes) { Collect(group, writes, hazards); });
    ForEachAccess(task, empty, [&](uint32_t group, bool writes) { Record(group, writes, node); });

    NodeSet ancestors;
    for (int from = hazards.Highest(ancestors, node); from >= 0;
         from = hazards.Highest(ancestors, from)) {
      topology.AddEdgeFrom(static_cast<uint16_t>(from));
      ancestors.Add(ancestors_[from]);
      ancestors.Add(from);
    }
    ancestors_.push_back(ancestors);
    topology.AddNode();
  }

 private:
  static constexpr uint32_t kUntouched = ~0U;

  // What this segment has done to a group of views so far.
  struct History {
    uint32_t group = 0;
    int writer = -1;
    bool read = false;
    NodeSet readers;  // Since the writer.
  };

  template <typename Visit>
  void ForEachAccess(const Task& task, const std::vector<bool>& empty, Visit visit) const {
    const std::vector<Parameter>& parameters = program_.operations[task.operation].parameters;
    const std::span<const uint32_t> arguments = program_.ArgumentsOf(task);
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (parameters[i].access == Access::kNone) continue;
      const uint32_t view = program_.slots[arguments[i]].at;
      if (!empty[view]) visit(aliases_.group[view], Writes(parameters[i].access));
    }
  }

  void Collect(uint32_t group, bool writes, NodeSet& hazards) const {
    const auto add = [&](uint32_t other) {
      if (history_of_[other] == kUntouched) return;
      const History& history = histories_[history_of_[other]];
      if (history.writer >= 0) hazards.Add(history.writer);
      if (writes && history.read) hazards.Add(history.readers);
    };
    add(group);
    const std::span overlaps(aliases_.overlaps.data() + overlap_starts_[group],
                             overlap_starts_[group + 1] - overlap_starts_[group]);
    // A whole matrix may overlap far more tiles than one segment has touched.
    constexpr size_t kSearchCost = 16;
    if (overlaps.size() <= kSearchCost * histories_.size()) {
      for (const auto& pair : overlaps) add(pair.second);
      return;
    }
    for (const History& history : histories_) {
      if (std::ranges::binary_search(overlaps, std::pair(group, history.group))) add(history.group);
    }
  }

  void Record(uint32_t group, bool writes, uint32_t node) {
    if (history_of_[group] == kUntouched) {
      history_of_[group] = static_cast<uint32_t>(histories_.size());
      histories_.push_back({.group = group});
    }
    History& history = histories_[history_of_[group]];
    if (writes) {
      history = {.group = group, .writer = static_cast<int>(node)};
    } else {
      history.read = true;
      history.readers.Add(node);
    }
  }

  const Program& program_;
  const Aliases& aliases_;
  std::vector<History> histories_;
  std::vector<uint32_t> history_of_;      // By group.
  std::vector<uint32_t> overlap_starts_;  // By group, into aliases_.overlaps.
  std::vector<NodeSet> ancestors_;        // By node.
};

void AppendToKey(const LinkedProgram& program, const Plan::Recipe& recipe,
                 std::span<const uint16_t> predecessors, std::vector<uint64_t>& words) {
  const Task& task = program.tasks[recipe.task];
  const Operation& operation = program.operations[task.operation];
  uint64_t fixed = 0;
  if (recipe.form == Form::kFill) fixed = program.slots[program.ArgumentsOf(task)[0]].bytes;
  if (recipe.form == Form::kUserKernel) {
    const auto& [x, y, z] = operation.cluster;
    fixed = x | y << 8 | z << 16 | (operation.cooperative ? 1 << 24 : 0);
  }
  words.push_back(static_cast<uint64_t>(recipe.form) | predecessors.size() << 8 | fixed << 32);
  if (recipe.form < Form::kFill) {
    const Digest& kernel = program.code[task.operation].For(recipe.form)->id;
    words.insert(words.end(), {kernel.high, kernel.low});
  }
  for (size_t i = 0; i < predecessors.size(); ++i) {
    if (i % 4 == 0) words.push_back(0);
    words.back() = words.back() << 16 | predecessors[i];
  }
}

void IndexUsers(const Program& program, Plan& plan) {
  const auto for_each_use = [&](auto visit) {
    for (uint32_t node = 0; node < plan.nodes.size(); ++node) {
      const Task& task = program.tasks[plan.nodes[node].task];
      for (const uint32_t slot : program.ArgumentsOf(task)) visit(slot, node);
      for (const Size& size : program.operations[task.operation].sizes) {
        if (size.kind == Size::Kind::kSlot) visit(size.value, node);
      }
    }
  };
  plan.user_starts.resize(program.slots.size() + 1);
  for_each_use([&](size_t slot, uint32_t) { ++plan.user_starts[slot + 1]; });
  std::partial_sum(plan.user_starts.begin(), plan.user_starts.end(), plan.user_starts.begin());
  plan.users.resize(plan.user_starts.back());
  std::vector<uint32_t> next = plan.user_starts;
  for_each_use([&](size_t slot, uint32_t node) { plan.users[next[slot]++] = node; });
}

}  // namespace

Plan Lower(const LinkedProgram& program, const Signature& signature) {
  Plan plan;
  PlanKey key;
  DependencyFinder finder(program, signature.aliases);
  plan.nodes.reserve(program.tasks.size());
  key.words.reserve(4 * program.tasks.size());
  for (uint32_t index = 0; index < program.tasks.size(); ++index) {
    const Plan::Recipe recipe{index, signature.forms[index]};
    if (recipe.form == Form::kNothing) continue;
    if (plan.nodes.size() % Topology::kMaxNodes == 0) {
      plan.segments.emplace_back();
      finder.StartSegment();
    }
    const Task& task = program.tasks[index];
    Topology& segment = plan.segments.back();
    finder.AddNode(task, signature.empty, segment);
    plan.nodes.push_back(recipe);
    AppendToKey(program, recipe, segment.Predecessors(segment.nodes() - 1), key.words);
    if (recipe.form < Form::kFill) {
      const auto& parameters = program.code[task.operation].For(recipe.form)->parameters;
      if (!parameters.empty())
        plan.argument_bytes += parameters.back().offset + parameters.back().bytes;
    }
  }
  for (const Topology& segment : plan.segments) plan.edges += segment.edges() + 1;
  if (plan.edges > 0) --plan.edges;
  key.hash = HashBytes(key.words.data(), key.words.size() * sizeof(uint64_t));
  plan.key = std::make_shared<const PlanKey>(std::move(key));
  IndexUsers(program, plan);
  return plan;
}

}  // namespace stfd

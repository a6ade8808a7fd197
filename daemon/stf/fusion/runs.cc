#include "daemon/stf/fusion/runs.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "daemon/stf/dependencies.h"

namespace stfd {
namespace {

// Two tasks have a hazard that fusion can keep only if both use the same elements, index by index.
class RunFinder : FusionInput {
 public:
  RunFinder(const FusionInput& input, absl::FunctionRef<void(std::vector<Chain>)> run)
      : FusionInput(input),
        run_(run),
        overlaps_(situation.aliases),
        groups_(situation.views.size()) {}

  // False if it cannot be in any run.
  bool Add(uint32_t task) {
    const std::optional<Chain> alone = Describe(task);
    if (!alone) return false;
    if (!Join(*alone)) {
      EndRun();
      Join(*alone);
    }
    return true;
  }

  void EndRun() {
    for (const uint32_t group : touched_) groups_[group] = {};
    touched_.clear();
    successors_.clear();
    std::erase_if(chains_, [](const Chain& chain) { return chain.tasks.empty(); });
    if (!chains_.empty()) run_(std::exchange(chains_, {}));
  }

 private:
  static constexpr uint32_t kNoElements = ~0U;

  struct ArrayUse {
    uint32_t group = 0;
    uint32_t elements = kNoElements;
    bool writes = false;
    bool bound = false;
    uint32_t words = 0;
  };
  // What the run has done to one group of Aliases.
  struct Group {
    uint32_t elements = kNoElements;  // Unless all its uses agree.
    bool written = false;
    std::vector<uint32_t> chains;
  };

  // Also fills `uses_`. The result does not count its element-wise arrays yet.
  std::optional<Chain> Describe(uint32_t task) {
    constexpr size_t kMaxOverlaps = 64;
    if (!facts.fusable[task] || situation.forms[task] == Form::kNothing) return std::nullopt;
    const uint32_t index = program.tasks[task].operation;
    const Operation& operation = program.operations[index];
    const Slot& lead = LeadOf(task);
    Chain chain{.tasks = {task},
                .shape = situation.views[lead.at].shape,
                .source_bytes = static_cast<uint32_t>(operation.source.size()),
                .costly_calls = facts.costly_calls[index],
                .site = operation.places.empty() ? Situation::kAnyDevice : program.places[index][0],
                .elements_at_once =
                    static_cast<uint8_t>(operation.Reduces() ? operation.ElementsAtOnce() : 0),
                .names_site = !operation.places.empty(),
                .small = situation.views[lead.at].small,
                .has_map = operation.kind == OpKind::kMap,
                .has_loop = facts.purity[index] == Purity::kPureWithLoop};
    uses_.clear();
    for (size_t i = 0; const uint32_t argument : program.ArgumentsOf(program.tasks[task])) {
      const Parameter& parameter = operation.parameters[i++];
      const Slot& slot = program.slots[argument];
      const bool elementwise = IsElementwise(parameter, slot, lead);
      if (!elementwise) ++chain.words;
      if (parameter.access == Access::kNone) continue;
      const Situation::OfView& view = situation.views[slot.at];
      if (chain.site == Situation::kAnyDevice) chain.site = view.site;
      const uint32_t group = situation.aliases.group[slot.at];
      // A copy engine carries much data across the link without holding any SM.
      if (chain.site == kHost || (view.site != chain.site && view.site != Situation::kAnyDevice) ||
          (view.on_host && !chain.has_map && !view.small) ||
          overlaps_.Of(group).size() > kMaxOverlaps) {
        return std::nullopt;
      }
      chain.contiguous &= view.contiguous;
      uses_.push_back({group, elementwise ? view.elements : kNoElements, Writes(parameter.access),
                       slot.storage == Storage::kBound, 1U + slot.rank});
    }
    return chain;
  }

  // It always succeeds in an empty run.
  bool Join(Chain chain) {
    std::vector<uint32_t> joined;
    for (const ArrayUse& use : uses_) {
      const Group& group = groups_[use.group];
      const auto conflicts = [&](const Group& other) {
        return !other.chains.empty() && (other.written || use.writes);
      };
      for (const auto& pair : overlaps_.Of(use.group)) {
        if (conflicts(groups_[pair.second])) return false;
      }
      if (!conflicts(group)) {
        chain.words += use.elements != kNoElements ? use.words : 0;
        chain.bound_arrays += use.elements != kNoElements && use.bound ? 1 : 0;
        continue;
      }
      if (use.elements == kNoElements || use.elements != group.elements ||
          !program.optimizations.fusion) {
        return false;
      }
      for (const uint32_t other : group.chains) joined.push_back(Current(other));
    }
    std::ranges::sort(joined);
    joined.erase(std::ranges::unique(joined).begin(), joined.end());
    for (const uint32_t other : joined) {
      if (!chain.Absorb(chains_[other])) return false;
    }
    const auto added = static_cast<uint32_t>(chains_.size());
    for (const uint32_t other : joined) {
      chains_[other] = {};
      successors_[other] = added;
    }
    chains_.push_back(std::move(chain));
    successors_.push_back(added);
    for (const ArrayUse& use : uses_) Record(use, added);
    return true;
  }

  void Record(const ArrayUse& use, uint32_t chain) {
    Group& group = groups_[use.group];
    if (group.chains.empty()) {
      touched_.push_back(use.group);
      group.elements = use.elements;
    }
    if (group.elements != use.elements) group.elements = kNoElements;
    group.written |= use.writes;
    if (group.written) group.chains.clear();
    group.chains.push_back(chain);
  }

  uint32_t Current(uint32_t chain) const {
    while (successors_[chain] != chain) chain = successors_[chain];
    return chain;
  }

  const absl::FunctionRef<void(std::vector<Chain>)> run_;
  const OverlapIndex overlaps_;
  std::vector<Group> groups_;
  std::vector<uint32_t> touched_;
  std::vector<Chain> chains_;         // One that another has absorbed is empty.
  std::vector<uint32_t> successors_;  // By chain: the one that has absorbed it, or itself.
  std::vector<ArrayUse> uses_;        // Of the task at hand.
};

}  // namespace

bool Chain::Absorb(const Chain& other) {
  constexpr size_t kMaxTasks = 128;
  constexpr uint32_t kMaxBoundArrays = 32;
  constexpr uint32_t kMaxSourceBytes = 64 << 10;
  constexpr uint32_t kMaxCostlyCalls = 32;  // That many take NVRTC a few seconds.
  const auto agree = [](auto a, auto b, auto any) { return a == b || a == any || b == any; };
  // A reduction's order depends on the kind of kernel.
  const bool keeps_order =
      agree(elements_at_once, other.elements_at_once, 0) &&
      (elements_at_once + other.elements_at_once == 0 || (contiguous && other.contiguous));
  if (!keeps_order || shape != other.shape || !agree(site, other.site, Situation::kAnyDevice) ||
      tasks.size() + other.tasks.size() > kMaxTasks || words + other.words > kMaxWords ||
      bound_arrays + other.bound_arrays > kMaxBoundArrays ||
      source_bytes + other.source_bytes > kMaxSourceBytes ||
      costly_calls + other.costly_calls > kMaxCostlyCalls) {
    return false;
  }
  const auto middle = tasks.insert(tasks.end(), other.tasks.begin(), other.tasks.end());
  std::ranges::inplace_merge(tasks, middle);
  words += other.words;
  bound_arrays += other.bound_arrays;
  source_bytes += other.source_bytes;
  costly_calls += other.costly_calls;
  site = std::min(site, other.site);
  elements_at_once = std::max(elements_at_once, other.elements_at_once);
  names_site |= other.names_site;
  contiguous &= other.contiguous;
  has_map |= other.has_map;
  has_loop |= other.has_loop;
  return true;
}

void FindRuns(const FusionInput& input, absl::FunctionRef<void(std::vector<Chain>)> run,
              absl::FunctionRef<void(uint32_t)> other_task) {
  RunFinder finder(input, run);
  std::vector<uint32_t> loop_ends;
  for (uint32_t index = 0; index < input.program.tasks.size(); ++index) {
    for (; !loop_ends.empty() && loop_ends.back() == index; loop_ends.pop_back()) finder.EndRun();
    if (input.facts.pruned[index] || finder.Add(index)) continue;
    finder.EndRun();
    other_task(index);
    if (input.program.OperationOf(index).IsLoop())
      loop_ends.push_back(index + 1 + input.program.tasks[index].body);
  }
  finder.EndRun();
}

}  // namespace stfd

#include "daemon/stf/fusion/bundles.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "daemon/stf/fusion/wiring.h"

namespace stfd {
namespace {

// Chains without hazards share a launch only at equal depth: when as many nodes lead up to each.
// Otherwise what follows the earlier one would wait for what comes before the later one.
class Bundler : FusionInput {
 public:
  explicit Bundler(const FusionInput& input)
      : FusionInput(input), depths_(situation.views.size()) {}

  void AddRun(std::vector<Chain> chains) {
    std::ranges::sort(chains, {}, [](const Chain& chain) { return chain.tasks.front(); });
    std::vector<Item> items;
    items.reserve(chains.size());
    for (Chain& chain : chains) items.push_back({DepthOf(chain.tasks), {std::move(chain)}});
    for (const Item& item : items) Record(item.bundle[0].tasks, item.depth);
    if (items.size() > 1 && program.optimizations.batching) Batch(items);
    if (items.size() > 1 && program.optimizations.fusion) MergeByShape(items);
    for (Item& item : items) {
      const Bundle& bundle = item.bundle;
      if (bundle.size() > 1 || (!bundle.empty() && bundle[0].has_map && bundle[0].tasks.size() > 1))
        bundles_.push_back(std::move(item.bundle));
    }
  }

  void AddTask(uint32_t task) { Record({&task, 1}, DepthOf({&task, 1})); }

  std::vector<Bundle> Finish() && { return std::move(bundles_); }

 private:
  struct Item {
    uint32_t depth = 0;
    Bundle bundle;  // Empty once another has taken its chain.
  };
  // Of the last nodes that have written and used a group of Aliases. Overlaps are left out.
  struct Depths {
    uint32_t written = 0;
    uint32_t used = 0;
  };

  template <typename Visit>
  void ForEachGroup(std::span<const uint32_t> tasks, Visit visit) {
    for (const uint32_t task : tasks) {
      const std::span<const uint32_t> slots = program.ArgumentsOf(program.tasks[task]);
      for (size_t i = 0; const Parameter& parameter : program.OperationOf(task).parameters) {
        const Slot& slot = program.slots[slots[i++]];
        if (parameter.access != Access::kNone)
          visit(depths_[situation.aliases.group[slot.at]], Writes(parameter.access));
      }
    }
  }

  uint32_t DepthOf(std::span<const uint32_t> tasks) {
    uint32_t depth = 0;
    ForEachGroup(tasks, [&](const Depths& of, bool writes) {
      depth = std::max(depth, writes ? of.used : of.written);
    });
    return depth + 1;
  }

  void Record(std::span<const uint32_t> tasks, uint32_t depth) {
    ForEachGroup(tasks, [&](Depths& of, bool writes) {
      of.used = std::max(of.used, depth);
      if (writes) of.written = depth;
    });
  }

  void Batch(std::vector<Item>& items) const {
    absl::flat_hash_map<std::tuple<uint32_t, Place, std::string>, Bundle*> open;
    for (Item& item : items) {
      const Chain& chain = item.bundle[0];
      if (!chain.small || !chain.contiguous || !chain.has_map || chain.elements_at_once != 0)
        continue;
      const Wiring wiring(*this, chain);
      Bundle*& batch = open[{item.depth, chain.site, wiring.kind()}];
      const size_t most = std::bit_floor(Chain::kMaxWords / (1 + wiring.Arguments().size()));
      if (batch == nullptr || batch->size() >= most) {
        batch = &item.bundle;
        continue;
      }
      batch->push_back(std::move(item.bundle[0]));
      item.bundle.clear();
    }
  }

  // Chains with loops may take long, and so are better off side by side.
  static void MergeByShape(std::vector<Item>& items) {
    absl::flat_hash_map<std::tuple<uint32_t, uint32_t, Place, bool>, Chain*> open;
    for (Item& item : items) {
      if (item.bundle.size() != 1 || item.bundle[0].has_loop) continue;
      Chain& chain = item.bundle[0];
      Chain*& earlier = open[{item.depth, chain.shape, chain.site, chain.contiguous}];
      if (earlier != nullptr && earlier->Absorb(chain)) {
        item.bundle.clear();
      } else {
        earlier = &chain;
      }
    }
  }

  std::vector<Depths> depths_;
  std::vector<Bundle> bundles_;
};

}  // namespace

std::vector<Bundle> FindBundles(const FusionInput& input) {
  Bundler bundler(input);
  FindRuns(
      input, [&](std::vector<Chain> chains) { bundler.AddRun(std::move(chains)); },
      [&](uint32_t task) { bundler.AddTask(task); });
  return std::move(bundler).Finish();
}

}  // namespace stfd

#include "daemon/stf/planner.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "daemon/base/errors.h"
#include "daemon/stf/expansion.h"
#include "daemon/stf/placement.h"
#include "daemon/stf/sizes.h"
#include "daemon/stf/temporaries.h"

namespace stfd {
namespace {

// For each view, the lowest in memory of those whose ranges of addresses it is tangled with.
std::vector<uint32_t> FindClusters(std::span<const UsedRegion> regions) {
  std::vector<uint32_t> clusters(regions.size());
  std::iota(clusters.begin(), clusters.end(), 0);
  std::vector<uint32_t> order = clusters;
  std::ranges::stable_sort(order, {}, [&](uint32_t view) { return regions[view].region.begin; });
  uint32_t lowest = 0;
  for (int64_t end = 0; const uint32_t view : order) {
    const Region& region = regions[view].region;
    if (region.begin >= end) lowest = view;
    clusters[view] = lowest;
    end = std::max(end, region.end);
  }
  return clusters;
}

// All that Expand can tell of a Frame, so that other buffers of the same shapes share its Plan.
std::vector<int64_t> DescribeGeometry(const Frame& frame, std::span<const UsedRegion> regions,
                                      std::span<const uint32_t> clusters, const Fleet& fleet) {
  std::vector<int64_t> words = frame.sizes;
  words.insert(words.end(), fleet.quota_bytes.begin(), fleet.quota_bytes.end());
  // The first view of each mapping in each cluster.
  absl::flat_hash_map<std::pair<uint32_t, uint64_t>, uint32_t> mappings;
  for (uint32_t at = 0; at < regions.size(); ++at) {
    const View& view = frame.views[at];
    const Geometry& geometry = view.geometry;
    words.insert(words.end(), geometry.shape.begin(), geometry.shape.begin() + geometry.rank);
    words.insert(words.end(), geometry.strides.begin(), geometry.strides.begin() + geometry.rank);
    const int64_t begin = regions[at].region.begin;
    words.insert(words.end(),
                 {static_cast<int64_t>(view.memory) << 16 | view.home << 8 | begin % 16,
                  clusters[at], begin - regions[clusters[at]].region.begin,
                  mappings.try_emplace({clusters[at], view.allocation}, at).first->second});
  }
  return words;
}

bool IsWide(const Program& program, const Frame& frame) {
  // About one block for each SM, or a few elements for each thread that a large GPU has.
  constexpr double kBlocks = 128;
  constexpr double kElements = 1 << 20;
  const auto value = [&](const Size& size) {
    return static_cast<double>(frame.ValueOf(program, size));
  };
  for (const Operation& operation : program.operations) {
    if (operation.first_task == Operation::kUnused || operation.IsLoop()) continue;
    const std::vector<Size>& sizes = operation.sizes;
    double count = 1;
    if (operation.kind == OpKind::kKernel) {
      for (size_t axis = 0; axis < 3; ++axis) count *= value(sizes[Operation::kGrid + axis]);
    } else if (operation.kind == OpKind::kParallelFor) {
      for (size_t at = 0; at < sizes.size(); at += 2)
        count *= value(sizes[at + 1]) - value(sizes[at]);
    } else {
      for (const uint32_t slot : program.ArgumentsOf(program.tasks[operation.first_task])) {
        if (program.slots[slot].kind != SlotKind::kData) continue;
        count = std::max(count, static_cast<double>(frame.ViewOf(program, slot).geometry.Count()));
      }
    }
    if (count >= (operation.kind == OpKind::kKernel ? kBlocks : kElements)) return true;
  }
  return false;
}

}  // namespace

Planner::Planner(LinkedProgram program, std::vector<std::shared_ptr<const void>> modules)
    : program_(std::move(program)),
      modules_(std::move(modules)),
      facts_(program_.fused_tasks + program_.pruned_tasks == 0 ? TaskFacts::Of(program_)
                                                               : TaskFacts()) {}

absl::StatusOr<std::shared_ptr<const Layout>> Planner::Resolve(
    std::vector<View> views, std::vector<std::optional<int64_t>> bound_sizes, const Fleet& fleet,
    LaunchCheck check_launch, CostLookup cost_of) {
  auto layout = std::make_shared<Layout>();
  layout->generation = generation();
  layout->cut = habit.cuts();
  Frame& frame = layout->frame;
  frame.views = std::move(views);
  RETURN_IF_ERROR(ResolveSizes(program_, std::move(bound_sizes), frame));
  ASSIGN_OR_RETURN(Analysis analysis, Analyse(frame, fleet.least_busy, check_launch));

  std::vector<Footprint::Entry> entries;
  entries.reserve(frame.views.size());
  for (size_t at = 0; at < frame.views.size(); ++at) {
    if (Backing* backing = frame.views[at].backing)
      entries.push_back({backing, analysis.regions[at]});
  }
  for (const View& view : frame.views) layout->bulk += static_cast<double>(view.geometry.Count());
  for (const int64_t size : frame.sizes) layout->bulk += std::abs(static_cast<double>(size));
  layout->wide = IsWide(program_, frame);
  layout->footprint = Footprint(std::move(entries));

  if (fleet.has_pins && (layout->generation > 0 || layout->cut)) {
    if (const auto original = MakePlan(frame, analysis, fleet, cost_of); original.ok())
      layout->original_key = (*original)->key->hash;
  }
  analysis.signature.cut = layout->cut && analysis.plain;
  if (layout->generation == 0 ||
      !PlanRewritten(*layout, analysis.signature, fleet, check_launch, cost_of)) {
    ASSIGN_OR_RETURN(layout->plan, MakePlan(frame, std::move(analysis), fleet, cost_of));
  }
  if (layout->original_key == layout->plan->key->hash) layout->original_key.reset();
  return layout;
}

absl::StatusOr<Planner::Analysis> Planner::Analyse(const Frame& frame, Place least_busy,
                                                   LaunchCheck check_launch) const {
  Analysis analysis{.regions = std::vector<UsedRegion>(frame.views.size()),
                    .plain = program_.plain};
  auto& [signature, regions, plain] = analysis;
  ASSIGN_OR_RETURN(signature.forms, ChooseForms(program_, frame, check_launch));
  signature.empty.resize(regions.size());
  signature.on_host.resize(regions.size());
  signature.device = MainDevice(program_, frame, least_busy);
  for (size_t at = 0; at < regions.size(); ++at) {
    const View& view = frame.views[at];
    if (const Access use = program_.slots[program_.data_slots[at]].use; use != Access::kNone) {
      regions[at] = {Region::Of(view.identity, view.geometry), Writes(use)};
    }
    signature.empty[at] = regions[at].region.Empty();
    if (signature.empty[at]) continue;
    signature.on_host[at] = view.home == kHost;
    plain &= view.home == signature.device || view.memory == MemoryKind::kHostMapped;
  }
  signature.aliases = FindAliases(regions);
  RETURN_IF_ERROR(CheckArgumentOverlap(program_, frame, signature.aliases, signature.forms));
  if (!plain) RETURN_IF_ERROR(CheckTemporaries(program_, frame, signature.forms));
  return analysis;
}

// Whatever goes wrong here, such as a quota that only the single tasks fit, is no error.
bool Planner::PlanRewritten(Layout& layout, const Signature& signature, const Fleet& fleet,
                            LaunchCheck check_launch, CostLookup cost_of) {
  const std::shared_ptr<const Variant> variant =
      VariantFor(Situation::Of(layout.frame, signature), layout.generation);
  layout.awaits_kernels = variant->awaits_kernels;
  if (variant->planner == nullptr) return false;
  absl::StatusOr<Analysis> analysis =
      variant->planner->Analyse(layout.frame, signature.device, check_launch);
  if (!analysis.ok()) return false;
  analysis->signature.cut = layout.cut && analysis->plain;
  auto plan = variant->planner->MakePlan(layout.frame, *std::move(analysis), fleet, cost_of);
  if (!plan.ok()) return false;
  layout.plan = *std::move(plan);
  layout.rewritten = variant->planner;
  return true;
}

std::shared_ptr<const Planner::Variant> Planner::VariantFor(Situation situation,
                                                            uint32_t generation) {
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(variants_, [&](const auto& known) {
      return known->awaits_kernels && known->generation < generation;
    });
    const auto known = std::ranges::find(variants_, situation, &Variant::situation);
    if (known != variants_.end()) {
      std::rotate(variants_.begin(), known, known + 1);
      return variants_.front();
    }
  }
  Rewritten rewritten = Rewrite(program_, facts_, situation, fused_kernels_);
  auto variant = std::make_shared<Variant>(std::move(situation), nullptr, rewritten.awaits_kernels,
                                           generation);
  if (rewritten.program) {
    rewritten.modules.insert(rewritten.modules.end(), modules_.begin(), modules_.end());
    variant->planner =
        std::make_shared<Planner>(*std::move(rewritten.program), std::move(rewritten.modules));
  }
  const size_t most = std::clamp<size_t>(4096 / program_.tasks.size(), 2, 16);
  const std::scoped_lock lock(mutex_);
  if (variants_.size() >= most) variants_.pop_back();
  variants_.insert(variants_.begin(), variant);
  return variant;
}

absl::StatusOr<std::shared_ptr<const Plan>> Planner::MakePlan(const Frame& frame, Analysis analysis,
                                                              Fleet fleet, CostLookup cost_of) {
  Signature& signature = analysis.signature;
  if (analysis.plain) {
    return PlanFor(std::move(signature),
                   [&](const Signature& given) { return Lower(program_, given); });
  }
  for (uint64_t& quota : fleet.quota_bytes) {
    if (program_.device_quota_bytes != 0) quota = std::min(quota, program_.device_quota_bytes);
  }
  const std::vector<uint32_t> clusters = FindClusters(analysis.regions);
  signature.geometry = DescribeGeometry(frame, analysis.regions, clusters, fleet);
  return PlanFor(std::move(signature), [&](const Signature& given) {
    return Expand(program_, frame, given, clusters, fleet, cost_of);
  });
}

absl::StatusOr<std::shared_ptr<const Plan>> Planner::PlanFor(
    Signature signature, absl::FunctionRef<absl::StatusOr<Plan>(const Signature&)> lower) {
  {
    const std::scoped_lock lock(mutex_);
    const auto known = std::ranges::find(plans_, signature, &Known::signature);
    if (known != plans_.end()) {
      std::rotate(plans_.begin(), known, known + 1);
      if (auto plan = plans_.front().plan.lock()) return plan;
      plans_.erase(plans_.begin());
    }
  }
  ASSIGN_OR_RETURN(Plan lowered, lower(signature));
  std::shared_ptr<const Plan> plan = std::make_unique<Plan>(std::move(lowered));
  constexpr size_t kMaxItemsKept = 1 << 18;
  const size_t items =
      program_.tasks.size() + 8 * plan->operands.size() + signature.geometry.size() / 2;
  const size_t max_plans = std::clamp<size_t>(kMaxItemsKept / (items + 1), 2, 64);
  // A program's memory is reckoned by its own size, and pieces can make a Plan far larger.
  const bool keep = plan->operands.size() <= 1024 + 4 * program_.arguments.size();
  const std::scoped_lock lock(mutex_);
  if (plans_.size() >= max_plans) plans_.resize(max_plans - 1);
  plans_.insert(plans_.begin(), {std::move(signature), plan, keep ? plan : nullptr});
  return plan;
}

}  // namespace stfd

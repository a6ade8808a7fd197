#include "daemon/stf/planner.h"

#include <algorithm>

#include "daemon/base/errors.h"
#include "daemon/stf/sizes.h"

namespace stfd {

absl::StatusOr<std::shared_ptr<const Layout>> Planner::Resolve(
    std::vector<View> views, std::vector<std::optional<int64_t>> bound_sizes,
    LaunchCheck check_launch) {
  auto layout = std::make_shared<Layout>();
  Frame& frame = layout->frame;
  frame.views = std::move(views);
  RETURN_IF_ERROR(ResolveSizes(program_, std::move(bound_sizes), frame));

  Signature signature;
  ASSIGN_OR_RETURN(signature.forms, ChooseForms(program_, frame, check_launch));
  std::vector<UsedRegion> regions(frame.views.size());
  signature.empty.resize(regions.size());
  for (size_t at = 0; at < regions.size(); ++at) {
    const View& view = frame.views[at];
    if (const Access use = program_.slots[program_.data_slots[at]].use; use != Access::kNone) {
      regions[at] = {Region::Of(view.identity, view.geometry), Writes(use)};
    }
    signature.empty[at] = regions[at].region.Empty();
  }
  signature.aliases = FindAliases(regions);
  RETURN_IF_ERROR(CheckArgumentOverlap(program_, frame, signature.aliases, signature.forms));

  std::vector<Footprint::Entry> entries;
  entries.reserve(regions.size());
  for (size_t at = 0; at < regions.size(); ++at) {
    entries.push_back({frame.views[at].backing, regions[at]});
  }
  layout->footprint = Footprint(std::move(entries));
  layout->plan = PlanFor(std::move(signature));
  return layout;
}

std::shared_ptr<const Plan> Planner::PlanFor(Signature signature) {
  {
    const std::scoped_lock lock(mutex_);
    const auto known =
        std::ranges::find_if(plans_, [&](const auto& entry) { return entry.first == signature; });
    if (known != plans_.end()) {
      std::rotate(plans_.begin(), known, known + 1);
      return plans_.front().second;
    }
  }
  auto plan = std::make_shared<const Plan>(Lower(program_, signature));

  constexpr size_t kMaxTasksKept = 1 << 18;
  const size_t max_plans = std::clamp<size_t>(kMaxTasksKept / (program_.tasks.size() + 1), 2, 64);
  const std::scoped_lock lock(mutex_);
  if (plans_.size() == max_plans) plans_.pop_back();
  plans_.emplace(plans_.begin(), std::move(signature), plan);
  return plan;
}

}  // namespace stfd

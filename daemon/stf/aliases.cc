#include "daemon/stf/aliases.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace stfd {
namespace {

// A view's shadow on a line. Views whose shadows are apart cannot overlap.
struct Shadow {
  int64_t begin = 0;
  int64_t end = 0;
  uint32_t view = 0;

  auto operator<=>(const Shadow&) const = default;
};

// Splits the views into ever smaller tangles, and compares only within those. The first shadow is
// the range of addresses, which separates the rows of a tiled matrix. The next is that range
// modulo the pitch, which separates the tiles of a row; and so on for each axis.
class AliasFinder {
 public:
  explicit AliasFinder(std::span<const UsedRegion> views)
      : views_(views), written_(views.size()), comparisons_left_(65536 + 64 * views.size()) {
    result_.group.resize(views.size());
    std::iota(result_.group.begin(), result_.group.end(), 0);
  }

  Aliases Find() && {
    std::vector<Shadow> shadows = DistinctRegions();
    Split(shadows, 0, 0);
    for (uint32_t& group : result_.group) group = result_.group[group];
    std::ranges::sort(result_.overlaps);
    return std::move(result_);
  }

 private:
  const Region& RegionOf(const Shadow& shadow) const { return views_[shadow.view].region; }

  std::vector<Shadow> DistinctRegions() {
    std::vector<Shadow> shadows;
    shadows.reserve(views_.size());
    for (uint32_t view = 0; view < views_.size(); ++view) {
      const Region& region = views_[view].region;
      if (!region.Empty()) shadows.push_back({region.begin, region.end, view});
    }
    std::ranges::sort(shadows, [this](const Shadow& a, const Shadow& b) {
      if (a.begin != b.begin) return a.begin < b.begin;
      return std::tie(RegionOf(a), a.view) < std::tie(RegionOf(b), b.view);
    });
    size_t kept = 0;
    for (const Shadow shadow : shadows) {
      if (kept == 0 || RegionOf(shadows[kept - 1]) != RegionOf(shadow)) shadows[kept++] = shadow;
      const uint32_t group = result_.group[shadow.view] = shadows[kept - 1].view;
      if (views_[shadow.view].written) written_[group] = true;
    }
    shadows.resize(kept);
    return shadows;
  }

  // `shadows` are sorted, and are taken modulo `pitch` unless that is 0.
  void Split(std::span<Shadow> shadows, int64_t pitch, uint32_t depth) {
    for (size_t first = 0, next = 0; first < shadows.size(); first = next) {
      int64_t end = shadows[first].end;
      for (next = first + 1; next < shadows.size() && shadows[next].begin < end; ++next) {
        end = std::max(end, shadows[next].end);
      }
      if (next - first > 1) Untangle(shadows.subspan(first, next - first), pitch, depth);
    }
  }

  void Untangle(std::span<Shadow> tangle, int64_t pitch, uint32_t depth) {
    if (std::ranges::none_of(tangle, [this](const Shadow& s) { return written_[s.view]; })) return;
    constexpr size_t kFew = 8;
    const int64_t finer =
        tangle.size() > kFew && depth < limits::kRank ? FinerPitch(tangle, pitch) : 0;
    if (finer != 0) {
      std::vector<Shadow> folded = Fold(tangle, finer);
      if (Comparisons(folded) < Comparisons(tangle)) return Split(folded, finer, depth + 1);
    }
    const size_t comparisons = Comparisons(tangle);
    if (comparisons > comparisons_left_) return Merge(tangle);
    comparisons_left_ -= comparisons;
    Compare(tangle);
  }

  // The largest stride below `pitch` of a typical view, or 0.
  int64_t FinerPitch(std::span<const Shadow> tangle, int64_t pitch) const {
    for (const Region::Axis& axis : RegionOf(tangle[tangle.size() / 2]).axes) {
      if (pitch == 0 || axis.stride_bytes < pitch) return axis.stride_bytes;
    }
    return 0;
  }

  std::vector<Shadow> Fold(std::span<const Shadow> tangle, int64_t pitch) const {
    const int64_t origin =
        std::ranges::min(tangle, {}, [this](const Shadow& s) { return RegionOf(s).begin; }).view;
    const int64_t zero = views_[origin].region.begin;
    std::vector<Shadow> folded;
    folded.reserve(tangle.size());
    for (const Shadow& shadow : tangle) {
      const Region& region = RegionOf(shadow);
      const int64_t begin = (region.begin - zero) % pitch;
      int64_t end = begin + region.run_bytes;
      for (const Region::Axis& axis : std::span(region.axes.data(), region.rank)) {
        end += axis.stride_bytes % pitch * (axis.count - 1);
      }
      folded.push_back(end <= pitch ? Shadow{begin, end, shadow.view}
                                    : Shadow{0, pitch, shadow.view});
    }
    std::ranges::sort(folded);
    return folded;
  }

  // How many pairs of shadows touch.
  static size_t Comparisons(std::span<const Shadow> shadows) {
    size_t count = 0;
    for (auto a = shadows.begin(); a != shadows.end(); ++a) {
      count += std::ranges::lower_bound(a + 1, shadows.end(), a->end, {}, &Shadow::begin) - (a + 1);
    }
    return count;
  }

  void Compare(std::span<const Shadow> tangle) {
    for (auto a = tangle.begin(); a != tangle.end(); ++a) {
      for (auto b = a + 1; b != tangle.end() && b->begin < a->end; ++b) {
        if ((written_[a->view] || written_[b->view]) && Overlap(RegionOf(*a), RegionOf(*b))) {
          result_.overlaps.emplace_back(a->view, b->view);
          result_.overlaps.emplace_back(b->view, a->view);
        }
      }
    }
  }

  // Orders more than is needed, but never less.
  void Merge(std::span<const Shadow> tangle) {
    const uint32_t group = std::ranges::min(tangle, {}, &Shadow::view).view;
    for (const Shadow& shadow : tangle) result_.group[shadow.view] = group;
    result_.exact = false;
  }

  std::span<const UsedRegion> views_;
  std::vector<bool> written_;  // By group.
  size_t comparisons_left_;
  Aliases result_;
};

}  // namespace

Aliases FindAliases(std::span<const UsedRegion> views) { return AliasFinder(views).Find(); }

}  // namespace stfd

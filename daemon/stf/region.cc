#include "daemon/stf/region.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <ranges>
#include <span>

#include "absl/container/inlined_vector.h"

namespace stfd {
namespace {

using Axes = absl::InlinedVector<Region::Axis, size_t{2} * limits::kRank>;

// Searches for an index along each axis such that the sum of index * stride lies in a range.
class SumSearch {
 public:
  explicit SumSearch(Axes axes) {
    std::ranges::sort(axes, std::greater());
    for (const Region::Axis& axis : axes) {
      if (!terms_.empty() && terms_.back().stride == axis.stride_bytes) {
        terms_.back().max_index += axis.count - 1;
      } else {
        terms_.push_back({.stride = axis.stride_bytes, .max_index = axis.count - 1});
      }
    }
    int64_t max_sum = 0;
    int64_t divisor = 0;
    for (Term& term : std::views::reverse(terms_)) {
      term.max_sum_after = max_sum;
      max_sum += term.stride * term.max_index;
      term.divisor = divisor = std::gcd(divisor, term.stride);
    }
  }

  bool MayReach(int64_t low, int64_t high, size_t depth = 0) {
    if (high < 0) return false;
    if (depth == terms_.size()) return low <= 0;
    const Term& term = terms_[depth];
    if (high / term.divisor * term.divisor < low) return false;
    const int64_t short_by = std::max<int64_t>(low - term.max_sum_after, 0);
    const int64_t last = std::min(term.max_index, high / term.stride);
    for (int64_t index = (short_by + term.stride - 1) / term.stride; index <= last; ++index) {
      const int64_t used = index * term.stride;
      if (--steps_left_ < 0 || MayReach(low - used, high - used, depth + 1)) return true;
    }
    return false;
  }

 private:
  struct Term {
    int64_t stride = 0;
    int64_t max_index = 0;
    int64_t max_sum_after = 0;  // Of the later terms.
    int64_t divisor = 0;        // Of every sum from this term on.
  };

  absl::InlinedVector<Term, size_t{2} * limits::kRank> terms_;
  int steps_left_ = 1000;
};

}  // namespace

Region Region::Of(uint64_t address, const Geometry& geometry) {
  if (geometry.Empty()) return {};
  const int64_t item = InfoOf(geometry.type).bytes;
  Region region = OfBytes(address, item);
  Axes axes;
  for (int axis = 0; axis < geometry.rank; ++axis) {
    if (geometry.shape[axis] == 1 || geometry.strides[axis] == 0) continue;
    const int64_t stride = geometry.strides[axis] * item;
    (stride < 0 ? region.begin : region.end) += stride * (geometry.shape[axis] - 1);
    axes.push_back({std::abs(stride), geometry.shape[axis]});
  }
  std::ranges::sort(axes);
  for (const Axis& axis : axes) {
    Axis* inner = region.rank > 0 ? &region.axes[region.rank - 1] : nullptr;
    if (inner == nullptr && axis.stride_bytes <= region.run_bytes) {
      region.run_bytes += axis.stride_bytes * (axis.count - 1);
    } else if (inner != nullptr && axis.stride_bytes == inner->stride_bytes * inner->count) {
      inner->count *= axis.count;
    } else {
      region.axes[region.rank++] = axis;
    }
  }
  std::reverse(region.axes.begin(), region.axes.begin() + region.rank);
  return region;
}

Region Region::OfBytes(uint64_t address, uint64_t bytes) {
  return {.begin = static_cast<int64_t>(address),
          .end = static_cast<int64_t>(address + bytes),
          .run_bytes = static_cast<int64_t>(bytes)};
}

bool Overlap(const Region& a, const Region& b) {
  if (a.Empty() || b.Empty() || a.end <= b.begin || b.end <= a.begin) return false;
  if (a.begin == b.begin || (a.rank == 0 && b.rank == 0)) return true;
  // Walk up from a's first byte and down from b's last: they meet if the steps add up to the gap.
  Axes axes(a.axes.begin(), a.axes.begin() + a.rank);
  axes.insert(axes.end(), b.axes.begin(), b.axes.begin() + b.rank);
  const int64_t gap = b.end - 1 - a.begin;
  return SumSearch(std::move(axes)).MayReach(gap - (a.run_bytes - 1) - (b.run_bytes - 1), gap);
}

bool OverlapsItself(const Geometry& geometry) {
  if (geometry.Contiguous()) return false;
  Axes axes;  // In elements here.
  for (int axis = 0; axis < geometry.rank; ++axis) {
    if (geometry.shape[axis] == 1) continue;
    if (geometry.strides[axis] == 0) return true;
    axes.push_back({std::abs(geometry.strides[axis]), geometry.shape[axis]});
  }
  std::ranges::sort(axes, std::greater());
  // Two indices name one element if a step forward along the first axis on which they differ can
  // be undone by steps either way along the later axes.
  for (size_t first = 0; first < axes.size(); ++first) {
    Axes steps = {{axes[first].stride_bytes, axes[first].count - 1}};
    int64_t target = -axes[first].stride_bytes;
    for (const Region::Axis& axis : std::span(axes).subspan(first + 1)) {
      steps.push_back({axis.stride_bytes, 2 * axis.count - 1});
      target += axis.stride_bytes * (axis.count - 1);
    }
    if (target >= 0 && SumSearch(std::move(steps)).MayReach(target, target)) return true;
  }
  return false;
}

}  // namespace stfd

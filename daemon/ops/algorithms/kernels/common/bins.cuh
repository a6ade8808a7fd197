// The ways to find a sample's bin, or -1. The generator picks one as Bins.
#pragma once

#include "daemon/ops/algorithms/kernels/common/numbers.cuh"

namespace stfd::algorithms {

template <class Sample>
class BinsBetweenEdges {
 public:
  static constexpr int kCountsArgument = 2;

  BinsBetweenEdges(const Arguments& p, int bins) : edges_(p.Array<const Sample>(1)), bins_(bins) {}

  // It stays within the edges and the bins, whatever the edges hold.
  int Find(value<Sample> x) const {
    if (!(x >= Edge(0) && x < Edge(bins_))) return -1;
    int bin = 0;
    for (int candidates = bins_; candidates > 1; candidates -= candidates / 2) {
      if (x >= Edge(bin + candidates / 2)) bin += candidates / 2;
    }
    return bin;
  }

 private:
  value<Sample> Edge(int at) const { return edges_[at]; }

  const Sample* edges_;
  int bins_;
};

template <class Sample>
class EvenRealBins {
 public:
  static constexpr int kCountsArgument = 1;

  EvenRealBins(const Arguments& p, int bins)
      : lower_(p.Number<double>(2)),
        upper_(p.Number<double>(3)),
        // A power of two changes no quotient, and keeps the product in Find finite.
        scale_(upper_ - lower_ > 0x1p960 ? 0x1p-64 : 1),
        range_(upper_ * scale_ - lower_ * scale_),
        bins_(bins) {
    if (!(range_ < INFINITY)) upper_ = lower_;
  }

  int Find(value<Sample> x) const {
    if (!(x >= lower_ && x < upper_)) return -1;
    // Dividing last puts a sample that is exactly on an edge in the bin above.
    const int bin = int((x * scale_ - lower_ * scale_) * bins_ / range_);
    return bin < bins_ ? bin : bins_ - 1;
  }

 private:
  double lower_, upper_, scale_, range_;
  int bins_;
};

// Exact for all bounds, without a division of 128 bits.
template <class Sample>
class EvenIntegerBins {
 public:
  static constexpr int kCountsArgument = 1;

  EvenIntegerBins(const Arguments& p, int bins)
      : lower_(p.Number<Word>(2)),
        upper_(p.Number<Word>(3)),
        range_(uint64_t(upper_) - uint64_t(lower_)),
        low_density_(bins / double(range_) * (1 - 0x1p-40)),
        bins_(bins) {}

  int Find(Sample x) const {
    if (kSameType<Sample, uint64_t> && Word(x) < 0) return -1;
    if (Word(x) < lower_ || Word(x) >= upper_) return -1;
    const uint64_t offset = uint64_t(x) - uint64_t(lower_);
    const int estimate = int(double(offset) * low_density_);  // Right, or too low by one.
    return estimate + ProductAtMost(range_, estimate + 1, offset, bins_);
  }

 private:
  // Whether a * m <= b * n, which take 96 bits.
  static bool ProductAtMost(uint64_t a, uint32_t m, uint64_t b, uint32_t n) {
    const auto high = [](uint64_t x, uint64_t y) {
      return (x >> 32) * y + (uint32_t(x) * y >> 32);
    };
    const uint64_t left = high(a, m), right = high(b, n);
    return left < right || (left == right && uint32_t(a) * m <= uint32_t(b) * n);
  }

  Word lower_, upper_;
  uint64_t range_;
  double low_density_;
  int bins_;
};

}  // namespace stfd::algorithms

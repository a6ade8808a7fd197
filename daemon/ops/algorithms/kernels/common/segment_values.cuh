// The Entries of segmented_reduce: what its segments consist of.
#pragma once

#include "daemon/ops/algorithms/kernels/common/value_reducer.cuh"

namespace stfd::algorithms {

constexpr int kOffsetsArgument = 1;

class Entries {
 public:
  explicit Entries(const Arguments& p) : values_(p.Array<const Value>(0)) {}

  Reducer::Partial At(Word entry) const { return Reducer::Lift(values_[entry], entry); }
  void ReportBadEntry(const Arguments&) const {}

 private:
  const Value* values_;
};

}  // namespace stfd::algorithms

// The Reducer and Entries of spmv, whose segments are rows. Needs Value, Column and kAccumulate.
#pragma once

namespace stfd::algorithms {

enum { kOffsetsArgument, kColumnsArgument, kValuesArgument, kX, kY, kAlpha, kBeta };

struct Reducer {
  using Partial = value<Value>;

  static Partial Start() { return 0; }
  static Partial Merge(Partial a, Partial b) { return a + b; }
  static void Store(const Arguments& p, Word row, Partial sum) {
    Value& y = p.Array<Value>(kY)[row];
    double result = p.Number<double>(kAlpha) * sum;
    if (kAccumulate && p.Number<double>(kBeta) != 0) result += p.Number<double>(kBeta) * Partial(y);
    y = result;
  }
};

class Entries {
 public:
  explicit Entries(const Arguments& p)
      : columns_(p.Array<const Column>(kColumnsArgument)),
        values_(p.Array<const Value>(kValuesArgument)),
        x_(p.Array<const Value>(kX)),
        x_length_(p.Constants<SegmentsConstants>().columns) {}

  Reducer::Partial At(Word entry) {
    const Word column = columns_[entry];
    const bool inside = uint64_t(column) < x_length_;
    if (!inside && first_bad_ < 0) first_bad_ = entry;
    return Reducer::Partial(values_[entry]) * (inside ? Reducer::Partial(x_[column]) : 0);
  }

  // Once, because a store to the host is slow.
  void ReportBadEntry(const Arguments& p) const {
    if (first_bad_ >= 0) p.Report(kBadColumn, kColumnsArgument, first_bad_);
  }

 private:
  const Column* columns_;
  const Value* values_;
  const Value* x_;
  uint64_t x_length_;
  Word first_bad_ = -1;
};

}  // namespace stfd::algorithms

// The Reducer of reduce and segmented_reduce. Needs Value, Result, Operator and kResultArgument.
//
// A Reducer lifts values to partial results, merges those in any order, and stores the last one.
#pragma once

namespace stfd::algorithms {

struct Reducer {
  using Partial = value<Result>;

  static Partial Start() { return Operator::Start<Partial>(); }
  static Partial Lift(Value x, Word /*index*/) { return Convert<Result>(x); }
  static Partial Merge(Partial a, Partial b) { return Operator::Apply(a, b); }
  static void Store(const Arguments& p, Word output, Partial total) {
    p.Array<Result>(kResultArgument)[output] = total;
  }
};

}  // namespace stfd::algorithms

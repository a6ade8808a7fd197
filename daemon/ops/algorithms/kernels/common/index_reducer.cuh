// The Reducer of arg_reduce. Needs Value, Operator and kWithValue.
#pragma once

namespace stfd::algorithms {

struct Reducer {
  struct Partial {
    uint64_t index;  // Unsigned, so that -1 loses every tie.
    value<Value> best;
  };

  static Partial Start() { return {~0ull, Operator::Start<value<Value>>()}; }
  static Partial Lift(Value x, Word index) { return {uint64_t(index), x}; }
  // What was just lifted is always `b`, so a NaN never gets in.
  static Partial Merge(Partial a, Partial b) {
    return Operator::Beats(b.best, a.best) || (b.best == a.best && b.index < a.index) ? b : a;
  }
  static void Store(const Arguments& p, Word output, Partial winner) {
    p.Array<uint64_t>(1)[output] = winner.index;
    if (kWithValue) p.Array<Value>(2)[output] = winner.best;
  }
};

}  // namespace stfd::algorithms

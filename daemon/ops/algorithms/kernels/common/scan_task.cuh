// The arguments of scan and scan_by_key. Needs Key, Value, Result, Operator and kByKey.
#pragma once

namespace stfd::algorithms {

using Total = value<Result>;

template <class Op>
constexpr bool kHasStart = requires { Op::template Start<Total>(); };

template <class Op>
inline Total StartOrZero() {
  if constexpr (kHasStart<Op>) {
    return Op::template Start<Total>();
  } else {
    return Total();
  }
}

struct ScanTask : ScanConstants {
  const Key* keys;
  const Value* values;
  Result* result;
  bool seeded;  // Whether `seed` goes before each run. It does in every exclusive scan.
  Total seed;

  explicit ScanTask(const Arguments& p)
      : ScanConstants(p.Constants<ScanConstants>()),
        keys(p.Array<const Key>(0)),
        values(p.Array<const Value>(kByKey)),
        result(p.Array<Result>(kByKey + 1)),
        seeded(with_initial || kHasStart<Operator>),
        seed(with_initial ? Total(p.Number<Result>(kByKey + 2)) : StartOrZero<Operator>()) {}
};

}  // namespace stfd::algorithms

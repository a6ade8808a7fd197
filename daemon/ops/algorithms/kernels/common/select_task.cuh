// The arguments of a selection. Needs Value, kWithFlags, and Tested: the type of what its
// Predicate is given, which is a flag or the value.
#pragma once

namespace stfd::algorithms {

struct SelectTask : SelectConstants {
  const Value* values;
  const Tested* tested;
  Value* result;
  Word* chosen_count;

  explicit SelectTask(const Arguments& p)
      : SelectConstants(p.Constants<SelectConstants>()),
        values(p.Array<const Value>(0)),
        tested(p.Array<const Tested>(kWithFlags)),
        result(p.Array<Value>(kWithFlags + 1)),
        chosen_count(p.Array<Word>(kWithFlags + 2)) {}
};

}  // namespace stfd::algorithms

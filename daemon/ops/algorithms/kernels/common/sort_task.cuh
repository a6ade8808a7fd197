// The arguments of a sort, and the order of its keys. Needs Key and Value, which are unsigned
// integers of the real types' sizes; kFloatingKeys; and kWithValues.
#pragma once

namespace stfd::algorithms {

constexpr int kDigits = sizeof(Key) * 8 / kDigitBits;

// Maps keys to codes that rise in the order that is wanted, and back.
struct KeyOrder {
  static constexpr Key kAll = Key(~0ull);
  static constexpr Key kSign = Key(kAll ^ kAll >> 1);

  Key flip;

  Key Encode(Key key) const {
    if (kFloatingKeys) key ^= key & kSign ? kAll : kSign;
    return key ^ flip;
  }
  Key Decode(Key code) const {
    code ^= flip;
    if (kFloatingKeys) code ^= code & kSign ? kSign : kAll;
    return code;
  }
  // In either direction the two zeros have these neighbouring codes, and must count as one.
  static Key Rank(Key code) { return kFloatingKeys && code == kSign - 1 ? kSign : code; }
  static uint32_t Digit(Key code, int first_bit) {
    return uint32_t(Rank(code) >> first_bit) % kDigitValues;
  }
};

struct Pairs {
  Key* keys;
  Value* values;
};

struct SortTask : SortConstants {
  KeyOrder order;
  Pairs input, output, spare;

  SortTask(const Arguments& p, Word spare_offset)
      : SortConstants(p.Constants<SortConstants>()),
        order{Key(flip)},
        input{p.Array<Key>(0), p.Array<Value>(1)},
        output{p.Array<Key>(1 + kWithValues), p.Array<Value>(3)},
        spare{p.Workspace<Key>(spare_offset),
              p.Workspace<Value>(spare_offset + AlignSection(count * sizeof(Key)))} {}

  // The pairs move to and fro, so that the last digit leaves them in the output.
  Pairs After(int digit) const { return Either((kDigits - digit) % 2 == 1, output, spare); }
  Pairs Before(int digit) const { return Either(digit == 0, input, After(digit - 1)); }

 private:
  // Pointer by pointer, or the compiler forgets that they are to global memory.
  static Pairs Either(bool first, Pairs a, Pairs b) {
    return {first ? +a.keys : +b.keys, first ? +a.values : +b.values};
  }
};

}  // namespace stfd::algorithms

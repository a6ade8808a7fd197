// reduce and arg_reduce on the host.
#pragma once

#include "daemon/ops/algorithms/kernels/host/fold.cuh"

namespace stfd::algorithms {

constexpr int kStripColumns = 64;

// As Fold, for neighbouring columns at once, which share their cache lines.
static void FoldStrip(const Value* strip, Word pitch, int columns, Word begin, Word end,
                      Partial* totals) {
  if (end - begin > kSerialRun) {
    const Word middle = begin + (end - begin) / 2;
    Partial later[kStripColumns];
    FoldStrip(strip, pitch, columns, begin, middle, totals);
    FoldStrip(strip, pitch, columns, middle, end, later);
    for (int i = 0; i < columns; ++i) totals[i] = Reducer::Merge(totals[i], later[i]);
    return;
  }
  for (int i = 0; i < columns; ++i) totals[i] = Reducer::Start();
  for (Word row = begin; row < end; ++row) {
    for (int i = 0; i < columns; ++i) {
      totals[i] = Reducer::Merge(totals[i], Reducer::Lift(strip[row * pitch + i], row));
    }
  }
}

STFD_ENTRY(stfd_pass0, Arguments) {
  const auto c = p.Constants<ReduceConstants>();
  for (Word first = 0; first < c.outputs; first += c.inner) {
    const Value* slab = p.Array<const Value>(0) + first * c.length;
    if (c.inner == 1) {
      Reducer::Store(p, first,
                     Fold(0, c.length, [&](Word i) { return Reducer::Lift(slab[i], i); }));
      continue;
    }
    for (Word column = 0; column < c.inner; column += kStripColumns) {
      const int columns = c.inner - column < kStripColumns ? c.inner - column : kStripColumns;
      Partial totals[kStripColumns];
      FoldStrip(slab + column, c.inner, columns, 0, c.length, totals);
      for (int i = 0; i < columns; ++i) Reducer::Store(p, first + column + i, totals[i]);
    }
  }
}

}  // namespace stfd::algorithms

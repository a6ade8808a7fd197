// histogram on the host. Needs Value, Count and Bins.
#pragma once

namespace stfd::algorithms {

STFD_ENTRY(stfd_pass0, Arguments) {
  const auto c = p.Constants<HistogramConstants>();
  const Bins bins(p, c.bins);
  const Value* samples = p.Array<const Value>(0);
  Count* counts = p.Array<Count>(Bins::kCountsArgument);
  for (Word bin = 0; bin < c.bins; ++bin) counts[bin] = 0;
  for (Word i = 0; i < c.count; ++i) {
    if (const int bin = bins.Find(samples[i]); bin >= 0) ++counts[bin];
  }
}

}  // namespace stfd::algorithms

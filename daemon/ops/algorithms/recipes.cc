#include "daemon/ops/algorithms/recipes.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "daemon/ir/entries.h"
#include "daemon/ops/algorithms/kernels/contract.h"

namespace stfd::algorithms {
namespace {

static_assert(kBadOffset == static_cast<int>(Violation::Kind::kBadOffset) &&
              kBadColumn == static_cast<int>(Violation::Kind::kBadColumn));

// The numbers that the kernel files give to STFD_PASS.
enum Entry : uint8_t {
  kHostEntry = 0,
  kClearEntry = 0,
  kPartialsEntry = 0,
  kMainEntry = 1,
  kColumnsEntry = 2,
  kDigitStartsEntry = 2,
  kSweepEntry = 3,
  kSmallSortEntry = 4,
};

constexpr Word kBusyBlocks = 4096;        // Enough to keep any GPU busy until nearly the end.
constexpr Word kLoopingBlocks = 1 << 22;  // The most, of a kernel whose blocks loop.

template <typename Constants>
Pass MakePass(Entry entry, Word blocks, int threads, const Constants& constants) {
  Pass pass{.entry = entry};
  pass.shape.grid[0] = static_cast<uint32_t>(blocks);
  pass.shape.block[0] = threads;
  static_assert(sizeof(constants) <= sizeof(pass.constants));
  std::memcpy(pass.constants.data(), &constants, sizeof(constants));
  return pass;
}

template <typename Constants>
Recipe OnHost(const Constants& constants, uint64_t workspace_bytes = 0) {
  return {workspace_bytes, {MakePass(kHostEntry, 1, 1, constants)}};
}

// At least 1, also if `most` is not.
Word AtMost(Word wanted, Word most) { return std::max<Word>(std::min(wanted, most), 1); }

Word PowerOfTwoUpTo(Word wanted, Word most) {
  return static_cast<Word>(std::bit_floor(static_cast<uint64_t>(AtMost(wanted, most))));
}

Pass Clear(Word argument, Word bytes) {
  return MakePass(kClearEntry, AtMost(CeilDivide(bytes, 16 * kBlockThreads), kBusyBlocks),
                  kBlockThreads, ClearConstants{argument, bytes / 4});
}

// For outputs that each take so many loads.
Word TeamWidth(Word loads, Word outputs) {
  const bool fills_block = loads >= (outputs < kBusyBlocks ? 1 : 4) * kBlockThreads;
  return fills_block ? kBlockThreads : PowerOfTwoUpTo(loads / 2, kWarpThreads);
}

// Work that takes few blocks is cut further, as long as each thread keeps some loads.
Word ChunksFor(Word blocks, Word loads_per_thread) {
  return AtMost(kBusyBlocks / blocks, loads_per_thread / 16);
}

Word BlocksFor(Word teams, Word width) { return CeilDivide(teams, kBlockThreads / width); }

template <typename Constants>
Recipe TeamsRecipe(Entry entry, const Constants& c) {
  const Word blocks = std::min(BlocksFor(c.outputs, c.width) * c.chunks, kLoopingBlocks);
  Recipe recipe{.passes = {MakePass(entry, blocks, kBlockThreads, c)}};
  if (c.chunks == 1) return recipe;
  const Word width = TeamWidth(c.chunks, c.outputs);
  recipe.workspace_bytes = c.outputs * c.chunks * kPartialBytes;
  recipe.passes.push_back(MakePass(kPartialsEntry, BlocksFor(c.outputs, width), kBlockThreads,
                                   PartialsConstants{c.outputs, c.chunks, width}));
  return recipe;
}

Recipe ReduceRecipe(const Variant& variant, const Geometry& values, Word outputs, bool on_host) {
  ReduceConstants c{.outputs = outputs, .length = values.Count(), .inner = 1};
  if (const auto axis = variant.routine.axis) {
    c.length = values.shape[*axis];
    for (int later = *axis + 1; later < values.rank; ++later) c.inner *= values.shape[later];
  }
  if (on_host) return OnHost(c);
  Word loads = c.length;
  if (c.inner == 1) {
    loads = c.length * BytesOf(values.type) / 16;
    c.width = TeamWidth(loads, outputs);
  } else {
    // A warp reads along the inner axes, as far as those go.
    const Word neighbours = PowerOfTwoUpTo(2 * c.inner - 1, kWarpThreads);
    c.width = PowerOfTwoUpTo(loads / 8, kBlockThreads / neighbours);
  }
  c.chunks = ChunksFor(BlocksFor(outputs, c.width), loads / c.width);
  return TeamsRecipe(c.inner == 1 ? kMainEntry : kColumnsEntry, c);
}

Recipe SegmentsRecipe(Word outputs, Word entries, Word columns, bool on_host) {
  SegmentsConstants c{.outputs = outputs, .entries = entries, .columns = columns};
  if (on_host) return OnHost(c);
  const Word average = entries / outputs;
  c.width = TeamWidth(average, outputs);
  c.chunks = ChunksFor(BlocksFor(outputs, c.width), average / c.width);
  return TeamsRecipe(kMainEntry, c);
}

// For a kernel whose tiles look back.
template <typename Constants>
Recipe Tiled(const Constants& constants, int threads, int items) {
  const Word tiles = std::max<Word>(CeilDivide(constants.count, threads * items), 1);
  const Pass main = MakePass(kMainEntry, tiles, threads, constants);
  if (tiles == 1) return {.passes = {main}};
  const Word bytes = tiles * kTileStateBytes;
  return {static_cast<uint64_t>(bytes), {Clear(ClearConstants::kWorkspace, bytes), main}};
}

ScanConstants ScanConstantsOf(const Variant& scan, Word count, Word delay_ns) {
  return {count, scan.routine.exclusive, scan.with_initial, delay_ns};
}

Recipe SelectRecipe(Word count, bool on_host) {
  const SelectConstants c{.count = count, .delay_ns = 200};
  return on_host ? OnHost(c) : Tiled(c, kSelectThreads, kSelectItems);
}

Recipe SortRecipe(const Variant& variant, Word count, bool on_host) {
  constexpr Word kSmallSort = 4096;
  constexpr Word kPortionItems = 1 << 28;  // A tile's state has 30 bits for a count.
  const int key_bytes = BytesOf(variant.keys), value_bytes = BytesOf(variant.values);
  const int digits = key_bytes * 8 / kDigitBits;
  const uint64_t sign = InfoOf(variant.keys).min < 0 ? uint64_t{1} << (8 * key_bytes - 1) : 0;
  SortConstants c{.count = count,
                  .flip = static_cast<Word>(variant.routine.descending ? ~sign : sign)};
  const uint64_t spare_bytes =
      digits == 1 ? 0 : AlignSection(count * key_bytes) + count * value_bytes;
  if (on_host) return OnHost(c, spare_bytes);
  if (count <= kSmallSort) {
    return {
        .passes = {MakePass(kSmallSortEntry, BlocksFor(count, kWarpThreads), kBlockThreads, c)}};
  }

  // Portions are of about one size, because each sweep's blocks clear the states of the next.
  const Word tile_items = kSweepThreads * SweepItems(key_bytes, value_bytes);
  const Word portion_tiles = CeilDivide(count, CeilDivide(count, kPortionItems) * tile_items);
  c.portion_items = portion_tiles * tile_items;
  c.state_rows = 1 + portion_tiles;
  const Word state_bytes = c.state_rows * kSortStateRowBytes;
  const Word counting_blocks =
      AtMost(count / (kDigitCountThreads * kDigitCountItems), kBusyBlocks / 2);
  Recipe recipe{kSortStatesOffset + 2 * state_bytes + spare_bytes,
                {Clear(ClearConstants::kWorkspace, kSortStatesOffset + state_bytes),
                 MakePass(kMainEntry, counting_blocks, kDigitCountThreads, c),
                 MakePass(kDigitStartsEntry, digits, kDigitValues, c)}};
  for (c.digit = 0; c.digit < digits; ++c.digit) {
    for (c.portion = 0; c.portion * c.portion_items < count; ++c.portion) {
      const Word items = std::min(c.portion_items, count - c.portion * c.portion_items);
      recipe.passes.push_back(
          MakePass(kSweepEntry, CeilDivide(items, tile_items), kSweepThreads, c));
      c.turn = 1 - c.turn;
    }
  }
  return recipe;
}

Recipe HistogramRecipe(const Variant& variant, std::span<const Geometry> arrays, bool on_host) {
  constexpr Word kSharedBins = 8192;
  const int counts = variant.with_edges ? 2 : 1;
  HistogramConstants c{.count = arrays[0].Count(), .bins = arrays[counts].Count()};
  if (on_host) return OnHost(c);
  if (c.bins <= kSharedBins) c.copies = PowerOfTwoUpTo(kSharedBins / 2 / c.bins, kWarpThreads);
  // A block should count many more samples than it has bins to clear and to hand in.
  const Word slots = c.bins * c.copies;
  const Word blocks = AtMost(c.count / std::max<Word>(4 * slots, 8192), kBusyBlocks);
  static_assert(kMaxItems / kBusyBlocks < int64_t{1} << 31, "a block counts in 32 bits");
  Pass main = MakePass(kMainEntry, blocks, kBlockThreads, c);
  main.shape.shared_bytes = slots * sizeof(uint32_t);
  return {.passes = {Clear(counts, c.bins * BytesOf(variant.result)), main}};
}

}  // namespace

Recipe RecipeOf(const Variant& variant, std::span<const Geometry> arrays,
                uint32_t compute_capability) {
  if (std::ranges::any_of(arrays,
                          [](const Geometry& array) { return array.Count() > kMaxItems; })) {
    return {kImpossibleBytes, {Pass()}};
  }
  const bool on_host = compute_capability == 0;
  const auto count = [&](int parameter) { return arrays[parameter].Count(); };
  switch (variant.routine.kind) {
    case Routine::kReduce:
    case Routine::kArgReduce:
      return ReduceRecipe(variant, arrays[0], count(1), on_host);
    case Routine::kSegmentedReduce:
      return SegmentsRecipe(count(2), count(0), 0, on_host);
    case Routine::kScan:
    case Routine::kScanByKey:
      return on_host ? OnHost(ScanConstantsOf(variant, count(0), 0))
                     : RecipeOf(variant, count(0), TuningOf(variant, compute_capability));
    case Routine::kSort:
      return SortRecipe(variant, count(0), on_host);
    case Routine::kSelect:
      return SelectRecipe(count(0), on_host);
    case Routine::kHistogram:
      return HistogramRecipe(variant, arrays, on_host);
    default:
      return SegmentsRecipe(count(4), count(2), count(3), on_host);
  }
}

Recipe RecipeOf(const Variant& scan, int64_t count, const ScanTuning& tuning) {
  return Tiled(ScanConstantsOf(scan, count, tuning.delay_ns), tuning.threads, tuning.items);
}

}  // namespace stfd::algorithms

// What the kernels and the recipes that launch them agree on. It is part of the daemon and of every
// generated source, so it includes nothing.
#pragma once

namespace stfd::algorithms {

using Word = long long;

constexpr Word CeilDivide(Word a, Word b) { return (a + b - 1) / b; }
constexpr Word AlignSection(Word bytes) { return CeilDivide(bytes, 256) * 256; }

inline constexpr int kWarpThreads = 32;
inline constexpr int kBlockThreads = 256;  // Of every pass that states no other number.

// As Violation::Kind.
inline constexpr int kBadOffset = 3;
inline constexpr int kBadColumn = 4;

// Each struct below is the PassArguments::constants of the passes that name it.

struct ClearConstants {
  static constexpr Word kWorkspace = -1;
  Word argument;  // Or kWorkspace.
  Word words;     // Of 4 bytes.
};

// In a reduction, a team of `width` threads works on one of the `chunks` of one output. Several
// chunks leave partial results in the workspace, by output and then by chunk.
inline constexpr int kPartialBytes = 16;

struct PartialsConstants {
  Word outputs, chunks, width;
};

// The values have the shape (outputs / inner, length, inner).
struct ReduceConstants {
  Word outputs, length, inner, chunks, width;
};

struct SegmentsConstants {
  Word outputs, entries, columns, chunks, width;
};

// Scans and selections have a block for each tile, and its state in the workspace.
inline constexpr int kTileStateBytes = 16;

enum class LoadAlgorithm {
  kVectorized,     // Each thread loads and stores its own items, up to 16 bytes at a time.
  kWarpTranspose,  // A warp loads and stores neighbours, and exchanges them in shared memory.
};

struct ScanConstants {
  Word count, exclusive, with_initial, delay_ns;
};

inline constexpr int kSelectThreads = 384;
inline constexpr int kSelectItems = 16;

struct SelectConstants {
  Word count, delay_ns;
};

inline constexpr int kDigitBits = 8;
inline constexpr int kDigitValues = 1 << kDigitBits;
inline constexpr int kDigitCountThreads = 128;
inline constexpr int kDigitCountItems = 16;
inline constexpr int kSweepThreads = 384;

// `value_bytes` is 0 without values.
constexpr int SweepItems(int key_bytes, int value_bytes) {
  if (key_bytes == 8 || value_bytes == 8) return 14;
  return value_bytes == 0 ? 19 : 17;
}

// A sweep moves one portion of the keys by one digit. The workspace holds, in this order:
//   where the keys start that have each value of each digit;
//   where the next portion's go, twice, for portions in turn;
//   the look-back's states, twice, for sweeps in turn: a row for a counter, and one for each tile;
//   spare keys; and spare values.
// The host has only the last two.
inline constexpr Word kSortCarriesOffset = 8 * kDigitValues * sizeof(Word);
inline constexpr Word kSortStatesOffset = kSortCarriesOffset + 2 * kDigitValues * sizeof(Word);
inline constexpr Word kSortStateRowBytes = kDigitValues * sizeof(int);

struct SortConstants {
  Word count;
  Word flip;  // The bits to invert in a key, for its sign and the direction.
  Word portion_items, state_rows;
  Word digit, portion, turn;
};

struct HistogramConstants {
  Word count, bins;
  Word copies;  // Of each bin in a block's shared memory; or 0, to count straight into the result.
};

}  // namespace stfd::algorithms

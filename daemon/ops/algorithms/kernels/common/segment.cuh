// The entries between two offsets. Needs Offset and kOffsetsArgument.
#pragma once

namespace stfd::algorithms {

struct Segment {
  Word begin = 0;
  Word end = 0;
  bool bad = false;  // Then it is empty, and has been reported.
};

inline Segment SegmentOf(const Arguments& p, Word output, Word entries, bool report) {
  const Offset* offsets = p.Array<const Offset>(kOffsetsArgument);
  const Word begin = offsets[output];
  const Word end = offsets[output + 1];
  const bool begins_inside = begin >= 0 && begin <= entries;
  if (begins_inside && begin <= end && end <= entries) return {begin, end};
  if (report) p.Report(kBadOffset, kOffsetsArgument, output + begins_inside);
  return {.bad = true};
}

}  // namespace stfd::algorithms

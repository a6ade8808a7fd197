#include "daemon/stf/key_words.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/strings/str_cat.h"

namespace stfd {
namespace {

const char* NameOfForm(Form form) {
  constexpr std::array kNames = {"nothing",
                                 "a client's kernel",
                                 "a kernel over contiguous arrays",
                                 "a kernel over strided arrays or a box",
                                 "the end of a reduction",
                                 "a pass of an algorithm",
                                 "a fill",
                                 "a contiguous copy",
                                 "a strided copy",
                                 "an empty node",
                                 "a loop",
                                 "a library call"};
  static_assert(kNames.size() == static_cast<size_t>(Form::kLibrary) + 1);
  return kNames[static_cast<size_t>(form)];
}

const char* NameOfFixedPart(Form form) {
  if (form == Form::kFill) return "another size of element";
  if (form == Form::kCopy) return "another source or destination";
  return form == Form::kLoop ? "a body of another length" : "another cluster size or cooperation";
}

template <typename Here, typename There>
std::string Contrast(const Here& here, const There& there) {
  return absl::StrCat(here, " here, and ", there, " there");
}

std::string DescribeCalls(std::span<const uint64_t> here, std::span<const uint64_t> there) {
  const auto describe = [](std::span<const uint64_t> words) {
    std::array<uint64_t, sizeof(LibraryCall) / sizeof(uint64_t)> copy{};
    std::ranges::copy(words, copy.begin());
    const auto call = std::bit_cast<LibraryCall>(copy);
    return absl::StrCat(NameOf(call.routine), " of ", InfoOf(call.type).name, " with batch ",
                        call.batch, ", m ", call.m, ", n ", call.n, ", k ", call.k);
  };
  if (describe(here) != describe(there)) return Contrast(describe(here), describe(there));
  return absl::StrCat(describe(here), " has other strides, alignments or options");
}

}  // namespace

KeyParts::KeyParts(const PlanKey& key) {
  std::span<const uint64_t> rest = key.words;
  while (!rest.empty()) {
    const uint64_t word = rest.front();
    rest = rest.subspan(1);
    if ((word & kKeyArena) != 0) {
      arena_bytes_[word & 0xff] = (word & ~kKeyArena) >> 8;
      continue;
    }
    for (uint64_t count = word >> 1; count > 0; --count) {
      const auto head = std::bit_cast<KeyNode>(rest.front());
      const size_t code = head.form == Form::kLibrary ? sizeof(LibraryCall) / sizeof(uint64_t)
                          : IsKernel(head.form)       ? sizeof(Digest) / sizeof(uint64_t)
                                                      : 0;
      const std::span<const uint64_t> all = rest.first(1 + code + (head.predecessors + 3) / 4);
      nodes_.push_back({head, all.subspan(1, code), all.subspan(1 + code), all});
      rest = rest.subspan(all.size());
    }
  }
}

uint64_t KeyParts::DistanceTo(const KeyParts& other) const {
  const size_t common = std::min(nodes_.size(), other.nodes_.size());
  uint64_t distance = std::max(nodes_.size(), other.nodes_.size()) - common;
  for (size_t i = 0; i < common; ++i)
    distance += std::ranges::equal(nodes_[i].all, other.nodes_[i].all) ? 0 : 1;
  return distance + (arena_bytes_ == other.arena_bytes_ ? 0 : 1);
}

std::string KeyParts::Describe(const Node& here, const Node& there) {
  const Form form = here.head.form;
  if (form != there.head.form) return Contrast(NameOfForm(form), NameOfForm(there.head.form));
  if (here.head.place != there.head.place)
    return Contrast("on " + DescribePlace(here.head.place), DescribePlace(there.head.place));
  if (!std::ranges::equal(here.code, there.code)) {
    if (form == Form::kLibrary) return DescribeCalls(here.code, there.code);
    return form == Form::kUserKernel
               ? "another kernel, or one of another module"
               : "other code: its source text, or its arguments' names, types or ranks";
  }
  if (here.head.fixed != there.head.fixed) return NameOfFixedPart(form);
  constexpr const char* kCause = "; its arrays overlap others in another way";
  if (here.head.predecessors == there.head.predecessors)
    return absl::StrCat("it waits for other nodes", kCause);
  return absl::StrCat("the nodes that it waits for are ",
                      Contrast(here.head.predecessors, there.head.predecessors), kCause);
}

KeyParts::Difference KeyParts::FirstDifference(const KeyParts& other) const {
  for (uint32_t i = 0; i < std::min(nodes_.size(), other.nodes_.size()); ++i) {
    if (!std::ranges::equal(nodes_[i].all, other.nodes_[i].all))
      return {i, Describe(nodes_[i], other.nodes_[i])};
  }
  if (nodes_.size() != other.nodes_.size())
    return {.text = "the number of nodes is " + Contrast(nodes_.size(), other.nodes_.size())};
  for (Place place = 0; place < kPlaces; ++place) {
    if (arena_bytes_[place] == other.arena_bytes_[place]) continue;
    return {.text =
                absl::StrCat("the bytes for temporaries and copies on ", DescribePlace(place),
                             " are ", Contrast(arena_bytes_[place], other.arena_bytes_[place]))};
  }
  return {.text = "the nodes are cut into other segments"};
}

}  // namespace stfd

#pragma once

#include <array>
#include <cstdint>

#include "absl/hash/hash.h"
#include "daemon/ir/node.h"

namespace stfd {

// What a patch cannot change about a node. The CUDA driver does not notice all such changes.
struct FixedPart {
  uint64_t call_hash = 0;
  std::array<uint32_t, 3> cluster{};
  uint32_t size = 0;  // A fill's element, or a loop's body.
  uint8_t kind = 0;
  Place place = 0;
  Place source = 0;  // Of a copy.
  bool cooperative = false;

  bool operator==(const FixedPart&) const = default;
};

inline FixedPart FixedPartOf(const Node& node) {
  FixedPart part{.kind = static_cast<uint8_t>(node.index())};
  if (const auto* call = std::get_if<KernelNode>(&node)) {
    part.place = call->kernel->place;
    part.cluster = call->shape.cluster;
    part.cooperative = call->shape.cooperative;
  } else if (const auto* copy = std::get_if<CopyNode>(&node)) {
    part.place = copy->to.place;
    part.source = copy->from.place;
  } else if (const auto* fill = std::get_if<FillNode>(&node)) {
    part.place = fill->to.place;
    part.size = fill->element_bytes;
  } else if (const auto* strided = std::get_if<StridedCopyNode>(&node)) {
    part.place = strided->device;
  } else if (const auto* loop = std::get_if<LoopNode>(&node)) {
    part.place = loop->device;
    part.size = loop->body_nodes;
  } else if (const auto* library = std::get_if<LibraryNode>(&node)) {
    part.place = library->call.place;
    part.call_hash = absl::HashOf(library->call);
  }
  return part;
}

}  // namespace stfd

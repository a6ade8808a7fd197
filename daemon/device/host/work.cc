#include "daemon/device/host/work.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "daemon/device/host_algebra.h"
#include "daemon/device/shared_object.h"

namespace stfd::host {
namespace {

// Calls `use` with a zero of the unsigned type that has so many bytes.
void WithElement(uint32_t bytes, const auto& use) {
  if (bytes == 1) use(uint8_t{});
  if (bytes == 2) use(uint16_t{});
  if (bytes == 4) use(uint32_t{});
  if (bytes == 8) use(uint64_t{});
}

template <typename T>
void CopyAxes(const StridedCopyNode& node, size_t axis, const T* from, T* to) {
  const int64_t from_stride = node.from_strides[axis];
  const int64_t to_stride = node.to_strides[axis];
  const int64_t extent = node.shape[axis];
  if (axis + 1 == node.rank) {
    for (int64_t i = 0; i < extent; ++i) to[i * to_stride] = from[i * from_stride];
    return;
  }
  for (int64_t i = 0; i < extent; ++i) {
    CopyAxes(node, axis + 1, from + i * from_stride, to + i * to_stride);
  }
}

struct Executor {
  void operator()(const KernelNode& node) const { CallOnThisThread(node); }
  void operator()(const CopyNode& node) const {
    std::memcpy(PointerTo(node.to.address), PointerTo(node.from.address), node.bytes);
  }
  void operator()(const FillNode& node) const {
    WithElement(node.element_bytes, [&]<typename T>(T /*zero*/) {
      std::fill_n(PointerTo<T>(node.to.address), node.count, static_cast<T>(node.value));
    });
  }
  void operator()(const StridedCopyNode& node) const {
    WithElement(node.element_bytes, [&]<typename T>(T /*zero*/) {
      CopyAxes(node, 0, PointerTo<T>(node.from), PointerTo<T>(node.to));
    });
  }
  void operator()(const EmptyNode& /*node*/) const {}
  void operator()(const LoopNode& /*node*/) const {}
  void operator()(const LibraryNode& node) const { CallOnThisThread(node); }
};

// As on a GPU, down to how seldom it looks at the cancel word.
bool GoesOn(const LoopNode& loop, uint64_t rounds) {
  constexpr uint64_t kRoundsPerCancelCheck = 256;
  *PointerTo<uint64_t>(loop.counter) = rounds;
  bool holds = true;
  WithElement(loop.condition_bytes,
              [&]<typename T>(T zero) { holds = *PointerTo<T>(loop.condition) != zero; });
  if (holds && rounds < loop.max_rounds &&
      (rounds % kRoundsPerCancelCheck != 1 ||
       std::atomic_ref(*PointerTo<uint64_t>(loop.cancel)).load() == 0)) {
    return true;
  }
  LoopTally& tally = *PointerTo<LoopTally>(loop.tally);
  tally.rounds += rounds;
  if (holds && loop.condition_bytes != 0 && rounds == loop.max_rounds) tally.reached_bound = 1;
  return false;
}

}  // namespace

void Execute(const Node& node) { std::visit(Executor(), node); }

bool EnterLoop(const LoopNode& loop) { return GoesOn(loop, 0); }

bool EndRound(const LoopNode& loop) { return GoesOn(loop, *PointerTo<uint64_t>(loop.counter) + 1); }

}  // namespace stfd::host

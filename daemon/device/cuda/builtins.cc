#include "daemon/device/cuda/builtins.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

#include "daemon/base/errors.h"
#include "daemon/device/cuda/builtin_arguments.h"
#include "daemon/device/cuda/module.h"

namespace stfd::cuda {

std::string_view BuiltinsImage();  // The build generates it.

namespace {

static_assert(StridedCopyArguments::kMaxRank == limits::kRank);

absl::StatusOr<const Kernel*> Find(const Module& module, std::string_view name) {
  const auto found = std::ranges::find(module.kernels(), name, &Kernel::name);
  if (found == module.kernels().end()) return Fail(ErrorKind::kInternal, name, " is missing");
  return &*found;
}

template <typename Arguments>
KernelNode Call(const Kernel* kernel, const Arguments& arguments, const LaunchShape& shape = {}) {
  static_assert(sizeof(Arguments) % sizeof(uint64_t) == 0);
  KernelNode node{kernel, shape};
  node.arguments.resize(sizeof(Arguments) / sizeof(uint64_t));
  std::memcpy(node.arguments.data(), &arguments, sizeof(Arguments));
  return node;
}

KernelNode CallCopy(const Kernel* kernel, const StridedCopyArguments& arguments) {
  constexpr uint32_t kBlock = 256;
  constexpr uint64_t kMaxBlocks = 1 << 16;
  const uint64_t blocks = std::min((arguments.count + kBlock - 1) / kBlock, kMaxBlocks);
  return Call(kernel, arguments,
              {.grid = {static_cast<uint32_t>(blocks), 1, 1}, .block = {kBlock, 1, 1}});
}

// In the widest elements that the alignment allows.
StridedCopyArguments Contiguous(uint64_t from, uint64_t to, uint64_t bytes) {
  const uint32_t width = 1U << std::countr_zero(from | to | bytes | sizeof(uint64_t));
  return {.from = reinterpret_cast<const char*>(from),
          .to = reinterpret_cast<char*>(to),
          .count = bytes / width,
          .rank = 1,
          .element_bytes = width,
          .axes = {{bytes / width, width, width}}};
}

LoopArguments ArgumentsOf(const LoopNode& loop, CUgraphConditionalHandle handle) {
  auto* tally = reinterpret_cast<LoopTally*>(loop.tally);
  return {.handle = handle,
          .condition = reinterpret_cast<const void*>(loop.condition),
          .condition_bytes = loop.condition_bytes,
          .max_rounds = loop.max_rounds,
          .counter = reinterpret_cast<uint64_t*>(loop.counter),
          .rounds = &tally->rounds,
          .reached_bound = &tally->reached_bound,
          .cancel = reinterpret_cast<const uint64_t*>(loop.cancel)};
}

}  // namespace

absl::StatusOr<Builtins> Builtins::Load(Context context) {
  const std::string image(BuiltinsImage());
  Builtins result;
  ASSIGN_OR_RETURN(result.module_, cuda::Load(context, Digest::Of(image), image));
  ASSIGN_OR_RETURN(result.enter_loop_, Find(*result.module_, "stfd_enter_loop"));
  ASSIGN_OR_RETURN(result.end_round_, Find(*result.module_, "stfd_end_round"));
  ASSIGN_OR_RETURN(result.strided_copy_, Find(*result.module_, "stfd_strided_copy"));
  return result;
}

KernelNode Builtins::EnterLoop(const LoopNode& loop, CUgraphConditionalHandle handle) const {
  return Call(enter_loop_, ArgumentsOf(loop, handle));
}

KernelNode Builtins::EndRound(const LoopNode& loop, CUgraphConditionalHandle handle) const {
  return Call(end_round_, ArgumentsOf(loop, handle));
}

KernelNode Builtins::StridedCopy(const StridedCopyNode& copy) const {
  StridedCopyArguments arguments{.from = reinterpret_cast<const char*>(copy.from),
                                 .to = reinterpret_cast<char*>(copy.to),
                                 .count = 1,
                                 .rank = copy.rank,
                                 .element_bytes = copy.element_bytes};
  for (uint32_t axis = 0; axis < copy.rank; ++axis) {
    arguments.count *= copy.shape[axis];
    arguments.axes[copy.rank - 1 - axis] = {static_cast<uint64_t>(copy.shape[axis]),
                                            copy.from_strides[axis] * copy.element_bytes,
                                            copy.to_strides[axis] * copy.element_bytes};
  }
  return CallCopy(strided_copy_, arguments);
}

KernelNode Builtins::Copy(const CopyNode& copy) const {
  return CallCopy(strided_copy_, Contiguous(copy.from.address, copy.to.address, copy.bytes));
}

KernelNode Builtins::Fill(const FillNode& fill) const {
  StridedCopyArguments arguments = Contiguous(0, fill.to.address, fill.count * fill.element_bytes);
  const uint32_t bits = 8 * fill.element_bytes;
  const uint64_t element = fill.value & (~0U >> (32 - bits));
  for (uint32_t shift = 0; shift < 64; shift += bits) arguments.value |= element << shift;
  return CallCopy(strided_copy_, arguments);
}

}  // namespace stfd::cuda

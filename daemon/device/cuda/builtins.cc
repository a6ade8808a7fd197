#include "daemon/device/cuda/builtins.h"

#include <algorithm>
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
  constexpr uint32_t kBlock = 256;
  constexpr uint64_t kMaxBlocks = 1 << 16;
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
  const uint64_t blocks = std::min((arguments.count + kBlock - 1) / kBlock, kMaxBlocks);
  return Call(strided_copy_, arguments,
              {.grid = {static_cast<uint32_t>(blocks), 1, 1}, .block = {kBlock, 1, 1}});
}

}  // namespace stfd::cuda

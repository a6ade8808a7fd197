#include "daemon/device/cuda/builtins.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <string_view>

#include "daemon/base/errors.h"
#include "daemon/device/cuda/builtin_arguments.h"
#include "daemon/device/cuda/matrix_arguments.h"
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

// For a kernel whose threads loop over so many elements.
LaunchShape ShapeFor(uint64_t count) {
  constexpr uint32_t kBlock = 256;
  constexpr uint64_t kMaxBlocks = 1 << 16;
  const uint64_t blocks = std::min((count + kBlock - 1) / kBlock, kMaxBlocks);
  return {.grid = {static_cast<uint32_t>(blocks), 1, 1}, .block = {kBlock, 1, 1}};
}

KernelNode CallCopy(const Kernel* kernel, const StridedCopyArguments& arguments) {
  return Call(kernel, arguments, ShapeFor(arguments.count));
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

FloatKind FloatKindOf(DataType type) {
  if (type == DataType::kFloat16) return FloatKind::kFloat16;
  if (type == DataType::kBfloat16) return FloatKind::kBfloat16;
  return type == DataType::kFloat32 ? FloatKind::kFloat32 : FloatKind::kFloat64;
}

StridedMatrix Strided(const Matrix& matrix) {
  return {matrix.count() == 0 ? nullptr : matrix.data<void>(), matrix.row_stride(),
          matrix.column_stride(), matrix.layout.batch_stride};
}

// With its rows and its columns in the opposite order.
StridedMatrix Reversed(const Matrix& matrix) {
  return {matrix.Block(matrix.rows - 1, matrix.columns - 1, 1, 1).data<void>(),
          -matrix.row_stride(), -matrix.column_stride()};
}

}  // namespace

absl::StatusOr<Builtins> Builtins::Load(Context context) {
  const std::string image(BuiltinsImage());
  Builtins result;
  ASSIGN_OR_RETURN(result.module_, cuda::Load(context, Digest::Of(image), image));
  ASSIGN_OR_RETURN(result.enter_loop_, Find(*result.module_, "stfd_enter_loop"));
  ASSIGN_OR_RETURN(result.end_round_, Find(*result.module_, "stfd_end_round"));
  ASSIGN_OR_RETURN(result.end_inner_round_, Find(*result.module_, "stfd_end_inner_round"));
  ASSIGN_OR_RETURN(result.strided_copy_, Find(*result.module_, "stfd_strided_copy"));
  ASSIGN_OR_RETURN(result.beacon_, Find(*result.module_, "stfd_beacon"));
  ASSIGN_OR_RETURN(result.product_, Find(*result.module_, "stfd_product"));
  ASSIGN_OR_RETURN(result.transpose_, Find(*result.module_, "stfd_transpose"));
  ASSIGN_OR_RETURN(result.check_factor_, Find(*result.module_, "stfd_check_factor"));
  constexpr int kHopper = 90;
  if (context.ComputeCapability() == kHopper) {
    ASSIGN_OR_RETURN(result.substitute_, Find(*result.module_, "stfd_substitute"));
  }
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

KernelNode Builtins::Beacon(const BeaconArguments& beacon) const { return Call(beacon_, beacon); }

KernelNode Builtins::Fill(const FillNode& fill) const {
  StridedCopyArguments arguments = Contiguous(0, fill.to.address, fill.count * fill.element_bytes);
  const uint32_t bits = 8 * fill.element_bytes;
  const uint64_t element = fill.value & (~0U >> (32 - bits));
  for (uint32_t shift = 0; shift < 64; shift += bits) arguments.value |= element << shift;
  return CallCopy(strided_copy_, arguments);
}

KernelNode Builtins::Fill(const CUDA_MEMSET_NODE_PARAMS& fill) const {
  return CallCopy(strided_copy_, {.value = fill.value,
                                  .to = reinterpret_cast<char*>(fill.dst),
                                  .count = fill.width * fill.height,
                                  .rank = 2,
                                  .element_bytes = fill.elementSize,
                                  .axes = {{fill.width, 0, fill.elementSize},
                                           {fill.height, 0, static_cast<int64_t>(fill.pitch)}}});
}

KernelNode Builtins::Copy(const CUDA_MEMCPY3D& copy) const {
  const auto from_pitch = static_cast<int64_t>(copy.srcPitch);
  const auto to_pitch = static_cast<int64_t>(copy.dstPitch);
  const uint64_t from = copy.srcDevice + copy.srcY * from_pitch + copy.srcXInBytes;
  const uint64_t to = copy.dstDevice + copy.dstY * to_pitch + copy.dstXInBytes;
  return CallCopy(strided_copy_,
                  {.from = reinterpret_cast<const char*>(from),
                   .to = reinterpret_cast<char*>(to),
                   .count = copy.WidthInBytes * copy.Height,
                   .rank = 2,
                   .element_bytes = 1,
                   .axes = {{copy.WidthInBytes, 1, 1}, {copy.Height, from_pitch, to_pitch}}});
}

KernelNode Builtins::Nothing() const { return Call(strided_copy_, StridedCopyArguments{}); }

KernelNode Builtins::Product(const MatrixProblem& problem) const {
  const ProductArguments arguments{.a = Strided(problem.a),
                                   .b = Strided(problem.b),
                                   .c = Strided(problem.c),
                                   .bias = Strided(problem.bias),
                                   .alpha = problem.alpha,
                                   .beta = problem.beta,
                                   .count = problem.c.count() * problem.batch,
                                   .rows = static_cast<uint32_t>(problem.c.rows),
                                   .columns = static_cast<uint32_t>(problem.c.columns),
                                   .terms = static_cast<uint32_t>(problem.a.columns),
                                   .factor_kind = FloatKindOf(problem.a.type),
                                   .result_kind = FloatKindOf(problem.c.type),
                                   .relu = problem.activation == Activation::kRelu,
                                   .gelu = problem.activation == Activation::kGelu};
  return Call(product_, arguments, ShapeFor(arguments.count));
}

KernelNode Builtins::Transpose(const Matrix& square) const {
  const auto order = static_cast<uint32_t>(square.rows);
  const uint32_t tiles = (order + TransposeArguments::kTile - 1) / TransposeArguments::kTile;
  return Call(transpose_,
              TransposeArguments{square.data<void>(), square.layout.leading, order,
                                 InfoOf(square.type).bytes},
              {.grid = {tiles, tiles, 1}, .block = {TransposeArguments::kThreads, 1, 1}});
}

KernelNode Builtins::CheckFactor(const Matrix& block, int64_t rows_before, uint64_t info,
                                 uint64_t violation) const {
  constexpr uint32_t kThreads = 512;
  constexpr Violation kFailure{.kind = Violation::Kind::kNotPositiveDefinite};
  return Call(
      check_factor_,
      FactorCheckArguments{.diagonal = block.data<void>(),
                           .stride = block.row_stride() + block.column_stride(),
                           .info = reinterpret_cast<const int32_t*>(info),
                           .violation = reinterpret_cast<uint64_t*>(violation),
                           .violation_head = std::bit_cast<std::array<uint64_t, 2>>(kFailure)[0],
                           .rows_before = rows_before,
                           .order = static_cast<uint32_t>(block.rows),
                           .element_bytes = InfoOf(block.type).bytes},
      {.block = {kThreads, 1, 1}});
}

// An upper triangle is a lower one backwards.
KernelNode Builtins::Substitute(const MatrixProblem& problem) const {
  const auto arrange = problem.upper ? Reversed : Strided;
  const uint32_t blocks = (problem.c.columns - 1) / SubstitutionArguments::kColumnsPerBlock + 1;
  return Call(substitute_,
              SubstitutionArguments{arrange(problem.a), arrange(problem.c), problem.alpha,
                                    problem.c.rows, problem.c.columns, problem.unit_diagonal},
              {.grid = {blocks, 1, 1}, .block = {SubstitutionArguments::kMaxOrder, 1, 1}});
}

}  // namespace stfd::cuda

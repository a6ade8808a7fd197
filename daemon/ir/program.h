// A validated graph: what a GraphDef becomes. It knows no buffers, values or device.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/base/digest.h"
#include "daemon/ir/routine.h"
#include "daemon/ir/types.h"

namespace stfd {

// A constant, a size slot, or (in the shape of a data slot) anything.
struct Size {
  enum class Kind : uint8_t { kAny, kConstant, kSlot };
  Kind kind = Kind::kAny;
  int64_t value = 0;  // The constant, or the slot's index.
};

enum class SlotKind : uint8_t { kData, kScalar, kSize };

// How a size slot gets its value. The operators are numbered as stfd.v1.Operator.
enum class Formula : uint8_t {
  kBound,
  kAdd,
  kSubtract,
  kMultiply,
  kFloorDivide,
  kCeilDivide,
  kMin,
  kMax,
  kSame,
  kExtent,  // Its two sizes are the constants (data slot, axis).
  kStride,
};

// Where the bytes of a data slot come from. A token is a temporary of one byte that gets no room.
enum class Storage : uint8_t { kBound, kTemporary, kToken };

struct Slot {
  SlotKind kind = SlotKind::kData;
  Storage storage = Storage::kBound;
  DataType type = DataType::kNone;  // kNone for a struct.
  Formula formula = Formula::kBound;
  Access use = Access::kNone;  // Of a data slot, by all tasks together.
  uint8_t rank = 0;
  uint16_t bytes = 0;  // Of an element, a scalar or a size.
  // Its place among a launch's views, scalar words or sizes.
  uint32_t at = 0;
  // Into Program::sizes: the shape, or the formula's two operands.
  uint32_t first_size = 0;
};

enum class OpKind : uint8_t {
  kMap,
  kParallelFor,
  kKernel,
  kCopy,
  kFill,
  kRepeat,
  kWhile,
  kAlgorithm,      // A Routine that becomes generated kernels.
  kLinearAlgebra,  // A Routine that becomes a LibraryNode.
  kAbsent,         // Of a task that has been fused into another, or pruned.
};

struct Parameter {
  std::string name;
  Access access = Access::kNone;
  bool strided = false;
  bool by_value = false;
  Reduction reduction = Reduction::kNone;  // It accumulates if `access` also reads.

  bool Reduces() const { return reduction != Reduction::kNone; }
};

struct Operation {
  static constexpr uint32_t kUnused = std::numeric_limits<uint32_t>::max();
  // Where a kernel's sizes are.
  static constexpr size_t kGrid = 0, kBlock = 3, kSharedBytes = 6;

  OpKind kind = OpKind::kMap;
  uint32_t first_task = kUnused;  // Its arguments give the parameters their types.
  std::vector<Parameter> parameters;
  std::string source;
  // A kernel's grid, block and shared bytes; a box as (begin, end) pairs; or a loop's rounds.
  std::vector<Size> sizes;

  Digest module;
  std::string kernel;
  std::array<uint32_t, 3> cluster{};  // Zeros for none.
  bool cooperative = false;

  std::vector<std::string> places;  // UUIDs, or empty strings for the host.
  bool cyclic = false;
  bool check_bounds = false;

  // Of a library task. `source` is its operator or predicate.
  RoutineOptions routine;
  std::string equal_source;
  // Of a map that fusion has made. In a batch, `parameters` has those of each member in turn.
  uint8_t elements_at_once = 0;
  uint16_t batch_members = 0;

  bool IsLoop() const { return kind == OpKind::kRepeat || kind == OpKind::kWhile; }
  bool HasSource() const { return kind == OpKind::kMap || kind == OpKind::kParallelFor; }
  bool IsLibrary() const { return routine.kind != Routine::kNone; }
  // Whether we compile a module for it.
  bool IsGenerated() const {
    return HasSource() || kind == OpKind::kFill || kind == OpKind::kAlgorithm;
  }
  bool HasClientCode() const { return HasSource() || !source.empty() || !equal_source.empty(); }
  // One past the last if it has none of that name.
  size_t IndexOf(std::string_view parameter) const;
  bool Has(std::string_view parameter) const { return IndexOf(parameter) < parameters.size(); }
  bool IsSplit() const { return places.size() > 1; }
  bool Reduces() const;
  bool RunsOnHost() const;
  bool RunsOnDevice() const;
  // Whether it can leave a Violation.
  bool Reports() const;
  // See Program::plain.
  bool IsPlain() const;
  // How many a thread of a flat kernel takes, which decides the order of a reduction.
  uint32_t ElementsAtOnce() const;
};

struct TokenUse {
  uint32_t slot = 0;
  Access access = Access::kNone;
};

struct Task {
  uint32_t operation = 0;
  uint32_t first_argument = 0;  // Into Program::arguments.
  uint32_t body = 0;            // How many of the following tasks a loop runs.
  uint32_t first_token = 0;     // Into Program::tokens.
  uint32_t tokens = 0;
};

struct Program {
  std::vector<Slot> slots;
  std::vector<Size> sizes;
  std::vector<Operation> operations;
  std::vector<Task> tasks;
  std::vector<uint32_t> arguments;  // Slot indices.
  std::vector<TokenUse> tokens;
  std::vector<uint32_t> loops;  // Task indices.
  absl::flat_hash_map<std::string, uint32_t> slot_by_name;
  uint64_t device_quota_bytes = 0;  // 0 for the daemon's.
  // Whether each task can be one node on the memory that is bound: it has no temporary, token,
  // reduction, place, loop, check or library task.
  bool plain = true;

  std::vector<uint32_t> data_slots;    // Slot indices, by Slot::at.
  std::vector<uint32_t> size_slots;    // Slot indices, by Slot::at.
  std::vector<uint32_t> scalar_slots;  // A slot's index for each 8-byte word of its value.

  std::span<const uint32_t> ArgumentsOf(const Task& task) const {
    return {arguments.data() + task.first_argument, operations[task.operation].parameters.size()};
  }
  std::span<const TokenUse> TokensOf(const Task& task) const {
    return {tokens.data() + task.first_token, task.tokens};
  }
  const Operation& OperationOf(uint32_t task) const { return operations[tasks[task].operation]; }
  // What the first task of the operation passes. Other tasks pass the same kind, type and rank.
  const Slot& ParameterSlot(const Operation& operation, size_t index) const {
    return slots[arguments[tasks[operation.first_task].first_argument + index]];
  }
  std::span<const Size> ShapeOf(const Slot& slot) const {
    return {sizes.data() + slot.first_size, slot.rank};
  }

  // For messages only: it searches for the name.
  std::string DescribeSlot(uint32_t slot) const;
};

// The parameter whose shape is that of a map, copy or fill: the first that is written, or else the
// first of the highest rank. One past the last if it has no array that is not reduced.
size_t LeadingParameter(const Program& program, const Operation& operation);

// For messages: `argument "x"`, or `argument 2` if it has no name.
std::string DescribeParameter(const Operation& operation, size_t index);

}  // namespace stfd

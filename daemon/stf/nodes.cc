#include "daemon/stf/nodes.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/hash/hash.h"
#include "daemon/ir/bindings.h"
#include "daemon/ir/entries.h"
#include "daemon/stf/copies.h"
#include "daemon/stf/matrices.h"

namespace stfd {
namespace {

// Of any type but a 16-bit float.
double AsDouble(uint64_t word, DataType type) {
  if (type == DataType::kFloat64) return std::bit_cast<double>(word);
  if (type == DataType::kFloat32) return std::bit_cast<float>(static_cast<uint32_t>(word));
  const int unused = 64 - 8 * InfoOf(type).bytes;
  return InfoOf(type).min < 0 ? static_cast<double>(static_cast<int64_t>(word << unused) >> unused)
                              : static_cast<double>(word << unused >> unused);
}

class NodeMaker {
 public:
  NodeMaker(const NodeSource& source, const Step& step)
      : source_(source),
        program_(source.program),
        step_(step),
        operation_(program_.OperationOf(step.task)),
        arguments_(program_.ArgumentsOf(program_.tasks[step.task])) {}

  KernelNode UserKernel(std::span<const uint64_t> values) const {
    const Kernel& kernel = *program_.KernelOf(source_.plan, step_);
    KernelNode node{.kernel = &kernel, .shape = ShapeOf(program_, source_.frame, operation_)};
    if (arguments_.empty()) return node;
    const Kernel::Parameter& last = kernel.parameters.back();
    node.arguments.resize(WordsFor(last.offset + last.bytes));
    auto* bytes = reinterpret_cast<std::byte*>(node.arguments.data());
    for (size_t i = 0, array = 0, value = 0; i < arguments_.size(); ++i) {
      const Parameter& parameter = operation_.parameters[i];
      uint64_t word = 0;
      if (parameter.access != Access::kNone) word = ArrayAt(i, array++).location.address;
      if (parameter.by_value) word = value < values.size() ? values[value++] : 0;
      std::memcpy(bytes + kernel.parameters[i].offset,
                  parameter.access == Access::kNone ? NumberAt(i) : &word,
                  kernel.parameters[i].bytes);
    }
    return node;
  }

  // The layout of its words is in daemon/ir/entries.h.
  KernelNode Generated() const {
    const bool indexed = step_.form == Form::kIndexedKernel;
    const bool boxed = operation_.kind == OpKind::kParallelFor;
    KernelNode node{.kernel = program_.KernelOf(source_.plan, step_), .arguments = {0}};
    auto& words = node.arguments;
    const auto append = [&](const Extents& values, int rank) {
      words.insert(words.end(), values.begin(), values.begin() + rank);
    };
    const Geometry space = boxed ? AppendBox(node) : LeadingGeometry();
    if (indexed) append(space.shape, space.rank);
    for (size_t i = 0, arrays = 0; i < arguments_.size(); ++i) {
      if (operation_.parameters[i].access == Access::kNone) {
        words.push_back(*NumberAt(i));
        continue;
      }
      const Array array = ArrayAt(i, arrays++);
      words.push_back(array.location.address);
      // The source sees the shape of the whole array, also in a piece.
      const Geometry& whole = source_.frame.ViewOf(program_, arguments_[i]).geometry;
      if (boxed) append(whole.shape, whole.rank);
      if (indexed) append(array.geometry.strides, whole.rank);
    }
    const uint64_t count = words[0] = space.Count();
    const bool reduces = operation_.Reduces();
    node.shape.block[0] = reduces ? kGeneratedBlock : std::min<uint64_t>(count, kGeneratedBlock);
    node.shape.grid[0] = GeneratedBlocks(count, !indexed, reduces);
    return node;
  }

  KernelNode Batch() const {
    const size_t members = operation_.batch_members;
    const size_t each = arguments_.size() / members;
    KernelNode node{.kernel = program_.KernelOf(source_.plan, step_), .arguments = {members}};
    auto& words = node.arguments;
    words.resize(1 + std::bit_ceil(members) * (1 + each));
    uint64_t most = 0;
    for (size_t i = 0, arrays = 0; i < arguments_.size(); ++i) {
      uint64_t& count = words[1 + i / each * (1 + each)];
      uint64_t& word = words[2 + i / each + i];
      if (operation_.parameters[i].access == Access::kNone) {
        word = *NumberAt(i);
        continue;
      }
      const Array array = ArrayAt(i, arrays++);
      word = array.location.address;
      count = std::max<uint64_t>(count, array.geometry.Count());
      most = std::max(most, count);
    }
    node.shape.block[0] = std::min<uint64_t>(most, kGeneratedBlock);
    node.shape.grid = {GeneratedBlocks(most, true, false), static_cast<uint32_t>(members), 1};
    return node;
  }

  KernelNode Combine() const {
    constexpr uint32_t kWarp = 32;  // One needs no barrier.
    const Array partials = ArrayAt(0, 0);
    return {.kernel = program_.KernelOf(source_.plan, step_),
            .shape = {.block = {partials.geometry.Count() <= 4 * kWarp ? kWarp : kGeneratedBlock, 1,
                                1}},
            .arguments = {step_.detail, static_cast<uint64_t>(partials.geometry.Count()),
                          partials.location.address, ArrayAt(0, 1).location.address,
                          step_.accumulate ? 1U : 0U}};
  }

  KernelNode AlgorithmPass(std::span<const uint64_t> values) const {
    const auto& [pass, check] = source_.plan.passes[step_.detail];
    const LibraryWords given = WordsOfLibraryTask(values);
    const auto words = std::bit_cast<std::array<uint64_t, sizeof(PassArguments) / 8>>(
        PassArguments{given.workspace, ViolationOf(check), given.arguments, pass.constants});
    return {program_.KernelOf(source_.plan, step_), pass.shape, {words.begin(), words.end()}};
  }

  LibraryNode Call(std::span<const uint64_t> values) const {
    const Plan::CallDetail& detail = source_.plan.calls[step_.detail];
    const MatrixRoles roles = RolesOf(program_, operation_);
    const LibraryWords given = WordsOfLibraryTask(values);
    const auto& words = given.arguments;  // The one past the last parameter is 0.
    return {.call = detail.call,
            .a = words[roles.a],
            .b = words[roles.b],
            .c = words[roles.c],
            .bias = words[roles.bias],
            .workspace = given.workspace,
            .violation = ViolationOf(detail.check),
            .allocations = given.allocations,
            .alpha = words[operation_.IndexOf("alpha")],
            .beta = words[operation_.IndexOf("beta")]};
  }

  FillNode Fill() const {
    const Array to = ArrayAt(0, 0);
    const uint32_t bytes = InfoOf(to.geometry.type).bytes;
    uint32_t value = 0;  // Only the element's bytes: a negative size is sign-extended beyond them.
    std::memcpy(&value, NumberAt(1), bytes);
    return {to.location, static_cast<uint64_t>(to.geometry.Count()), value, bytes};
  }

  CopyNode Copy() const {
    const Array from = ArrayAt(0, 0);
    return {from.location, ArrayAt(1, 1).location,
            static_cast<uint64_t>(from.geometry.Count()) * InfoOf(from.geometry.type).bytes};
  }

  StridedCopyNode StridedCopy() const {
    const Array source = ArrayAt(0, 0);
    const Array target = ArrayAt(1, 1);
    Operand from{.geometry = source.geometry};
    Operand to{.geometry = target.geometry};
    SimplifyCopy(from, to);
    return {.from = source.location.address + from.offset_bytes,
            .to = target.location.address + to.offset_bytes,
            .shape = from.geometry.shape,
            .from_strides = from.geometry.strides,
            .to_strides = to.geometry.strides,
            .rank = from.geometry.rank,
            .element_bytes = InfoOf(from.geometry.type).bytes,
            .device = step_.place};
  }

  LoopNode Loop() const {
    const Plan::Loop& loop = source_.plan.loops[step_.detail];
    const uint64_t status = source_.arenas[kHost].address;
    LoopNode node{
        .body_nodes = loop.body_nodes,
        .device = step_.place,
        .max_rounds = static_cast<uint64_t>(source_.frame.ValueOf(program_, operation_.sizes[0])),
        .counter = source_.arenas[step_.place].address + loop.counter_offset,
        .tally = status + Plan::TallyOffset(step_.detail),
        .cancel = status};
    if (loop.condition) {
      node.condition_bytes = InfoOf(loop.condition->geometry.type).bytes;
      node.condition = source_.Locate(*loop.condition).address;
    }
    return node;
  }

 private:
  struct Array {
    Location location;
    const Geometry& geometry;
  };

  // By its place among the task's arguments, and among the step's operands.
  Array ArrayAt(size_t argument, size_t operand) const {
    if (step_.first_operand == Step::kNone) {
      const View& view = source_.frame.ViewOf(program_, arguments_[argument]);
      return {{view.address, view.allocation, view.home}, view.geometry};
    }
    const Operand& given = source_.plan.operands[step_.first_operand + operand];
    return {source_.Locate(given), given.geometry};
  }

  struct LibraryWords {
    decltype(PassArguments::arguments) arguments{};
    uint64_t workspace = 0;
    uint64_t allocations = 0;
  };

  LibraryWords WordsOfLibraryTask(std::span<const uint64_t> values) const {
    LibraryWords words;
    const auto address_of = [&](size_t operand) -> uint64_t {
      const Array array = ArrayAt(0, operand);
      if (array.geometry.Empty()) return 0;
      words.allocations = absl::HashOf(words.allocations, array.location.allocation);
      return array.location.address;
    };
    size_t arrays = 0;
    for (size_t i = 0, value = 0; i < arguments_.size(); ++i) {
      const Parameter& parameter = operation_.parameters[i];
      uint64_t& word = words.arguments[i];
      word = parameter.access == Access::kNone ? *NumberAt(i) : address_of(arrays++);
      if (parameter.by_value) word = value < values.size() ? values[value++] : 0;
      if (parameter.name == "alpha" || parameter.name == "beta")
        word = std::bit_cast<uint64_t>(AsDouble(word, program_.slots[arguments_[i]].type));
    }
    words.workspace = address_of(arrays);
    return words;
  }

  uint64_t ViolationOf(uint32_t check) const {
    if (check == Step::kNone) return 0;
    return source_.arenas[kHost].address + source_.plan.ViolationOffset(check);
  }

  // Narrow values come first in their word.
  const uint64_t* NumberAt(size_t argument) const {
    const Slot& slot = program_.slots[arguments_[argument]];
    if (slot.kind == SlotKind::kScalar) return &source_.scalars[slot.at];
    return reinterpret_cast<const uint64_t*>(&source_.frame.sizes[slot.at]);
  }

  const Geometry& LeadingGeometry() const {
    const size_t lead = LeadingParameter(program_, operation_);
    const auto arrays = std::ranges::count_if(
        std::span(operation_.parameters).first(lead),
        [](const Parameter& parameter) { return parameter.access != Access::kNone; });
    return ArrayAt(lead, arrays).geometry;
  }

  // Returns its extents.
  Geometry AppendBox(KernelNode& node) const {
    Geometry box = BoxOf(program_, source_.frame, operation_);
    Rows rows{source_.frame.ValueOf(program_, operation_.sizes[0]), 1, box.shape[0]};
    const uint64_t violation = ViolationOf(step_.detail);
    if (step_.detail != Step::kNone) {
      rows = source_.plan.checks[step_.detail].rows.value_or(rows);
    }
    box.shape[0] = rows.count;
    node.arguments.insert(node.arguments.end(), {static_cast<uint64_t>(rows.step), violation,
                                                 static_cast<uint64_t>(rows.first)});
    for (size_t i = 2; i < operation_.sizes.size(); i += 2) {
      node.arguments.push_back(source_.frame.ValueOf(program_, operation_.sizes[i]));
    }
    return box;
  }

  const NodeSource& source_;
  const LinkedProgram& program_;
  const Step& step_;
  const Operation& operation_;
  std::span<const uint32_t> arguments_;
};

}  // namespace

Location NodeSource::Locate(const Operand& operand) const {
  Location location{.place = operand.place};
  if (operand.view == Operand::kArena) {
    location.address = arenas[operand.place].address;
    location.allocation = arenas[operand.place].allocation;
  } else {
    location.address = frame.views[operand.view].address;
    location.allocation = frame.views[operand.view].allocation;
  }
  location.address += operand.offset_bytes;
  return location;
}

Node MakeNode(const NodeSource& source, const Step& step, std::span<const uint64_t> values) {
  const NodeMaker maker(source, step);
  switch (step.form) {
    case Form::kUserKernel:
      return maker.UserKernel(values);
    case Form::kFlatKernel:
    case Form::kIndexedKernel:
      return source.program.OperationOf(step.task).batch_members > 0 ? maker.Batch()
                                                                     : maker.Generated();
    case Form::kCombineKernel:
      return maker.Combine();
    case Form::kPassKernel:
      return maker.AlgorithmPass(values);
    case Form::kLibrary:
      return maker.Call(values);
    case Form::kFill:
      return maker.Fill();
    case Form::kCopy:
      return maker.Copy();
    case Form::kStridedCopy:
      return maker.StridedCopy();
    case Form::kLoop:
      return maker.Loop();
    case Form::kEmpty:
    case Form::kNothing:
      break;
  }
  return EmptyNode();
}

std::span<const Operand> OperandsOf(const Program& program, const Plan& plan, const Step& step) {
  if (step.form == Form::kLoop) {
    const std::optional<Operand>& condition = plan.loops[step.detail].condition;
    return condition ? std::span(&*condition, 1) : std::span<const Operand>();
  }
  if (step.first_operand == Step::kNone) return {};
  size_t count = 2;
  if (step.form != Form::kCopy && step.form != Form::kStridedCopy &&
      step.form != Form::kCombineKernel) {
    count = std::ranges::count_if(program.OperationOf(step.task).parameters,
                                  [](const Parameter& p) { return p.access != Access::kNone; });
  }
  if (step.form == Form::kPassKernel || step.form == Form::kLibrary) ++count;
  return std::span(plan.operands).subspan(step.first_operand, count);
}

LaunchShape ShapeOf(const Program& program, const Frame& frame, const Operation& operation) {
  const auto value = [&](size_t at) {
    return static_cast<uint32_t>(frame.ValueOf(program, operation.sizes[at]));
  };
  LaunchShape shape{.shared_bytes = value(Operation::kSharedBytes),
                    .cluster = operation.cluster,
                    .cooperative = operation.cooperative};
  for (size_t axis = 0; axis < 3; ++axis) {
    shape.grid[axis] = value(Operation::kGrid + axis);
    shape.block[axis] = value(Operation::kBlock + axis);
  }
  return shape;
}

Geometry IndexSpaceOf(const Program& program, const Frame& frame, const Task& task) {
  const Operation& operation = program.operations[task.operation];
  if (operation.kind == OpKind::kParallelFor) return BoxOf(program, frame, operation);
  const uint32_t lead = program.ArgumentsOf(task)[LeadingParameter(program, operation)];
  return frame.ViewOf(program, lead).geometry;
}

Geometry BoxOf(const Program& program, const Frame& frame, const Operation& operation) {
  Geometry box;
  for (size_t i = 0; i < operation.sizes.size(); i += 2) {
    box.shape[box.rank++] =
        frame.ValueOf(program, operation.sizes[i + 1]) - frame.ValueOf(program, operation.sizes[i]);
  }
  return box;
}

}  // namespace stfd

#include "daemon/stf/nodes.h"

#include <algorithm>
#include <cstring>

#include "daemon/ir/bindings.h"

namespace stfd {
namespace {

class NodeMaker {
 public:
  NodeMaker(const LinkedProgram& program, const Plan::Recipe& recipe, const Frame& frame,
            std::span<const uint64_t> scalars)
      : program_(program),
        frame_(frame),
        scalars_(scalars),
        task_(program.tasks[recipe.task]),
        operation_(program.operations[task_.operation]),
        arguments_(program.ArgumentsOf(task_)),
        kernel_(program.code[task_.operation].For(recipe.form)) {}

  KernelNode UserKernel() const {
    KernelNode node{.kernel = kernel_, .shape = ShapeOf(program_, frame_, operation_)};
    if (arguments_.empty()) return node;
    const Kernel::Parameter& last = kernel_->parameters.back();
    node.arguments.resize(WordsFor(last.offset + last.bytes));
    auto* bytes = reinterpret_cast<std::byte*>(node.arguments.data());
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const Kernel::Parameter& parameter = kernel_->parameters[i];
      std::memcpy(bytes + parameter.offset, ValueOf(arguments_[i]), parameter.bytes);
    }
    return node;
  }

  // The layout of its words is in daemon/ir/node.h.
  KernelNode Generated(bool indexed) const {
    KernelNode node{.kernel = kernel_, .arguments = {0}};
    auto& words = node.arguments;
    const auto append = [&](const Extents& values, int rank) {
      words.insert(words.end(), values.begin(), values.begin() + rank);
    };
    const bool boxed = operation_.kind == OpKind::kParallelFor;
    const Geometry space = boxed ? BoxShape() : ViewOf(LeadingParameter(operation_)).geometry;
    for (size_t i = 0; i < operation_.sizes.size(); i += 2) {
      words.push_back(frame_.ValueOf(program_, operation_.sizes[i]));
    }
    if (indexed) append(space.shape, space.rank);
    for (size_t i = 0; i < arguments_.size(); ++i) {
      words.push_back(*static_cast<const uint64_t*>(ValueOf(arguments_[i])));
      if (!indexed || operation_.parameters[i].access == Access::kNone) continue;
      const Geometry& geometry = ViewOf(i).geometry;
      if (boxed) append(geometry.shape, geometry.rank);
      append(geometry.strides, geometry.rank);
    }

    // Threads loop, so the grid need not cover a huge task.
    constexpr uint64_t kBlock = 256;
    constexpr uint64_t kMaxBlocks = 1 << 22;
    const uint64_t count = words[0] = space.Count();
    node.shape.block[0] = static_cast<uint32_t>(std::min(count, kBlock));
    node.shape.grid[0] = static_cast<uint32_t>(std::min((count + kBlock - 1) / kBlock, kMaxBlocks));
    return node;
  }

  FillNode Fill() const {
    const Geometry& geometry = ViewOf(0).geometry;
    uint32_t value = 0;  // Only the element's bytes: a negative size is sign-extended beyond them.
    std::memcpy(&value, ValueOf(arguments_[1]), InfoOf(geometry.type).bytes);
    return {.to = LocationOf(0),
            .count = static_cast<uint64_t>(geometry.Count()),
            .value = value,
            .element_bytes = InfoOf(geometry.type).bytes};
  }

  CopyNode Copy() const {
    const Geometry& geometry = ViewOf(0).geometry;
    return {.from = LocationOf(0),
            .to = LocationOf(1),
            .bytes = static_cast<uint64_t>(geometry.Count()) * InfoOf(geometry.type).bytes};
  }

 private:
  const View& ViewOf(size_t argument) const {
    return frame_.ViewOf(program_, arguments_[argument]);
  }

  Location LocationOf(size_t argument) const {
    const View& view = ViewOf(argument);
    return {view.address, view.allocation, view.memory != MemoryKind::kDevice};
  }

  // The bytes that a kernel receives for a slot. Narrow values come first in their word.
  const void* ValueOf(uint32_t index) const {
    const Slot& slot = program_.slots[index];
    if (slot.kind == SlotKind::kData) return &frame_.views[slot.at].address;
    if (slot.kind == SlotKind::kSize) return &frame_.sizes[slot.at];
    return &scalars_[slot.at];
  }

  Geometry BoxShape() const {
    Geometry box;
    for (size_t i = 0; i < operation_.sizes.size(); i += 2) {
      box.shape[box.rank++] = frame_.ValueOf(program_, operation_.sizes[i + 1]) -
                              frame_.ValueOf(program_, operation_.sizes[i]);
    }
    return box;
  }

  const LinkedProgram& program_;
  const Frame& frame_;
  std::span<const uint64_t> scalars_;
  const Task& task_;
  const Operation& operation_;
  std::span<const uint32_t> arguments_;
  const Kernel* kernel_;
};

}  // namespace

Node MakeNode(const LinkedProgram& program, const Plan::Recipe& recipe, const Frame& frame,
              std::span<const uint64_t> scalars) {
  const NodeMaker maker(program, recipe, frame, scalars);
  switch (recipe.form) {
    case Form::kUserKernel:
      return maker.UserKernel();
    case Form::kFlatKernel:
    case Form::kIndexedKernel:
      return maker.Generated(recipe.form == Form::kIndexedKernel);
    case Form::kFill:
      return maker.Fill();
    default:
      return maker.Copy();
  }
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

}  // namespace stfd

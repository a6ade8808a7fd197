#include "daemon/calls/inline_calls.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/base/errors.h"
#include "daemon/calls/outline.h"
#include "daemon/ir/limits.h"

namespace stfd {
namespace {

// The arguments that are scalars in the callee, but arrays of rank 0 in the result.
using ArraysForScalars = std::vector<int>;
using Operations = absl::flat_hash_map<std::pair<const v1::Operation*, ArraysForScalars>, uint32_t>;

// The outermost graph or a call, while its tasks are being copied.
struct Frame {
  struct Loop {
    int task;  // In the result.
    int end;   // In `graph`.
  };

  const v1::GraphDef* graph;
  std::vector<uint32_t> slots;  // Where the graph's slots are in the result.
  int next_task = 0;
  std::vector<Loop> open_loops;
  Operations operations;  // Those that refer to slots.
};

// For the sizes of a message that is not constant.
void Renumber(const SlotSizes& sizes, const Frame& frame) {
  for (const v1::Size* size : sizes)
    const_cast<v1::Size*>(size)->set_slot(frame.slots[size->slot()]);
}

class Inliner {
 public:
  Inliner(const v1::GraphDef& graph, std::span<const Outline> outlines)
      : graph_(graph), outlines_(outlines) {}

  absl::StatusOr<v1::GraphDef> Inline() && {
    *result_.mutable_slots() = graph_.slots();
    result_.set_device_quota_bytes(graph_.device_quota_bytes());
    // Not by recursion, because the client chooses how deep calls nest.
    std::vector<Frame> frames = {{&graph_, std::vector<uint32_t>(graph_.slots_size())}};
    std::iota(frames[0].slots.begin(), frames[0].slots.end(), 0);
    while (!frames.empty()) {
      Frame& frame = frames.back();
      CloseLoops(frame);
      if (frame.next_task == frame.graph->tasks_size()) {
        frames.pop_back();
        continue;
      }
      const v1::Task& task = frame.graph->tasks(frame.next_task++);
      const v1::Operation& operation = frame.graph->operations(static_cast<int>(task.operation()));
      if (operation.has_call()) {
        frames.push_back(Enter(operation.call(), task, frame));
      } else if (const absl::Status added = AddTask(task, operation, frame); !added.ok()) {
        return InTask(result_.tasks_size() - 1, added);
      }
    }
    RETURN_IF_ERROR(CheckLimit("bytes in a graph with its calls inlined", result_.ByteSizeLong(),
                               limits::kMessageBytes));
    return std::move(result_);
  }

 private:
  void CloseLoops(Frame& frame) {
    for (auto& loops = frame.open_loops; !loops.empty() && loops.back().end == frame.next_task;
         loops.pop_back()) {
      const int loop = loops.back().task;
      result_.mutable_tasks(loop)->set_body(result_.tasks_size() - loop - 1);
    }
  }

  uint32_t LastSlot() const { return result_.slots_size() - 1; }

  v1::SizeSlot& AddExtent(const Outline::Axis& axis, const Frame& frame) {
    v1::SizeSlot& size = *result_.add_slots()->mutable_size();
    size.mutable_extent()->set_slot(frame.slots[axis.slot]);
    size.mutable_extent()->set_axis(axis.axis);
    return size;
  }

  // The arguments are there already, so the callee's formulas still refer only to earlier slots.
  Frame Enter(const v1::Call& call, const v1::Task& task, const Frame& caller) {
    constexpr uint32_t kUnlisted = std::numeric_limits<uint32_t>::max();
    const v1::GraphDef& callee = graph_.subgraphs(static_cast<int>(call.subgraph()));
    const Outline& outline = outlines_[call.subgraph()];
    Frame frame{&callee, std::vector<uint32_t>(callee.slots_size(), kUnlisted)};
    for (int argument = 0; argument < task.arguments_size(); ++argument)
      frame.slots[call.slots(argument)] = caller.slots[task.arguments(argument)];

    const uint32_t first_private = result_.slots_size();
    for (int index = 0; index < callee.slots_size(); ++index) {
      if (frame.slots[index] != kUnlisted) continue;
      if (const auto source = outline.source_of_size.find(index);
          source != outline.source_of_size.end()) {
        AddExtent(source->second, frame).set_type(callee.slots(index).size().type());
      } else {
        AddPrivateSlot(callee.slots(index), frame);
      }
      frame.slots[index] = LastSlot();
    }
    AddShapeChecks(outline, frame, first_private);
    return frame;
  }

  void AddPrivateSlot(const v1::Slot& declared, const Frame& frame) {
    // Without the name, which may be long.
    v1::Slot& slot = *result_.add_slots();
    if (declared.has_token()) slot.mutable_token();
    if (declared.has_temporary()) *slot.mutable_temporary() = declared.temporary();
    if (declared.has_size()) *slot.mutable_size() = declared.size();
    Renumber(SlotSizesOf(slot), frame);
    if (slot.size().has_extent() || slot.size().has_stride()) {
      v1::SizeSlot& size = *slot.mutable_size();
      v1::Axis& axis = *(size.has_extent() ? size.mutable_extent() : size.mutable_stride());
      axis.set_slot(frame.slots[axis.slot()]);
    }
  }

  void AddShapeChecks(const Outline& outline, const Frame& frame, uint32_t first_private) {
    for (Outline::Axis axis; const v1::Slot& slot : frame.graph->slots()) {
      for (axis.axis = 0; std::cmp_less(axis.axis, slot.data().shape_size()); ++axis.axis) {
        v1::Size wanted = slot.data().shape(static_cast<int>(axis.axis));
        if (wanted.value_case() == v1::Size::VALUE_NOT_SET) continue;
        if (wanted.has_slot()) {
          const auto source = outline.source_of_size.find(wanted.slot());
          wanted.set_slot(frame.slots[wanted.slot()]);
          const bool taken_from_here = wanted.slot() >= first_private &&
                                       source != outline.source_of_size.end() &&
                                       source->second == axis;
          if (taken_from_here) continue;
        }
        AddExtent(axis, frame);
        const uint32_t extent = LastSlot();
        v1::Arithmetic& same = *result_.add_slots()->mutable_size()->mutable_arithmetic();
        same.set_op(v1::OPERATOR_SAME);
        same.mutable_left()->set_slot(extent);
        *same.mutable_right() = wanted;
      }
      ++axis.slot;
    }
  }

  absl::Status AddTask(const v1::Task& task, const v1::Operation& operation, Frame& frame) {
    if (task.body() > 0) {
      frame.open_loops.push_back(
          {result_.tasks_size(), frame.next_task + static_cast<int>(task.body())});
    }
    v1::Task& added = *result_.add_tasks();
    ArraysForScalars arrays;
    for (const uint32_t argument : task.arguments()) {
      const uint32_t slot = frame.slots[argument];
      if (frame.graph->slots(static_cast<int>(argument)).has_scalar() &&
          ArrayIn(result_.slots(static_cast<int>(slot))) != nullptr) {
        arrays.push_back(added.arguments_size());
      }
      added.add_arguments(slot);
    }
    for (const v1::TokenUse& use : task.tokens()) {
      v1::TokenUse& copy = *added.add_tokens();
      copy.set_slot(frame.slots[use.slot()]);
      copy.set_mode(use.mode());
    }
    ASSIGN_OR_RETURN(const uint32_t index, OperationFor({&operation, std::move(arrays)}, frame));
    added.set_operation(index);
    return absl::OkStatus();
  }

  absl::StatusOr<uint32_t> OperationFor(const Operations::key_type& key, Frame& frame) {
    for (const Operations* known : {&shared_operations_, &frame.operations}) {
      if (const auto found = known->find(key); found != known->end()) return found->second;
    }
    const auto& [declared, arrays] = key;
    // The outline could not know for how many sets of arrays an operation is needed.
    RETURN_IF_ERROR(operations_cost_.Add(InliningCost::Of(*declared)));
    const uint32_t index = result_.operations_size();
    v1::Operation& operation = *result_.add_operations();
    operation = *declared;
    const SlotSizes sizes = SlotSizesOf(operation);
    Renumber(sizes, frame);
    (sizes.empty() ? shared_operations_ : frame.operations).emplace(key, index);
    if (operation.has_fill() || operation.has_library()) return index;  // They take either.
    for (const int argument : arrays) {
      v1::Parameter& parameter = *operation.mutable_parameters(argument);
      parameter.set_mode(v1::ACCESS_MODE_READ);
      parameter.set_by_value(operation.has_kernel());
    }
    return index;
  }

  const v1::GraphDef& graph_;
  const std::span<const Outline> outlines_;
  Operations shared_operations_;
  InliningCost operations_cost_;
  v1::GraphDef result_;
};

}  // namespace

absl::Status InlineCalls(v1::GraphDef& graph) {
  if (graph.subgraphs().empty() &&
      std::ranges::none_of(graph.operations(), &v1::Operation::has_call)) {
    return absl::OkStatus();
  }
  graph.DiscardUnknownFields();  // Or each call would copy them, uncounted.
  ASSIGN_OR_RETURN(const std::vector<Outline> outlines, OutlineSubgraphs(graph));
  ASSIGN_OR_RETURN(graph, Inliner(graph, outlines).Inline());
  return absl::OkStatus();
}

}  // namespace stfd

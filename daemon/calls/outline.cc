#include "daemon/calls/outline.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/ir/limits.h"
#include "daemon/ir/types.h"

namespace stfd {
namespace {

void AddIfSlot(const v1::Size& size, SlotSizes& sizes) {
  if (size.has_slot()) sizes.push_back(&size);
}

bool IsBoundSize(const v1::Slot& slot) {
  return slot.has_size() && slot.size().formula_case() == v1::SizeSlot::FORMULA_NOT_SET;
}

v1::DataType TypeOf(const v1::SizeSlot& size) {
  return size.type() == v1::DATA_TYPE_UNSPECIFIED ? v1::DATA_TYPE_INT64 : size.type();
}

std::string Describe(const v1::Slot& slot) {
  const auto name = [](int type) { return InfoOf(DataTypeFrom(type)).name; };
  if (const v1::DataSlot* array = ArrayIn(slot))
    return absl::StrCat("an array of ", name(array->type()), " of rank ", array->shape_size());
  if (slot.has_token()) return "a token";
  if (slot.has_size()) return absl::StrCat("a size of ", name(TypeOf(slot.size())));
  if (slot.scalar().struct_bytes() == 0)
    return absl::StrCat("a scalar of ", name(slot.scalar().type()));
  return absl::StrCat("a struct of ", slot.scalar().struct_bytes(), " bytes");
}

std::string NameOfSlot(const v1::GraphDef& graph, uint32_t index) {
  const std::string& name = graph.slots(static_cast<int>(index)).name();
  return name.empty() ? absl::StrCat("slot ", index) : absl::StrCat("slot ", Quoted(name));
}

// Tasks get exactly the type that the callee declared.
bool Fits(const v1::Slot& wanted, const v1::Slot& given) {
  const v1::DataSlot* array = ArrayIn(given);
  if (wanted.has_token()) return given.has_token();
  if (wanted.has_size()) return given.has_size() && TypeOf(given.size()) == TypeOf(wanted.size());
  if (wanted.has_data()) {
    return array != nullptr && array->type() == wanted.data().type() &&
           array->shape_size() == wanted.data().shape_size();
  }
  const v1::ScalarSlot& scalar = wanted.scalar();
  if (array != nullptr) return array->shape().empty() && array->type() == scalar.type();
  if (given.has_size()) return TypeOf(given.size()) == scalar.type();
  return given.has_scalar() && given.scalar().type() == scalar.type() &&
         given.scalar().struct_bytes() == scalar.struct_bytes();
}

bool TakesValue(const v1::Operation& operation, int argument) {
  if (operation.has_fill()) return argument == 1;
  if (operation.has_library()) return true;  // The decoder knows which are numbers.
  return argument < operation.parameters_size() &&
         operation.parameters(argument).mode() == v1::ACCESS_MODE_UNSPECIFIED;
}

// A subgraph's error waits for its first call, which gives the task its number.
struct Checked {
  Outline outline;
  absl::Status error;
  std::optional<uint32_t> error_task;  // Counted from the graph's first, after inlining.
  bool error_is_callees = false;
};

class Checker {
 public:
  // `graph` may call the first of `outermost`'s subgraphs, which are `callees`.
  Checker(const v1::GraphDef& graph, const v1::GraphDef& outermost,
          std::span<const Checked> callees)
      : graph_(graph), outermost_(outermost), callees_(callees) {}

  Checked Check() && {
    result_.error = CheckSlots();
    if (result_.error.ok()) result_.error = CheckTasks();
    return std::move(result_);
  }

 private:
  uint32_t Slots() const { return graph_.slots_size(); }
  const v1::Slot& SlotAt(uint32_t index) const { return graph_.slots(static_cast<int>(index)); }

  absl::Status CheckSizes(const SlotSizes& sizes, uint32_t visible) const {
    for (const v1::Size* size : sizes) {
      if (size->slot() >= visible || !SlotAt(size->slot()).has_size()) {
        return Invalid("slot ", size->slot(), " is used as a size, but is not ",
                       visible < Slots() ? "an earlier" : "a", " size slot");
      }
    }
    return absl::OkStatus();
  }

  absl::Status CheckSlots() {
    RETURN_IF_ERROR(CheckLimit("slots in a graph", Slots(), limits::kSlots));
    for (uint32_t index = 0; index < Slots(); ++index) {
      if (const absl::Status checked = CheckSlot(index); !checked.ok())
        return InContext(NameOfSlot(graph_, index), checked);
    }
    for (uint32_t index = 0; index < Slots(); ++index) {
      const v1::Slot& slot = SlotAt(index);
      if (slot.has_data() || slot.has_scalar() ||
          (IsBoundSize(slot) && !result_.outline.source_of_size.contains(index))) {
        result_.outline.required_slots.push_back(index);
      }
    }
    // A callee's slots are counted at each call.
    if (&graph_ == &outermost_) result_.outline.cost.slots = Slots();
    return absl::OkStatus();
  }

  absl::Status CheckSlot(uint32_t index) {
    const v1::Slot& slot = SlotAt(index);
    if (slot.kind_case() == v1::Slot::KIND_NOT_SET) return Invalid("it is of no known kind");
    if (const v1::DataSlot* array = ArrayIn(slot))
      RETURN_IF_ERROR(CheckLimit("axes", array->shape_size(), limits::kRank));
    RETURN_IF_ERROR(CheckSizes(SlotSizesOf(slot), slot.has_data() ? Slots() : index));
    for (uint32_t axis = 0; const v1::Size& size : slot.data().shape()) {
      if (size.value_case() != v1::Size::VALUE_NOT_SET) ++result_.outline.sized_axes;
      if (size.has_slot() && IsBoundSize(SlotAt(size.slot())))
        result_.outline.source_of_size.try_emplace(size.slot(), Outline::Axis{index, axis});
      ++axis;
    }
    const v1::SizeSlot& size = slot.size();
    if (!size.has_extent() && !size.has_stride()) return absl::OkStatus();
    const v1::Axis& axis = size.has_extent() ? size.extent() : size.stride();
    const v1::DataSlot* array = axis.slot() < index ? ArrayIn(SlotAt(axis.slot())) : nullptr;
    if (array != nullptr && std::cmp_less(axis.axis(), array->shape_size()))
      return absl::OkStatus();
    return Invalid("slot ", axis.slot(), " is not an earlier data slot with an axis ", axis.axis());
  }

  absl::Status CheckTasks() {
    operation_seen_.resize(graph_.operations_size());
    std::vector<uint32_t> ends = {static_cast<uint32_t>(graph_.tasks_size())};  // Of open bodies.
    for (uint32_t next = 0; const v1::Task& task : graph_.tasks()) {
      while (ends.back() == next) ends.pop_back();
      ++next;
      result_.error_task = result_.outline.cost.tasks;
      RETURN_IF_ERROR(CheckTask(task));
      if (task.body() > ends.back() - next)
        return Invalid("its body reaches past the end of the graph or loop that it is in");
      if (task.body() > 0) ends.push_back(next + task.body());
    }
    return absl::OkStatus();
  }

  absl::Status CheckTask(const v1::Task& task) {
    if (task.operation() >= operation_seen_.size())
      return Invalid("there is no operation ", task.operation());
    for (const uint32_t argument : task.arguments()) {
      if (argument >= Slots()) return Invalid("there is no slot ", argument);
    }
    const v1::Operation& operation = graph_.operations(static_cast<int>(task.operation()));
    if (task.body() > 0 && !operation.has_repeat() && !operation.has_while_loop())
      return Invalid("only a loop has a body");
    if (operation.has_call()) return CheckCall(task, operation);

    for (const v1::TokenUse& use : task.tokens()) {
      if (use.slot() >= Slots()) return Invalid("there is no slot ", use.slot());
    }
    // The decoder would miss this where a caller passes an array of rank 0 for the scalar.
    for (int index = 0; index < task.arguments_size(); ++index) {
      if (SlotAt(task.arguments(index)).has_scalar() && !TakesValue(operation, index))
        return Invalid("argument ", index, " is a scalar, but its operation takes none there");
    }
    InliningCost cost;
    if (!operation_seen_[task.operation()]) {
      operation_seen_[task.operation()] = true;
      const SlotSizes sizes = SlotSizesOf(operation);
      RETURN_IF_ERROR(CheckSizes(sizes, Slots()));
      if (!sizes.empty()) cost = InliningCost::Of(operation);
    }
    cost.tasks = 1;
    cost.arguments = static_cast<uint64_t>(task.arguments_size()) + task.tokens_size();
    return result_.outline.cost.Add(cost);
  }

  absl::Status CheckCall(const v1::Task& task, const v1::Operation& operation) {
    if (!task.tokens().empty()) return Invalid("a call cannot use tokens; pass them as arguments");
    if (!operation.places().empty() || operation.partition() != v1::PARTITION_UNSPECIFIED)
      return Invalid("a call has no places; give them to the subgraph's tasks");
    if (operation.check_bounds()) return Invalid("only a parallel_for checks bounds");
    if (!operation.parameters().empty()) return Invalid("a call lists no parameters");
    const v1::Call& call = operation.call();
    if (call.subgraph() >= callees_.size()) {
      return std::cmp_less(call.subgraph(), outermost_.subgraphs_size())
                 ? Invalid("it calls subgraph ", call.subgraph(), ", which is not an earlier one")
                 : Invalid("there is no subgraph ", call.subgraph());
    }
    const Checked& callee = callees_[call.subgraph()];
    if (!callee.error.ok()) {
      *result_.error_task += callee.error_task.value_or(0);
      result_.error_is_callees = true;
      return callee.error;
    }
    const absl::StatusOr<uint64_t> slots = CheckArguments(task, call, callee.outline);
    if (!slots.ok())
      return InContext(absl::StrCat("in the call of subgraph ", call.subgraph()), slots.status());
    InliningCost cost = callee.outline.cost;
    cost.slots += *slots;
    cost.calls += 1;
    cost.call_arguments += task.arguments_size();
    return result_.outline.cost.Add(cost);
  }

  // Gives the number of slots that the call adds. Its time depends only on the number of arguments.
  absl::StatusOr<uint64_t> CheckArguments(const v1::Task& task, const v1::Call& call,
                                          const Outline& outline) const {
    const v1::GraphDef& callee = outermost_.subgraphs(static_cast<int>(call.subgraph()));
    if (task.arguments_size() != call.slots_size()) {
      return Invalid("the task has ", task.arguments_size(), " arguments, but the call lists ",
                     call.slots_size(), " slots");
    }
    absl::flat_hash_set<uint32_t> listed;
    uint64_t sizes_from_shapes = outline.source_of_size.size();
    for (int argument = 0; const uint32_t index : call.slots()) {
      if (std::cmp_greater_equal(index, callee.slots_size()))
        return Invalid("it has no slot ", index);
      if (!listed.insert(index).second)
        return Invalid("its ", NameOfSlot(callee, index), " is listed twice");
      const v1::Slot& wanted = callee.slots(static_cast<int>(index));
      if (wanted.has_temporary() || (wanted.has_size() && !IsBoundSize(wanted)))
        return Invalid("its ", NameOfSlot(callee, index), " is a temporary or has a formula");
      if (const v1::Slot& given = SlotAt(task.arguments(argument++)); !Fits(wanted, given)) {
        return Invalid("its ", NameOfSlot(callee, index), " is ", Describe(wanted),
                       ", but is given ", Describe(given));
      }
      sizes_from_shapes -= outline.source_of_size.count(index);
    }
    for (const uint32_t index : outline.required_slots) {
      if (!listed.contains(index))
        return Invalid("nothing is given for its ", NameOfSlot(callee, index));
    }
    // A check of an axis takes its extent and a comparison.
    return callee.slots_size() - listed.size() + 2 * (outline.sized_axes - sizes_from_shapes);
  }

  const v1::GraphDef& graph_;
  const v1::GraphDef& outermost_;
  const std::span<const Checked> callees_;
  std::vector<bool> operation_seen_;
  Checked result_;
};

}  // namespace

InliningCost InliningCost::Of(const v1::Operation& operation) {
  const v1::Kernel& kernel = operation.kernel();
  return {.operation_bytes = operation.ByteSizeLong(),
          .operation_entries = static_cast<uint64_t>(operation.parameters_size()) +
                               operation.places_size() + operation.parallel_for().box_size() +
                               kernel.grid_size() + kernel.block_size() + kernel.cluster_size()};
}

absl::Status InliningCost::Add(const InliningCost& more) {
  RETURN_IF_ERROR(CheckLimit("tasks in a graph", tasks += more.tasks, limits::kTasks));
  RETURN_IF_ERROR(CheckLimit("slots in a graph", slots += more.slots, limits::kSlots));
  RETURN_IF_ERROR(
      CheckLimit("arguments in a graph", arguments += more.arguments, limits::kArguments));
  RETURN_IF_ERROR(CheckLimit("calls in a graph", calls += more.calls, limits::kTasks));
  RETURN_IF_ERROR(CheckLimit("arguments of calls in a graph", call_arguments += more.call_arguments,
                             limits::kArguments));
  RETURN_IF_ERROR(CheckLimit("bytes in a graph with its calls inlined",
                             operation_bytes += more.operation_bytes, limits::kMessageBytes));
  return CheckLimit("parameters, places and sizes of operations in a graph",
                    operation_entries += more.operation_entries, limits::kArguments);
}

absl::StatusOr<std::vector<Outline>> OutlineSubgraphs(const v1::GraphDef& graph) {
  RETURN_IF_ERROR(CheckLimit("subgraphs in a graph", graph.subgraphs_size(), limits::kTasks));
  std::vector<Checked> subgraphs;
  subgraphs.reserve(graph.subgraphs_size());
  for (const v1::GraphDef& subgraph : graph.subgraphs()) {
    Checked checked = subgraph.subgraphs().empty()
                          ? Checker(subgraph, graph, subgraphs).Check()
                          : Checked{.error = Invalid("only the outermost graph has subgraphs")};
    if (!checked.error.ok() && !checked.error_is_callees)
      checked.error = InContext(absl::StrCat("subgraph ", subgraphs.size()), checked.error);
    subgraphs.push_back(std::move(checked));
  }
  if (const Checked outermost = Checker(graph, graph, subgraphs).Check(); !outermost.error.ok())
    return outermost.error_task ? InTask(*outermost.error_task, outermost.error) : outermost.error;

  std::vector<Outline> outlines;
  outlines.reserve(subgraphs.size());
  for (Checked& subgraph : subgraphs) {
    RETURN_IF_ERROR(subgraph.error);  // Nothing calls it, so no task is at fault.
    outlines.push_back(std::move(subgraph.outline));
  }
  return outlines;
}

const v1::DataSlot* ArrayIn(const v1::Slot& slot) {
  if (slot.has_data()) return &slot.data();
  return slot.has_temporary() ? &slot.temporary() : nullptr;
}

SlotSizes SlotSizesOf(const v1::Slot& slot) {
  SlotSizes sizes;
  if (const v1::DataSlot* array = ArrayIn(slot)) {
    for (const v1::Size& size : array->shape()) AddIfSlot(size, sizes);
  }
  AddIfSlot(slot.size().arithmetic().left(), sizes);
  AddIfSlot(slot.size().arithmetic().right(), sizes);
  return sizes;
}

SlotSizes SlotSizesOf(const v1::Operation& operation) {
  SlotSizes sizes;
  for (const v1::Range& range : operation.parallel_for().box()) {
    AddIfSlot(range.begin(), sizes);
    AddIfSlot(range.end(), sizes);
  }
  for (const v1::Size& size : operation.kernel().grid()) AddIfSlot(size, sizes);
  for (const v1::Size& size : operation.kernel().block()) AddIfSlot(size, sizes);
  AddIfSlot(operation.kernel().shared_bytes(), sizes);
  AddIfSlot(operation.repeat().count(), sizes);
  AddIfSlot(operation.while_loop().max_rounds(), sizes);
  return sizes;
}

}  // namespace stfd

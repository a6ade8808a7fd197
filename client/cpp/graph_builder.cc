#include "client/cpp/graph_builder.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/wire.h"

namespace stfd::detail {
namespace {

std::atomic<uint64_t> graphs_made = 0;

// What all tasks of one operation must agree on.
std::string SignatureOf(const v1::Slot& slot) {
  if (const v1::DataSlot* array = ArrayIn(slot))
    return {static_cast<char>(array->type()), static_cast<char>(array->shape_size())};
  if (slot.has_token()) return "t";
  if (slot.has_size()) return {static_cast<char>(slot.size().type()), 's'};
  return static_cast<char>(slot.scalar().type()) +
         ("s" + std::to_string(slot.scalar().struct_bytes()) + ";");
}

bool NeedsModel(const v1::Operation& operation) {
  return operation.has_repeat() || operation.has_while_loop() || operation.has_call() ||
         !operation.places().empty() || operation.check_bounds() ||
         std::ranges::any_of(operation.parameters(), [](const v1::Parameter& parameter) {
           return parameter.mode() == v1::ACCESS_MODE_REDUCE || parameter.accumulate() ||
                  parameter.by_value();
         });
}

void DropUnusedOperations(v1::GraphDef& graph) {
  std::vector<bool> used(graph.operations_size());
  for (const v1::Task& task : graph.tasks()) used[task.operation()] = true;
  std::vector<uint32_t> moved_to(used.size());
  int kept = 0;
  for (int index = 0; index < graph.operations_size(); ++index) {
    moved_to[index] = kept;
    if (used[index]) graph.mutable_operations()->SwapElements(index, kept++);
  }
  graph.mutable_operations()->DeleteSubrange(kept, graph.operations_size() - kept);
  for (v1::Task& task : *graph.mutable_tasks()) task.set_operation(moved_to[task.operation()]);
}

void CheckBoundsIn(v1::GraphDef& graph) {
  for (v1::Operation& operation : *graph.mutable_operations()) {
    if (operation.has_parallel_for()) operation.set_check_bounds(true);
  }
}

}  // namespace

const v1::DataSlot* ArrayIn(const v1::Slot& slot) {
  if (slot.has_data()) return &slot.data();
  return slot.has_temporary() ? &slot.temporary() : nullptr;
}

v1::Slot ViewSlot(const AnyView& view) {
  v1::Slot slot;
  slot.mutable_data()->set_type(static_cast<v1::DataType>(view.type()));
  for (size_t axis = 0; axis < view.rank(); ++axis) slot.mutable_data()->add_shape();
  return slot;
}

v1::Slot ScalarSlot(const Scalar& example, std::optional<DataType> type) {
  v1::Slot slot;
  if (type || example.type()) {
    slot.mutable_scalar()->set_type(static_cast<v1::DataType>(type ? *type : *example.type()));
  } else {
    slot.mutable_scalar()->set_struct_bytes(std::get<std::string>(example.value()).size());
  }
  return slot;
}

size_t GraphBuilder::ViewHash::operator()(const AnyView& view) const {
  return absl::HashOf(view.buffer_id(), view.offset_bytes(), view.shape()[0], view.shape()[1],
                      view.shape()[2], view.strides()[0]);
}

GraphBuilder::GraphBuilder(std::string name) : id_(++graphs_made), name_(std::move(name)) {
  Utf8(name_, "a graph's name");
}

void GraphBuilder::NoteInKey(char kind, const google::protobuf::MessageLite& part) {
  absl::StrAppend(&fixed_parts_, std::string_view(&kind, 1), part.ByteSizeLong(), ":");
  part.AppendToString(&fixed_parts_);
}

uint32_t GraphBuilder::Add(v1::Slot slot) {
  uses_model_ |= slot.has_temporary() || slot.has_token();
  NoteInKey('s', slot);
  *definition_.add_slots() = std::move(slot);
  return definition_.slots_size() - 1;
}

SlotId GraphBuilder::AddNamed(std::string name, v1::Slot slot) {
  if (Utf8(name, "a slot's name").empty()) ThrowInvalid("a slot needs a name");
  if (!slot_by_name_.emplace(name, definition_.slots_size()).second)
    ThrowInvalid("the graph already has a slot called \"" + name + "\"");
  slot.set_name(std::move(name));
  return {id_, Add(std::move(slot))};
}

uint32_t GraphBuilder::AddScalar(const v1::ScalarSlot& kind, const Scalar& value) {
  v1::Slot slot;
  *slot.mutable_scalar() = kind;
  const uint32_t index = Add(std::move(slot));
  SetDefault(index, value);
  return index;
}

uint32_t GraphBuilder::Adopt(const GraphBuilder& callee, const SlotBinding& binding) {
  if (const auto* view = std::get_if<AnyView>(binding.value)) return SlotOf(*view);
  // By origin and not by value, or the graph's structure would depend on values.
  const auto [entry, added] =
      slot_by_callee_slot_.try_emplace({callee.id_, binding.slot}, definition_.slots_size());
  if (added) AddScalar(callee.SlotAt(binding.slot).scalar(), std::get<Scalar>(*binding.value));
  return entry->second;
}

void GraphBuilder::SetDefault(uint32_t slot, SlotValue value) {
  defaults_.push_back({slot, &values_.emplace_back(std::move(value))});
}

uint32_t GraphBuilder::Own(SlotId slot) const {
  if (slot.graph != id_) ThrowInvalid("the slot belongs to another graph");
  return slot.index;
}

uint32_t GraphBuilder::SlotOf(const std::variant<AnyView, Data>& array) {
  if (const auto* data = std::get_if<Data>(&array)) return Own(data->slot);
  const auto& view = std::get<AnyView>(array);
  const auto [entry, added] = slot_by_view_.try_emplace(view, definition_.slots_size());
  if (added) SetDefault(Add(ViewSlot(view)), view);
  return entry->second;
}

uint32_t GraphBuilder::SlotOf(const Argument& argument, std::optional<DataType> type) {
  if (const auto* use = std::get_if<Use>(&argument.value)) return SlotOf(use->array);
  if (const auto* param = std::get_if<Param>(&argument.value)) return Own(param->slot);
  if (const auto* size = std::get_if<Size>(&argument.value)) {
    return SizeOf(type || size->expression() == nullptr ? size->as(type.value_or(DataType::kInt64))
                                                        : *size)
        .slot();
  }
  const auto& scalar = std::get<Scalar>(argument.value);
  const uint32_t slot = Add(ScalarSlot(scalar, type));
  SetDefault(slot, scalar);
  return slot;
}

v1::Size GraphBuilder::SizeOf(const Size& size) {
  v1::Size result;
  if (size.expression() == nullptr) {
    result.set_constant(size.constant());
  } else {
    result.set_slot(SlotOf(*size.expression()));
  }
  return result;
}

uint32_t GraphBuilder::SlotOf(const Size::Expression& expression) {
  using enum Size::Expression::Kind;
  if (expression.kind == kSlot) return Own(expression.slot);
  v1::Slot slot;
  v1::SizeSlot& size = *slot.mutable_size();
  size.set_type(static_cast<v1::DataType>(expression.type));
  if (expression.kind == kArithmetic) {
    size.mutable_arithmetic()->set_op(expression.op);
    *size.mutable_arithmetic()->mutable_left() = SizeOf(expression.left);
    *size.mutable_arithmetic()->mutable_right() = SizeOf(expression.right);
  } else {
    v1::Axis& axis = *(expression.kind == kExtent ? size.mutable_extent() : size.mutable_stride());
    axis.set_slot(Own(expression.slot));
    axis.set_axis(expression.axis);
  }
  const auto [entry, added] =
      slot_by_formula_.try_emplace(slot.SerializeAsString(), definition_.slots_size());
  if (added) Add(std::move(slot));
  return entry->second;
}

DataType GraphBuilder::TypeOf(uint32_t data_slot) const {
  const v1::DataSlot* array = ArrayIn(SlotAt(data_slot));
  if (array == nullptr) ThrowInvalid("the slot is not an array");
  return static_cast<DataType>(array->type());
}

uint32_t GraphBuilder::Intern(v1::Operation operation, std::span<const uint32_t> arguments) {
  std::string key = operation.SerializeAsString();
  for (const uint32_t slot : arguments) key += SignatureOf(SlotAt(slot));
  const auto [entry, added] =
      operation_by_key_.try_emplace(std::move(key), definition_.operations_size());
  if (added) {
    uses_model_ |= NeedsModel(operation) ||
                   (operation.has_fill() && ArrayIn(SlotAt(arguments.back())) != nullptr);
    uses_library_ |= operation.has_library();
    NoteInKey('o', operation);
    *definition_.add_operations() = std::move(operation);
  }
  return entry->second;
}

v1::Task& GraphBuilder::AddEntry(v1::Operation operation, std::span<const uint32_t> arguments,
                                 uint32_t tasks) {
  const uint32_t interned = Intern(std::move(operation), arguments);
  v1::Task& entry = *definition_.add_tasks();
  entry.set_operation(interned);
  entry.mutable_arguments()->Add(arguments.begin(), arguments.end());
  first_task_.push_back(tasks_);
  tasks_ += tasks;
  return entry;
}

v1::Task& GraphBuilder::EntryOf(uint32_t task) {
  // The last with that number: calls of empty graphs before it have the same.
  const auto past = std::ranges::upper_bound(first_task_, task);
  return *definition_.mutable_tasks(static_cast<int>(past - first_task_.begin() - 1));
}

TaskRef GraphBuilder::AddTask(v1::Operation operation, std::span<const uint32_t> arguments) {
  AddEntry(std::move(operation), arguments, 1);
  return {*this, tasks_ - 1};
}

TaskRef GraphBuilder::AddLoop(v1::Operation operation, std::span<const uint32_t> arguments,
                              const std::function<void()>& body) {
  if (!body) ThrowInvalid("a loop needs a body");
  const TaskRef loop = AddTask(std::move(operation), arguments);
  ++loops_;
  ++open_bodies_;
  const absl::Cleanup close = [this, first = definition_.tasks_size()] {
    definition_.mutable_tasks(first - 1)->set_body(definition_.tasks_size() - first);
    --open_bodies_;
  };
  body();
  return loop;
}

void GraphBuilder::AddSection(std::string name, const std::function<void()>& body) {
  if (!body) ThrowInvalid("a section needs a body");
  Utf8(name, "a section's name");
  sections_.push_back({std::move(name), tasks_});
  ++open_bodies_;
  const absl::Cleanup close = [this, index = sections_.size() - 1] {
    sections_[index].tasks = tasks_ - sections_[index].first_task;
    if (sections_[index].tasks == 0) sections_.resize(index);
    --open_bodies_;
  };
  body();
}

void GraphBuilder::CheckCallable(const GraphBuilder& callee) const {
  if (&callee == this) ThrowInvalid("a graph cannot call itself");
  callee.CheckComplete();
  // The daemon's limit. Nested calls multiply labels and sections, which must not fill memory.
  constexpr uint64_t kMaxTasks = 1'000'000;
  if (const uint64_t tasks = uint64_t{tasks_} + callee.tasks_; tasks > kMaxTasks) {
    throw Error(
        ErrorCode::kLimitExceeded,
        absl::StrCat("too many tasks in a graph: ", tasks, ", and the limit is ", kMaxTasks),
        {.limit = Error::Limit{tasks, kMaxTasks}});
  }
}

uint32_t GraphBuilder::InternSubgraph(const GraphBuilder& callee) {
  std::vector<uint32_t> hoisted;  // Where the callee's own subgraphs are in this graph.
  const auto intern = [&](v1::GraphDef& graph) {
    for (v1::Operation& operation : *graph.mutable_operations()) {
      if (operation.has_call())
        operation.mutable_call()->set_subgraph(hoisted[operation.call().subgraph()]);
    }
    const auto [entry, added] =
        subgraph_by_bytes_.try_emplace(graph.SerializeAsString(), definition_.subgraphs_size());
    if (added) {
      NoteInKey('g', graph);
      *definition_.add_subgraphs() = std::move(graph);
    }
    return entry->second;
  };
  v1::GraphDef graph;
  callee.Export(graph);
  for (v1::GraphDef& nested : *graph.mutable_subgraphs()) hoisted.push_back(intern(nested));
  graph.clear_subgraphs();
  graph.clear_device_quota_bytes();
  return intern(graph);
}

void GraphBuilder::AddCall(const GraphBuilder& callee, const std::map<uint32_t, uint32_t>& slots) {
  v1::Operation operation;
  operation.mutable_call()->set_subgraph(InternSubgraph(callee));
  std::vector<uint32_t> arguments;
  for (const auto& [theirs, ours] : slots) {
    operation.mutable_call()->add_slots(theirs);
    arguments.push_back(ours);
  }
  const uint32_t first = tasks_;
  AddSection(callee.name_.empty() ? "call" : callee.name_, [&] {
    AddEntry(std::move(operation), arguments, callee.tasks_);
    for (const Section& section : callee.sections_)
      sections_.push_back({section.name, first + section.first_task, section.tasks});
  });
  for (const auto& [task, label] : callee.labels_) labels_[first + task] = label;
  loops_ += callee.loops_;
  uses_library_ |= callee.uses_library_;
  kernels_.insert(callee.kernels_.begin(), callee.kernels_.end());
}

void GraphBuilder::ChangeOperation(uint32_t task,
                                   const std::function<void(v1::Operation&)>& change) {
  v1::Task& entry = EntryOf(task);
  v1::Operation operation = definition_.operations(static_cast<int>(entry.operation()));
  change(operation);
  entry.set_operation(Intern(std::move(operation), entry.arguments()));
  changed_operations_ = true;
}

void GraphBuilder::AddTokenUse(uint32_t task, const TokenUse& use) {
  const uint32_t slot = Own(use.token.slot);
  const auto mode = static_cast<v1::AccessMode>(use.mode);
  auto& uses = *EntryOf(task).mutable_tokens();
  if (const auto earlier = std::ranges::find(uses, slot, &v1::TokenUse::slot);
      earlier != uses.end()) {
    if (earlier->mode() != mode) earlier->set_mode(v1::ACCESS_MODE_READ_WRITE);
    return;
  }
  v1::TokenUse& added = *uses.Add();
  added.set_slot(slot);
  added.set_mode(mode);
}

void GraphBuilder::SetLabel(uint32_t task, std::string text) {
  Utf8(text, "a label");
  labels_[task] = std::move(text);
}

void GraphBuilder::CheckComplete() const {
  if (open_bodies_ > 0)
    ThrowInvalid("graph \"" + name_ + "\" is in the middle of the body of a loop or section");
}

void GraphBuilder::Export(v1::GraphDef& out) const {
  CheckComplete();
  out = definition_;
  if (changed_operations_) DropUnusedOperations(out);
  if (!checks_all_bounds_) return;
  CheckBoundsIn(out);
  for (v1::GraphDef& subgraph : *out.mutable_subgraphs()) CheckBoundsIn(subgraph);
}

void GraphBuilder::ExportLabels(v1::Labels& out) const {
  out.set_graph(name_);
  out.mutable_tasks()->insert(labels_.begin(), labels_.end());
  for (const Section& section : sections_) {
    v1::Section& added = *out.add_sections();
    added.set_name(section.name);
    added.set_first_task(section.first_task);
    added.set_tasks(section.tasks);
  }
}

std::string GraphBuilder::Key() const {
  CheckComplete();
  std::string key = absl::StrCat(checks_all_bounds_ ? "+" : "-", name_.size(), ":", name_,
                                 labels_.size(), ":", sections_.size(), ":");
  for (const auto& [task, label] : labels_)
    absl::StrAppend(&key, task, ":", label.size(), ":", label);
  for (const auto& [name, first_task, tasks] : sections_)
    absl::StrAppend(&key, first_task, ":", tasks, ":", name.size(), ":", name);
  absl::StrAppend(&key, definition_.device_quota_bytes(), ":", fixed_parts_.size(), ":",
                  fixed_parts_);

  // All fields of each task, as words. Serializing them takes several times as long.
  size_t words = 0;
  for (const v1::Task& task : definition_.tasks())
    words += 4 + task.arguments_size() + 2 * task.tokens_size();
  key.resize(key.size() + words * sizeof(uint32_t));
  char* next = key.data() + key.size() - words * sizeof(uint32_t);
  const auto put = [&next](uint32_t word) {
    std::memcpy(std::exchange(next, next + sizeof(word)), &word, sizeof(word));
  };
  for (const v1::Task& task : definition_.tasks()) {
    put(task.operation());
    put(task.body());
    put(task.arguments_size());
    put(task.tokens_size());
    for (const uint32_t slot : task.arguments()) put(slot);
    for (const v1::TokenUse& use : task.tokens()) {
      put(use.slot());
      put(use.mode());
    }
  }
  return key;
}

}  // namespace stfd::detail

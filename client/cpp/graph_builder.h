#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "client/cpp/launch.h"
#include "stfd/graph.h"
#include "stfd/v1/graph.pb.h"

namespace stfd {

struct Size::Expression {
  enum class Kind : uint8_t { kArithmetic, kSlot, kExtent, kStride };

  Kind kind = Kind::kArithmetic;
  SlotId slot;
  uint32_t axis = 0;
  v1::Operator op = v1::OPERATOR_UNSPECIFIED;
  Size left = 0;
  Size right = 0;
  DataType type = DataType::kInt64;
};

namespace detail {

// Grows a GraphDef, and keeps beside it what does not belong in one. Equal views, sizes, operations
// and subgraphs appear once. Tasks are numbered as they will be once calls are inlined.
class GraphBuilder {
 public:
  struct Section {
    std::string name;
    uint32_t first_task = 0;
    uint32_t tasks = 0;
  };

  explicit GraphBuilder(std::string name);

  SlotId AddNamed(std::string name, v1::Slot slot);
  SlotId AddUnnamed(v1::Slot slot) { return {id_, Add(std::move(slot))}; }
  uint32_t AddScalar(const v1::ScalarSlot& kind, const Scalar& value);
  void SetDefault(uint32_t slot, SlotValue value);
  // A slot that is bound to one of the callee's defaults.
  uint32_t Adopt(const GraphBuilder& callee, const SlotBinding& binding);

  // Throws if it is another graph's.
  uint32_t Own(SlotId slot) const;
  const v1::Slot& SlotAt(uint32_t index) const {
    return definition_.slots(static_cast<int>(index));
  }
  uint32_t SlotOf(const std::variant<AnyView, Data>& array);
  // A number gets `type` if that is given, and else its own.
  uint32_t SlotOf(const Argument& argument, std::optional<DataType> type);
  v1::Size SizeOf(const Size& size);
  DataType TypeOf(uint32_t data_slot) const;

  TaskRef AddTask(v1::Operation operation, std::span<const uint32_t> arguments);
  TaskRef AddLoop(v1::Operation operation, std::span<const uint32_t> arguments,
                  const std::function<void()>& body);
  void AddSection(std::string name, const std::function<void()>& body);
  void CheckCallable(const GraphBuilder& callee) const;
  // `slots` maps the callee's slots to this graph's.
  void AddCall(const GraphBuilder& callee, const std::map<uint32_t, uint32_t>& slots);

  // Other tasks that shared its operation keep the old one.
  void ChangeOperation(uint32_t task, const std::function<void(v1::Operation&)>& change);
  void AddTokenUse(uint32_t task, const TokenUse& use);
  void SetLabel(uint32_t task, std::string text);
  void KeepLoaded(const Kernel& kernel) { kernels_.try_emplace(kernel.module_digest(), kernel); }
  void CheckAllBounds() { checks_all_bounds_ = uses_model_ = true; }
  void SetDeviceQuota(uint64_t bytes) { definition_.set_device_quota_bytes(bytes); }

  // These two throw while a body is being added.
  void Export(v1::GraphDef& out) const;
  // Graphs with equal keys have equal exports and labels.
  std::string Key() const;
  void ExportLabels(v1::Labels& out) const;

  uint32_t tasks() const { return tasks_; }
  uint32_t loops() const { return loops_; }
  // Whether it needs a daemon with the feature "model".
  bool uses_model() const { return uses_model_ || definition_.device_quota_bytes() != 0; }
  // The same for "library".
  bool uses_library() const { return uses_library_; }
  const std::string& name() const { return name_; }
  const std::map<std::string, uint32_t, std::less<>>& slot_by_name() const { return slot_by_name_; }
  // By slot, ascending.
  const std::vector<SlotBinding>& defaults() const { return defaults_; }

 private:
  struct ViewHash {
    size_t operator()(const AnyView& view) const;
  };

  void NoteInKey(char kind, const google::protobuf::MessageLite& part);
  uint32_t Add(v1::Slot slot);
  uint32_t SlotOf(const Size::Expression& expression);
  uint32_t Intern(v1::Operation operation, std::span<const uint32_t> arguments);
  uint32_t InternSubgraph(const GraphBuilder& callee);
  v1::Task& AddEntry(v1::Operation operation, std::span<const uint32_t> arguments, uint32_t tasks);
  v1::Task& EntryOf(uint32_t task);
  void CheckComplete() const;

  const uint64_t id_;
  const std::string name_;
  v1::GraphDef definition_;
  std::string fixed_parts_;  // Its slots, operations and subgraphs, none of which ever changes.
  std::vector<uint32_t> first_task_;  // Of each entry of the definition's tasks.
  uint32_t tasks_ = 0;
  uint32_t loops_ = 0;
  uint32_t open_bodies_ = 0;
  bool uses_model_ = false;
  bool uses_library_ = false;
  bool checks_all_bounds_ = false;
  bool changed_operations_ = false;  // So some may be unused.

  std::map<uint32_t, std::string> labels_;
  std::vector<Section> sections_;  // By first task, outer ones first. None is empty.
  std::map<std::string, uint32_t, std::less<>> slot_by_name_;
  std::deque<SlotValue> values_;
  std::vector<SlotBinding> defaults_;  // Into `values_`.
  std::map<std::string, Kernel> kernels_;

  std::unordered_map<AnyView, uint32_t, ViewHash> slot_by_view_;
  std::unordered_map<std::string, uint32_t> slot_by_formula_;
  std::unordered_map<std::string, uint32_t> operation_by_key_;
  std::unordered_map<std::string, uint32_t> subgraph_by_bytes_;
  std::map<std::pair<uint64_t, uint32_t>, uint32_t> slot_by_callee_slot_;
};

// Null unless it is data or a temporary.
const v1::DataSlot* ArrayIn(const v1::Slot& slot);
// With any extents, so that the same tasks over other arrays make the same graph.
v1::Slot ViewSlot(const AnyView& view);
v1::Slot ScalarSlot(const Scalar& example, std::optional<DataType> type = std::nullopt);

}  // namespace detail
}  // namespace stfd

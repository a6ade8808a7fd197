#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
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

// Grows a GraphDef, and keeps beside it what does not belong in one. Equal views, sizes and
// operations appear once.
class GraphBuilder {
 public:
  explicit GraphBuilder(std::string name);

  SlotId AddNamed(std::string name, v1::Slot slot);
  void SetDefault(uint32_t slot, SlotValue value);

  uint32_t SlotOf(const std::variant<AnyView, Data>& array);
  // A number gets `type` if that is given, and else its own.
  uint32_t SlotOf(const Argument& argument, std::optional<DataType> type);
  v1::Size SizeOf(const Size& size);
  DataType TypeOf(uint32_t data_slot) const;

  TaskRef AddTask(v1::Operation operation, std::span<const uint32_t> arguments);
  void SetLabel(uint32_t task, std::string text);
  void KeepLoaded(const Kernel& kernel) { kernels_.try_emplace(kernel.module_digest(), kernel); }

  const v1::GraphDef& definition() const { return definition_; }
  const std::string& name() const { return name_; }
  const std::map<uint32_t, std::string>& labels() const { return labels_; }
  const std::map<std::string, uint32_t, std::less<>>& slot_by_name() const { return slot_by_name_; }
  // By slot, ascending.
  const std::vector<SlotBinding>& defaults() const { return defaults_; }

 private:
  struct ViewHash {
    size_t operator()(const AnyView& view) const;
  };

  uint32_t Add(v1::Slot slot);
  uint32_t Own(SlotId slot) const;
  uint32_t SlotOf(const Size::Expression& expression);

  const uint64_t id_;
  const std::string name_;
  v1::GraphDef definition_;
  std::map<uint32_t, std::string> labels_;
  std::map<std::string, uint32_t, std::less<>> slot_by_name_;
  std::deque<SlotValue> values_;
  std::vector<SlotBinding> defaults_;  // Into `values_`.
  std::map<std::string, Kernel> kernels_;

  std::unordered_map<AnyView, uint32_t, ViewHash> slot_by_view_;
  std::unordered_map<std::string, uint32_t> slot_by_formula_;
  std::unordered_map<std::string, uint32_t> operation_by_key_;
};

v1::Slot ScalarSlot(const Scalar& example, std::optional<DataType> type = std::nullopt);

}  // namespace detail
}  // namespace stfd

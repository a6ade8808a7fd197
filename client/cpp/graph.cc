#include "stfd/graph.h"

#include <array>

#include "client/cpp/graph_builder.h"
#include "client/cpp/wire.h"

namespace stfd {
namespace {

using detail::GraphBuilder;

void Describe(const Argument& argument, v1::Parameter& parameter) {
  if (const auto* use = std::get_if<Use>(&argument.value)) {
    parameter.set_mode(static_cast<v1::AccessMode>(use->mode));
    parameter.set_strided(use->any_strides);
  }
}

TaskRef AddSourceTask(GraphBuilder& builder, v1::Operation operation,
                      const std::vector<NamedArgument>& arguments) {
  DataType widest = DataType::kFloat32;
  for (const NamedArgument& named : arguments) {
    const auto* use = std::get_if<Use>(&named.argument.value);
    if (use != nullptr && builder.TypeOf(builder.SlotOf(use->array)) == DataType::kFloat64)
      widest = DataType::kFloat64;
  }
  std::vector<uint32_t> slots;
  for (const auto& [name, argument] : arguments) {
    v1::Parameter& parameter = *operation.add_parameters();
    parameter.set_name(detail::Utf8(name, "an argument's name"));
    Describe(argument, parameter);
    std::optional<DataType> type;
    if (const auto* scalar = std::get_if<Scalar>(&argument.value);
        scalar != nullptr && scalar->bare()) {
      type = scalar->type() == DataType::kFloat64 ? widest : DataType::kInt64;
    }
    slots.push_back(builder.SlotOf(argument, type));
  }
  return builder.AddTask(std::move(operation), slots);
}

}  // namespace

TaskRef TaskRef::label(std::string text) const {
  graph_->SetLabel(index_, std::move(text));
  return *this;
}

Graph::Graph(std::string name) : builder_(std::make_unique<GraphBuilder>(std::move(name))) {}
Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

size_t Graph::tasks() const { return builder_->definition().tasks_size(); }

Size Graph::dim(std::string name) {
  v1::Slot slot;
  slot.mutable_size()->set_type(v1::DATA_TYPE_INT64);
  const SlotId id = builder_->AddNamed(std::move(name), std::move(slot));
  return Size(std::make_shared<const Size::Expression>(Size::Expression::Kind::kSlot, id));
}

Data Graph::data(std::string name, DataType type, const std::vector<Size>& shape) {
  v1::Slot slot;
  slot.mutable_data()->set_type(static_cast<v1::DataType>(type));
  for (const Size& size : shape) *slot.mutable_data()->add_shape() = builder_->SizeOf(size);
  return {builder_->AddNamed(std::move(name), std::move(slot))};
}

Param Graph::param(std::string name, DataType type) {
  return {builder_->AddNamed(std::move(name), detail::ScalarSlot(0, type))};
}

Param Graph::param(std::string name, const Scalar& fallback) {
  const SlotId slot = builder_->AddNamed(std::move(name), detail::ScalarSlot(fallback));
  builder_->SetDefault(slot.index, fallback);
  return {slot};
}

TaskRef Graph::map(std::string_view source, const std::vector<NamedArgument>& arguments) {
  v1::Operation operation;
  operation.mutable_map()->set_source(detail::Utf8(source, "the source"));
  return AddSourceTask(*builder_, std::move(operation), arguments);
}

TaskRef Graph::parallel_for(std::span<const Range> box, std::string_view source,
                            const std::vector<NamedArgument>& arguments) {
  v1::Operation operation;
  operation.mutable_parallel_for()->set_source(detail::Utf8(source, "the source"));
  for (const Range& range : box) {
    v1::Range& added = *operation.mutable_parallel_for()->add_box();
    *added.mutable_begin() = builder_->SizeOf(range.begin);
    *added.mutable_end() = builder_->SizeOf(range.end);
  }
  return AddSourceTask(*builder_, std::move(operation), arguments);
}

TaskRef Graph::kernel(const Kernel& kernel, const KernelConfig& config,
                      const std::vector<Argument>& arguments) {
  v1::Operation operation;
  v1::Kernel& call = *operation.mutable_kernel();
  call.set_module_digest(kernel.module_digest());
  call.set_name(detail::Utf8(kernel.name(), "a kernel's name"));
  for (const Size* size : {&config.grid.x, &config.grid.y, &config.grid.z})
    *call.add_grid() = builder_->SizeOf(*size);
  for (const Size* size : {&config.block.x, &config.block.y, &config.block.z})
    *call.add_block() = builder_->SizeOf(*size);
  *call.mutable_shared_bytes() = builder_->SizeOf(config.shared_bytes);
  call.mutable_cluster()->Add(config.cluster.begin(), config.cluster.end());
  call.set_cooperative(config.cooperative);
  std::vector<uint32_t> slots;
  for (const Argument& argument : arguments) {
    Describe(argument, *operation.add_parameters());
    slots.push_back(builder_->SlotOf(argument, std::nullopt));
  }
  builder_->KeepLoaded(kernel);
  return builder_->AddTask(std::move(operation), slots);
}

TaskRef Graph::copy(const Operand& from, const Operand& to) {
  v1::Operation operation;
  operation.mutable_copy();
  return builder_->AddTask(std::move(operation),
                           std::array{builder_->SlotOf(from.array), builder_->SlotOf(to.array)});
}

TaskRef Graph::fill(const Operand& to, const Argument& value) {
  v1::Operation operation;
  operation.mutable_fill();
  const uint32_t array = builder_->SlotOf(to.array);
  return builder_->AddTask(std::move(operation),
                           std::array{array, builder_->SlotOf(value, builder_->TypeOf(array))});
}

}  // namespace stfd

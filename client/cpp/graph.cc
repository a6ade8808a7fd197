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
    if (use->reduction) parameter.set_reduction(static_cast<v1::Reduction>(*use->reduction));
    parameter.set_accumulate(use->accumulates);
    parameter.set_by_value(use->passes_value);
  }
}

void Describe(GraphBuilder& builder, DataType type, const std::vector<Size>& shape,
              v1::DataSlot& array) {
  array.set_type(static_cast<v1::DataType>(type));
  for (const Size& size : shape) *array.add_shape() = builder.SizeOf(size);
}

void SetPlaces(std::span<const Place> places, v1::Partition partition, v1::Operation& operation) {
  operation.set_partition(partition);
  operation.clear_places();
  for (const Place& place : places) {
    if (place.uuid()) {
      operation.add_places()->set_device(detail::Utf8(*place.uuid(), "a device's UUID"));
    } else {
      operation.add_places()->mutable_host();
    }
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

TaskRef TaskRef::uses(const TokenUse& use) const {
  graph_->AddTokenUse(index_, use);
  return *this;
}

TaskRef TaskRef::on(const Place& place) const {
  graph_->ChangeOperation(index_, [&](v1::Operation& operation) {
    SetPlaces({&place, 1}, v1::PARTITION_UNSPECIFIED, operation);
  });
  return *this;
}

TaskRef TaskRef::split(const std::vector<Place>& places, Partition partition) const {
  if (places.empty()) detail::ThrowInvalid("a task cannot be split over no places");
  if (places.size() == 1) return on(places.front());
  graph_->ChangeOperation(index_, [&](v1::Operation& operation) {
    SetPlaces(places, static_cast<v1::Partition>(partition), operation);
  });
  return *this;
}

TaskRef TaskRef::check_bounds() const {
  graph_->ChangeOperation(index_,
                          [](v1::Operation& operation) { operation.set_check_bounds(true); });
  return *this;
}

Graph::Graph(std::string name) : builder_(std::make_unique<GraphBuilder>(std::move(name))) {}
Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

size_t Graph::tasks() const { return builder_->tasks(); }

Size Graph::dim(std::string name) {
  v1::Slot slot;
  slot.mutable_size()->set_type(v1::DATA_TYPE_INT64);
  const SlotId id = builder_->AddNamed(std::move(name), std::move(slot));
  return Size(std::make_shared<const Size::Expression>(Size::Expression::Kind::kSlot, id));
}

Data Graph::data(std::string name, DataType type, const std::vector<Size>& shape) {
  v1::Slot slot;
  Describe(*builder_, type, shape, *slot.mutable_data());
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

Data Graph::temp(DataType type, const std::vector<Size>& shape) {
  v1::Slot slot;
  // Formulas get their slots here, so those come before the temporary's, as they must.
  Describe(*builder_, type, shape, *slot.mutable_temporary());
  return {builder_->AddUnnamed(std::move(slot))};
}

Token Graph::token(std::string name) {
  v1::Slot slot;
  slot.mutable_token();
  return {name.empty() ? builder_->AddUnnamed(std::move(slot))
                       : builder_->AddNamed(std::move(name), std::move(slot))};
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
  if (const auto* use = std::get_if<Use>(&value.value);
      use != nullptr && use->mode != Use::Mode::kRead) {
    detail::ThrowInvalid("a fill can only read its value");
  }
  v1::Operation operation;
  operation.mutable_fill();
  const uint32_t array = builder_->SlotOf(to.array);
  return builder_->AddTask(std::move(operation),
                           std::array{array, builder_->SlotOf(value, builder_->TypeOf(array))});
}

TaskRef Graph::repeat(const Size& count, const std::function<void()>& body) {
  v1::Operation operation;
  *operation.mutable_repeat()->mutable_count() = builder_->SizeOf(count);
  return builder_->AddLoop(std::move(operation), {}, body);
}

TaskRef Graph::while_(const Operand& flag, const Size& max_rounds,
                      const std::function<void()>& body) {
  v1::Operation operation;
  *operation.mutable_while_loop()->mutable_max_rounds() = builder_->SizeOf(max_rounds);
  return builder_->AddLoop(std::move(operation), std::array{builder_->SlotOf(flag.array)}, body);
}

void Graph::section(std::string name, const std::function<void()>& body) {
  builder_->AddSection(std::move(name), body);
}

void Graph::check_bounds() { builder_->CheckAllBounds(); }

void Graph::set_device_quota(uint64_t bytes) { builder_->SetDeviceQuota(bytes); }

}  // namespace stfd

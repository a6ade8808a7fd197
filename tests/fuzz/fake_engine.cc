#include "tests/fuzz/fake_engine.h"

#include <algorithm>
#include <array>
#include <utility>

#include "daemon/base/errors.h"
#include "daemon/ir/entries.h"

namespace stfd::fuzz {
namespace {

std::vector<Kernel::Parameter> ParametersOf(const Program& program, const Operation& operation) {
  std::vector<Kernel::Parameter> parameters;
  uint32_t offset = 0;
  for (size_t i = 0; i < operation.parameters.size(); ++i) {
    const Slot& slot = program.ParameterSlot(operation, i);
    const bool address = slot.kind == SlotKind::kData && !operation.parameters[i].by_value;
    parameters.push_back({offset, address ? 8U : slot.bytes});
    offset += 8 * WordsFor(parameters.back().bytes);
  }
  return parameters;
}

bool IsInBoundShape(const Program& program, uint32_t size_slot) {
  return std::ranges::any_of(program.data_slots, [&](uint32_t index) {
    const Slot& data = program.slots[index];
    return data.storage == Storage::kBound &&
           std::ranges::any_of(program.ShapeOf(data), [&](const Size& size) {
             return size.kind == Size::Kind::kSlot && size.value == size_slot;
           });
  });
}

}  // namespace

FakeEngine::FakeEngine(uint64_t choices) {
  const auto choose = [&](uint64_t count) {
    return std::exchange(choices, choices / count) % count;
  };
  devices_ = 1 + choose(4);
  default_buffers_ = choose(4);
  default_extent_ = std::array{4, 1, 0, 7, 64, 5000, 1 << 20, 1 << 30}[choose(8)];
  compute_capability_ = std::array{90, 0}[choose(2)];
  fleet_.peers.fill(choose(2) == 0 ? ~0U : 0U);
  fleet_.quota_bytes.fill(uint64_t{1} << std::array{35, 20, 12, 10}[choose(4)]);
  fleet_.least_busy = choose(devices_);
}

const Kernel* FakeEngine::AddKernel(const Digest& id, Place place,
                                    std::vector<Kernel::Parameter> parameters) {
  return &kernels_.emplace_back(
      Kernel{.id = id, .parameters = std::move(parameters), .place = place});
}

LinkedProgram::Code FakeEngine::GeneratedCode(const Digest& module, Place place) {
  const auto entry = [&](const char* name) { return AddKernel(module.With(name), place, {}); };
  std::vector<const Kernel*>& passes = passes_.emplace_back();
  for (const char* name : kPassEntries) passes.push_back(entry(name));
  return {entry(kFlatEntry), entry(kIndexedEntry), entry(kCombineEntry), passes};
}

LinkedProgram FakeEngine::Link(const Program& program, const GeneratedSources& sources) {
  LinkedProgram linked{program, devices_, compute_capability_};
  linked.code.resize(linked.CodeIndex(program.operations.size(), 0));
  linked.places.resize(program.operations.size());
  for (uint32_t index = 0; index < program.operations.size(); ++index) {
    const Operation& operation = program.operations[index];
    if (operation.first_task == Operation::kUnused) continue;
    for (const std::string& uuid : operation.places)
      linked.places[index].push_back(uuid.empty() ? kHost : static_cast<Place>(uuid[0]) % devices_);
    if (const uint32_t unit = sources.on_host[index]; unit != 0) {
      linked.code[linked.CodeIndex(index, kHost)] =
          GeneratedCode(sources.units[unit - 1].digest, kHost);
    }
    for (Place device = 0; device < devices_; ++device) {
      LinkedProgram::Code& code = linked.code[linked.CodeIndex(index, device)];
      if (const uint32_t unit = sources.on_device[index]; unit != 0)
        code = GeneratedCode(sources.units[unit - 1].digest, device);
      if (operation.kind == OpKind::kKernel)
        code.kernel = AddKernel(operation.module, device, ParametersOf(program, operation));
    }
  }
  return linked;
}

void FakeEngine::Fuse(Planner& planner) {
  for (const FusedKernels::Order& order : planner.fused_kernels().TakeOrders()) {
    auto loaded = std::make_shared<FusedKernels::Loaded>();
    for (Place device = 0; device < devices_; ++device)
      loaded->code.push_back(GeneratedCode(Digest::Of(order.text), device));
    planner.fused_kernels().Deliver(order.kind, std::move(loaded));
  }
  planner.Reconsider();
}

// Buffers 0 to 3 are on the devices, 4 is host memory that they can address, and 5 and 6 are host
// memory that they cannot. 7 is a second mapping of 4.
absl::StatusOr<View> FakeEngine::Locate(const ViewSpec& spec) {
  constexpr uint64_t kBufferBytes = uint64_t{1} << 36;
  RETURN_IF_ERROR(CheckBounds(spec, kBufferBytes));
  const uint64_t buffer = spec.buffer % backings_.size();
  const uint64_t origin = buffer == 7 ? 4 : buffer;
  View view{.memory = origin < 4    ? MemoryKind::kDevice
                      : origin == 4 ? MemoryKind::kHostMapped
                                    : MemoryKind::kHostOnly,
            .home = origin < 4 ? static_cast<Place>(origin % devices_) : kHost,
            .geometry = spec.geometry};
  if (spec.geometry.Empty()) return view;
  if (spec.offset_bytes % InfoOf(spec.geometry.type).bytes != 0)
    return Invalid("the view is not aligned");
  const auto address_in = [&](uint64_t number) {
    return 2 * kBufferBytes * (moved_ ? 32 - number : 1 + number) + spec.offset_bytes;
  };
  view.address = address_in(buffer);
  view.identity = address_in(origin);
  view.allocation = buffer + (moved_ ? 100 : 1);
  view.backing = &backings_[origin];
  return view;
}

ViewSpec FakeEngine::DefaultView(const Program& program, const Slot& slot,
                                 std::span<const std::optional<int64_t>> sizes) const {
  // All on one device, spread over the devices, on the host, or in all kinds of memory.
  const std::array<uint64_t, 4> buffers = {0, slot.at % 4, 5, slot.at};
  ViewSpec spec{buffers[default_buffers_], uint64_t{slot.at % 8} << 33, {slot.type, slot.rank}};
  for (int axis = 0; const Size& size : program.ShapeOf(slot)) {
    spec.geometry.shape[axis++] =
        size.kind == Size::Kind::kConstant ? size.value
        : size.kind == Size::Kind::kSlot
            ? sizes[program.slots[size.value].at].value_or(default_extent_)
            : default_extent_;
  }
  spec.geometry.SetContiguousStrides();
  return spec;
}

absl::StatusOr<std::shared_ptr<const Layout>> FakeEngine::Resolve(
    Planner& planner, std::span<const Binding> bindings) {
  const Program& program = planner.program();
  std::vector<std::optional<ViewSpec>> specs(program.data_slots.size());
  std::vector<std::optional<int64_t>> sizes(program.size_slots.size());
  scalars_.assign(program.scalar_slots.size(), 0);
  for (const Binding& binding : bindings) {
    if (binding.slot >= program.slots.size()) continue;
    const Slot& slot = program.slots[binding.slot];
    if (const auto* spec = std::get_if<ViewSpec>(&binding.value)) {
      if (slot.kind != SlotKind::kData || spec->geometry.rank != slot.rank) continue;
      specs[slot.at] = *spec;
      specs[slot.at]->geometry.type = slot.type;
    } else if (slot.kind == SlotKind::kScalar) {
      RETURN_IF_ERROR(ConvertScalar(std::get<Scalar>(binding.value), slot,
                                    std::span(scalars_).subspan(slot.at, WordsFor(slot.bytes))));
    } else if (slot.kind == SlotKind::kSize && slot.formula == Formula::kBound) {
      ASSIGN_OR_RETURN(sizes[slot.at], ConvertSize(std::get<Scalar>(binding.value)));
    }
  }
  for (const uint32_t index : program.size_slots) {
    const Slot& slot = program.slots[index];
    if (slot.formula == Formula::kBound && !sizes[slot.at] && !IsInBoundShape(program, index))
      sizes[slot.at] = default_extent_;
  }
  std::vector<View> views(specs.size());
  for (const uint32_t index : program.data_slots) {
    const Slot& slot = program.slots[index];
    if (slot.storage != Storage::kBound) continue;
    ASSIGN_OR_RETURN(views[slot.at],
                     Locate(specs[slot.at].value_or(DefaultView(program, slot, sizes))));
  }
  return planner.Resolve(
      std::move(views), std::move(sizes), fleet_,
      [](const Kernel&, const LaunchShape& shape) {
        return std::ranges::count(shape.block, 0U) == 0 ? absl::OkStatus()
                                                        : Invalid("a block has no threads");
      },
      [](const LibraryCall& call) {
        return std::optional(CallCost{call.m % 2 == 0 ? 4096U : 0U, 3});
      });
}

}  // namespace stfd::fuzz

#include "daemon/engine/prepared_graph.h"

#include <algorithm>
#include <atomic>

#include "absl/hash/hash.h"
#include "daemon/base/errors.h"

namespace stfd {
namespace {

uint64_t NextGraphSerial() {
  static std::atomic<uint64_t> serial = 0;
  return ++serial;
}

// An older Layout has left the CPU's caches, and a launch would miss them line by line.
void Prefetch(const Layout& layout) {
  constexpr size_t kLineBytes = 64;
  const Plan& plan = *layout.plan;
  for (size_t at = 0; at < sizeof(Plan); at += kLineBytes)
    __builtin_prefetch(reinterpret_cast<const char*>(&plan) + at);
  __builtin_prefetch(layout.footprint.parts().data());
  __builtin_prefetch(plan.key.get());
  __builtin_prefetch(plan.stages.data());
  __builtin_prefetch(plan.segments.data());
  __builtin_prefetch(plan.calls.data());
}

// Roughly, and as if it shared its Plan and its rewritten program with no other.
size_t BytesOf(const Layout& layout) {
  const Plan& plan = *layout.plan;
  size_t rewritten = 0;
  if (layout.rewritten != nullptr) {
    const Program& program = layout.rewritten->program();
    rewritten = 2 * (sizeof(Task) * program.tasks.size() + sizeof(Slot) * program.slots.size() +
                     sizeof(Operation) * program.operations.size() + 4 * program.arguments.size());
  }
  return 1024 + rewritten + 2 * sizeof(View) * layout.frame.views.size() +
         8 * layout.frame.sizes.size() +
         sizeof(Operand) * (plan.operands.size() + plan.nodes.size()) +
         8 * (plan.key->words.size() + plan.users.size() + plan.user_starts.size());
}

}  // namespace

PreparedGraph::PreparedGraph(std::shared_ptr<Planner> planner, v1::Labels labels)
    : serial_(NextGraphSerial()),
      planner_(std::move(planner)),
      labels_(std::make_shared<const v1::Labels>(std::move(labels))),
      scalars_(std::make_shared<ScalarWords>(program().scalar_slots.size())),
      stamps_(program().slots.size()) {}

absl::StatusOr<std::unique_ptr<PreparedGraph>> PreparedGraph::Create(
    std::shared_ptr<Planner> planner, v1::Labels labels, std::vector<Binding> defaults,
    const BufferTable* buffers) {
  std::unique_ptr<PreparedGraph> graph(new PreparedGraph(std::move(planner), std::move(labels)));
  const Program& program = graph->program();
  ASSIGN_OR_RETURN(graph->scalars_, graph->ApplyScalars(defaults, graph->scalars_from_arrays_));
  for (uint32_t slot = 0; slot < program.slots.size(); ++slot) {
    if (program.slots[slot].kind == SlotKind::kScalar && graph->stamps_[slot] != graph->stamp_) {
      graph->unbound_scalars_.push_back(slot);
    }
  }
  for (const Binding& binding :
       std::span(defaults).first(buffers != nullptr ? defaults.size() : 0)) {
    const auto* view = std::get_if<ViewSpec>(&binding.value);
    const absl::Status valid = view != nullptr
                                   ? buffers->Locate(*view).status()
                                   : ConvertSize(std::get<Scalar>(binding.value)).status();
    if (!valid.ok()) return InContext(program.DescribeSlot(binding.slot), valid);
  }
  graph->defaults_ = std::move(defaults);
  return graph;
}

absl::Status PreparedGraph::Check(const Binding& binding) {
  if (binding.slot >= stamps_.size())
    return Invalid("the graph has only ", stamps_.size(), " slots");
  if (std::exchange(stamps_[binding.slot], stamp_) == stamp_) return Invalid("it is bound twice");
  const Slot& slot = program().slots[binding.slot];
  const auto* view = std::get_if<ViewSpec>(&binding.value);
  if (slot.storage != Storage::kBound)
    return Invalid("it is a temporary or a token, so it cannot be bound");
  if (slot.formula != Formula::kBound) return Invalid("it is computed, so it cannot be bound");
  if (view == nullptr) {
    return slot.kind == SlotKind::kData ? Invalid("it takes an array, but was given a number")
                                        : absl::OkStatus();
  }
  if (slot.kind == SlotKind::kSize || slot.type == DataType::kNone ||
      (slot.kind == SlotKind::kScalar && view->geometry.rank > 0)) {
    return Invalid("it takes a number, but was given an array");
  }
  if (view->geometry.type != slot.type || view->geometry.rank != slot.rank) {
    return Invalid("it takes ", InfoOf(slot.type).name, " of rank ", slot.rank, ", but was given ",
                   InfoOf(view->geometry.type).name, " of shape ", view->geometry.ShapeText());
  }
  return absl::OkStatus();
}

absl::StatusOr<Scalars> PreparedGraph::ApplyScalars(std::vector<Binding>& bindings,
                                                    std::vector<Binding>& from_arrays) {
  const auto is_scalar = [this](const Binding& binding) {
    return program().slots[binding.slot].kind == SlotKind::kScalar;
  };
  ++stamp_;
  std::shared_ptr<ScalarWords> changed;
  for (const Binding& binding : bindings) {
    absl::Status valid = Check(binding);
    if (valid.ok() && is_scalar(binding)) {
      const Slot& slot = program().slots[binding.slot];
      if (changed == nullptr) changed = CopyOf(*scalars_);
      if (const auto* number = std::get_if<Scalar>(&binding.value)) {
        valid = ConvertScalar(*number, slot,
                              std::span(*changed).subspan(slot.at, WordsFor(slot.bytes)));
      } else {
        from_arrays.push_back(binding);
      }
    }
    if (!valid.ok()) return InContext(program().DescribeSlot(binding.slot), valid);
  }
  if (changed == nullptr) return scalars_;
  std::erase_if(bindings, is_scalar);
  return changed;
}

absl::StatusOr<Scalars> PreparedGraph::TakeScalars(std::vector<Binding>& bindings,
                                                   std::vector<Binding>& from_arrays) {
  absl::StatusOr<Scalars> scalars = ApplyScalars(bindings, from_arrays);
  if (!scalars.ok()) return scalars;
  for (const Binding& binding : scalars_from_arrays_) {
    if (stamps_[binding.slot] != stamp_) from_arrays.push_back(binding);
  }
  for (const uint32_t slot : unbound_scalars_) {
    if (stamps_[slot] != stamp_) return Invalid(program().DescribeSlot(slot), " is not bound");
  }
  return scalars;
}

std::vector<const ViewSpec*> PreparedGraph::ViewSpecs(const std::vector<Binding>& bindings) const {
  std::vector<const ViewSpec*> specs(program().data_slots.size());
  for (const std::vector<Binding>* list : {&defaults_, &bindings}) {
    for (const Binding& binding : *list) {
      if (const auto* view = std::get_if<ViewSpec>(&binding.value))
        specs[program().slots[binding.slot].at] = view;
    }
  }
  return specs;
}

uint64_t PreparedGraph::HashOf(const std::vector<Binding>& bindings) const {
  uint64_t hash = serial_;
  for (const Binding& binding : bindings) {
    const auto* view = std::get_if<ViewSpec>(&binding.value);
    hash = view != nullptr ? absl::HashOf(hash, view->buffer, view->offset_bytes,
                                          view->geometry.shape, view->geometry.strides)
                           : absl::HashOf(hash, std::get<Scalar>(binding.value));
  }
  return hash;
}

bool PreparedGraph::StillHolds(Recent& recent, const BufferTable& buffers) const {
  if (!planner_->IsCurrent(*recent.layout)) return false;
  if (recent.removals == buffers.removals()) return true;
  // Ids are never used again, so a buffer that is still there is still the same.
  const auto exists = [&](const ViewSpec* view) {
    return view == nullptr || buffers.Contains(view->buffer);
  };
  if (!std::ranges::all_of(ViewSpecs(recent.bindings), exists)) return false;
  recent.removals = buffers.removals();
  return true;
}

std::shared_ptr<const Layout> PreparedGraph::Recall(const std::vector<Binding>& bindings,
                                                    const BufferTable& buffers,
                                                    OlderLayouts& older) {
  const auto recent = std::ranges::find(recent_, bindings, &Recent::bindings);
  if (recent == recent_.end()) {
    Recent* found = recent_.empty() ? nullptr : older.Find(HashOf(bindings));
    if (found == nullptr || found->graph != serial_) return nullptr;
    Prefetch(*found->layout);
    return found->bindings == bindings && StillHolds(*found, buffers) ? found->layout : nullptr;
  }
  if (!StillHolds(*recent, buffers)) {
    recent_.erase(recent);
    return nullptr;
  }
  std::rotate(recent_.begin(), recent, recent + 1);
  return recent_.front().layout;
}

absl::StatusOr<PreparedGraph::Placement> PreparedGraph::Place(const std::vector<Binding>& bindings,
                                                              const BufferTable& buffers) const {
  Placement placement;
  placement.views.reserve(program().data_slots.size());
  for (const ViewSpec* spec : ViewSpecs(bindings)) {
    const uint32_t slot = program().data_slots[placement.views.size()];
    if (program().slots[slot].storage != Storage::kBound) {
      placement.views.emplace_back();
      continue;
    }
    if (spec == nullptr) return Invalid(program().DescribeSlot(slot), " is not bound");
    const absl::StatusOr<View> view = buffers.Locate(*spec);
    if (!view.ok()) return InContext(program().DescribeSlot(slot), view.status());
    placement.views.push_back(*view);
  }
  placement.sizes.resize(program().size_slots.size());
  for (const std::vector<Binding>* list : {&defaults_, &bindings}) {
    for (const Binding& binding : *list) {
      const auto* number = std::get_if<Scalar>(&binding.value);
      if (number == nullptr) continue;
      const absl::StatusOr<int64_t> size = ConvertSize(*number);
      if (!size.ok()) return InContext(program().DescribeSlot(binding.slot), size.status());
      placement.sizes[program().slots[binding.slot].at] = *size;
    }
  }
  return placement;
}

void PreparedGraph::Remember(std::vector<Binding> bindings, std::shared_ptr<const Layout> layout,
                             const BufferTable& buffers, OlderLayouts& older) {
  constexpr size_t kKept = 4;  // Enough for double and triple buffering.
  if (recent_.size() == kKept) {
    Recent& oldest = recent_.back();
    const size_t bytes = oldest.bindings.size() * sizeof(Binding) + BytesOf(*oldest.layout);
    const uint64_t hash = HashOf(oldest.bindings);
    older.Put(hash, std::move(oldest), bytes);
    recent_.pop_back();
  }
  recent_.insert(recent_.begin(),
                 {serial_, std::move(bindings), std::move(layout), buffers.removals()});
}

}  // namespace stfd

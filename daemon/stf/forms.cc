#include "daemon/stf/forms.h"

#include <algorithm>
#include <limits>

#include "absl/container/inlined_vector.h"
#include "daemon/base/errors.h"
#include "daemon/stf/library_shapes.h"
#include "daemon/stf/nodes.h"

namespace stfd {
namespace {

// What tasks ask about a view, worked out once however many use it.
struct Traits {
  bool empty = false;
  bool contiguous = false;
  bool overlaps_itself = false;
};

class FormChooser {
 public:
  FormChooser(const LinkedProgram& program, const Frame& frame, LaunchCheck check_launch)
      : program_(program),
        frame_(frame),
        check_launch_(check_launch),
        has_work_(program.operations.size()) {
    traits_.reserve(frame.views.size());
    for (const uint32_t slot : program.data_slots) {
      const Geometry& geometry = frame.ViewOf(program, slot).geometry;
      traits_.push_back({geometry.Empty(), geometry.Contiguous(),
                         Writes(program.slots[slot].use) && OverlapsItself(geometry)});
    }
  }

  absl::StatusOr<Form> Choose(uint32_t index) {
    const Task& task = program_.tasks[index];
    const Operation& operation = program_.operations[task.operation];
    // A grid, a box or a count of rounds is the same for all tasks of an operation.
    if (index == operation.first_task && !operation.sizes.empty()) {
      if (operation.IsLoop()) RETURN_IF_ERROR(CheckRounds(operation));
      ASSIGN_OR_RETURN(has_work_[task.operation], operation.kind == OpKind::kKernel
                                                      ? CheckGrid(task.operation)
                                                  : operation.IsLoop() ? true
                                                                       : CheckBox(operation));
    }
    ASSIGN_OR_RETURN(const Form form, Classify(task, operation));
    if (form != Form::kNothing) RETURN_IF_ERROR(CheckArguments(task, operation, form));
    return form;
  }

 private:
  absl::StatusOr<Form> Classify(const Task& task, const Operation& operation) const {
    if (operation.IsLoop()) return Form::kLoop;
    if (operation.kind == OpKind::kAbsent) return Form::kNothing;
    if (operation.batch_members > 0) return Form::kFlatKernel;
    if (operation.IsLibrary()) {
      ASSIGN_OR_RETURN(const bool has_work,
                       CheckLibraryShapes(operation, GeometriesOf(program_, frame_, task)));
      if (!has_work) return Form::kNothing;
      return operation.kind == OpKind::kAlgorithm ? Form::kPassKernel : Form::kLibrary;
    }
    if (operation.kind == OpKind::kKernel) {
      return has_work_[task.operation] ? Form::kUserKernel : Form::kNothing;
    }
    if (operation.kind == OpKind::kParallelFor) {
      return has_work_[task.operation] ? Form::kIndexedKernel : Form::kNothing;
    }
    ASSIGN_OR_RETURN(const Form form, ClassifyElementwise(task, operation));
    if (form == Form::kNothing || operation.kind == OpKind::kMap) return form;
    const std::span<const uint32_t> arguments = program_.ArgumentsOf(task);
    const View& first = frame_.ViewOf(program_, arguments[0]);
    if (operation.kind == OpKind::kFill) {
      return form == Form::kFlatKernel && CanBeFillNode(operation, first.home, first.geometry.type)
                 ? Form::kFill
                 : form;
    }
    if (form != Form::kFlatKernel) return Form::kStridedCopy;
    const View& second = frame_.ViewOf(program_, arguments[1]);
    if (first.address == second.address) return Form::kNothing;
    // Within the host a kernel copies, because the driver may do it on the launching thread.
    return first.home == kHost && second.home == kHost ? Form::kStridedCopy : Form::kCopy;
  }

  absl::StatusOr<Form> ClassifyElementwise(const Task& task, const Operation& operation) const {
    const std::span<const uint32_t> arguments = program_.ArgumentsOf(task);
    const size_t lead = LeadingParameter(program_, operation);
    const Slot& lead_slot = program_.slots[arguments[lead]];
    const Geometry& wanted = frame_.views[lead_slot.at].geometry;
    bool contiguous = true;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Slot& slot = program_.slots[arguments[i]];
      if (slot.kind != SlotKind::kData || slot.rank == 0) continue;
      const Geometry& geometry = frame_.views[slot.at].geometry;
      if (geometry.shape != wanted.shape) {
        return Invalid(DescribeParameter(operation, i), " has shape ", geometry.ShapeText(),
                       ", but ", DescribeParameter(operation, lead), " has ", wanted.ShapeText());
      }
      contiguous &= traits_[slot.at].contiguous;
    }
    if (traits_[lead_slot.at].empty) return Form::kNothing;
    return contiguous ? Form::kFlatKernel : Form::kIndexedKernel;
  }

  absl::Status CheckArguments(const Task& task, const Operation& operation, Form form) const {
    const std::span<const uint32_t> arguments = program_.ArgumentsOf(task);
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Slot& slot = program_.slots[arguments[i]];
      if (slot.kind != SlotKind::kData) continue;
      const Traits& traits = traits_[slot.at];
      const char* problem = nullptr;
      if (Writes(operation.parameters[i].access) && traits.overlaps_itself) {
        problem = " is written, but its view overlaps itself (is a stride 0?)";
      } else if (form == Form::kUserKernel && !traits.contiguous &&
                 !operation.parameters[i].strided) {
        problem =
            " is not contiguous, and a kernel gets only its address; mark it as strided if the "
            "kernel applies the strides";
      } else if (operation.IsSplit() && operation.kind == OpKind::kParallelFor &&
                 Writes(operation.parameters[i].access) && slot.rank > 0 &&
                 !HasRowsOfBox(operation, frame_.views[slot.at].geometry)) {
        problem = " is written by a split task, so it needs a row for each first index of the box";
      }
      if (problem != nullptr) return Invalid(DescribeParameter(operation, i), problem);
    }
    return absl::OkStatus();
  }

  bool HasRowsOfBox(const Operation& operation, const Geometry& geometry) const {
    return frame_.ValueOf(program_, operation.sizes[0]) >= 0 &&
           frame_.ValueOf(program_, operation.sizes[1]) <= geometry.shape[0];
  }

  absl::Status CheckRounds(const Operation& operation) const {
    const int64_t rounds = frame_.ValueOf(program_, operation.sizes[0]);
    return rounds >= 0 ? absl::OkStatus() : Invalid("a loop cannot have ", rounds, " rounds");
  }

  absl::StatusOr<bool> CheckGrid(uint32_t index) const {
    const Operation& operation = program_.operations[index];
    for (size_t i = 0; i < operation.sizes.size(); ++i) {
      const int64_t value = frame_.ValueOf(program_, operation.sizes[i]);
      if (value < 0 || value > std::numeric_limits<int32_t>::max()) {
        constexpr std::array kNames = {"grid", "block", "shared memory"};
        return Invalid("a ", kNames[i / 3], " size of ", value, " is out of range");
      }
    }
    const LaunchShape shape = ShapeOf(program_, frame_, operation);
    if (std::ranges::count(shape.grid, 0U) > 0) return false;
    const Place place = program_.places[index].empty() ? 0 : program_.places[index][0];
    RETURN_IF_ERROR(check_launch_(*program_.code[program_.CodeIndex(index, place)].kernel, shape));
    return true;
  }

  absl::StatusOr<bool> CheckBox(const Operation& operation) const {
    constexpr int64_t kMaxPoints = int64_t{1} << 62;
    int64_t points = 1;
    bool overflow = false;
    for (size_t i = 0; i < operation.sizes.size(); i += 2) {
      const int64_t begin = frame_.ValueOf(program_, operation.sizes[i]);
      const int64_t end = frame_.ValueOf(program_, operation.sizes[i + 1]);
      if (end <= begin) return false;
      int64_t extent = 0;
      overflow |= __builtin_sub_overflow(end, begin, &extent) ||
                  __builtin_mul_overflow(points, extent, &points) || points > kMaxPoints;
    }
    if (overflow) return Invalid("the index box has more than 2^62 points");
    return true;
  }

  const LinkedProgram& program_;
  const Frame& frame_;
  LaunchCheck check_launch_;
  std::vector<Traits> traits_;
  std::vector<bool> has_work_;  // By operation.
};

// Whether `other` may be an argument beside the written view `written`.
bool MayShareTask(const View& written, const View& other, bool may_be_identical) {
  // Identical views are allowed because the source must see both names as one object, and a
  // compiler may assume that it does not when their types differ.
  if (may_be_identical && written.geometry.type == other.geometry.type &&
      SameElements(written, other)) {
    return true;
  }
  return !Overlap(Region::Of(written.address, written.geometry),
                  Region::Of(other.address, other.geometry));
}

}  // namespace

bool SameElements(const View& a, const View& b) {
  const Geometry& geometry = a.geometry;
  if (a.address != b.address || InfoOf(geometry.type).bytes != InfoOf(b.geometry.type).bytes ||
      geometry.shape != b.geometry.shape) {
    return false;
  }
  for (int axis = 0; axis < geometry.rank; ++axis) {
    if (geometry.shape[axis] > 1 && geometry.strides[axis] != b.geometry.strides[axis])
      return false;
  }
  return true;
}

bool CanBeFillNode(const Operation& fill, Place memory, DataType type) {
  return memory != kHost && InfoOf(type).bytes <= 4 && fill.parameters[1].access == Access::kNone;
}

absl::StatusOr<std::vector<Form>> ChooseForms(const LinkedProgram& program, const Frame& frame,
                                              LaunchCheck check_launch) {
  FormChooser chooser(program, frame, check_launch);
  std::vector<Form> forms(program.tasks.size());
  for (uint32_t task = 0; task < forms.size(); ++task) {
    const absl::StatusOr<Form> form = chooser.Choose(task);
    if (!form.ok()) return InTask(task, form.status());
    forms[task] = *form;
  }
  return forms;
}

absl::Status CheckArgumentOverlap(const Program& program, const Frame& frame,
                                  const Aliases& aliases, std::span<const Form> forms) {
  std::vector<bool> has_overlaps(aliases.group.size());
  for (const auto& pair : aliases.overlaps) has_overlaps[pair.first] = true;
  for (uint32_t index = 0; index < forms.size(); ++index) {
    if (forms[index] == Form::kNothing) continue;
    const Operation& operation = program.operations[program.tasks[index].operation];
    if (operation.elements_at_once != 0) continue;  // Fusion has seen to it.
    const std::span<const uint32_t> arguments = program.ArgumentsOf(program.tasks[index]);
    // A piece writes its own rows in one place, and reads whole arrays from another.
    const bool has_pieces = operation.IsSplit() && operation.kind == OpKind::kParallelFor;
    for (size_t w = 0; w < arguments.size(); ++w) {
      // A reduction writes its result after the task.
      if (!Writes(operation.parameters[w].access) || operation.parameters[w].Reduces()) continue;
      const uint32_t written = program.slots[arguments[w]].at;
      const uint32_t group = aliases.group[written];
      for (size_t o = 0; o < arguments.size(); ++o) {
        const Access access = operation.parameters[o].access;
        if (o == w || access == Access::kNone || operation.parameters[o].Reduces()) continue;
        const uint32_t other = program.slots[arguments[o]].at;
        if ((has_overlaps[group] || aliases.group[other] == group) &&
            !MayShareTask(frame.views[written], frame.views[other],
                          !Writes(access) && !has_pieces)) {
          return InTask(index, Invalid(DescribeParameter(operation, w), " is written and overlaps ",
                                       DescribeParameter(operation, o),
                                       "; write to other memory and copy the result back"));
        }
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace stfd

#include "daemon/channel/graph_decoder.h"

#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/channel/library_decoder.h"
#include "daemon/ir/bindings.h"
#include "daemon/ir/limits.h"

namespace stfd {
namespace {

constexpr Size Constant(int64_t value) { return {Size::Kind::kConstant, value}; }

absl::Status SetType(int number, Slot& slot) {
  slot.type = DataTypeFrom(number);
  slot.bytes = InfoOf(slot.type).bytes;
  return slot.type == DataType::kNone ? Invalid("it has no known type") : absl::OkStatus();
}

absl::Status DecodeParameter(const v1::Parameter& given, Parameter& parameter) {
  RETURN_IF_ERROR(CheckLimit("bytes in a name", given.name().size(), limits::kNameBytes));
  if (!v1::AccessMode_IsValid(given.mode()))
    return Invalid("there is no access mode ", given.mode());
  if (!v1::Reduction_IsValid(given.reduction()))
    return Invalid("there is no reduction ", given.reduction());
  parameter = {given.name(), Access::kNone, given.strided(), given.by_value(),
               static_cast<Reduction>(given.reduction())};
  if (given.mode() == v1::ACCESS_MODE_REDUCE) {
    parameter.access = given.accumulate() ? Access::kReadWrite : Access::kWrite;
    return parameter.Reduces()
               ? absl::OkStatus()
               : Invalid("argument ", Quoted(given.name()), " is reduced, but names no reduction");
  }
  if (parameter.Reduces() || given.accumulate()) {
    return Invalid("argument ", Quoted(given.name()),
                   " names a reduction or accumulates, but its mode is not reduce");
  }
  parameter.access = static_cast<Access>(given.mode());
  return absl::OkStatus();
}

absl::Status DecodePlaces(const v1::Operation& given, Operation& operation) {
  RETURN_IF_ERROR(CheckLimit("places of a task", given.places_size(), limits::kPieces));
  if (!v1::Partition_IsValid(given.partition()))
    return Invalid("there is no partition ", given.partition());
  operation.cyclic = given.partition() == v1::PARTITION_CYCLIC;
  for (const v1::Place& place : given.places()) {
    if (!place.has_host() && place.device().empty())
      return Invalid("a place names no device, nor the host");
    RETURN_IF_ERROR(CheckLimit("bytes in a name", place.device().size(), limits::kNameBytes));
    operation.places.push_back(place.device());
  }
  return absl::OkStatus();
}

class GraphDecoder {
 public:
  explicit GraphDecoder(const v1::GraphDef& graph) : graph_(graph) {}

  absl::StatusOr<Program> Decode() && {
    RETURN_IF_ERROR(CheckLimit("tasks in a graph", graph_.tasks_size(), limits::kTasks));
    RETURN_IF_ERROR(CheckLimit("operations in a graph", graph_.operations_size(), limits::kTasks));
    RETURN_IF_ERROR(CheckLimit("slots in a graph", graph_.slots_size(), limits::kSlots));
    program_.slots.reserve(graph_.slots_size());
    program_.operations.reserve(graph_.operations_size());
    program_.tasks.reserve(graph_.tasks_size());

    for (uint32_t index = 0; const v1::Slot& slot : graph_.slots()) {
      if (const absl::Status added = AddSlot(index, slot); !added.ok()) {
        return InContext(program_.DescribeSlot(index), added);
      }
      ++index;
    }
    for (const v1::Operation& operation : graph_.operations()) {
      if (const absl::Status added = AddOperation(operation); !added.ok()) {
        return InOperation(program_.operations.size() - 1, added);
      }
    }
    for (uint32_t index = 0; const v1::Task& task : graph_.tasks()) {
      if (const absl::Status added = AddTask(index, task); !added.ok()) return InTask(index, added);
      ++index;
    }
    program_.device_quota_bytes = graph_.device_quota_bytes();
    return std::move(program_);
  }

 private:
  // People think in tasks, so blame the first that uses the operation.
  absl::Status InOperation(uint32_t operation, const absl::Status& error) const {
    for (int task = 0; task < graph_.tasks_size(); ++task) {
      if (graph_.tasks(task).operation() == operation) return InTask(task, error);
    }
    return InContext(absl::StrCat("operation ", operation), error);
  }

  // It may refer to the slots below `visible`.
  absl::Status AddSize(const v1::Size& size, std::optional<Size> fallback, uint32_t visible,
                       std::vector<Size>& sizes) const {
    if (size.has_constant()) {
      sizes.push_back(Constant(size.constant()));
    } else if (size.has_slot()) {
      if (size.slot() >= visible || !graph_.slots(static_cast<int>(size.slot())).has_size()) {
        return Invalid("slot ", size.slot(), " is used as a size, but is not ",
                       visible < AllSlots() ? "an earlier" : "a", " size slot");
      }
      sizes.push_back({Size::Kind::kSlot, size.slot()});
    } else if (fallback) {
      sizes.push_back(*fallback);
    } else {
      return Invalid("a size has no value");
    }
    return absl::OkStatus();
  }

  uint32_t AllSlots() const { return graph_.slots_size(); }

  absl::Status AddSlot(uint32_t index, const v1::Slot& given) {
    RETURN_IF_ERROR(CheckLimit("bytes in a name", given.name().size(), limits::kNameBytes));
    if (!given.name().empty() && !program_.slot_by_name.emplace(given.name(), index).second) {
      return Invalid("an earlier slot is also called ", Quoted(given.name()));
    }
    Slot slot{.first_size = static_cast<uint32_t>(program_.sizes.size())};
    if (given.has_data() || given.has_temporary() || given.has_token()) {
      RETURN_IF_ERROR(DecodeData(index, given, slot));
      slot.at = program_.data_slots.size();
      program_.data_slots.push_back(index);
    } else if (given.has_scalar()) {
      RETURN_IF_ERROR(DecodeScalar(given.scalar(), slot));
      slot.at = program_.scalar_slots.size();
      program_.scalar_slots.resize(slot.at + WordsFor(slot.bytes), index);
      RETURN_IF_ERROR(CheckLimit("bytes of scalars in a graph", 8 * program_.scalar_slots.size(),
                                 limits::kScalarBytes));
    } else if (given.has_size()) {
      RETURN_IF_ERROR(DecodeSizeSlot(index, given.size(), slot));
      slot.at = program_.size_slots.size();
      program_.size_slots.push_back(index);
    } else {
      return Invalid("it is not data, a scalar, a size, a temporary or a token");
    }
    program_.slots.push_back(slot);
    return absl::OkStatus();
  }

  absl::Status DecodeData(uint32_t index, const v1::Slot& given, Slot& slot) {
    slot.kind = SlotKind::kData;
    program_.plain &= given.has_data();
    if (given.has_token()) {
      slot.storage = Storage::kToken;
      return SetType(v1::DATA_TYPE_UINT8, slot);
    }
    const v1::DataSlot& data = given.has_data() ? given.data() : given.temporary();
    RETURN_IF_ERROR(CheckLimit("axes", data.shape_size(), limits::kRank));
    slot.storage = given.has_data() ? Storage::kBound : Storage::kTemporary;
    slot.rank = data.shape_size();
    for (const v1::Size& size : data.shape()) {
      RETURN_IF_ERROR(given.has_data() ? AddSize(size, Size{}, AllSlots(), program_.sizes)
                                       : AddSize(size, std::nullopt, index, program_.sizes));
    }
    return SetType(data.type(), slot);
  }

  static absl::Status DecodeScalar(const v1::ScalarSlot& scalar, Slot& slot) {
    slot.kind = SlotKind::kScalar;
    if (scalar.struct_bytes() == 0) return SetType(scalar.type(), slot);
    slot.bytes = scalar.struct_bytes();
    return CheckLimit("bytes in a struct", scalar.struct_bytes(), limits::kStructBytes);
  }

  absl::Status DecodeSizeSlot(uint32_t index, const v1::SizeSlot& size, Slot& slot) {
    slot.kind = SlotKind::kSize;
    RETURN_IF_ERROR(SetType(
        size.type() == v1::DATA_TYPE_UNSPECIFIED ? v1::DATA_TYPE_INT64 : size.type(), slot));
    if (InfoOf(slot.type).floating) return Invalid("a size cannot be ", InfoOf(slot.type).name);
    if (size.has_arithmetic()) {
      const v1::Arithmetic& arithmetic = size.arithmetic();
      if (arithmetic.op() == v1::OPERATOR_UNSPECIFIED || !v1::Operator_IsValid(arithmetic.op())) {
        return Invalid("its formula has no known operator");
      }
      slot.formula = static_cast<Formula>(arithmetic.op());
      RETURN_IF_ERROR(AddSize(arithmetic.left(), std::nullopt, index, program_.sizes));
      return AddSize(arithmetic.right(), std::nullopt, index, program_.sizes);
    }
    if (!size.has_extent() && !size.has_stride()) return absl::OkStatus();
    const v1::Axis& axis = size.has_extent() ? size.extent() : size.stride();
    if (axis.slot() >= index || axis.axis() >= program_.slots[axis.slot()].rank) {
      return Invalid("slot ", axis.slot(), " is not an earlier data slot with an axis ",
                     axis.axis());
    }
    slot.formula = size.has_extent() ? Formula::kExtent : Formula::kStride;
    program_.sizes.insert(program_.sizes.end(), {Constant(axis.slot()), Constant(axis.axis())});
    return absl::OkStatus();
  }

  absl::Status AddOperation(const v1::Operation& given) {
    Operation& operation = program_.operations.emplace_back();
    RETURN_IF_ERROR(
        CheckLimit("arguments of a task", given.parameters_size(), limits::kKernelParameters));
    operation.parameters.reserve(given.parameters_size());
    for (const v1::Parameter& parameter : given.parameters()) {
      RETURN_IF_ERROR(DecodeParameter(parameter, operation.parameters.emplace_back()));
    }
    RETURN_IF_ERROR(DecodeKind(given, operation));
    RETURN_IF_ERROR(DecodePlaces(given, operation));
    operation.check_bounds = given.check_bounds();
    program_.plain &= operation.IsPlain();
    return absl::OkStatus();
  }

  absl::Status DecodeKind(const v1::Operation& given, Operation& operation) const {
    if (given.has_kernel()) return DecodeKernel(given.kernel(), operation);
    if (given.has_map()) return SetSource(OpKind::kMap, given.map().source(), operation);
    if (given.has_parallel_for()) return DecodeParallelFor(given.parallel_for(), operation);
    if (given.has_call() || given.kind_case() == v1::Operation::KIND_NOT_SET)
      return Invalid("its operation is of no known kind");
    if (!operation.parameters.empty())
      return Invalid("a copy, fill, loop or library task lists no parameters");
    if (given.has_library()) return DecodeLibrary(given.library(), operation);
    if (given.has_repeat()) {
      operation.kind = OpKind::kRepeat;
      return AddSize(given.repeat().count(), std::nullopt, AllSlots(), operation.sizes);
    }
    if (given.has_while_loop()) {
      operation.kind = OpKind::kWhile;
      operation.parameters = {{"condition", Access::kRead}};
      return AddSize(given.while_loop().max_rounds(), std::nullopt, AllSlots(), operation.sizes);
    }
    if (given.has_copy()) {
      operation.kind = OpKind::kCopy;
      operation.parameters = {{"source", Access::kRead}, {"destination", Access::kWrite}};
    } else {
      operation.kind = OpKind::kFill;
      operation.parameters = {{"destination", Access::kWrite}, {"value", Access::kNone}};
    }
    return absl::OkStatus();
  }

  static absl::Status SetSource(OpKind kind, const std::string& source, Operation& operation) {
    RETURN_IF_ERROR(CheckLimit("bytes of source", source.size(), limits::kSourceBytes));
    operation.kind = kind;
    operation.source = source;
    return absl::OkStatus();
  }

  absl::Status DecodeParallelFor(const v1::ParallelFor& given, Operation& operation) const {
    if (given.box().empty()) return Invalid("its box has no range");
    RETURN_IF_ERROR(CheckLimit("axes", given.box_size(), limits::kRank));
    for (const v1::Range& range : given.box()) {
      RETURN_IF_ERROR(AddSize(range.begin(), Constant(0), AllSlots(), operation.sizes));
      RETURN_IF_ERROR(AddSize(range.end(), std::nullopt, AllSlots(), operation.sizes));
    }
    return SetSource(OpKind::kParallelFor, given.source(), operation);
  }

  absl::Status DecodeKernel(const v1::Kernel& given, Operation& operation) const {
    const std::optional<Digest> module = Digest::FromHex(given.module_digest());
    if (!module) return Invalid(Quoted(given.module_digest()), " is not a module's digest");
    RETURN_IF_ERROR(
        CheckLimit("bytes in a kernel's name", given.name().size(), limits::kKernelNameBytes));
    operation.kind = OpKind::kKernel;
    operation.module = *module;
    operation.kernel = given.name();
    operation.cooperative = given.cooperative();
    for (const auto* sizes : {&given.grid(), &given.block()}) {
      if (sizes->empty() || sizes->size() > 3)
        return Invalid("a grid and a block have 1 to 3 sizes");
      for (const v1::Size& size : *sizes)
        RETURN_IF_ERROR(AddSize(size, std::nullopt, AllSlots(), operation.sizes));
      operation.sizes.insert(operation.sizes.end(), 3 - sizes->size(), Constant(1));
    }
    RETURN_IF_ERROR(AddSize(given.shared_bytes(), Constant(0), AllSlots(), operation.sizes));

    if (given.cluster_size() > 3) return Invalid("a cluster has at most 3 sizes");
    if (!given.cluster().empty()) operation.cluster = {1, 1, 1};
    for (int axis = 0; axis < given.cluster_size(); ++axis) {
      if (given.cluster(axis) == 0) return Invalid("a cluster has no blocks");
      RETURN_IF_ERROR(CheckLimit("blocks along an axis of a cluster", given.cluster(axis),
                                 limits::kClusterExtent));
      operation.cluster[axis] = given.cluster(axis);
    }
    return absl::OkStatus();
  }

  absl::Status AddTask(uint32_t index, const v1::Task& given) {
    if (given.operation() >= program_.operations.size())
      return Invalid("there is no operation ", given.operation());
    Operation& operation = program_.operations[given.operation()];
    if (std::cmp_not_equal(given.arguments_size(), operation.parameters.size())) {
      return Invalid("it has ", given.arguments_size(), " arguments, but its operation takes ",
                     operation.parameters.size());
    }
    if (operation.first_task == Operation::kUnused) operation.first_task = index;
    program_.tasks.push_back({given.operation(), static_cast<uint32_t>(program_.arguments.size())});
    for (size_t i = 0; const uint32_t argument : given.arguments()) {
      if (argument >= program_.slots.size()) return Invalid("there is no slot ", argument);
      program_.arguments.push_back(argument);
      Slot& slot = program_.slots[argument];
      if (slot.storage == Storage::kToken) {
        return Invalid(DescribeParameter(operation, i),
                       " is a token, which goes among the task's tokens");
      }
      // An array in place of a number that the operation does not list.
      if ((operation.kind == OpKind::kFill || operation.IsLibrary()) &&
          operation.parameters[i].access == Access::kNone && operation.first_task == index &&
          slot.kind == SlotKind::kData) {
        operation.parameters[i].access = Access::kRead;
        operation.parameters[i].by_value = operation.IsLibrary();
      }
      const Access access = operation.parameters[i].access;
      if ((slot.kind == SlotKind::kData) != (access != Access::kNone)) {
        return Invalid(DescribeParameter(operation, i),
                       access == Access::kNone ? " is an array, so it needs an access mode"
                                               : " has an access mode, but is not an array");
      }
      const Slot& first = program_.ParameterSlot(operation, i);
      if (slot.type != first.type || slot.rank != first.rank || slot.bytes != first.bytes) {
        return Invalid(DescribeParameter(operation, i),
                       " differs in type or rank from that of task ", operation.first_task,
                       "; give it an operation of its own");
      }
      slot.use = slot.use | access;
      ++i;
    }
    RETURN_IF_ERROR(AddTokens(given, program_.tasks.back()));
    RETURN_IF_ERROR(AddBody(index, given.body(), operation));
    return CheckLimit("arguments in a graph", program_.arguments.size() + program_.tokens.size(),
                      limits::kArguments);
  }

  absl::Status AddTokens(const v1::Task& given, Task& task) {
    if (given.tokens().empty()) return absl::OkStatus();
    RETURN_IF_ERROR(CheckLimit("tokens of a task", given.tokens_size(), limits::kKernelParameters));
    task.first_token = program_.tokens.size();
    task.tokens = given.tokens_size();
    for (const v1::TokenUse& use : given.tokens()) {
      if (use.slot() >= program_.slots.size() ||
          program_.slots[use.slot()].storage != Storage::kToken) {
        return Invalid("slot ", use.slot(), " is used as a token, but is not one");
      }
      if (use.mode() < v1::ACCESS_MODE_READ || use.mode() > v1::ACCESS_MODE_READ_WRITE) {
        return Invalid("a token is read, written or both");
      }
      program_.tokens.push_back({use.slot(), static_cast<Access>(use.mode())});
      Slot& slot = program_.slots[use.slot()];
      slot.use = slot.use | program_.tokens.back().access;
    }
    return absl::OkStatus();
  }

  absl::Status AddBody(uint32_t index, uint32_t body, const Operation& operation) {
    if (!operation.IsLoop())
      return body == 0 ? absl::OkStatus() : Invalid("it has a body, but is no loop");
    while (!loop_ends_.empty() && loop_ends_.back() <= index) loop_ends_.pop_back();
    const uint32_t room =
        (loop_ends_.empty() ? graph_.tasks_size() : loop_ends_.back()) - index - 1;
    if (body > room) {
      return Invalid("its body has ", body, " tasks, but only ", room, " follow it in the ",
                     loop_ends_.empty() ? "graph" : "loop around it");
    }
    program_.tasks.back().body = body;
    program_.loops.push_back(index);
    loop_ends_.push_back(index + 1 + body);
    RETURN_IF_ERROR(CheckLimit("loops in a graph", program_.loops.size(), limits::kLoops));
    return CheckLimit("loops inside each other", loop_ends_.size(), limits::kLoopDepth);
  }

  const v1::GraphDef& graph_;
  Program program_;
  std::vector<uint32_t> loop_ends_;  // Of the loops that are open, outermost first.
};

}  // namespace

absl::StatusOr<Program> DecodeGraph(const v1::GraphDef& graph) {
  return GraphDecoder(graph).Decode();
}

}  // namespace stfd

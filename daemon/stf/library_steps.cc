#include "daemon/stf/library_steps.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "daemon/stf/copies.h"
#include "daemon/stf/forms.h"
#include "daemon/stf/matrices.h"

namespace stfd {
namespace {

// The others would cross the link to the host many times, or with atomic operations.
bool StreamsOnce(Routine routine) {
  return routine < Routine::kSort || routine == Routine::kSelect;
}

// Contiguous. A matrix stays column-major, so that the copy is a plain one.
Geometry StagedLike(const Operation& operation, Geometry geometry) {
  const bool by_columns = operation.kind == OpKind::kLinearAlgebra && geometry.rank > 1 &&
                          geometry.strides[geometry.rank - 2] == 1;
  geometry.SetContiguousStrides();
  if (by_columns) {
    geometry.strides[geometry.rank - 2] = 1;
    geometry.strides[geometry.rank - 1] = geometry.shape[geometry.rank - 2];
  }
  return geometry;
}

}  // namespace

bool LibrarySteps::SharesElements(const Job& job, size_t written) const {
  const Operation& operation = program_.OperationOf(job.task);
  const std::span<const uint32_t> arguments = program_.ArgumentsOf(program_.tasks[job.task]);
  // One allocation can be mapped at two addresses.
  const auto by_identity = [&](size_t parameter) {
    View view = frame_.ViewOf(program_, arguments[parameter]);
    view.address = view.identity;
    return view;
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Parameter& other = operation.parameters[i];
    if (other.access == Access::kRead && !other.by_value &&
        SameElements(by_identity(written), by_identity(i)) &&
        !(operation.kind == OpKind::kAlgorithm && WorksInPlace(operation, written, i))) {
      return true;
    }
  }
  return false;
}

bool LibrarySteps::NeedsCopy(const Job& job, size_t parameter, const Site& site) const {
  const Operation& operation = program_.OperationOf(job.task);
  const Geometry& geometry = site.operand.geometry;
  if (geometry.Empty()) return false;
  if (site.operand.place != job.place && !StreamsOnce(operation.routine.kind)) return true;
  if (Writes(operation.parameters[parameter].access) && SharesElements(job, parameter)) return true;
  return operation.kind == OpKind::kAlgorithm
             ? !geometry.Contiguous()
             : !SuitsCall(RolesOf(program_, operation), parameter, geometry);
}

// Returns the bytes of workspace.
uint64_t LibrarySteps::Choose(const Job& job, std::span<const Geometry> arrays,
                              std::span<const uint64_t> addresses) {
  const Operation& operation = program_.OperationOf(job.task);
  if (operation.kind == OpKind::kAlgorithm) {
    recipe_ = RecipeFor(program_, operation, arrays,
                        job.place == kHost ? 0 : program_.compute_capability);
    return recipe_.workspace_bytes;
  }
  const LibraryCall call =
      MakeCall(operation, RolesOf(program_, operation), job.place, arrays, addresses);
  const auto [entry, added] = costs_.try_emplace(call);
  if (added) {
    const std::optional<CallCost> cost = cost_of_(call);
    guessed_ |= !cost;
    entry->second = cost.value_or(CallCost());
  }
  call_ = {call, entry->second.driver_nodes};
  return entry->second.workspace_bytes;
}

bool LibrarySteps::Reserve(const Job& job, std::span<const Site> sites, const NodeSet& ancestors) {
  const std::vector<Parameter>& parameters = program_.OperationOf(job.task).parameters;
  arrays_ = GeometriesOf(program_, frame_, program_.tasks[job.task]);
  std::vector<uint64_t> addresses(parameters.size());
  std::vector<int64_t> sizes(parameters.size());
  for (size_t i = 0, array = 0; i < parameters.size(); ++i) {
    if (parameters[i].access == Access::kNone) continue;
    const Site& site = sites[array++];
    if (parameters[i].by_value) continue;
    if (NeedsCopy(job, i, site)) {
      arrays_[i] = StagedLike(program_.OperationOf(job.task), site.operand.geometry);
      sizes[i] = PackedBytes(arrays_[i]);
      continue;
    }
    const Operand& operand = site.operand;
    arrays_[i] = operand.geometry;
    addresses[i] = operand.offset_bytes +
                   (operand.view == Operand::kArena ? 0 : frame_.views[operand.view].address);
  }
  sizes.push_back(static_cast<int64_t>(Choose(job, arrays_, addresses)));
  job_ = &job;
  wanted_bytes_ = std::reduce(sizes.begin(), sizes.end());

  blocks_.assign(sizes.size(), std::nullopt);
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == 0) continue;
    // A copy comes before the step whose ancestors these are.
    const bool filled = i < parameters.size() && Reads(parameters[i].access);
    blocks_[i] = TakeBlock(job.place, sizes[i], filled ? NodeSet() : ancestors);
    if (blocks_[i]) continue;
    GiveBlocks();
    return false;
  }
  return true;
}

// Independent tasks get memory of their own only up to a point, as it counts against the cache.
std::optional<Block> LibrarySteps::TakeBlock(Place place, int64_t bytes, const NodeSet& ancestors) {
  constexpr int64_t kAmpleBytes = 128 << 20;
  const int64_t before = workspace_.SizeOf(place);
  if (grown_[place] > std::max(kAmpleBytes, bytes)) {
    if (std::optional<Block> block = workspace_.TakeBelow(place, before, bytes, ancestors))
      return block;
  }
  const std::optional<Block> block = replicas_.Reserve(place, bytes, ancestors);
  grown_[place] += workspace_.SizeOf(place) - before;
  return block;
}

void LibrarySteps::GiveBlocks() {
  for (const std::optional<Block>& block : std::exchange(blocks_, {})) {
    if (block) workspace_.Give(*block);
  }
}

void LibrarySteps::Add(const Job& job, std::span<const Site> sites, std::span<const Touch> tokens,
                       uint32_t check) {
  const Operation& operation = program_.OperationOf(job.task);
  std::vector<Touch> touches(tokens.begin(), tokens.end());
  std::vector<Operand> operands;
  std::vector<std::pair<Site, Site>> results;
  for (size_t i = 0; i < operation.parameters.size(); ++i) {
    const Access access = operation.parameters[i].access;
    if (access == Access::kNone) continue;
    const Site& own = sites[operands.size()];
    const Site used = blocks_[i] ? Site::In(*blocks_[i], 0, arrays_[i]) : own;
    if (blocks_[i] && Reads(access)) workspace_.Move(own, used, std::nullopt, tokens);
    if (blocks_[i] && Writes(access)) results.emplace_back(used, own);
    if (!used.operand.geometry.Empty()) touches.push_back(Touch::Of(used.key, access));
    operands.push_back(used.operand);
  }
  const std::optional<Block>& scratch = blocks_.back();
  const Geometry bytes{DataType::kUint8, 1, {scratch ? scratch->size : 0}, {1}};
  operands.push_back(Site::In(scratch.value_or(Block{job.place}), 0, bytes).operand);
  if (scratch) touches.push_back({scratch->key, Touch::Kind::kWrite});

  const uint32_t first_operand = workspace_.AddOperands(operands);
  const auto add = [&](Form form, size_t detail, uint32_t driver_nodes) {
    std::vector<Touch> all = touches;
    workspace_.AwaitEarlierBlocks(all);
    const PlanBuilder::Item item{.step = {.task = job.task,
                                          .form = form,
                                          .place = job.place,
                                          .first_operand = first_operand,
                                          .detail = static_cast<uint32_t>(detail)},
                                 .driver_nodes = driver_nodes};
    if (std::ranges::any_of(operation.parameters, &Parameter::by_value))
      return builder_.AddNeedingValues(item);
    builder_.Add(item, all);
  };
  Plan& plan = builder_.plan();
  if (operation.kind == OpKind::kAlgorithm) {
    for (const Pass& pass : recipe_.passes) {
      plan.passes.push_back({pass, check});
      add(Form::kPassKernel, plan.passes.size() - 1, 1);
    }
  } else {
    call_.check = check;
    plan.calls.push_back(call_);
    add(Form::kLibrary, plan.calls.size() - 1, call_.driver_nodes);
  }
  for (const auto& [from, to] : results) workspace_.Move(from, to, std::nullopt, tokens);
  GiveBlocks();
}

}  // namespace stfd

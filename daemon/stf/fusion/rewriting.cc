#include "daemon/stf/fusion/rewriting.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "daemon/stf/fusion/bundles.h"
#include "daemon/stf/fusion/wiring.h"

namespace stfd {
namespace {

class Rewriter {
 public:
  explicit Rewriter(const FusionInput& input) : input_(input), result_(input.program) {
    for (Operation& operation : result_.operations) {
      if (operation.HasSource()) operation.source = std::string();
    }
    absent_ = AddOperation({.kind = OpKind::kAbsent});
    for (uint32_t task = 0; task < result_.tasks.size(); ++task) {
      if (input.facts.pruned[task]) result_.tasks[task] = {absent_};
    }
    result_.pruned_tasks = input.facts.pruned_tasks;
  }

  // The first of its tasks stands for all. No task between them has a hazard with any.
  void Fuse(const Bundle& bundle, const std::shared_ptr<const FusedKernels::Loaded>& kernel) {
    const auto first_argument = static_cast<uint32_t>(result_.arguments.size());
    std::vector<uint32_t> members;
    for (const Chain& chain : bundle) {
      std::ranges::copy(Wiring(input_, chain).Arguments(), std::back_inserter(result_.arguments));
      members.insert(members.end(), chain.tasks.begin(), chain.tasks.end());
    }
    std::ranges::sort(members);
    for (const uint32_t task : members) result_.tasks[task] = {absent_};
    result_.tasks[members.front()] = {OperationFor(bundle, kernel), first_argument};
    result_.fused_tasks += members.size();
    const uint32_t first = members.front();
    result_.fused[first] = std::move(members);
  }

  Rewritten Finish() && {
    for (Operation& operation : result_.operations) operation.first_task = Operation::kUnused;
    for (Slot& slot : result_.slots) slot.use = Access::kNone;
    result_.plain = true;
    for (uint32_t index = 0; index < result_.tasks.size(); ++index) NoteUses(index);
    return {std::move(result_), std::move(modules_)};
  }

 private:
  uint32_t AddOperation(Operation operation) {
    result_.operations.push_back(std::move(operation));
    result_.places.emplace_back();
    result_.code.resize(result_.CodeIndex(result_.operations.size(), 0));
    return result_.operations.size() - 1;
  }

  uint32_t OperationFor(const Bundle& bundle,
                        const std::shared_ptr<const FusedKernels::Loaded>& kernel) {
    const Chain& chain = bundle.front();
    const Place named = chain.names_site ? chain.site : Situation::kAnyDevice;
    const auto [known, added] = operations_.try_emplace({kernel.get(), bundle.size(), named});
    if (!added) return known->second;

    Operation operation = Wiring(input_, chain).MakeOperation();
    const std::vector<Parameter> of_one = operation.parameters;
    for (size_t member = 1; member < bundle.size(); ++member)
      operation.parameters.insert(operation.parameters.end(), of_one.begin(), of_one.end());
    if (bundle.size() > 1) operation.batch_members = bundle.size();
    for (const uint32_t task : chain.tasks) {
      if (operation.places.empty()) operation.places = input_.program.OperationOf(task).places;
    }
    const uint32_t index = known->second = AddOperation(std::move(operation));
    if (chain.names_site) result_.places[index] = {named};
    for (Place device = 0; device < result_.devices; ++device)
      result_.code[result_.CodeIndex(index, device)] = kernel->code[device];
    modules_.push_back(kernel->module);
    return index;
  }

  void NoteUses(uint32_t index) {
    const Task& task = result_.tasks[index];
    Operation& operation = result_.operations[task.operation];
    if (operation.first_task == Operation::kUnused) {
      operation.first_task = index;
      result_.plain &= operation.IsPlain();
    }
    const auto use = [this](Slot& slot, Access access) {
      slot.use = slot.use | access;
      result_.plain &= slot.storage == Storage::kBound;
    };
    for (size_t i = 0; const uint32_t slot : result_.ArgumentsOf(task))
      use(result_.slots[slot], operation.parameters[i++].access);
    for (const TokenUse& token : result_.TokensOf(task))
      use(result_.slots[token.slot], token.access);
  }

  const FusionInput& input_;
  LinkedProgram result_;
  std::vector<std::shared_ptr<const void>> modules_;
  uint32_t absent_ = 0;
  // By kernel, members and the place that it names.
  absl::flat_hash_map<std::tuple<const void*, size_t, Place>, uint32_t> operations_;
};

}  // namespace

Rewritten Rewrite(const LinkedProgram& program, const TaskFacts& facts, const Situation& situation,
                  FusedKernels& kernels) {
  const FusionInput input{program, facts, situation};
  const std::vector<Bundle> bundles = FindBundles(input);
  std::vector<FusedKernels::Lookup> found;
  found.reserve(bundles.size());
  for (const Bundle& bundle : bundles) {
    const Wiring wiring(input, bundle.front());
    const uint32_t capacity = bundle.size() > 1 ? std::bit_ceil(bundle.size()) : 0;
    found.push_back(kernels.Find(absl::StrCat(capacity, ":", wiring.kind()),
                                 [&] { return wiring.Text(capacity); }));
  }
  // Each rewriting costs an executable, so there is none halfway.
  if (std::ranges::any_of(found, &FusedKernels::Lookup::pending)) return {.awaits_kernels = true};
  const auto is_loaded = [](const FusedKernels::Lookup& one) { return one.loaded != nullptr; };
  if (facts.pruned_tasks == 0 && std::ranges::none_of(found, is_loaded)) return {};

  Rewriter rewriter(input);
  for (size_t i = 0; i < bundles.size(); ++i) {
    if (is_loaded(found[i])) rewriter.Fuse(bundles[i], found[i].loaded);
  }
  return std::move(rewriter).Finish();
}

}  // namespace stfd

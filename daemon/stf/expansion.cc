#include "daemon/stf/expansion.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "daemon/base/errors.h"
#include "daemon/ir/entries.h"
#include "daemon/stf/forms.h"
#include "daemon/stf/hoisting.h"
#include "daemon/stf/itinerary.h"
#include "daemon/stf/library_steps.h"
#include "daemon/stf/nodes.h"
#include "daemon/stf/plan_builder.h"
#include "daemon/stf/replicas.h"
#include "daemon/stf/workspace.h"

namespace stfd {
namespace {

struct Input {
  const LinkedProgram& program;
  const Frame& frame;
  const Signature& signature;
  const Fleet& fleet;
  const Itinerary& itinerary;
  CostLookup cost_of;
};

// A reduction's partial results, between its run and its combine.
struct Partials {
  Block block;
  int64_t count = 0;

  Site site() const { return Site::In(block, 0, {DataType::kUint64, 1, {count}, {1}}); }
};

// What a loop gives up because it would not fit the quota otherwise.
enum class Thrift : uint8_t {
  kNone,
  kEvictsFirst,  // All that was on the devices before it.
  kHoistsNothing,
};

class Expander : Input {
 public:
  // `thrift` goes by loop.
  Expander(const Input& input, std::span<const Thrift> thrift)
      : Input(input),
        thrift_(thrift),
        builder_(program, itinerary.aliases),
        workspace_(builder_, fleet, DeclareStatus()),
        replicas_(frame, itinerary, builder_.overlaps(), workspace_),
        library_(program, frame, cost_of, builder_, workspace_, replicas_) {}

  absl::StatusOr<Plan> Expand() {
    auto retirement = itinerary.retirements.begin();
    for (uint32_t index = 0; index < itinerary.jobs.size(); ++index) {
      const Job& job = itinerary.jobs[index];
      workspace_.Serve(job.task, job.place < kHost ? job.place : signature.device);
      if (const absl::Status added = Add(index); !added.ok()) return InTask(job.task, added);
      for (; retirement != itinerary.retirements.end() && retirement->first == index;
           ++retirement) {
        replicas_.Retire(retirement->second);
      }
      constexpr uint64_t kEffortPerUse = 64, kSpareEffort = 200'000'000;
      RETURN_IF_ERROR(CheckLimit("steps of planning transfers between entangled views",
                                 replicas_.effort() + workspace_.Effort() + effort_,
                                 kSpareEffort + kEffortPerUse * itinerary.uses.size()));
      RETURN_IF_ERROR(CheckLimit("nodes in a graph", builder_.steps(), limits::kNodes));
      RETURN_IF_ERROR(CheckLimit("different shapes of linear algebra in a graph",
                                 library_.different_calls(), limits::kLibraryCalls));
    }
    if (library_.guessed()) return Fail(ErrorKind::kInternal, "a library call is not prepared");
    workspace_.Finish();
    return std::move(builder_).Finish(signature.device);
  }

  // After a failure: the outermost loop around it that can give up more.
  std::optional<uint32_t> LoopToBlame() const {
    for (const OpenLoop& loop : loops_) {
      if (thrift_[loop.index] != Thrift::kHoistsNothing) return loop.index;
    }
    return std::nullopt;
  }

 private:
  struct OpenLoop {
    uint32_t index = 0;  // In Plan::loops.
    std::optional<Block> counter;
    std::optional<Site> condition;
    std::vector<Use> hoisted;
  };

  // Returns Plan::StatusBytes.
  int64_t DeclareStatus() {
    Plan& plan = builder_.plan();
    for (const uint32_t task : program.loops) plan.loops.push_back({.task = task});
    for (const Job& job : itinerary.jobs) {
      if (job.kind == Job::Kind::kRun && program.OperationOf(job.task).Reports())
        plan.checks.push_back({job.task, job.rows});
    }
    return static_cast<int64_t>(plan.StatusBytes());
  }

  absl::Status Add(uint32_t index) {
    const Job& job = itinerary.jobs[index];
    switch (job.kind) {
      case Job::Kind::kLoopBegin:
        return BeginLoop(index);
      case Job::Kind::kLoopEnd:
        EndLoop(index);
        return absl::OkStatus();
      case Job::Kind::kEmpty:
        builder_.Add({{job.task, Form::kEmpty, job.place}}, TokensOf(job));
        return absl::OkStatus();
      case Job::Kind::kRun:
      case Job::Kind::kCombine:
        break;
    }
    if (!Gather(index)) {
      // What it has got so far may lie in the way of the rest.
      replicas_.Release(/*used=*/false);
      replicas_.EvictAll();
      if (!Gather(index)) return NoRoom(job);
    }
    if (job.kind == Job::Kind::kRun) {
      if (LacksFusedKernel(job)) return Fail(ErrorKind::kUnsupported, "it cannot be fused here");
      AddRun(index);
    } else {
      AddCombine(job);
    }
    replicas_.Release(/*used=*/true);
    WriteBackIfFinal(itinerary.UsesOf(job), index);
    return absl::OkStatus();
  }

  std::vector<Touch> TokensOf(const Job& job) const {
    std::vector<Touch> touches;
    for (const TokenUse& use : program.TokensOf(program.tasks[job.task])) {
      touches.push_back(Touch::Of(program.slots[use.slot].at, use.access));
    }
    return touches;
  }

  // Fills `sites_` and `touches_`, and reserves the job's partial results. False if there is no
  // room.
  bool Gather(uint32_t index) {
    const Job& job = itinerary.jobs[index];
    const std::span<const Use> uses = itinerary.UsesOf(job);
    sites_.assign(uses.size(), {});
    touches_ = job.kind == Job::Kind::kRun ? TokensOf(job) : std::vector<Touch>();
    if (job.kind == Job::Kind::kCombine && job.partner != kNever) {
      touches_.push_back(
          {partials_.at({job.partner, job.parameter}).block.key, Touch::Kind::kRead});
    }
    // Outputs come last: the memory that they can reuse for free depends on the inputs.
    NodeSet ancestors;
    for (const bool outputs : {false, true}) {
      if (outputs) ancestors = builder_.Ancestors(touches_);
      for (size_t i = 0; i < uses.size(); ++i) {
        const Use& use = uses[i];
        if (use.place == Use::kAnywhere ||
            outputs != (!Reads(use.access) && !replicas_.UsesHome(use)))
          continue;
        const std::optional<Site> site = replicas_.Acquire(use, ancestors);
        if (!site) return false;
        sites_[i] = *site;
        if (!site->operand.geometry.Empty()) touches_.push_back(Touch::Of(site->key, use.access));
      }
    }
    if (job.kind == Job::Kind::kRun &&
        !(program.OperationOf(job.task).IsLibrary() ? library_.Reserve(job, sites_, ancestors)
                                                    : ReservePartials(index, ancestors))) {
      return false;
    }
    for (size_t i = 0; i < uses.size(); ++i) {
      if (uses[i].place == Use::kAnywhere) sites_[i] = replicas_.Peek(uses[i].datum);
    }
    return true;
  }

  bool ReservePartials(uint32_t index, const NodeSet& ancestors) {
    const Job& job = itinerary.jobs[index];
    const std::vector<Parameter>& parameters = program.OperationOf(job.task).parameters;
    std::vector<std::pair<uint32_t, Partials>> reserved;
    for (uint32_t i = 0; i < parameters.size(); ++i) {
      if (!parameters[i].Reduces()) continue;
      const int64_t count = GeneratedBlocks(PointsOf(job), FormOf(job) == Form::kFlatKernel, true);
      const std::optional<Block> block = replicas_.Reserve(job.place, 8 * count, ancestors);
      if (!block) {
        for (const auto& entry : reserved) workspace_.Give(entry.second.block);
        return false;
      }
      reserved.emplace_back(i, Partials{*block, count});
    }
    for (const auto& [parameter, partials] : reserved) {
      partials_[{index, parameter}] = partials;
      touches_.push_back({partials.block.key, Touch::Kind::kWrite});
    }
    return true;
  }

  uint64_t PointsOf(const Job& job) const {
    Geometry space = IndexSpaceOf(program, frame, program.tasks[job.task]);
    if (job.rows) space.shape[0] = job.rows->count;
    return space.Count();
  }

  // On `sites_`, whose strides need not be those of the views.
  Form FormOf(const Job& job) const {
    const Operation& operation = program.OperationOf(job.task);
    if (operation.kind != OpKind::kMap && operation.kind != OpKind::kFill)
      return signature.forms[job.task];
    if (!std::ranges::all_of(sites_,
                             [](const Site& site) { return site.operand.geometry.Contiguous(); })) {
      return Form::kIndexedKernel;
    }
    const bool by_driver =
        operation.kind == OpKind::kFill && job.place != kHost &&
        CanBeFillNode(operation, sites_[0].operand.place, sites_[0].operand.geometry.type);
    return by_driver ? Form::kFill : Form::kFlatKernel;
  }

  // One that was made for contiguous views has no indexed entry.
  bool LacksFusedKernel(const Job& job) const {
    const uint32_t operation = program.tasks[job.task].operation;
    return program.fused.contains(job.task) &&
           program.code[program.CodeIndex(operation, job.place)].For(FormOf(job)) == nullptr;
  }

  void AddRun(uint32_t index) {
    const Job& job = itinerary.jobs[index];
    const Operation& operation = program.OperationOf(job.task);
    if (operation.kind == OpKind::kCopy)
      return workspace_.Move(sites_[0], sites_[1], std::nullopt, TokensOf(job));

    const uint32_t check = operation.Reports() ? checks_added_++ : Step::kNone;
    if (operation.IsLibrary()) return library_.Add(job, sites_, TokensOf(job), check);
    std::vector<Operand> operands;
    for (uint32_t i = 0, use = 0; i < operation.parameters.size(); ++i) {
      if (operation.parameters[i].Reduces()) {
        operands.push_back(partials_.at({index, i}).site().operand);
      } else if (operation.parameters[i].access != Access::kNone) {
        operands.push_back(sites_[use++].operand);
      }
    }
    const Step step{.task = job.task,
                    .form = FormOf(job),
                    .place = job.place,
                    .first_operand = workspace_.AddOperands(operands),
                    .detail = check};
    workspace_.AwaitEarlierBlocks(touches_);
    if (std::ranges::any_of(operation.parameters, &Parameter::by_value))
      return builder_.AddNeedingValues({step});
    builder_.Add({step}, touches_);
  }

  void AddCombine(const Job& job) {
    const auto partials = partials_.extract({job.partner, job.parameter});
    const Operand from = (partials ? partials.mapped() : Partials{{job.place}}).site().operand;
    workspace_.AwaitEarlierBlocks(touches_);
    builder_.Add({{.task = job.task,
                   .form = Form::kCombineKernel,
                   .place = job.place,
                   .accumulate = Reads(itinerary.UsesOf(job)[0].access),
                   .first_operand = workspace_.AddOperands(std::array{from, sites_[0].operand}),
                   .detail = job.parameter}},
                 touches_);
    if (partials) workspace_.Give(partials.mapped().block);
  }

  // As early as can be, so that it overlaps with what follows.
  void WriteBackIfFinal(std::span<const Use> uses, uint32_t index) {
    for (const Use& use : uses) {
      if (Writes(use.access) && itinerary.last_write[itinerary.aliases.group[use.datum]] <= index) {
        replicas_.WriteBack(use.datum);
      }
    }
  }

  absl::Status NoRoom(const Job& job) const {
    absl::flat_hash_map<uint32_t, int64_t> by_group;
    for (const Use& use : itinerary.UsesOf(job))
      by_group[itinerary.aliases.group[use.datum]] = replicas_.BytesFor(use);
    absl::uint128 needed = 0;
    for (const auto& [group, bytes] : by_group) needed += bytes;
    const Operation& operation = program.OperationOf(job.task);
    std::string more = operation.Reduces() ? ", and some for its reductions," : "";
    if (operation.IsLibrary()) {
      more = library_.wanted_bytes(job) > 0
                 ? absl::StrCat(", and ", library_.wanted_bytes(job), " of workspace,")
                 : "";
    }
    return Fail(ErrorKind::kOutOfMemory, "it needs ", needed, " bytes for its arrays", more, " on ",
                DescribePlace(job.place), ", where the quota is ", fleet.quota_bytes[job.place],
                " bytes; split it, or raise the quota");
  }

  absl::Status BeginLoop(uint32_t index) {
    const Job& job = itinerary.jobs[index];
    OpenLoop& loop = loops_.emplace_back(loops_begun_++);
    if (thrift_[loop.index] != Thrift::kNone) replicas_.EvictAll();
    if (thrift_[loop.index] != Thrift::kHoistsNothing) {
      Hoisting hoisting = PlanHoisting(program, frame, itinerary, builder_.overlaps(), index);
      effort_ += hoisting.effort;
      for (const uint32_t datum : hoisting.kept_at_home) replicas_.EvictOverlapping(datum);
      for (const Use& use : hoisting.hoisted) {
        if (!replicas_.Acquire(use, {}, /*own=*/true))
          return Fail(ErrorKind::kOutOfMemory, "the loop's data does not fit");
      }
      if (job.place < kHost) loop.counter = replicas_.Reserve(job.place, sizeof(uint64_t), {});
      replicas_.Release(/*used=*/true);
      loop.hoisted = std::move(hoisting.hoisted);
    }
    for (const Use& condition : itinerary.UsesOf(job))
      loop.condition = replicas_.Peek(condition.datum);
    replicas_.EnterLoop();
    builder_.OpenLoop();
    return absl::OkStatus();
  }

  void EndLoop(uint32_t index) {
    const Job& job = itinerary.jobs[index];
    const OpenLoop loop = std::move(loops_.back());
    loops_.pop_back();
    replicas_.LeaveLoop();

    Plan::Loop& planned = builder_.plan().loops[loop.index];
    std::vector<Touch> touches = TokensOf(job);
    bool may_be_node = loop.counter.has_value();
    if (loop.counter) {
      planned.counter_offset = loop.counter->offset;
      touches.push_back({loop.counter->key, Touch::Kind::kWrite});
    }
    if (loop.condition) {
      planned.condition = loop.condition->operand;
      touches.push_back({loop.condition->key, Touch::Kind::kRead});
      may_be_node &= planned.condition->place == job.place || planned.condition->place == kHost;
    }
    workspace_.AwaitEarlierBlocks(touches);
    builder_.CloseLoop(
        {.task = job.task, .form = Form::kLoop, .place = job.place, .detail = loop.index}, touches,
        may_be_node);
    if (loop.counter) workspace_.Give(*loop.counter);
    WriteBackIfFinal(loop.hoisted, index);
  }

  const std::span<const Thrift> thrift_;
  PlanBuilder builder_;
  Workspace workspace_;
  Replicas replicas_;
  LibrarySteps library_;
  std::vector<OpenLoop> loops_;
  uint32_t loops_begun_ = 0;
  uint32_t checks_added_ = 0;
  uint64_t effort_ = 0;
  // By the job of the run, and the parameter.
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, Partials> partials_;
  // Of the current job.
  std::vector<Site> sites_;  // By use.
  std::vector<Touch> touches_;
};

}  // namespace

absl::StatusOr<Plan> Expand(const LinkedProgram& program, const Frame& frame,
                            const Signature& signature, std::span<const uint32_t> clusters,
                            const Fleet& fleet, CostLookup cost_of) {
  ASSIGN_OR_RETURN(const Itinerary itinerary, MakeItinerary(program, frame, signature, clusters));
  const Input input{program, frame, signature, fleet, itinerary, cost_of};
  std::vector<Thrift> thrift(program.loops.size());
  for (int attempt = 1;; ++attempt) {
    Expander expander(input, thrift);
    absl::StatusOr<Plan> plan = expander.Expand();
    const std::optional<uint32_t> loop = expander.LoopToBlame();
    if (plan.ok() || KindOf(plan.status()) != ErrorKind::kOutOfMemory || !loop) return plan;
    thrift[*loop] = thrift[*loop] == Thrift::kNone ? Thrift::kEvictsFirst : Thrift::kHoistsNothing;
    constexpr int kPatience = 8;  // Each attempt starts from the first task.
    if (attempt == kPatience) std::ranges::fill(thrift, Thrift::kHoistsNothing);
  }
}

}  // namespace stfd

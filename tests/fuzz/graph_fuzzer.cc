// Takes a request through the steps that the front and the engine take. Its tag chooses the
// machine.
#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "absl/log/globals.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "daemon/calls/inline_calls.h"
#include "daemon/channel/graph_decoder.h"
#include "daemon/channel/wire.h"
#include "daemon/compile/generated_sources.h"
#include "daemon/front/request_census.h"
#include "daemon/front/request_parser.h"
#include "daemon/stf/temporaries.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "tests/fuzz/fake_engine.h"
#include "tests/fuzz/fuzzers.h"
#include "tests/fuzz/plan_checks.h"
#include "tests/fuzz/refusal.h"

namespace stfd::fuzz {
namespace {

absl::StatusOr<uint64_t> MeasureInBlocks(std::string_view wire, int block_bytes) {
  google::protobuf::io::ArrayInputStream stream(wire.data(), wire.size(), block_bytes);
  return MeasureRequest(stream, wire.size());
}

// Protobuf's parser is the reference. `parsed` is null if that refuses the bytes.
void CheckCensus(std::string_view wire, const v1::SessionRequest* parsed) {
  const absl::StatusOr<uint64_t> measured = MeasureInBlocks(wire, 1 << 20);
  CHECK(measured == MeasureInBlocks(wire, 7));
  if (parsed == nullptr) return;
  if (Refused(measured.status())) {
    CHECK(KindOf(measured.status()) == ErrorKind::kLimitExceeded) << measured.status();
  } else {
    CHECK_LE(parsed->SpaceUsedLong(), 3 * *measured + 1024);
  }
}

void CheckParser(std::string_view wire, const v1::SessionRequest* parsed, Stages& reached) {
  // A short request is parsed without a census, so this one starts with a long unknown field.
  static const std::string kPadding = "\xfa\x7f\x80\x20" + std::string(4096, '\0');
  std::array slices = {grpc::Slice(kPadding), grpc::Slice(wire.data(), wire.size())};
  grpc::ByteBuffer buffer(slices.data(), wire.empty() ? 1 : 2);
  channel::Request request;
  if (Refused(ParseRequest(buffer, request).status())) {
    reached.insert("malformed");
    CHECK(parsed == nullptr);
    return;
  }
  const v1::SessionRequest& original = request.original();
  if (!request.has_refusal()) {
    CHECK(parsed != nullptr && original.ByteSizeLong() == parsed->ByteSizeLong() + kPadding.size());
    return;
  }
  reached.insert("past a limit");
  CHECK(request.refusal().code() == v1::ERROR_CODE_LIMIT_EXCEEDED);
  CHECK(request.refusal().limit().size() > request.refusal().limit().limit());
  // Bytes that name two members of a oneof may be read as either.
  if (parsed == nullptr || parsed->ByteSizeLong() != wire.size()) return;
  const v1::Command& kept = original.command();
  const v1::Command& sent = parsed->command();
  CHECK(original.tag() == parsed->tag() && original.has_command() == parsed->has_command());
  CHECK(kept.sequence() == sent.sequence());
  CHECK(kept.launch().stream().pair() == sent.launch().stream().pair());
  CHECK(kept.launch().stream().value() == sent.launch().stream().value());
  CHECK_EQ(kept.signals_size(), std::min<int>(sent.signals_size(), limits::kFencePoints + 1));
}

// What all later code relies on without looking.
void CheckProgram(const Program& program) {
  const auto check_size = [&](const Size& size, size_t slots) {
    if (size.kind != Size::Kind::kSlot) return;
    CHECK(std::cmp_less(size.value, slots) && program.slots.at(size.value).kind == SlotKind::kSize);
  };
  for (size_t index = 0; index < program.slots.size(); ++index) {
    const Slot& slot = program.slots[index];
    const std::vector<uint32_t>& list = slot.kind == SlotKind::kData   ? program.data_slots
                                        : slot.kind == SlotKind::kSize ? program.size_slots
                                                                       : program.scalar_slots;
    CHECK(list.at(slot.at) == index && slot.bytes > 0 && slot.rank <= limits::kRank);
    const size_t sizes = slot.formula == Formula::kBound ? slot.rank : 2;
    const bool computed = slot.formula != Formula::kBound || slot.storage != Storage::kBound;
    for (size_t i = 0; i < sizes; ++i)
      check_size(program.sizes.at(slot.first_size + i), computed ? index : program.slots.size());
  }
  std::vector<size_t> ends = {program.tasks.size()};
  for (size_t index = 0; index < program.tasks.size(); ++index) {
    const Task& task = program.tasks[index];
    const Operation& operation = program.operations.at(task.operation);
    for (const Size& size : operation.sizes) check_size(size, program.slots.size());
    for (size_t i = 0; i < operation.parameters.size(); ++i) {
      const Slot& slot = program.slots.at(program.arguments.at(task.first_argument + i));
      const Slot& first = program.ParameterSlot(operation, i);
      const Access access = operation.parameters[i].access;
      CHECK(slot.type == first.type && slot.rank == first.rank && slot.bytes == first.bytes);
      CHECK((slot.kind == SlotKind::kData) == (access != Access::kNone));
      CHECK((slot.use | access) == slot.use && slot.storage != Storage::kToken);
    }
    for (const TokenUse& use : program.TokensOf(task))
      CHECK(program.slots.at(use.slot).storage == Storage::kToken);
    while (ends.back() == index) ends.pop_back();
    CHECK(index + task.body < ends.back() && (task.body == 0 || operation.IsLoop()));
    if (operation.IsLoop()) ends.push_back(index + task.body + 1);
    CHECK(ends.size() <= 1 + limits::kLoopDepth);
  }
}

void CheckSources(const Program& program, const GeneratedSources& sources) {
  for (size_t index = 0; index < program.operations.size(); ++index) {
    const Operation& operation = program.operations[index];
    const bool needed = operation.IsGenerated() && operation.first_task != Operation::kUnused;
    CHECK_EQ(sources.on_device.at(index) != 0, needed && operation.RunsOnDevice());
    CHECK_EQ(sources.on_host.at(index) != 0, needed && operation.RunsOnHost());
    if (!needed || !operation.HasSource()) continue;
    const uint32_t unit = std::max(sources.on_device[index], sources.on_host[index]);
    CHECK(absl::StrContains(sources.units.at(unit - 1).text, operation.source));
    // Names are pasted into that text.
    for (const Parameter& parameter : operation.parameters) {
      CHECK(std::ranges::all_of(parameter.name,
                                [](char c) { return absl::ascii_isalnum(c) || c == '_'; }));
    }
  }
}

absl::Status Inline(v1::GraphDef& graph, Stages& reached) {
  std::vector<std::string> names;
  for (const v1::Slot& slot : graph.slots()) names.push_back(slot.name());
  const bool had_subgraphs = !graph.subgraphs().empty();
  RETURN_IF_ERROR(InlineCalls(graph));
  if (had_subgraphs) reached.insert("inlined");
  CHECK(graph.subgraphs().empty() &&
        std::ranges::none_of(graph.operations(), &v1::Operation::has_call));
  // Bindings go by these indices and names, and must not reach a call's own slots.
  CHECK(std::cmp_greater_equal(graph.slots_size(), names.size()));
  names.resize(graph.slots_size());
  CHECK(std::ranges::equal(names, graph.slots(), {}, {}, &v1::Slot::name));
  return absl::OkStatus();
}

absl::Status Launch(v1::SessionRequest& request, Stages& reached) {
  v1::Prepare& prepare = request.has_prepare()
                             ? *request.mutable_prepare()
                             : *request.mutable_command()->mutable_launch()->mutable_submit();
  RETURN_IF_ERROR(CheckLabels(prepare.labels()));
  RETURN_IF_ERROR(Inline(*prepare.mutable_graph(), reached));
  ASSIGN_OR_RETURN(const Program program, DecodeGraph(prepare.graph()));
  CheckProgram(program);
  // A few bytes of calls can grow to a graph that takes as long as thousands of other inputs.
  if (program.tasks.size() + program.slots.size() > 4096) return absl::OkStatus();

  FakeEngine engine(request.tag());
  ASSIGN_OR_RETURN(const GeneratedSources sources,
                   GenerateSources(program, engine.compute_capability()));
  CheckSources(program, sources);
  if (!program.plain) RETURN_IF_ERROR(CheckTemporaries(program));
  ASSIGN_OR_RETURN(std::vector<Binding> bindings, DecodeBindings(program, prepare.bindings()));
  ASSIGN_OR_RETURN(const std::vector<Binding> more,
                   DecodeBindings(program, request.command().launch().bindings()));
  bindings.insert(bindings.end(), more.begin(), more.end());

  Planner planner(engine.Link(program, sources), {});
  ASSIGN_OR_RETURN(const auto layout, engine.Resolve(planner, bindings));
  CheckPlan(planner.program(), *layout, engine.fleet(), engine.scalars());
  const Plan& plan = *layout->plan;
  if (plan.edges > 0) reached.insert(plan.operands.empty() ? "lowered" : "expanded");
  if (plan.transfers > 0) reached.insert("transfers");
  if (!plan.loops.empty()) reached.insert("loops");
  if (!plan.passes.empty()) reached.insert("algorithms");
  if (!plan.calls.empty()) reached.insert("linear algebra");

  // The Planner may answer from memory, which must be right for these buffers too.
  engine.MoveBuffers();
  ASSIGN_OR_RETURN(const auto moved, engine.Resolve(planner, bindings));
  CheckPlan(planner.program(), *moved, engine.fleet(), engine.scalars());

  // What could run must still run: first while its kernels are on order, and then with them.
  for (int round = 0; round < 2 && planner.CanGain(); ++round) {
    engine.Fuse(planner);
    const auto fused = engine.Resolve(planner, bindings);
    CHECK_OK(fused);
    if ((*fused)->rewritten == nullptr) continue;
    const LinkedProgram& rewritten = (*fused)->rewritten->program();
    if (rewritten.fused_tasks > 0) reached.insert("fused");
    CheckPlan(rewritten, **fused, engine.fleet(), engine.scalars());
  }
  return absl::OkStatus();
}

}  // namespace

void FuzzGraph(std::string_view input, Stages& reached) {
  // Protobuf would log each string that is not UTF-8.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  v1::SessionRequest request;
  const v1::SessionRequest* parsed = request.ParseFromString(input) ? &request : nullptr;
  CheckCensus(input, parsed);
  CheckParser(input, parsed, reached);
  if (parsed == nullptr) return;
  const absl::Status status = Launch(request, reached);
  if (!Refused(status)) return;
  reached.insert("refused");
  const v1::Prepare& prepare =
      request.has_prepare() ? request.prepare() : request.command().launch().submit();
  const absl::Status sent = FromProto(ToProto(Labelled(prepare.labels(), status)));
  CHECK(Refused(sent) && KindOf(sent) == KindOf(status));
  CHECK(NumberOf(sent, Detail::kTask) == NumberOf(status, Detail::kTask));
}

}  // namespace stfd::fuzz

#include "daemon/engine/admission.h"

#include <algorithm>
#include <ranges>
#include <span>

#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/channel/wire.h"
#include "daemon/engine/drawing.h"
#include "daemon/ir/limits.h"

namespace stfd {
namespace {

absl::StatusOr<HeldGraph*> HoldPrepared(Command& command, uint64_t id) {
  const Client& client = *command.client;
  const auto found = client.prepared.find(id);
  if (found == client.prepared.end()) return UnknownId("prepared graph", id, client.epoch);
  command.holds.push_back(found->second);
  command.program = found->second->program;
  return found->second.get();
}

// Collects the reads and writes of one command.
class TransferList {
 public:
  explicit TransferList(Command& command) : command_(command) {}

  absl::Status Add(v1::Write& write) {
    RETURN_IF_ERROR(
        Add(command_.inputs, write.buffer(), write.offset_bytes(), write.data().size(), written_));
    command_.inputs.back().bytes = std::move(*write.mutable_data());
    return absl::OkStatus();
  }

  absl::Status Add(const v1::Read& read) {
    return Add(command_.outputs, read.buffer(), read.offset_bytes(), read.size_bytes(), read_);
  }

  absl::Status AddScalar(const Program& program, const Binding& binding) {
    const absl::StatusOr<View> view =
        command_.client->buffers.Locate(std::get<ViewSpec>(binding.value));
    if (!view.ok()) return InContext(program.DescribeSlot(binding.slot), view.status());
    const Slot& slot = program.slots[binding.slot];
    const Region region =
        view->backing != nullptr ? Region::Of(view->identity, view->geometry) : Region{};
    command_.scalars.push_back({.where = {view->address, 0, view->home},
                                .size = slot.bytes,
                                .word = slot.at,
                                .extent = {.allocation = view->allocation, .region = region}});
    entries_.push_back({view->backing, {region}});
    return CheckLimit("scalars that are bound to arrays", command_.scalars.size(),
                      limits::kInlineTransfers);
  }

  // Once the command has its graph, if any.
  void SetFootprint() {
    if (entries_.empty()) return;
    for (const Footprint::Entry& entry : command_.footprint().Entries()) entries_.push_back(entry);
    command_.own_footprint.emplace(std::move(entries_));
  }

 private:
  absl::Status Add(std::vector<Command::Transfer>& list, uint64_t id, uint64_t offset,
                   uint64_t size, uint64_t& total) {
    RETURN_IF_ERROR(CheckLimit("inputs and outputs of a launch", entries_.size() + 1,
                               limits::kInlineTransfers));
    RETURN_IF_ERROR(CheckLimit("bytes in one read or write", size, limits::kChunkBytes));
    RETURN_IF_ERROR(CheckLimit("bytes in the inputs or outputs of a launch", total += size,
                               limits::kChunkBytes));
    // It had no hazard with the release of its buffer, which may have overtaken it.
    if (size == 0 && command_.readmitted) {
      list.push_back({.where = {.place = kHost}});
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const Buffer buffer, command_.client->buffers.Find(id));
    if (offset > buffer.size || size > buffer.size - offset) {
      return Invalid(size, " bytes at offset ", offset, " reach past the end of a buffer of ",
                     buffer.size, " bytes");
    }
    if (size > 0 && buffer.IsLost()) return LostBuffer();
    list.push_back({.where = {size > 0 ? buffer.AddressOf(offset) : 0, 0, buffer.home},
                    .size = size,
                    .extent = buffer.Part(offset, size)});
    entries_.push_back(buffer.Touch(offset, size, &list == &command_.inputs));
    return absl::OkStatus();
  }

  Command& command_;
  std::vector<Footprint::Entry> entries_;
  uint64_t written_ = 0;
  uint64_t read_ = 0;
};

template <typename Table>
bool ReleaseFrom(Table& table, uint64_t id) {
  const auto taken = table.extract(id);
  if (taken && taken.mapped().use_count() > 1) taken.mapped()->keepsake.MarkReleased();
  return static_cast<bool>(taken);
}

// The id is gone at once. Commands that came before hold what they need of a module or a graph,
// and a buffer is freed behind them.
absl::Status Release(Command& command, uint64_t id) {
  Client& client = *command.client;
  if (ReleaseFrom(client.prepared, id) || ReleaseFrom(client.modules, id) ||
      ReleaseFrom(client.fences, id)) {
    return absl::OkStatus();
  }
  if (!client.buffers.Contains(id)) {
    // An earlier engine got as far as that.
    if (command.readmitted) return absl::OkStatus();
    return UnknownId("buffer, module, prepared graph or fence", id, client.epoch);
  }
  command.released_id = id;
  const Buffer& buffer = command.released.emplace(client.buffers.Take(id));
  command.own_footprint.emplace(std::vector{buffer.Touch(0, buffer.size, /*written=*/true)});
  return absl::OkStatus();
}

absl::Status Seal(Command& command, uint64_t id) {
  ASSIGN_OR_RETURN(const Buffer buffer, command.client->buffers.Find(id));
  if (buffer.borrowed) return Invalid("only a buffer that the daemon owns can be sealed");
  if (buffer.IsLost()) return LostBuffer();
  command.sealed = buffer;
  command.own_footprint.emplace(std::vector{buffer.Touch(0, buffer.size, /*written=*/true)});
  return absl::OkStatus();
}

absl::Status MarkDefined(Command& command, uint64_t id) {
  ASSIGN_OR_RETURN(const Buffer buffer, command.client->buffers.Find(id));
  if (buffer.IsLost()) return LostBuffer();
  if (buffer.IsSealed()) return absl::OkStatus();  // Nothing undefined is ever sealed.
  command.defines = {buffer.Whole()};
  command.own_footprint.emplace(std::vector{buffer.Touch(0, buffer.size, /*written=*/true)});
  return absl::OkStatus();
}

absl::Status AddFencePoint(Command& command, const FencePoint& point) {
  const Client& client = *command.client;
  const auto found = client.fences.find(point.fence);
  if (found == client.fences.end()) return UnknownId("fence", point.fence, client.epoch);
  command.holds.push_back(found->second);
  const FenceHandle& handle = found->second->handle;
  if (point.signal) {
    if (handle.right == nullptr)
      return Fail(ErrorKind::kPermissionDenied, "only the client that made a fence can signal it");
    command.signals.Add(handle.right, point.value);
  } else if (handle.fence->owner == client.id && point.value > handle.fence->state.promised) {
    return Invalid("it would wait for ever: no earlier command raises this client's own fence to ",
                   point.value);
  } else {
    command.waits.push_back({handle.fence, point.value});
  }
  return absl::OkStatus();
}

// Goes on after an error, so that the refusal breaks every fence that it was to raise.
absl::Status AddFencePoints(Command& command, std::span<const FencePoint> points) {
  absl::Status status =
      CheckLimit("waits and signals of a command", points.size(), limits::kFencePoints);
  size_t merged = 0;  // Merging signals takes quadratic time.
  for (const bool signals : {false, true}) {
    for (const FencePoint& point : points) {
      if (point.signal == signals && (signals ? merged++ <= limits::kFencePoints : status.ok()))
        status.Update(AddFencePoint(command, point));
    }
  }
  return status;
}

// One past the limit of each is enough to be refused.
std::vector<FencePoint> FencePointsOf(const v1::Command& given) {
  std::vector<FencePoint> points;
  for (const bool signal : {false, true}) {
    for (const v1::FencePoint& point :
         (signal ? given.signals() : given.waits()) | std::views::take(limits::kFencePoints + 1)) {
      points.push_back({point.fence(), point.value(), signal});
    }
  }
  return points;
}

}  // namespace

Async<absl::Status> Admission::FromRing(Command& command, ring::LaunchRecord header,
                                        std::string_view record) {
  const auto known = command.client->prepared.find(header.prepared);
  if (known != command.client->prepared.end() && known->second->last_record.Has(header, record))
    co_return co_await FromMemo(command, header);
  RecordContents& contents = command.client->record;
  contents.Clear();
  absl::Status decoded = DecodeRecord(header, record, contents);
  if (!contents.fences.empty()) decoded.Update(AddFencePoints(command, contents.fences));
  CO_RETURN_IF_ERROR(decoded);
  CO_RETURN_IF_ERROR(command.status);
  CO_RETURN_IF_ERROR(
      SetOptions(command, header.cache_policy, contents.file, header.line, contents.deadline_ns));
  CO_ASSIGN_OR_RETURN(HeldGraph * held, HoldPrepared(command, header.prepared));
  if (held->loaded == nullptr) CO_RETURN_IF_ERROR(co_await Wake(*held));
  const absl::Status bound = co_await Bind(command, *held->loaded, contents.bindings);
  if (!bound.ok()) co_return Labelled(*held->loaded->labels(), bound);
  if (contents.fences.empty() && contents.deadline_ns == 0 && command.scalars.empty())
    held->last_record.Note(header, record, command.graph->scalars, contents.bindings);
  co_return bound;
}

Async<absl::Status> Admission::FromMemo(Command& command, const ring::LaunchRecord& header) {
  CO_RETURN_IF_ERROR(command.status);
  CO_ASSIGN_OR_RETURN(HeldGraph * held, HoldPrepared(command, header.prepared));
  const RecordMemo& memo = held->last_record;
  CO_RETURN_IF_ERROR(SetOptions(command, header.cache_policy, memo.file(), header.line, 0));
  const absl::Status bound =
      co_await arranger_.Arrange(command, *held->loaded, memo.scalars(), memo.others());
  co_return bound.ok() ? bound : Labelled(*held->loaded->labels(), bound);
}

Async<absl::Status> Admission::FromChannel(Command& command, channel::Request& request) {
  v1::Command& given = *request.mutable_original()->mutable_command();
  const absl::Status fenced = AddFencePoints(command, FencePointsOf(given));
  if (request.has_refusal()) co_return FromProto(request.refusal());
  CO_RETURN_IF_ERROR(fenced);
  CO_RETURN_IF_ERROR(command.status);
  if (!given.waits().empty() && (given.has_release() || given.has_seal())) {
    co_return Invalid("a release or a seal cannot wait for a fence");
  }
  if (given.has_synchronize()) co_return absl::OkStatus();
  if (given.has_seal()) co_return Seal(command, given.seal().buffer());
  if (given.has_mark_defined()) co_return MarkDefined(command, given.mark_defined().buffer());
  if (given.has_launch())
    co_return co_await Launch(command, *given.mutable_launch(), request.graph());
  if (given.has_release()) co_return Release(command, given.release().id());
  if (!given.has_read() && !given.has_write())
    co_return Fail(ErrorKind::kUnsupported, "the command is of no known kind");
  TransferList transfers(command);
  CO_RETURN_IF_ERROR(given.has_read() ? transfers.Add(given.read())
                                      : transfers.Add(*given.mutable_write()));
  transfers.SetFootprint();
  co_return absl::OkStatus();
}

Async<absl::Status> Admission::Launch(Command& command, v1::Launch& launch,
                                      const channel::CompiledGraph& submitted) {
  CO_RETURN_IF_ERROR(SetOptions(command, launch.cache_policy(), launch.call_site().file(),
                                launch.call_site().line(), launch.deadline_ns()));
  std::unique_ptr<PreparedGraph> transient;
  PreparedGraph* graph = nullptr;
  if (launch.has_submit()) {
    const auto modules = FindModules(submitted, command.client->modules);
    if (!modules.ok()) co_return Labelled(launch.submit().labels(), modules.status());
    command.holds.insert(command.holds.end(), modules->begin(), modules->end());
    command.program = FingerprintOf(submitted);
    CO_ASSIGN_OR_RETURN(transient, co_await Prepare(launch.submit(), submitted, *modules,
                                                    &command.client->buffers));
    graph = transient.get();
  } else if (launch.has_prepared()) {
    CO_ASSIGN_OR_RETURN(HeldGraph * held, HoldPrepared(command, launch.prepared()));
    if (held->loaded == nullptr) CO_RETURN_IF_ERROR(co_await Wake(*held));
    graph = held->loaded.get();
  } else {
    co_return Invalid("the launch names no graph");
  }

  TransferList transfers(command);
  for (v1::Write& input : *launch.mutable_inputs()) CO_RETURN_IF_ERROR(transfers.Add(input));
  for (const v1::Read& output : launch.outputs()) CO_RETURN_IF_ERROR(transfers.Add(output));
  auto bindings = DecodeBindings(graph->program(), launch.bindings());
  absl::Status bound = bindings.status();
  if (bound.ok()) bound = co_await Bind(command, *graph, *bindings);
  if (!bound.ok()) co_return Labelled(*graph->labels(), bound);
  transfers.SetFootprint();
  if (launch.drawing() == v1::DRAWING_UNSPECIFIED) co_return absl::OkStatus();
  co_return co_await AskForDrawing(command, launch.drawing());
}

Async<absl::Status> Admission::AskForDrawing(Command& command, v1::Drawing drawing) {
  if (!v1::Drawing_IsValid(drawing)) co_return Invalid("there is no kind of drawing ", drawing);
  const Plan& plan = command.graph->plan();
  CO_RETURN_IF_ERROR(
      CheckLimit("nodes in a drawing", plan.nodes.size() + plan.loops.size(), limits::kDrawnNodes));
  command.dot.emplace();
  if (drawing == v1::DRAWING_TIMED) {
    command.policy = CachePolicy::kNever;
    command.times.resize(plan.nodes.size());
    co_return absl::OkStatus();
  }
  if (!command.inputs.empty() || !command.outputs.empty()) {
    co_return Invalid("a launch that is only drawn has no inputs or outputs");
  }
  absl::StatusOr<std::string> dot;
  co_await loop_.OnWorker([&] { dot = Draw(*command.graph, {}); });
  CO_ASSIGN_OR_RETURN(command.dot, std::move(dot));
  command.scalars.clear();
  command.graph.reset();
  command.own_footprint.reset();
  co_return absl::OkStatus();
}

Async<absl::StatusOr<std::unique_ptr<PreparedGraph>>> Admission::Prepare(
    const v1::Prepare& prepare, const channel::CompiledGraph& graph, const HeldModules& modules,
    const BufferTable* buffers) {
  const auto planner = co_await library_.LoadProgram(graph, modules);
  if (!planner.ok()) co_return Labelled(prepare.labels(), planner.status());
  for (const v1::Section& section : prepare.labels().sections()) {
    if (uint64_t{section.first_task()} + section.tasks() > (*planner)->program().tasks.size()) {
      co_return Invalid("section ", Quoted(section.name()), " ends after the graph's last task");
    }
  }
  auto defaults = DecodeBindings((*planner)->program(), prepare.bindings());
  if (!defaults.ok()) co_return Labelled(prepare.labels(), defaults.status());
  auto prepared = PreparedGraph::Create(*planner, prepare.labels(), *std::move(defaults), buffers);
  if (!prepared.ok()) co_return Labelled(prepare.labels(), prepared.status());
  co_return prepared;
}

// Its default bindings were checked once, and their buffers may have been released since.
Async<absl::Status> Admission::Wake(HeldGraph& graph) {
  const channel::Request& request = *graph.dormant;
  CO_ASSIGN_OR_RETURN(graph.loaded, co_await Prepare(request.original().prepare(), request.graph(),
                                                     graph.modules, nullptr));
  graph.dormant = nullptr;
  co_return absl::OkStatus();
}

void Admission::Configure(const channel::Settings& settings) {
  default_deadline_ = Duration(settings.default_deadline_ns());
  max_deadline_ns_ = settings.max_deadline_ns();
  default_policy_ = static_cast<CachePolicy>(settings.cache_policy());
}

absl::Status Admission::SetOptions(Command& command, int policy, std::string_view file,
                                   uint32_t line, uint64_t deadline_ns) {
  RETURN_IF_ERROR(CheckLimit("nanoseconds in a deadline", deadline_ns, max_deadline_ns_));
  command.deadline = deadline_ns != 0 ? Duration(deadline_ns) : default_deadline_;
  ASSIGN_OR_RETURN(command.policy,
                   DecodePolicy(policy != 0 ? policy : command.client->hello.cache_policy()));
  if (command.policy == CachePolicy::kDefault) command.policy = default_policy_;
  command.call_site = &totals_.SiteFor(*command.client, file, line);
  return absl::OkStatus();
}

Async<absl::Status> Admission::Bind(Command& command, PreparedGraph& graph,
                                    std::vector<Binding>& bindings) {
  std::vector<Binding> from_arrays;
  CO_ASSIGN_OR_RETURN(Scalars scalars, graph.TakeScalars(bindings, from_arrays));
  TransferList reads(command);
  for (const Binding& binding : from_arrays)
    CO_RETURN_IF_ERROR(reads.AddScalar(graph.program(), binding));
  CO_RETURN_IF_ERROR(co_await arranger_.Arrange(command, graph, std::move(scalars), bindings));
  reads.SetFootprint();
  co_return absl::OkStatus();
}

}  // namespace stfd

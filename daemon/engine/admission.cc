#include "daemon/engine/admission.h"

#include "daemon/base/errors.h"
#include "daemon/channel/wire.h"
#include "daemon/ir/limits.h"

namespace stfd {
namespace {

absl::StatusOr<PreparedGraph*> FindPrepared(const Client& client, uint64_t id) {
  const auto found = client.prepared.find(id);
  if (found == client.prepared.end()) return UnknownId("prepared graph", id, client.epoch);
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
    ASSIGN_OR_RETURN(const Buffer buffer, command_.client->buffers.Find(id));
    if (offset > buffer.size || size > buffer.size - offset) {
      return Invalid(size, " bytes at offset ", offset, " reach past the end of a buffer of ",
                     buffer.size, " bytes");
    }
    list.push_back(
        {size > 0 ? buffer.AddressOf(offset) : 0, size, buffer.kind != MemoryKind::kDevice});
    entries_.push_back(buffer.Touch(offset, size, &list == &command_.inputs));
    return absl::OkStatus();
  }

  Command& command_;
  std::vector<Footprint::Entry> entries_;
  uint64_t written_ = 0;
  uint64_t read_ = 0;
};

// The id is gone at once. Commands that came before hold what they need of a module or a graph,
// and a buffer is freed behind them.
absl::Status Release(Command& command, uint64_t id) {
  Client& client = *command.client;
  if (client.prepared.erase(id) > 0 || client.modules.erase(id) > 0) return absl::OkStatus();
  if (!client.buffers.Contains(id))
    return UnknownId("buffer, module or prepared graph", id, client.epoch);
  const Buffer& buffer = command.released.emplace(client.buffers.Take(id));
  command.own_footprint.emplace(std::vector{buffer.Touch(0, buffer.size, /*written=*/true)});
  return absl::OkStatus();
}

// Analysing more than this would keep other clients waiting.
bool IsLarge(const Program& program) { return program.tasks.size() + program.slots.size() > 4096; }

}  // namespace

Async<absl::Status> Admission::FromRing(Command& command, ring::LaunchRecord record) {
  std::string_view file;
  std::vector<Binding> bindings;
  CO_RETURN_IF_ERROR(command.client->ring->Decode(file, bindings));
  CO_RETURN_IF_ERROR(SetOptions(command, record.cache_policy, file, record.line));
  CO_ASSIGN_OR_RETURN(PreparedGraph * graph, FindPrepared(*command.client, record.prepared));
  const absl::Status bound = co_await Bind(command, *graph, std::move(bindings));
  co_return bound.ok() ? bound : Labelled(graph->labels(), bound);
}

Async<absl::Status> Admission::FromChannel(Command& command, channel::Request& request) {
  if (request.has_refusal()) co_return FromProto(request.refusal());
  v1::Command& given = *request.mutable_original()->mutable_command();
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
                                launch.call_site().line()));
  std::unique_ptr<PreparedGraph> transient;
  PreparedGraph* graph = nullptr;
  if (launch.has_submit()) {
    CO_ASSIGN_OR_RETURN(transient,
                        co_await Prepare(*command.client, *launch.mutable_submit(), submitted));
    graph = transient.get();
  } else if (launch.has_prepared()) {
    CO_ASSIGN_OR_RETURN(graph, FindPrepared(*command.client, launch.prepared()));
  } else {
    co_return Invalid("the launch names no graph");
  }

  TransferList transfers(command);
  for (v1::Write& input : *launch.mutable_inputs()) CO_RETURN_IF_ERROR(transfers.Add(input));
  for (const v1::Read& output : launch.outputs()) CO_RETURN_IF_ERROR(transfers.Add(output));
  auto bindings = DecodeBindings(graph->program(), launch.bindings());
  absl::Status bound = bindings.status();
  if (bound.ok()) bound = co_await Bind(command, *graph, *std::move(bindings));
  if (!bound.ok()) co_return Labelled(graph->labels(), bound);
  transfers.SetFootprint();
  co_return absl::OkStatus();
}

Async<absl::StatusOr<std::unique_ptr<PreparedGraph>>> Admission::Prepare(
    Client& client, v1::Prepare& prepare, const channel::CompiledGraph& graph) {
  const auto planner = co_await library_.LoadProgram(graph, client.modules);
  if (!planner.ok()) co_return Labelled(prepare.labels(), planner.status());
  auto defaults = DecodeBindings((*planner)->program(), prepare.bindings());
  if (!defaults.ok()) co_return Labelled(prepare.labels(), defaults.status());
  auto prepared =
      PreparedGraph::Create(*planner, prepare.labels(), *std::move(defaults), client.buffers);
  if (!prepared.ok()) co_return Labelled(prepare.labels(), prepared.status());
  co_return prepared;
}

absl::Status Admission::SetOptions(Command& command, int policy, std::string_view file,
                                   uint32_t line) {
  ASSIGN_OR_RETURN(command.policy,
                   DecodePolicy(policy != 0 ? policy : command.client->hello.cache_policy()));
  if (command.policy == CachePolicy::kDefault) command.policy = default_policy_;
  command.call_site = &totals_.CallSite(file, line);
  return absl::OkStatus();
}

Async<absl::Status> Admission::Bind(Command& command, PreparedGraph& graph,
                                    std::vector<Binding> bindings) {
  const BufferTable& buffers = command.client->buffers;
  CO_ASSIGN_OR_RETURN(Scalars scalars, graph.TakeScalars(bindings));
  std::shared_ptr<const Layout> layout = graph.Recall(bindings, buffers);
  if (layout == nullptr) {
    CO_ASSIGN_OR_RETURN(PreparedGraph::Placement placement, graph.Place(bindings, buffers));
    absl::StatusOr<std::shared_ptr<const Layout>> resolved;
    const auto resolve = [&] {
      resolved = graph.planner()->Resolve(std::move(placement.views), std::move(placement.sizes),
                                          [this](const Kernel& kernel, const LaunchShape& shape) {
                                            return device_.CheckLaunch(kernel, shape);
                                          });
    };
    if (IsLarge(graph.program())) {
      co_await loop_.OnWorker(resolve);
    } else {
      resolve();
    }
    CO_ASSIGN_OR_RETURN(layout, std::move(resolved));
    graph.Remember(std::move(bindings), layout, buffers);
  }
  command.report.nodes = layout->plan->nodes.size();
  command.report.edges = layout->plan->edges;
  command.graph = BoundGraph{graph.planner(), std::move(layout), std::move(scalars)};
  co_return absl::OkStatus();
}

}  // namespace stfd

#include "client/stfctl/run/runner.h"

#include <unistd.h>

#include <optional>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "client/cpp/dial.h"
#include "client/cpp/grpc_channel.h"
#include "client/stfctl/run/extents.h"
#include "client/stfctl/run/files.h"
#include "client/stfctl/run/graph_file.h"
#include "posix/spelling.h"
#include "stfd/v1/service.grpc.pb.h"

namespace stfd::ctl {
namespace {

// A session that waits for each answer.
class PlainSession {
 public:
  explicit PlainSession(const std::string& socket)
      : stub_(detail::Dial(detail::SocketPath(socket))), stream_(stub_.Session(&context_)) {
    v1::SessionRequest request;
    request.mutable_hello()->set_protocol_version(1);
    request.mutable_hello()->set_client_name("stfctl run");
    request.mutable_hello()->set_pid(getpid());
    chunk_bytes_ = Ask(request).welcome().limits().chunk_bytes();
  }

  v1::SessionResponse Ask(v1::SessionRequest& request) {
    request.set_tag(1);
    if (request.has_command()) request.mutable_command()->set_sequence(++commands_);
    stream_->Write(request);
    v1::SessionResponse response;
    do {
      if (!stream_->Read(&response))
        Refuse("the session ended: ", stream_->Finish().error_message());
    } while (response.has_notice());
    if (response.has_error())
      Refuse(response.error().message(), "\n", response.error().compile_log());
    return response;
  }

  // Zeroed past `bytes`.
  uint64_t Upload(uint64_t size, std::string_view bytes) {
    v1::SessionRequest request;
    v1::CreateBuffer& create = *request.mutable_create_buffer();
    create.set_size_bytes(size);
    create.set_home(v1::HOME_DEVICE);
    create.set_accessibility(v1::ACCESSIBILITY_DEVICE);
    const uint64_t buffer = Ask(request).buffer().id();
    for (uint64_t at = 0; at < bytes.size(); at += chunk_bytes_) {
      v1::Write& write = *request.mutable_command()->mutable_write();
      write.set_buffer(buffer);
      write.set_offset_bytes(at);
      write.set_data(bytes.substr(at, chunk_bytes_));
      Ask(request);
    }
    return buffer;
  }

  std::string Download(uint64_t buffer, uint64_t size) {
    std::string bytes;
    while (bytes.size() < size) {
      v1::SessionRequest request;
      v1::Read& read = *request.mutable_command()->mutable_read();
      read.set_buffer(buffer);
      read.set_offset_bytes(bytes.size());
      read.set_size_bytes(std::min(size - bytes.size(), chunk_bytes_));
      bytes += Ask(request).done().data(0);
    }
    return bytes;
  }

 private:
  v1::RuntimeService::Stub stub_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::SessionRequest, v1::SessionResponse>> stream_;
  uint64_t commands_ = 0;
  uint64_t chunk_bytes_ = 0;
};

v1::Scalar ParseNumber(const std::string& slot, const std::string& text) {
  v1::Scalar scalar;
  if (int64_t integer = 0; absl::SimpleAtoi(text, &integer)) {
    scalar.set_integer(integer);
  } else if (uint64_t large = 0; absl::SimpleAtoi(text, &large)) {
    scalar.set_unsigned_integer(large);
  } else if (double real = 0; absl::SimpleAtod(text, &real)) {
    scalar.set_real(real);
  } else if (text == "true" || text == "false") {
    scalar.set_integer(text == "true" ? 1 : 0);
  } else {
    Refuse("slot ", slot, " takes a number, not \"", text, "\"");
  }
  return scalar;
}

std::optional<int64_t> WholeNumber(const v1::Scalar& scalar) {
  constexpr double kExact = 0x1p53;
  if (scalar.has_integer()) return scalar.integer();
  if (scalar.has_unsigned_integer()) return static_cast<int64_t>(scalar.unsigned_integer());
  if (scalar.has_real() && std::abs(scalar.real()) < kExact)
    return static_cast<int64_t>(scalar.real());
  return std::nullopt;
}

// All that can go wrong without the daemon does so in the constructor.
class JobRunner {
 public:
  explicit JobRunner(const Job& job)
      : job_(job), file_(ReadGraphFile(job.file)), graph_(GraphOf(file_)) {
    for (uint32_t index = 0; const v1::Slot& slot : graph_.slots()) {
      if (!slot.name().empty()) slots_.try_emplace(slot.name(), index);
      ++index;
    }
    for (const auto& [name, value] : file_.values()) values_[Find(name, /*array=*/false)] = value;
    for (const auto& [name, text] : job.values)
      values_[Find(name, /*array=*/false)] = ParseNumber(name, text);
    for (const auto& [name, path] : job.outputs) outputs_[Find(name, /*array=*/true)] = path;
    for (const auto& [name, path] : job.inputs) ReadInput(name, path);
    ShapeTheRest();
  }

  v1::CommandDone Run(PlainSession& session) {
    LoadModules(session);
    for (const uint32_t slot : without_input_) RefuseIfRead(session, slot);
    v1::SessionRequest request;
    v1::Launch& launch = *request.mutable_command()->mutable_launch();
    *launch.mutable_submit()->mutable_graph() = graph_;
    *launch.mutable_submit()->mutable_labels() = file_.labels();
    constexpr size_t kLongestName = 200;
    const std::string name = absl::CHexEscape(job_.file);
    launch.mutable_call_site()->set_file(
        name.substr(name.size() - std::min(name.size(), kLongestName)));
    launch.mutable_call_site()->set_line(1);
    if (job_.only_draw) launch.set_drawing(v1::DRAWING_ONLY);
    for (const auto& [slot, value] : values_) *Bind(launch, slot).mutable_scalar() = value;
    std::map<uint32_t, uint64_t> buffers;
    for (const auto& [slot, array] : arrays_) {
      v1::View& view = *Bind(launch, slot).mutable_view();
      view.set_buffer(buffers[slot] =
                          session.Upload(BytesOf(array.type, array.shape), array.bytes));
      view.set_type(array.type);
      view.mutable_shape()->Assign(array.shape.begin(), array.shape.end());
    }
    const v1::CommandDone done = session.Ask(request).done();
    if (job_.only_draw) return done;
    for (const auto& [slot, path] : outputs_) {
      HostArray& array = arrays_.at(slot);
      array.bytes = session.Download(buffers.at(slot), BytesOf(array.type, array.shape));
      WriteNpy(path, array);
    }
    return done;
  }

 private:
  static v1::Binding& Bind(v1::Launch& launch, uint32_t slot) {
    v1::Binding& binding = *launch.add_bindings();
    binding.set_index(slot);
    return binding;
  }

  const v1::Slot& SlotAt(uint32_t index) const { return graph_.slots(static_cast<int>(index)); }

  uint32_t Find(const std::string& name, bool array) const {
    uint32_t index = 0;
    if (slots_.contains(name)) {
      index = slots_.at(name);
    } else if (!absl::SimpleAtoi(name, &index) ||
               std::cmp_greater_equal(index, graph_.slots_size())) {
      std::vector<std::string> names;
      names.reserve(slots_.size());
      for (const auto& [known, slot] : slots_) names.push_back(known);
      Refuse(job_.file, " has no slot \"", name, "\"",
             names.empty() ? "" : "; the nearest is \"" + posix::Nearest(name, names) + "\"");
    }
    const v1::Slot& slot = SlotAt(index);
    if (array ? !slot.has_data() : !slot.has_scalar() && !slot.has_size())
      Refuse("slot ", name, array ? " is no array that can be bound" : " is no scalar or size");
    return index;
  }

  void ReadInput(const std::string& name, const std::string& path) {
    const uint32_t slot = Find(name, /*array=*/true);
    const HostArray& array = arrays_[slot] = ReadNpy(path);
    const v1::DataType wanted = SlotAt(slot).data().type();
    if (array.type != wanted) {
      Refuse(path, " has ", NameOfType(array.type), ", but slot ", name, " takes ",
             NameOfType(wanted), "; convert it with astype");
    }
  }

  std::string NameAt(uint32_t slot) const {
    return SlotAt(slot).name().empty() ? std::to_string(slot) : SlotAt(slot).name();
  }

  // A forgotten input must not pass for zeros. The daemon knows every operation's modes, and
  // refuses to read a temporary that nothing has written, so it is asked about the slot as one.
  void RefuseIfRead(PlainSession& session, uint32_t slot) const {
    v1::SessionRequest request;
    *request.mutable_prepare()->mutable_graph() = graph_;
    session.Ask(request);
    v1::DataSlot& temporary = *request.mutable_prepare()
                                   ->mutable_graph()
                                   ->mutable_slots(static_cast<int>(slot))
                                   ->mutable_temporary();
    temporary.set_type(arrays_.at(slot).type);
    for (const int64_t extent : arrays_.at(slot).shape) temporary.add_shape()->set_constant(extent);
    try {
      session.Ask(request);
    } catch (const std::runtime_error& error) {
      if (absl::StrContains(error.what(), "reads a temporary"))
        Refuse("slot ", NameAt(slot), " is read before it is written, so it needs an --input");
    }
  }

  void ShapeTheRest() {
    std::map<uint32_t, int64_t> set;
    for (const auto& [slot, value] : values_) {
      if (const std::optional<int64_t> number = WholeNumber(value)) set[slot] = *number;
    }
    std::map<uint32_t, Shape> shapes;
    for (const auto& [slot, array] : arrays_) shapes[slot] = array.shape;
    const KnownSizes sizes(graph_, set, shapes);
    for (uint32_t slot = 0; std::cmp_less(slot, graph_.slots_size()); ++slot) {
      if (!SlotAt(slot).has_data() || arrays_.contains(slot)) continue;
      const std::string name = NameAt(slot);
      if (!job_.only_draw && !outputs_.contains(slot))
        Refuse("slot ", name, " needs an --input or an --output");
      if (!job_.only_draw) without_input_.push_back(slot);
      const std::optional<Shape> shape = sizes.ShapeOf(slot);
      if (!shape)
        Refuse("the shape of slot ", name, " is not known; --set its sizes, or give an --input");
      arrays_[slot] = {SlotAt(slot).data().type(), *shape};
    }
  }

  void LoadModules(PlainSession& session) {
    std::map<std::string, std::string> digests;
    for (const auto& [name, module] : file_.modules()) {
      v1::SessionRequest request;
      *request.mutable_load_module() = module;
      digests[name] = session.Ask(request).module().digest();
    }
    const auto link = [&](v1::GraphDef& graph) {
      for (v1::Operation& operation : *graph.mutable_operations()) {
        if (!operation.has_kernel()) continue;
        const std::string& name = operation.kernel().module_digest();
        if (!digests.contains(name)) Refuse(job_.file, " has no module \"", name, "\"");
        operation.mutable_kernel()->set_module_digest(digests.at(name));
      }
    };
    link(graph_);
    std::ranges::for_each(*graph_.mutable_subgraphs(), link);
  }

  const Job& job_;
  const v1::GraphFile file_;
  v1::GraphDef graph_;
  std::map<std::string, uint32_t> slots_;
  // These go by slot.
  std::map<uint32_t, v1::Scalar> values_;
  std::map<uint32_t, HostArray> arrays_;
  std::map<uint32_t, std::string> outputs_;
  std::vector<uint32_t> without_input_;
};

}  // namespace

v1::CommandDone RunJob(const std::string& socket, const Job& job) {
  JobRunner runner(job);
  PlainSession session(socket);
  return runner.Run(session);
}

}  // namespace stfd::ctl

#include "daemon/engine/requests.h"

#include <fcntl.h>

#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/ir/limits.h"

namespace stfd {
namespace {

v1::BufferInfo Describe(const Machine& machine, const Buffer& buffer) {
  v1::BufferInfo info;
  info.set_size_bytes(buffer.size);
  info.set_accessibility(buffer.kind == MemoryKind::kDevice     ? v1::ACCESSIBILITY_DEVICE
                         : buffer.kind == MemoryKind::kHostOnly ? v1::ACCESSIBILITY_HOST
                                                                : v1::ACCESSIBILITY_BOTH);
  if (buffer.home != kHost) info.set_device(machine.device(buffer.home).info().uuid);
  info.set_created(buffer.shared == nullptr || buffer.made);
  info.set_sealed(buffer.shared != nullptr && (buffer.shared->sealed || buffer.IsSealed()));
  return info;
}

absl::StatusOr<posix::UniqueFd> FileToMap(const Buffer& buffer, bool sealed) {
  const posix::UniqueFd& file = buffer.allocation->file;
  const std::string path = absl::StrCat("/proc/self/fd/", file.get());
  posix::UniqueFd copy =
      sealed ? posix::UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC)) : file.Duplicate();
  if (!copy) return SystemError("sharing the buffer");
  return copy;
}

}  // namespace

Detached Requests::Serve(Client& client, std::shared_ptr<channel::Request> request, Fds fds) {
  ++client.unfinished;
  const v1::SessionRequest& original = request->original();
  Response response;
  Fds for_client;
  if (original.has_open_ring()) {
    response = OpenRing(client, original.open_ring(), for_client);
  } else if (original.has_load_module()) {
    response = co_await LoadModule(client, *request);
  } else if (original.has_prepare()) {
    response = co_await Prepare(client, *request);
  } else if (original.has_share_buffer()) {
    response = Share(client, original.share_buffer());
  } else if (original.has_drop_buffer()) {
    response = Drop(original.drop_buffer());
  } else if (original.has_create_fence() || original.has_open_fence()) {
    response = AddFence(client, *request);
  } else {
    response = co_await AddBuffer(client, *request, std::move(fds), for_client);
  }
  responder_.Reply(client, original.tag(), std::move(response), std::move(for_client));
  --client.unfinished;
}

Requests::Response Requests::OpenRing(Client& client, const v1::OpenRing& request,
                                      Fds& for_client) {
  if (request.layout_version() != ring::kLayoutVersion) {
    return Fail(ErrorKind::kUnsupported, "there is no ring layout ", request.layout_version(),
                "; this daemon has ", ring::kLayoutVersion);
  }
  if (client.ring != nullptr) return Invalid("the ring is open already");
  ASSIGN_OR_RETURN(client.ring, RingServer::Create(for_client));
  loop_.Watch(client.ring->doorbell());
  v1::SessionResponse response;
  response.mutable_ring();
  return response;
}

Async<Requests::Response> Requests::AddBuffer(Client& client, const channel::Request& request,
                                              Fds given, Fds& for_client) {
  CO_RETURN_IF_ERROR(
      CheckLimit("buffers of one client", client.buffers.size() + 1, limits::kBuffers));
  const v1::SessionRequest& original = request.original();
  Buffer buffer;
  if (original.has_open_buffer()) {
    CO_ASSIGN_OR_RETURN(buffer, shared_.Open(original.open_buffer().key()));
  } else if (!original.create_buffer().name().empty()) {
    CO_ASSIGN_OR_RETURN(buffer, co_await shared_.OpenOrCreate(client, original.create_buffer()));
  } else if (original.has_create_buffer()) {
    CO_ASSIGN_OR_RETURN(buffer, co_await memory_.Create(client.memory, original.create_buffer()));
  } else {
    given.resize(1);
    CO_ASSIGN_OR_RETURN(buffer, co_await memory_.Borrow(client.memory, original.borrow_buffer(),
                                                        std::move(given[0])));
  }
  v1::SessionResponse response;
  v1::BufferInfo& info = *response.mutable_buffer() = Describe(machine_, buffer);
  info.set_id(request.id());
  const bool maps_host =
      (original.create_buffer().map() || original.open_buffer().map()) && buffer.home == kHost;
  if ((maps_host || original.create_buffer().map_device()) && buffer.size > 0) {
    absl::StatusOr<posix::UniqueFd> descriptor;
    if (maps_host) {
      descriptor = FileToMap(buffer, info.sealed());
    } else {
      co_await loop_.OnWorker([&] { descriptor = buffer.allocation->memory->Export(); });
      info.set_map_size_bytes(buffer.allocation->size);
      info.set_map_key(buffer.allocation->serial);
    }
    if (!descriptor.ok()) {
      (co_await shared_.Free(client, buffer)).IgnoreError();
      co_return descriptor.status();
    }
    info.set_map_offset_bytes(buffer.offset);
    for_client.push_back(*std::move(descriptor));
  }
  client.buffers.Add(request.id(), buffer);
  co_return response;
}

Requests::Response Requests::Share(Client& client, const v1::ShareBuffer& request) {
  ASSIGN_OR_RETURN(const std::string token,
                   shared_.Share(client, request.buffer(), request.keep()));
  v1::SessionResponse response;
  response.mutable_shared()->set_token(token);
  return response;
}

Requests::Response Requests::Drop(const v1::DropBuffer& request) {
  RETURN_IF_ERROR(shared_.Drop(request.key()));
  v1::SessionResponse response;
  response.mutable_done();
  return response;
}

Requests::Response Requests::AddFence(Client& client, const channel::Request& request) {
  RETURN_IF_ERROR(CheckLimit("fences of one client", client.fences.size() + 1, limits::kFences));
  ASSIGN_OR_RETURN(FenceHandle handle, request.original().has_create_fence()
                                           ? fences_.Create(client.id)
                                           : fences_.Open(request.original().open_fence().token()));
  v1::SessionResponse response;
  response.mutable_fence()->set_id(request.id());
  response.mutable_fence()->set_token(handle.fence->token);
  client.fences.emplace(request.id(), std::move(handle));
  return response;
}

Async<Requests::Response> Requests::LoadModule(Client& client, const channel::Request& request) {
  CO_RETURN_IF_ERROR(
      CheckLimit("modules of one client", client.modules.size() + 1, limits::kModules));
  CO_ASSIGN_OR_RETURN(const ModuleRef module, co_await library_.LoadModule(request.module()));
  client.modules.emplace(request.id(), module);
  v1::SessionResponse response;
  v1::ModuleInfo& info = *response.mutable_module();
  info.set_id(request.id());
  info.set_digest(request.module().digest());
  info.set_compile_log(request.module().compile_log());
  info.set_origin(request.module().origin());
  for (const Kernel& kernel : module->copies[0].module->kernels()) {
    v1::KernelInfo& described = *info.add_kernels();
    described.set_name(ValidUtf8(kernel.name, limits::kKernelNameBytes));
    for (const Kernel::Parameter& parameter : kernel.parameters)
      described.add_parameter_bytes(parameter.bytes);
  }
  co_return response;
}

Async<Requests::Response> Requests::Prepare(Client& client, channel::Request& request) {
  CO_RETURN_IF_ERROR(CheckLimit("prepared graphs of one client", client.prepared.size() + 1,
                                limits::kPreparedGraphs));
  CO_ASSIGN_OR_RETURN(auto graph,
                      co_await admission_.Prepare(
                          client, *request.mutable_original()->mutable_prepare(), request.graph()));
  client.prepared.emplace(request.id(), std::move(graph));
  v1::SessionResponse response;
  response.mutable_prepared()->set_id(request.id());
  co_return response;
}

}  // namespace stfd

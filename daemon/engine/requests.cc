#include "daemon/engine/requests.h"

#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/ir/limits.h"

namespace stfd {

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
  if (original.has_create_buffer()) {
    CO_ASSIGN_OR_RETURN(buffer, co_await memory_.Create(client.memory, original.create_buffer()));
  } else {
    given.resize(1);
    CO_ASSIGN_OR_RETURN(buffer, co_await memory_.Borrow(client.memory, original.borrow_buffer(),
                                                        std::move(given[0])));
  }
  v1::SessionResponse response;
  response.mutable_buffer()->set_id(request.id());
  if (original.create_buffer().map() && buffer.size > 0) {
    response.mutable_buffer()->set_map_offset_bytes(buffer.offset);
    if (!for_client.emplace_back(buffer.allocation->file.Duplicate())) {
      const absl::Status error = SystemError("sharing the buffer");
      (co_await memory_.Free(client.memory, buffer)).IgnoreError();
      co_return error;
    }
  }
  client.buffers.Add(request.id(), buffer);
  co_return response;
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
  for (const Kernel& kernel : module->module->kernels()) {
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

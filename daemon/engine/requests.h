#pragma once

#include <memory>
#include <vector>

#include "daemon/engine/admission.h"
#include "daemon/engine/client.h"
#include "daemon/engine/responder.h"
#include "daemon/engine/shared_buffers.h"

namespace stfd {

// Serves the requests that make something: a ring, a buffer, a module, a prepared graph or a fence.
// They are not commands, and run beside them.
class Requests {
 public:
  Requests(const Machine& machine, EventLoop& loop, MemoryManager& memory, SharedBuffers& shared,
           FenceRegistry& fences, Library& library, Admission& admission, Responder& responder)
      : machine_(machine),
        loop_(loop),
        memory_(memory),
        shared_(shared),
        fences_(fences),
        library_(library),
        admission_(admission),
        responder_(responder) {}

  Detached Serve(Client& client, std::shared_ptr<channel::Request> request,
                 std::vector<posix::UniqueFd> fds);

 private:
  using Fds = std::vector<posix::UniqueFd>;
  using Response = absl::StatusOr<v1::SessionResponse>;

  Response OpenRing(Client& client, const v1::OpenRing& request, Fds& for_client);
  Async<Response> AddBuffer(Client& client, const channel::Request& request, Fds given,
                            Fds& for_client);
  Response Share(Client& client, const v1::ShareBuffer& request);
  Response Drop(const v1::DropBuffer& request);
  Response AddFence(Client& client, const channel::Request& request);
  Async<Response> LoadModule(Client& client, const channel::Request& request);
  Async<Response> Prepare(Client& client, channel::Request& request);

  const Machine& machine_;
  EventLoop& loop_;
  MemoryManager& memory_;
  SharedBuffers& shared_;
  FenceRegistry& fences_;
  Library& library_;
  Admission& admission_;
  Responder& responder_;
};

}  // namespace stfd

#pragma once

#include <memory>
#include <vector>

#include "daemon/engine/admission.h"
#include "daemon/engine/client.h"
#include "daemon/engine/responder.h"

namespace stfd {

// Serves the requests that make something: a ring, a buffer, a module or a prepared graph.
// They are not commands, and run beside them.
class Requests {
 public:
  Requests(EventLoop& loop, MemoryManager& memory, Library& library, Admission& admission,
           Responder& responder)
      : loop_(loop),
        memory_(memory),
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
  Async<Response> LoadModule(Client& client, const channel::Request& request);
  Async<Response> Prepare(Client& client, channel::Request& request);

  EventLoop& loop_;
  MemoryManager& memory_;
  Library& library_;
  Admission& admission_;
  Responder& responder_;
};

}  // namespace stfd

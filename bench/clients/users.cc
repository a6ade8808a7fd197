#include "bench/clients/users.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <future>
#include <stdexcept>

#include "bench/harness/results.h"

namespace stfd::bench {
namespace {

// For good. The C library's calls would change every thread.
bool MakeThisThread(uid_t user) {
  return syscall(SYS_setgroups, 0, nullptr) == 0 && syscall(SYS_setresgid, user, user, user) == 0 &&
         syscall(SYS_setresuid, user, user, user) == 0;
}

bool CanActAsOthers() { return std::async(std::launch::async, MakeThisThread, kOtherUser).get(); }

}  // namespace

bool CanMeasureTwoUsers() {
  if (CanActAsOthers()) return true;
  EmitSkipped("the rows between two users, which need root");
  return false;
}

support::PrivateDaemon StartOpenDaemon(const Settings& settings, std::vector<std::string> flags) {
  flags.insert(flags.end(), {"--backend", settings.backend});
  if (CanActAsOthers()) {
    flags.insert(flags.end(), {"--socket-mode", "0666"});
    for (const uid_t user : {kOtherUser, kThirdUser}) {
      if (settings.backend == "host")
        flags.insert(flags.end(), {"--allow-host-code", std::to_string(user)});
    }
  }
  return support::PrivateDaemon(flags);
}

Client ConnectAs(User user, const ClientOptions& options) {
  if (!user) return Client(options);
  // The daemon sees the user of the thread that connects.
  const auto connect = [&] {
    if (!MakeThisThread(*user)) throw std::runtime_error("cannot act as another user");
    return Client(options);
  };
  return std::async(std::launch::async, connect).get();
}

}  // namespace stfd::bench

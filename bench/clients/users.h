// Clients of other users, in this process.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "bench/harness/settings.h"
#include "examples/support/private_daemon.h"
#include "stfd/stfd.h"

namespace stfd::bench {

// With none, this process's own.
using User = std::optional<uid_t>;

// They need no account.
inline constexpr uid_t kOtherUser = 54341;
inline constexpr uid_t kThirdUser = 54342;

// If not, it emits that the rows between two users are skipped.
bool CanMeasureTwoUsers();

// If this process can act as those users, they can use it too.
support::PrivateDaemon StartOpenDaemon(const Settings& settings,
                                       std::vector<std::string> flags = {});

// Another user's client cannot pass descriptors afterwards, so it has no host arrays.
Client ConnectAs(User user, const ClientOptions& options);

}  // namespace stfd::bench

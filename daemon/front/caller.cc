#include "daemon/front/caller.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <vector>
#include "daemon/base/errors.h"
#include "spdlog/spdlog.h"

namespace stfd {
namespace {

// From the socket, because the user database does not know containers, and a pid can be reused.
std::vector<gid_t> SupplementaryGroups(int connection) {
  socklen_t bytes = 0;
  if (getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, nullptr, &bytes) == 0 || errno != ERANGE)
    return {};
  std::vector<gid_t> groups(bytes / sizeof(gid_t));
  if (getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &bytes) != 0) return {};
  return groups;
}

}  // namespace

absl::Status CheckOperator(const Caller& caller, std::string_view action) {
  if (caller.is_operator) return absl::OkStatus();
  spdlog::debug("user {} may not {}", caller.uid, action);
  return Fail(ErrorKind::kPermissionDenied, "user ", caller.uid, " may not ", action,
              "; that needs root, the daemon's own user or its --operator-group");
}

bool IsOperator(int connection, std::optional<gid_t> operator_group) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return false;
  if (peer.uid == 0 || peer.uid == geteuid()) return true;
  return operator_group &&
         (peer.gid == *operator_group ||
          std::ranges::count(SupplementaryGroups(connection), *operator_group) > 0);
}

}  // namespace stfd

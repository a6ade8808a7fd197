#pragma once

#include <sys/types.h>

#include <compare>
#include <optional>

namespace stfd {

// Who is at the other end of a connection.
struct Caller {
  uid_t uid = 0;
  bool is_operator = false;

  // Whether it may know of that user's clients and call sites.
  bool Sees(uid_t user) const { return is_operator || user == uid; }

  auto operator<=>(const Caller&) const = default;
};

// Whether the peer was root, the daemon's own user or in the group when it connected.
bool IsOperator(int connection, std::optional<gid_t> operator_group);

}  // namespace stfd

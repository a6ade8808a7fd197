#pragma once

#include <sys/types.h>

#include <compare>
#include <optional>
#include <string_view>
#include "absl/status/status.h"

namespace stfd {

// Who is at the other end of a connection.
struct Caller {
  uid_t uid = 0;
  bool is_operator = false;

  // Whether it may know of that user's clients and call sites.
  bool Sees(uid_t user) const { return is_operator || user == uid; }

  auto operator<=>(const Caller&) const = default;
};

// `action` completes "may not".
absl::Status CheckOperator(const Caller& caller, std::string_view action);

// Whether the peer was root, the daemon's own user or in the group when it connected.
bool IsOperator(int connection, std::optional<gid_t> operator_group);

}  // namespace stfd

#pragma once

#include <sys/types.h>
#include <sys/un.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "posix/unique_fd.h"

namespace stfd::posix {

inline constexpr size_t kMaxFdsPerMessage = 4;

// Empty if the path is empty or too long for a Unix socket.
std::optional<sockaddr_un> UnixAddress(const std::string& path);

// A blocking stream socket. Invalid on failure, with errno set.
UniqueFd ConnectUnix(const std::string& path);

// As send(2), never raising SIGPIPE. The descriptors travel with the first byte.
ssize_t Send(int socket, std::span<const std::byte> bytes, std::span<const UniqueFd> fds,
             int flags = 0);

struct Received {
  ssize_t bytes = 0;  // As recv(2) returns.
  std::vector<UniqueFd> fds;
  bool fds_lost = false;  // Too many were sent, or this process may open no more.
};

Received Receive(int socket, std::span<std::byte> buffer, int flags = 0);

}  // namespace stfd::posix

#include "client/cpp/descriptors.h"

#include <fcntl.h>

#include <span>

#include "client/cpp/dial.h"
#include "posix/socket.h"
#include "stfd/error.h"
#include "stfd/v1/descriptors.h"

namespace stfd::detail {
namespace {

// The ticket of the answer. `fds` are sent, and replaced by those that come back.
uint64_t Exchange(const std::string& socket, const std::string& token, descriptors::Request request,
                  std::vector<posix::UniqueFd>& fds) {
  token.copy(request.token.data(), request.token.size());
  const posix::UniqueFd connection = Connect(socket);
  descriptors::Response response;
  posix::Received received;
  if (posix::Send(connection.get(), std::as_bytes(std::span(&request, 1)), fds) ==
      sizeof(request)) {
    received = posix::Receive(connection.get(), std::as_writable_bytes(std::span(&response, 1)));
  }
  if (received.bytes != sizeof(response))
    throw Error(ErrorCode::kUnavailable, "the daemon did not answer about a file descriptor");
  if (response.error != 0)
    throw Error(static_cast<ErrorCode>(response.error),
                "the daemon refused to pass a file descriptor");
  fds = std::move(received.fds);
  return response.ticket;
}

}  // namespace

uint64_t Deposit(const std::string& socket, const std::string& token, int fd) {
  std::vector<posix::UniqueFd> fds;
  if (!fds.emplace_back(fcntl(fd, F_DUPFD_CLOEXEC, 0))) {
    throw Error(ErrorCode::kInvalidArgument, "file descriptor " + std::to_string(fd) +
                                                 " is not open, or this process can open no more");
  }
  return Exchange(socket, token, {.action = descriptors::Action::kDeposit}, fds);
}

std::vector<posix::UniqueFd> Redeem(const std::string& socket, const std::string& token,
                                    uint64_t ticket, size_t count) {
  std::vector<posix::UniqueFd> fds;
  Exchange(socket, token, {.action = descriptors::Action::kRedeem, .ticket = ticket}, fds);
  if (fds.size() != count)
    throw Error(ErrorCode::kUnavailable,
                "a file descriptor was lost; can this process open no more?");
  return fds;
}

}  // namespace stfd::detail

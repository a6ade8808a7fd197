#include "client/cpp/rpc_stream.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <new>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "client/cpp/fork_guard.h"
#include "stfd/error.h"

namespace stfd::detail {
namespace {

// Before each message: a byte that says whether it is compressed, and its size, high byte first.
constexpr size_t kPrefixBytes = 5;

}  // namespace

RpcStream::RpcStream(posix::UniqueFd socket, Callbacks callbacks)
    : callbacks_(std::move(callbacks)),
      socket_(std::move(socket)),
      alarm_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      call_(socket_.get(), "/stfd.v1.RuntimeService/Session") {
  if (!alarm_) {
    throw Error(ErrorCode::kUnavailable,
                "cannot connect to stfd: " + std::generic_category().message(errno));
  }
  DisableInForkedChildren();
  // The program's signals are for its own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const absl::Cleanup restore = [&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); };
  thread_ = std::thread([this] { Serve(); });
}

void RpcStream::Send(const v1::SessionRequest& request) try {
  std::string bytes(kPrefixBytes, '\0');
  request.AppendToString(&bytes);
  const uint32_t size = htonl(bytes.size() - kPrefixBytes);
  std::memcpy(&bytes[1], &size, sizeof(size));
  const std::scoped_lock lock(mutex_);
  call_.Write(std::move(bytes));
  HandOverIfBlocked();
} catch (const std::bad_alloc&) {
  // The daemon would wait for this command's number for ever.
  const std::scoped_lock lock(mutex_);
  call_.End("this process ran out of memory");
  throw;
}

void RpcStream::Close() {
  {
    const std::scoped_lock lock(mutex_);
    call_.HalfClose();
    HandOverIfBlocked();
  }
  std::call_once(joined_, [this] { thread_.join(); });
}

void RpcStream::HandOverIfBlocked() {
  if (call_.blocked()) eventfd_write(alarm_.get(), 1);
}

void RpcStream::Serve() {
  std::string inbox;
  std::unique_lock lock(mutex_);
  for (call_.Flush(); !call_.ending(); call_.Flush()) {
    const auto events = static_cast<int16_t>(call_.blocked() ? POLLIN | POLLOUT : POLLIN);
    std::array<pollfd, 2> watched = {{{socket_.get(), events}, {alarm_.get(), POLLIN}}};
    lock.unlock();
    poll(watched.data(), watched.size(), -1);
    if (eventfd_t alarms = 0; watched[1].revents != 0) eventfd_read(alarm_.get(), &alarms);
    lock.lock();
    call_.Read(inbox);
    lock.unlock();
    const bool understood = Deliver(inbox);
    lock.lock();
    if (!understood) call_.End("its answer cannot be read");
  }
  lock.unlock();
  callbacks_.ended(call_.ending().value_or(""));
}

bool RpcStream::Deliver(std::string& inbox) const {
  std::string_view rest = inbox;
  while (rest.size() >= kPrefixBytes) {
    if (rest[0] != 0) return false;
    uint32_t size = 0;
    std::memcpy(&size, &rest[1], sizeof(size));
    size = ntohl(size);
    if (rest.size() - kPrefixBytes < size) break;
    v1::SessionResponse response;
    if (!response.ParseFromString(rest.substr(kPrefixBytes, size))) return false;
    callbacks_.received(std::move(response));
    rest.remove_prefix(kPrefixBytes + size);
  }
  // A new string, so that a large answer's memory goes back.
  if (rest.size() < inbox.size()) std::string(rest).swap(inbox);
  return true;
}

}  // namespace stfd::detail

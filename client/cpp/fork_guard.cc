#include "client/cpp/fork_guard.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <mutex>

#include "stfd/error.h"

namespace stfd::detail {
namespace {

// Its owner closes a socket when it likes, so a number is ours only while it names the same file.
using FileIdentity = std::pair<dev_t, ino_t>;

FileIdentity IdentityOf(int fd) {
  struct stat file{};
  return fstat(fd, &file) == 0 ? FileIdentity(file.st_dev, file.st_ino) : FileIdentity();
}

struct UninheritedSockets {
  std::mutex mutex;  // Held across a fork.
  std::map<int, FileIdentity> by_number;
  std::atomic<bool> has_threads = false;
};

UninheritedSockets& Sockets() {
  static auto* const kSockets = new UninheritedSockets;  // A fork may come during exit.
  return *kSockets;
}

void BeforeFork() { Sockets().mutex.lock(); }

void AfterForkInParent() { Sockets().mutex.unlock(); }

void AfterForkInChild() {
  in_forked_child = Sockets().has_threads.load();
  for (const auto& [fd, identity] : Sockets().by_number) {
    if (IdentityOf(fd) != identity) continue;
    // The number stays taken, because its owner does not know of this.
    const posix::UniqueFd placeholder(eventfd(0, EFD_CLOEXEC));
    if (!placeholder || dup3(placeholder.get(), fd, O_CLOEXEC) < 0) close(fd);
  }
  Sockets().mutex.unlock();
}

}  // namespace

std::atomic<bool> in_forked_child = false;

posix::UniqueFd OpenUninheritedSocket() {
  UninheritedSockets& sockets = Sockets();
  static const int kFailure = pthread_atfork(BeforeFork, AfterForkInParent, AfterForkInChild);
  if (kFailure != 0) {
    errno = kFailure;
    return {};
  }
  const std::scoped_lock lock(sockets.mutex);
  posix::UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (fd) sockets.by_number[fd.get()] = IdentityOf(fd.get());
  return fd;
}

void DisableInForkedChildren() { Sockets().has_threads = true; }

void ThrowForked() {
  throw Error(ErrorCode::kUnsupported,
              "this process was forked from one that had connected to stfd, so it can neither use "
              "that client nor make a new one; fork before connecting, or exec in the child");
}

}  // namespace stfd::detail

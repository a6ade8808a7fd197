#include "daemon/front/listener.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <thread>
#include <vector>

#include "daemon/base/errors.h"
#include "posix/socket.h"

namespace stfd {
namespace {

// Connections that have not said anything yet.
constexpr size_t kMaxSilent = 1024;

absl::Status RemoveStaleSocket(const std::string& path) {
  struct stat file{};
  if (lstat(path.c_str(), &file) != 0) return absl::OkStatus();
  if (!S_ISSOCK(file.st_mode)) return Invalid(path, " exists and is not a socket");
  if (posix::ConnectUnix(path)) return Invalid("another daemon is listening on ", path);
  if (errno != ECONNREFUSED || unlink(path.c_str()) != 0) return SystemError("replacing " + path);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(const std::string& path, mode_t mode) {
  const std::optional<sockaddr_un> address = posix::UnixAddress(path);
  if (!address)
    return Invalid("a socket's path has 1 to ", sizeof(address->sun_path) - 1, " bytes, not ",
                   path.size());
  RETURN_IF_ERROR(RemoveStaleSocket(path));
  std::error_code reported_by_bind;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), reported_by_bind);
  posix::UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd || bind(fd.get(), reinterpret_cast<const sockaddr*>(&*address), sizeof(*address)) != 0) {
    return SystemError("cannot create " + path);
  }
  auto listener = std::make_unique<Listener>(path, std::move(fd), /*inherited=*/false);
  if (chmod(path.c_str(), mode) != 0 || listen(listener->socket_.get(), SOMAXCONN) != 0) {
    return SystemError("cannot listen on " + path);
  }
  return listener;
}

absl::StatusOr<std::unique_ptr<Listener>> Listener::Inherit(posix::UniqueFd socket) {
  sockaddr_un address{};
  socklen_t size = sizeof(address) - 1;  // So that the path ends with a zero.
  if (getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0)
    return SystemError("reading the name of systemd's socket");
  return std::make_unique<Listener>(address.sun_path, std::move(socket), /*inherited=*/true);
}

Listener::~Listener() {
  if (!inherited_) unlink(path_.c_str());
}

bool Listener::Step(int other_fd, std::optional<Duration> timeout, Tickets& tickets,
                    GrpcHandler serve_grpc) {
  constexpr Duration kUnreadTime = std::chrono::milliseconds(20);
  if (census_.HasUnread()) timeout = std::min(timeout.value_or(kUnreadTime), kUnreadTime);
  std::vector<pollfd> watched = {{other_fd, POLLIN}, {socket_.get(), POLLIN}};
  for (const Silent& peer : silent_) watched.push_back({peer.connection.get(), POLLIN});
  const int64_t milliseconds =
      timeout ? std::chrono::ceil<std::chrono::milliseconds>(*timeout).count() : -1;
  if (poll(watched.data(), watched.size(), static_cast<int>(milliseconds)) < 0) return false;
  if (watched[0].revents != 0) return true;

  census_.CloseThoseRead();
  for (size_t i = 0; i < silent_.size(); ++i) {
    if (watched[i + 2].revents != 0) Route(std::move(silent_[i]), tickets, serve_grpc);
  }
  std::erase_if(silent_, [](const Silent& peer) { return !peer.connection; });
  if (watched[1].revents != 0) Accept();
  return false;
}

void Listener::Route(Silent peer, Tickets& tickets, GrpcHandler serve_grpc) {
  char first = 0;
  if (recv(peer.connection.get(), &first, 1, MSG_PEEK) != 1) return;
  if (first != descriptors::kMagic[0]) return serve_grpc(peer.uid, std::move(peer.connection));
  tickets.Serve(peer.connection.get(), peer.uid);
  shutdown(peer.connection.get(), SHUT_RDWR);
  census_.CloseOnceRead(std::move(peer.connection));
}

void Listener::Accept() {
  posix::UniqueFd accepted(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  const bool out_of_descriptors = !accepted && (errno == EMFILE || errno == ENFILE);
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (accepted && getsockopt(accepted.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
      census_.Admit(peer.uid, accepted.get())) {
    silent_.push_back({std::move(accepted), peer.uid});
  }
  if (silent_.size() > kMaxSilent) silent_.pop_front();
  if (out_of_descriptors) std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

}  // namespace stfd

#include "daemon/channel/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "absl/log/check.h"
#include "google/protobuf/io/coded_stream.h"
#include "posix/socket.h"

namespace stfd {
namespace {

struct Header {
  uint32_t bytes;
  uint32_t has_fds;
};

constexpr size_t kPieceBytes = 256 << 10;

}  // namespace

Channel::Channel(posix::UniqueFd socket)
    : socket_(std::move(socket)), scratch_(kPieceBytes), sender_([this] { SendBacklog(); }) {}

Channel::~Channel() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  Shutdown();
  changed_.notify_all();
  sender_.join();
}

void Channel::Shutdown() { shutdown(fd(), SHUT_RDWR); }

std::shared_ptr<const Channel::Packet> Channel::Pack(const google::protobuf::MessageLite& message,
                                                     std::vector<posix::UniqueFd> fds) {
  auto packet = std::make_shared<Packet>(std::string(sizeof(Header), '\0'), std::move(fds));
  message.AppendToString(&packet->bytes);
  const Header header{static_cast<uint32_t>(packet->bytes.size() - sizeof(Header)),
                      packet->fds.empty() ? 0U : 1U};
  std::memcpy(packet->bytes.data(), &header, sizeof(header));
  return packet;
}

uint64_t Channel::Send(std::shared_ptr<const Packet> packet) {
  Frame frame{std::move(packet)};
  const std::scoped_lock lock(mutex_);
  if (!backlog_.empty() || !TrySend(frame)) {
    backlog_.push_back(std::move(frame));
    changed_.notify_all();
  }
  return ++given_;
}

bool Channel::TrySend(Frame& frame) {
  const Packet& packet = *frame.packet;
  const ssize_t sent = posix::Send(
      fd(), std::as_bytes(std::span(packet.bytes).subspan(frame.sent)),
      std::span(packet.fds).first(frame.sent == 0 ? packet.fds.size() : 0), MSG_DONTWAIT);
  if (sent < 0) {
    if (errno == EAGAIN) return false;
    // Too many of this user's descriptors are on their way, until their receivers read.
    if (errno == ETOOMANYREFS) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      return false;
    }
    // With a frame missing, the rest would be misread or never answered.
    Shutdown();
    return true;
  }
  if (std::atomic<uint64_t>* sends = sends_) ++*sends;
  frame.sent += sent;
  if (frame.sent < packet.bytes.size()) return false;
  ++sent_;
  return true;
}

void Channel::SendBacklog() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || !backlog_.empty(); });
    if (stopping_) return;
    // Others only append, which leaves the front where it is.
    Frame& frame = backlog_.front();
    lock.unlock();
    for (pollfd writable{fd(), POLLOUT}; !TrySend(frame);) poll(&writable, 1, -1);
    lock.lock();
    backlog_.pop_front();
    changed_.notify_all();
  }
}

void Channel::Flush() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return backlog_.empty(); });
}

Channel::Result Channel::Receive(google::protobuf::MessageLite& message,
                                 std::vector<posix::UniqueFd>& fds) {
  if (TakeMessage(message, fds)) return Result::kMessage;
  input_.erase(0, std::exchange(consumed_, 0));
  if (input_.empty() && input_.capacity() > 16 * kPieceBytes) input_.shrink_to_fit();

  posix::Received received = posix::Receive(fd(), scratch_, MSG_DONTWAIT);
  if (received.bytes <= 0)
    return received.bytes < 0 && errno == EAGAIN ? Result::kNothing : Result::kClosed;
  // The kernel never joins two sends that carry descriptors, so each group is one frame's.
  if (!received.fds.empty() || received.fds_lost) input_fds_.push_back(std::move(received.fds));
  input_.append(reinterpret_cast<const char*>(scratch_.data()), received.bytes);
  return TakeMessage(message, fds) ? Result::kMessage : Result::kPartial;
}

bool Channel::TakeMessage(google::protobuf::MessageLite& message,
                          std::vector<posix::UniqueFd>& fds) {
  Header header{};
  const size_t available = input_.size() - consumed_;
  if (available < sizeof(header)) return false;
  std::memcpy(&header, input_.data() + consumed_, sizeof(header));
  if (available < sizeof(header) + header.bytes) {
    input_.reserve(consumed_ + sizeof(header) + header.bytes + kPieceBytes);
    return false;
  }
  google::protobuf::io::CodedInputStream body(
      reinterpret_cast<const uint8_t*>(input_.data() + consumed_ + sizeof(header)),
      static_cast<int>(header.bytes));
  // A client's request may nest as deep as Protobuf allows, and here it lies inside our own.
  body.SetRecursionLimit(2 * body.RecursionBudget());
  CHECK(message.ParseFromCodedStream(&body));
  consumed_ += sizeof(header) + header.bytes;
  received_bytes_ = header.bytes;
  fds.clear();
  if (header.has_fds != 0) {
    fds = std::move(input_fds_.front());
    input_fds_.pop_front();
  }
  return true;
}

}  // namespace stfd

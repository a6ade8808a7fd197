#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "google/protobuf/message_lite.h"
#include "posix/unique_fd.h"

namespace stfd {

// Messages and descriptors over one end of a socket pair. Neither side can stall the other.
class Channel {
 public:
  // The number of an engine's end in its process.
  static constexpr int kEngineFd = 3;

  explicit Channel(posix::UniqueFd socket);
  ~Channel();

  // For waiting until Receive has something.
  int fd() const { return socket_.get(); }

  // A message as it is sent, which can be sent again.
  struct Packet {
    std::string bytes;
    std::vector<posix::UniqueFd> fds;
  };

  static std::shared_ptr<const Packet> Pack(const google::protobuf::MessageLite& message,
                                            std::vector<posix::UniqueFd> fds = {});

  // From any thread. Never blocks; does nothing once the peer is gone. Returns a number for
  // HasSent.
  uint64_t Send(std::shared_ptr<const Packet> packet);
  uint64_t Send(const google::protobuf::MessageLite& message,
                std::vector<posix::UniqueFd> fds = {}) {
    return Send(Pack(message, std::move(fds)));
  }
  // From now on each write to the socket adds to `count`, which outlives this channel.
  void CountSendsIn(std::atomic<uint64_t>& count) { sends_ = &count; }
  // Whether the peer would get that message even if this process died now.
  bool HasSent(uint64_t number) const { return sent_ >= number; }
  // Waits until all has been sent.
  void Flush();
  // Both ends then receive kClosed.
  void Shutdown();

  enum class Result : uint8_t { kMessage, kPartial, kNothing, kClosed };

  // From one thread. Never blocks, and reads a large message a piece at a time. `fds` comes back
  // short if this process could open no more.
  Result Receive(google::protobuf::MessageLite& message, std::vector<posix::UniqueFd>& fds);

  // Of the message that Receive gave last.
  size_t received_bytes() const { return received_bytes_; }

 private:
  struct Frame {
    std::shared_ptr<const Packet> packet;
    size_t sent = 0;
  };

  // False if the socket is full.
  bool TrySend(Frame& frame);
  void SendBacklog();
  bool TakeMessage(google::protobuf::MessageLite& message, std::vector<posix::UniqueFd>& fds);

  posix::UniqueFd socket_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Frame> backlog_;
  bool stopping_ = false;
  uint64_t given_ = 0;
  std::atomic<uint64_t> sent_ = 0;
  std::atomic<std::atomic<uint64_t>*> sends_ = nullptr;

  // The receiver's.
  std::string input_;
  size_t consumed_ = 0;
  size_t received_bytes_ = 0;
  std::vector<std::byte> scratch_;
  std::deque<std::vector<posix::UniqueFd>> input_fds_;

  std::thread sender_;
};

}  // namespace stfd

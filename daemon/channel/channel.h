#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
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

  // From any thread. Never blocks; does nothing once the peer is gone.
  void Send(const google::protobuf::MessageLite& message, std::vector<posix::UniqueFd> fds = {});
  // Waits until all has been sent.
  void Flush();
  // Both ends then receive kClosed.
  void Shutdown();

  enum class Result : uint8_t { kMessage, kPartial, kNothing, kClosed };

  // From one thread. Never blocks, and reads a large message a piece at a time. `fds` comes back
  // short if this process could open no more.
  Result Receive(google::protobuf::MessageLite& message, std::vector<posix::UniqueFd>& fds);

 private:
  struct Frame {
    std::string bytes;
    size_t sent = 0;
    std::vector<posix::UniqueFd> fds;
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

  // The receiver's.
  std::string input_;
  size_t consumed_ = 0;
  std::vector<std::byte> scratch_;
  std::deque<std::vector<posix::UniqueFd>> input_fds_;

  std::thread sender_;
};

}  // namespace stfd

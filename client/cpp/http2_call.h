#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct nghttp2_session;

namespace stfd::detail {

// One gRPC call with a connection of its own, as bytes in both directions. It stands on nghttp2
// because loading gRPC's own library would take much of a new process's time to its first
// result. It never blocks, and has no lock.
class Http2Call {
 public:
  // The socket must outlive it.
  Http2Call(int socket, std::string_view method);
  Http2Call(const Http2Call&) = delete;
  Http2Call& operator=(const Http2Call&) = delete;

  // These three send what the socket and the peer have room for.
  void Write(std::string bytes);
  void HalfClose();
  void Flush();
  // Whether to call Flush once the socket has room.
  bool blocked() const { return blocked_; }

  // For a socket that is readable. Appends what has come of the answer.
  void Read(std::string& bytes);

  void End(std::string_view why);
  // Why, once it has ended.
  const std::optional<std::string>& ending() const { return ending_; }

 private:
  friend struct Http2Hooks;

  void Resume();

  const int socket_;
  std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> session_;
  int32_t stream_ = 0;
  std::deque<std::string> outbox_;
  size_t taken_ = 0;  // Of the first.
  bool half_closed_ = false;
  bool blocked_ = false;
  std::unique_ptr<uint8_t[]> arrived_;  // Room for one read.
  std::string* inbox_ = nullptr;        // During Read.
  std::string status_message_;
  std::optional<std::string> ending_;
};

}  // namespace stfd::detail

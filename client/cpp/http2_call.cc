// The program may have an older nghttp2 already, through libcurl, and all calls must then reach
// that one. So this uses none of the functions ending in 2, which came with version 1.60.
#include "client/cpp/http2_call.h"

#include <nghttp2/nghttp2.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <new>
#include <utility>

namespace stfd::detail {
namespace {

// About what a Unix socket holds.
constexpr int32_t kPieceBytes = 128 << 10;

// It fails only for want of memory.
int CheckHttp2(int result) {
  if (result < 0) throw std::bad_alloc();
  return result;
}

nghttp2_nv Http2Header(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const char* digits = text.data() + at + 1;
    const bool escaped = text[at] == '%' && at + 2 < text.size() &&
                         std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += escaped ? static_cast<char>(byte) : text[at];
    if (escaped) at += 2;
  }
  return decoded;
}

}  // namespace

// What nghttp2 calls back.
struct Http2Hooks {
  static Http2Call& CallOf(void* user) { return *static_cast<Http2Call*>(user); }

  static ssize_t Send(nghttp2_session* /*session*/, const uint8_t* bytes, size_t size,
                      int /*flags*/, void* user) {
    Http2Call& call = CallOf(user);
    const ssize_t sent =
        TEMP_FAILURE_RETRY(send(call.socket_, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL));
    if (sent >= 0) return sent;
    call.blocked_ = errno == EAGAIN;
    if (call.blocked_) return NGHTTP2_ERR_WOULDBLOCK;
    // Reading goes on to the end, because the peer's last words may say why it has left.
    shutdown(call.socket_, SHUT_RDWR);
    return static_cast<ssize_t>(size);
  }

  static ssize_t SizeOfFrame(nghttp2_session* /*session*/, uint8_t /*type*/, int32_t /*stream*/,
                             int32_t /*session_window*/, int32_t /*stream_window*/,
                             uint32_t /*largest*/, void* /*user*/) {
    return kPieceBytes;  // nghttp2 lowers it to what the peer allows.
  }

  static ssize_t FillFrame(nghttp2_session* /*session*/, int32_t /*stream*/, uint8_t* to,
                           size_t room, uint32_t* flags, nghttp2_data_source* /*source*/,
                           void* user) {
    Http2Call& call = CallOf(user);
    if (call.outbox_.empty()) {
      if (!call.half_closed_) return NGHTTP2_ERR_DEFERRED;
      *flags |= NGHTTP2_DATA_FLAG_EOF;
      return 0;
    }
    const size_t size = call.outbox_.front().copy(reinterpret_cast<char*>(to), room, call.taken_);
    call.taken_ += size;
    if (call.taken_ == call.outbox_.front().size()) {
      call.outbox_.pop_front();
      call.taken_ = 0;
    }
    return static_cast<ssize_t>(size);
  }

  static int OnData(nghttp2_session* /*session*/, uint8_t /*flags*/, int32_t /*stream*/,
                    const uint8_t* bytes, size_t size, void* user) {
    CallOf(user).inbox_->append(reinterpret_cast<const char*>(bytes), size);
    return 0;
  }

  static int OnHeader(nghttp2_session* /*session*/, const nghttp2_frame* /*frame*/,
                      const uint8_t* name, size_t name_size, const uint8_t* value,
                      size_t value_size, uint8_t /*flags*/, void* user) {
    if (std::string_view(reinterpret_cast<const char*>(name), name_size) == "grpc-message") {
      CallOf(user).status_message_ =
          PercentDecoded({reinterpret_cast<const char*>(value), value_size});
    }
    return 0;
  }

  // The trailers end a call, whether or not this side is done.
  static int OnFrame(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* user) {
    if (frame->hd.type == NGHTTP2_HEADERS && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0)
      CallOf(user).End(CallOf(user).status_message_);
    return 0;
  }

  static int OnClose(nghttp2_session* /*session*/, int32_t /*stream*/, uint32_t code, void* user) {
    CallOf(user).End(std::string("the call was reset with ") + nghttp2_http2_strerror(code));
    return 0;
  }

  static nghttp2_session* NewSession(Http2Call& call) {
    nghttp2_session_callbacks* hooks = nullptr;
    CheckHttp2(nghttp2_session_callbacks_new(&hooks));
    nghttp2_session_callbacks_set_send_callback(hooks, Send);
    nghttp2_session_callbacks_set_data_source_read_length_callback(hooks, SizeOfFrame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(hooks, OnData);
    nghttp2_session_callbacks_set_on_header_callback(hooks, OnHeader);
    nghttp2_session_callbacks_set_on_frame_recv_callback(hooks, OnFrame);
    nghttp2_session_callbacks_set_on_stream_close_callback(hooks, OnClose);
    nghttp2_session* session = nullptr;
    const int result = nghttp2_session_client_new(&session, hooks, &call);
    nghttp2_session_callbacks_del(hooks);
    CheckHttp2(result);
    return session;
  }
};

Http2Call::Http2Call(int socket, std::string_view method)
    : socket_(socket),
      session_(Http2Hooks::NewSession(*this), nghttp2_session_del),
      arrived_(std::make_unique_for_overwrite<uint8_t[]>(kPieceBytes)) {
  // Answers are read as they come, so the socket is all the flow control that they need.
  const std::array<nghttp2_settings_entry, 3> settings = {
      {{NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
       {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, NGHTTP2_MAX_WINDOW_SIZE},
       {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, kPieceBytes}}};
  CheckHttp2(nghttp2_submit_settings(session_.get(), 0, settings.data(), settings.size()));
  CheckHttp2(nghttp2_session_set_local_window_size(session_.get(), 0, 0, NGHTTP2_MAX_WINDOW_SIZE));
  const std::array headers = {
      Http2Header(":method", "POST"), Http2Header(":scheme", "http"),
      Http2Header(":path", method),   Http2Header(":authority", "stfd"),
      Http2Header("te", "trailers"),  Http2Header("content-type", "application/grpc")};
  const nghttp2_data_provider body{.read_callback = Http2Hooks::FillFrame};
  stream_ = CheckHttp2(nghttp2_submit_request(session_.get(), nullptr, headers.data(),
                                              headers.size(), &body, nullptr));
}

void Http2Call::Write(std::string bytes) {
  if (ending_ || half_closed_) return;
  outbox_.push_back(std::move(bytes));
  Resume();
}

void Http2Call::HalfClose() {
  half_closed_ = true;
  Resume();
}

void Http2Call::Resume() {
  if (ending_) return;
  nghttp2_session_resume_data(session_.get(), stream_);  // It refuses if nothing was deferred.
  Flush();
}

void Http2Call::Flush() {
  blocked_ = false;
  if (ending_) return;
  if (const int result = nghttp2_session_send(session_.get()); result < 0) {
    End(nghttp2_strerror(result));
  } else if (nghttp2_session_want_read(session_.get()) == 0) {
    End("the peer does not speak HTTP/2");
  }
}

void Http2Call::Read(std::string& bytes) {
  if (ending_) return;
  const ssize_t size = recv(socket_, arrived_.get(), kPieceBytes, MSG_DONTWAIT);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (size <= 0) return End("the connection was closed");
  inbox_ = &bytes;
  const ssize_t result = nghttp2_session_mem_recv(session_.get(), arrived_.get(), size);
  if (result < 0) End(nghttp2_strerror(static_cast<int>(result)));
}

void Http2Call::End(std::string_view why) {
  if (ending_) return;
  ending_ = why;
  outbox_.clear();
  shutdown(socket_, SHUT_RDWR);
}

}  // namespace stfd::detail

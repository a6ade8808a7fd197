// The protocol as its files describe it, without the client library.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "posix/unique_fd.h"
#include "stfd/v1/admin.pb.h"
#include "stfd/v1/descriptors.h"
#include "stfd/v1/session.pb.h"

namespace stfd::test {

// False if this process cannot act as that user.
bool RunAs(uid_t user, const std::function<void()>& work);

// A daemon's socket, and the user as whom to connect to it.
struct Endpoint {
  std::string socket;
  std::optional<uid_t> user = std::nullopt;

  // Invalid if there is no daemon, or if this process cannot become that user.
  posix::UniqueFd Connect() const;

  // These throw if there is no answer.
  v1::GetStatusResponse Status() const;
  v1::GetCacheStatsResponse CacheStats() const;

  // Sends `fds` with the request, and replaces them by those of the response.
  descriptors::Response Exchange(const std::string& token, descriptors::Action action,
                                 uint64_t ticket, std::vector<posix::UniqueFd>& fds) const;
};

// One stream. Methods throw rather than wait for ever.
class RawSession {
 public:
  explicit RawSession(const Endpoint& endpoint, bool greet = true);
  ~RawSession();

  const v1::Welcome& welcome() const { return welcome_; }

  // Returns the tag that it gave the request.
  uint64_t Send(v1::SessionRequest request);
  v1::SessionResponse Await(uint64_t tag);
  v1::SessionResponse Call(const v1::SessionRequest& request) { return Await(Send(request)); }
  // In Protobuf's text format.
  v1::SessionResponse Call(const std::string& request);

  uint64_t NextSequence() { return ++sequence_; }
  // The body of the next command, in text format.
  uint64_t Post(const std::string& command);
  v1::SessionResponse Run(const std::string& command) { return Await(Post(command)); }

  void HalfClose();
  // Reads to the end of the stream. True if its status is OK.
  bool Finish();

 private:
  struct Stream;

  std::unique_ptr<Stream> stream_;
  std::map<uint64_t, v1::SessionResponse> arrived_;
  v1::Welcome welcome_;
  uint64_t tag_ = 0;
  uint64_t sequence_ = 0;
};

v1::SessionRequest ParseRequest(const std::string& text);

}  // namespace stfd::test

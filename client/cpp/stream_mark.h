#pragma once

#include <memory>
#include <optional>

struct CUevent_st;
struct CUstream_st;

namespace stfd::detail::cuda {

// A point in one of this process's streams. One in a context that has failed counts as passed.
class StreamMark {
 public:
  // Behind all that is in the stream now; empty if that is nothing. Throws if the stream's work
  // cannot be waited for, as while it is being captured.
  static std::optional<StreamMark> Behind(CUstream_st* stream);

  bool Passed() const;
  void Wait() const;

 private:
  explicit StreamMark(CUevent_st* event);

  std::shared_ptr<CUevent_st> event_;
};

}  // namespace stfd::detail::cuda

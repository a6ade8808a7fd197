#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "daemon/front/hub.h"
#include "stfd/v1/inspection.pb.h"

namespace stfd {

// One caller's requests that engines must answer. They block, for five seconds at most.
class CallerInquiries {
 public:
  CallerInquiries(Hub& hub, Caller caller) : hub_(hub), caller_(caller) {}

  absl::StatusOr<v1::FlushCacheResponse> Flush(const v1::FlushCacheRequest& request) const;
  absl::StatusOr<v1::ListCacheEntriesResponse> List(
      const v1::ListCacheEntriesRequest& request) const;
  absl::StatusOr<v1::PinCacheEntryResponse> Pin(const v1::PinCacheEntryRequest& request) const;
  absl::StatusOr<v1::DrawCacheEntryResponse> Draw(const v1::DrawCacheEntryRequest& request) const;
  absl::StatusOr<v1::ExplainCacheResponse> Explain(const v1::ExplainCacheRequest& request) const;
  absl::StatusOr<v1::GetTraceResponse> Trace(const v1::GetTraceRequest& request) const;
  absl::StatusOr<v1::CancelClientResponse> Cancel(const v1::CancelClientRequest& request) const;

 private:
  struct Answers {
    std::vector<std::pair<Supervisor*, channel::Answer>> given;
    uint32_t pending = 0;
  };

  // Asks every engine that the caller sees.
  absl::StatusOr<Answers> Ask(channel::Inquiry inquiry) const;

  Hub& hub_;
  const Caller caller_;
};

}  // namespace stfd

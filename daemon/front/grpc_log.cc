#include "daemon/front/grpc_log.h"

#include <mutex>
#include <string_view>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "daemon/base/rate_limiter.h"
#include "spdlog/spdlog.h"

namespace stfd {
namespace {

class GrpcLogSink final : public absl::LogSink {
 public:
  void Send(const absl::LogEntry& entry) override {
    if (entry.log_severity() == absl::LogSeverity::kError && limiter_.Admit())
      spdlog::warn("gRPC: {}", std::string_view(entry.text_message()));
  }

 private:
  RateLimiter limiter_ = RateLimiter::ForLog();
};

}  // namespace

void CaptureGrpcLog() {
  static std::once_flag once;
  std::call_once(once, [] {
    absl::InitializeLog();
    absl::SetMinLogLevel(absl::LogSeverityAtLeast::kError);
    absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
    static auto* const kSink = new GrpcLogSink;  // gRPC's threads outlive main.
    absl::AddLogSink(kSink);
  });
}

}  // namespace stfd

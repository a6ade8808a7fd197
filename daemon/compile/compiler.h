#pragma once

#include <cstdint>
#include <filesystem>
#include <stop_token>
#include <string>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "daemon/base/worker_pool.h"

namespace stfd {

struct CompiledCode {
  std::string image;
  std::string log;  // Warnings.
};

// Runs compiler processes, a few at a time, for the whole daemon.
class Compiler {
 public:
  struct Options {
    std::string program;              // This daemon's executable.
    uint32_t compute_capability = 0;  // 0 for the host.
    std::string host_compiler;
    std::filesystem::path scratch;
  };

  explicit Compiler(Options options);

  // Whether code for the devices is host code too.
  bool DevicesAreHost() const { return options_.compute_capability == 0; }
  // `done` runs on another thread.
  void Compile(std::string source, bool for_host,
               absl::AnyInvocable<void(absl::StatusOr<CompiledCode>)> done);

  // Fails what is running and all that comes later.
  void Stop() { stop_.request_stop(); }

 private:
  absl::StatusOr<CompiledCode> Run(const std::string& source, bool for_host) const;

  const Options options_;
  std::stop_source stop_;
  WorkerPool slots_;
};

}  // namespace stfd

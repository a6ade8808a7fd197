#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "daemon/base/clock.h"
#include "daemon/base/worker_pool.h"
#include "daemon/compile/sandbox.h"
#include "daemon/compile/scratch_folder.h"
#include "daemon/compile/source_unit.h"
#include "daemon/compile/toolchain.h"

namespace stfd {

// Whoever pays for compiling. Called on any thread.
class CompileMeter {
 public:
  virtual ~CompileMeter() = default;
  virtual absl::Status MayCompile() = 0;
  virtual void Compiled(Duration time) = 0;
};

// Runs compiler processes, a few at a time, for the whole daemon. Thread-safe.
class Compiler {
 public:
  struct Options {
    std::string program;              // This daemon's executable.
    uint32_t compute_capability = 0;  // 0 for the host.
    std::string host_compiler;
    std::filesystem::path state_folder;     // Absolute, or empty if there is none.
    std::filesystem::path shipped_headers;  // Likewise.
    bool toolkit_headers = true;
    SandboxKind sandbox = SandboxKind::kAuto;
    std::vector<std::string> host_compiler_reads;  // Beside its toolchain.
  };

  explicit Compiler(Options options);

  uint32_t compute_capability() const { return options_.compute_capability; }
  // How many run at once.
  static unsigned Slots();
  // Whether code for the devices is host code too.
  bool DevicesAreHost() const { return compute_capability() == 0; }

  bool HasShippedHeaders() const;
  // How many compilers have run.
  uint64_t runs() const { return runs_; }

  absl::StatusOr<std::shared_ptr<const Toolchain>> ToolchainFor(bool for_host);
  // `done` runs on another thread, after the meter has been told.
  void Compile(std::shared_ptr<const Toolchain> toolchain, SourceUnit unit,
               absl::AnyInvocable<void(absl::StatusOr<CompiledCode>)> done,
               CompileMeter* meter = nullptr);

  // Fails what is running and all that comes later.
  void Stop() { stop_.request_stop(); }

 private:
  std::vector<std::filesystem::path> ReadableByHostCompiler(const Toolchain& host);
  absl::StatusOr<ScratchFolder> Stage(const Toolchain& toolchain, const SourceUnit& unit) const;
  absl::StatusOr<CompiledCode> Run(Toolchain toolchain, const SourceUnit& unit);
  std::string DescribeFailure(const Toolchain& toolchain, const std::string& log) const;

  const Options options_;
  std::stop_source stop_;
  std::atomic<uint64_t> runs_ = 0;
  std::mutex mutex_;
  std::array<std::shared_ptr<const Toolchain>, 2> toolchains_;  // NVRTC, and the host's.
  // Known once that compiler has compiled something, so that a failure to ask it is not kept.
  std::optional<Toolchain> working_host_compiler_;
  WorkerPool slots_;
};

}  // namespace stfd

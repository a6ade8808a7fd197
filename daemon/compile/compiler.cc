#include "daemon/compile/compiler.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "daemon/base/errors.h"
#include "daemon/base/subprocess.h"
#include "daemon/base/text.h"
#include "daemon/compile/compiler_process.h"
#include "daemon/compile/diagnostics.h"
#include "daemon/compile/files.h"
#include "daemon/compile/host_files.h"
#include "daemon/ir/limits.h"

namespace stfd {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxLogBytes = 64 << 10;

// The state folder first, unless its disk is nearly full.
std::vector<fs::path> ScratchParents(const fs::path& state_folder) {
  std::error_code error;
  fs::path temporary = fs::temp_directory_path(error);
  temporary = error ? "/tmp" : fs::absolute(temporary, error);
  if (state_folder.empty()) return {temporary};
  if (fs::space(state_folder, error).available < limits::kModuleBytes)
    return {temporary, state_folder};
  return {state_folder, temporary};
}

// Other users' sources and code are in `folder`.
absl::Status CheckHiddenFrom(const Toolchain& toolchain, const fs::path& folder) {
  std::error_code ignored;
  const fs::path real = fs::canonical(folder, ignored);
  for (const fs::path& root : toolchain.readable) {
    if (LiesIn(real, root)) {
      return Fail(ErrorKind::kUnavailable,
                  "the compiler cannot be confined, so it is not run: it reads ", root.string(),
                  ", which holds the daemon's files in ", folder.string());
    }
  }
  return absl::OkStatus();
}

absl::Status CheckNotStopped(const std::stop_source& stop) {
  if (!stop.stop_requested()) return absl::OkStatus();
  return Fail(ErrorKind::kUnavailable, "the daemon restarted or stopped; connect again");
}

}  // namespace

unsigned Compiler::Slots() { return std::clamp(std::thread::hardware_concurrency(), 2U, 8U); }

Compiler::Compiler(Options options) : options_(std::move(options)), slots_(Slots()) {
  if (!options_.state_folder.empty()) ScratchFolder::RemoveAbandoned(options_.state_folder);
  // Lists the headers while the first engine starts, so that no request waits for it.
  if (!DevicesAreHost()) slots_.Post([this] { ToolchainFor(false).IgnoreError(); });
}

absl::StatusOr<std::shared_ptr<const Toolchain>> Compiler::ToolchainFor(bool for_host) {
  for_host |= DevicesAreHost();
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const Toolchain>& known = toolchains_[for_host];
  if (known == nullptr || known->CompilerHasChanged()) {
    ASSIGN_OR_RETURN(Toolchain found,
                     for_host ? FindHostCompiler(options_.host_compiler)
                              : FindNvrtc(compute_capability(), options_.shipped_headers,
                                          options_.toolkit_headers));
    known = std::make_shared<const Toolchain>(std::move(found));
  }
  return known;
}

void Compiler::Compile(std::shared_ptr<const Toolchain> toolchain, SourceUnit unit,
                       absl::AnyInvocable<void(absl::StatusOr<CompiledCode>)> done,
                       CompileMeter* meter) {
  slots_.Post([this, meter, toolchain = std::move(toolchain), unit = std::move(unit),
               done = std::move(done)]() mutable {
    const Instant start = Clock::now();
    absl::StatusOr<CompiledCode> code = Run(*toolchain, unit);
    ++runs_;
    if (meter != nullptr) meter->Compiled(Clock::now() - start);
    done(std::move(code));
  });
}

std::vector<fs::path> Compiler::ReadableByHostCompiler(const Toolchain& host) {
  {
    const std::scoped_lock lock(mutex_);
    if (working_host_compiler_ && working_host_compiler_->identity == host.identity)
      return working_host_compiler_->readable;
  }
  std::vector<fs::path> files = FilesOfHostCompiler(host, stop_.get_token());
  files.insert(files.end(), options_.host_compiler_reads.begin(),
               options_.host_compiler_reads.end());
  return RealRoots(files);
}

absl::StatusOr<ScratchFolder> Compiler::Stage(const Toolchain& toolchain,
                                              const SourceUnit& unit) const {
  RETURN_IF_ERROR(CheckHiddenFrom(toolchain, options_.state_folder));
  absl::Status failure;
  for (const fs::path& parent : ScratchParents(options_.state_folder)) {
    RETURN_IF_ERROR(CheckHiddenFrom(toolchain, parent));
    absl::StatusOr<ScratchFolder> folder = ScratchFolder::Create(parent);
    if (folder.ok() && WriteJob(folder->path(), toolchain, options_.sandbox, unit)) return folder;
    failure = folder.ok() ? SystemError("writing to " + parent.string()) : folder.status();
  }
  return failure;
}

absl::StatusOr<CompiledCode> Compiler::Run(Toolchain toolchain, const SourceUnit& unit) {
  RETURN_IF_ERROR(CheckNotStopped(stop_));
  if (toolchain.for_host) toolchain.readable = ReadableByHostCompiler(toolchain);
  ASSIGN_OR_RETURN(const ScratchFolder folder, Stage(toolchain, unit));
  const fs::path log_path = folder.path() / "log";
  const posix::UniqueFd output(open(log_path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (!output) return SystemError("creating " + log_path.string());

  ASSIGN_OR_RETURN(
      Subprocess process,
      Subprocess::Start({.program = options_.program,
                         .argv = {"stfd", kCompilerRole, folder.path()},
                         .fds = {{output.get(), STDOUT_FILENO}, {output.get(), STDERR_FILENO}}}));
  const Instant start = Clock::now();
  const int status = process.Stop(std::chrono::seconds(limits::kCompileSeconds), stop_.get_token());
  RETURN_IF_ERROR(CheckNotStopped(stop_));
  if (Clock::now() - start >= std::chrono::seconds(limits::kCompileSeconds)) {
    return LimitError("seconds of compiling", limits::kCompileSeconds + 1, limits::kCompileSeconds);
  }

  // The first error may come after more warnings than the client gets.
  const std::string whole_log = ReadFile(log_path, limits::kModuleBytes);
  std::string log = ValidUtf8(whole_log, kMaxLogBytes);
  if (!WIFEXITED(status)) return CompileError("the compiler " + DescribeExit(status), log);
  if (WEXITSTATUS(status) == kCompilerMissing) return Fail(ErrorKind::kUnavailable, log);
  if (WEXITSTATUS(status) != 0) return CompileError(DescribeFailure(toolchain, whole_log), log);
  CompiledCode code = ReadJobResult(folder.path());
  if (code.image.empty()) return CompileError("the compiler wrote nothing", log);
  code.log = std::move(log);
  if (toolchain.for_host) {
    const std::scoped_lock lock(mutex_);
    working_host_compiler_ = std::move(toolchain);
  }
  return code;
}

bool Compiler::HasShippedHeaders() const {
  std::error_code ignored;
  return !options_.shipped_headers.empty() &&
         fs::exists(options_.shipped_headers / "cub/version.cuh", ignored);
}

std::string Compiler::DescribeFailure(const Toolchain& toolchain, const std::string& log) const {
  std::string message = absl::StrCat("the source does not compile: ", FirstError(log));
  // It has found no header, or has failed in the toolkit's own version of CCCL.
  if (!toolchain.for_host &&
      (absl::StrContains(log, "open source file") || absl::StrContains(log, "/cccl/")) &&
      !HasShippedHeaders()) {
    absl::StrAppend(
        &message,
        "\nThe headers that ship with stfd (CUB, cuda::std, cuda_fp16.h) are missing. "
        "Put share/stfd/include beside the daemon's bin folder, or give --include-dir.");
  }
  if (toolchain.for_host && absl::StrContains(log, "Permission denied")) {
    absl::StrAppend(
        &message, "\nThe compiler reads only its toolchain, and what --host-compiler-reads adds.");
  }
  return message;
}

}  // namespace stfd

#include "daemon/compile/compiler.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "daemon/base/errors.h"
#include "daemon/base/subprocess.h"
#include "daemon/base/text.h"
#include "daemon/compile/compiler_process.h"
#include "daemon/ir/limits.h"

namespace stfd {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxLogBytes = 64 << 10;

std::string_view FirstError(std::string_view log) {
  for (const std::string_view line : absl::StrSplit(log, '\n')) {
    if (absl::StrContains(line, "error") || absl::StrContains(line, "undefined")) return line;
  }
  return log.substr(0, log.find('\n'));
}

}  // namespace

Compiler::Compiler(Options options)
    : options_(std::move(options)),
      slots_(std::clamp(std::thread::hardware_concurrency(), 2U, 8U)) {}

void Compiler::Compile(std::string source, bool for_host,
                       absl::AnyInvocable<void(absl::StatusOr<CompiledCode>)> done) {
  slots_.Post([this, source = std::move(source), for_host, done = std::move(done)]() mutable {
    done(Run(source, for_host));
  });
}

absl::StatusOr<CompiledCode> Compiler::Run(const std::string& source, bool for_host) const {
  if (stop_.stop_requested()) return Fail(ErrorKind::kUnavailable, "the daemon is stopping");
  std::string name = options_.scratch / "stfd-compile-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    return SystemError("creating a folder in " + options_.scratch.string());
  const fs::path folder = name;
  const absl::Cleanup remove = [&] {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  };
  const posix::UniqueFd log(open((folder / "log").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (!log || !WriteFile(folder / kSourceFile, source)) return SystemError("writing to " + name);

  ASSIGN_OR_RETURN(
      Subprocess process,
      Subprocess::Start({.program = options_.program,
                         .argv = {"stfd", "compiler", name,
                                  absl::StrCat(for_host ? 0 : options_.compute_capability),
                                  options_.host_compiler},
                         .fds = {{log.get(), STDOUT_FILENO}, {log.get(), STDERR_FILENO}}}));
  const Instant start = Clock::now();
  const int status = process.Stop(std::chrono::seconds(limits::kCompileSeconds), stop_.get_token());

  CompiledCode code{.log = ValidUtf8(ReadFile(folder / "log", kMaxLogBytes), kMaxLogBytes)};
  if (Clock::now() - start >= std::chrono::seconds(limits::kCompileSeconds)) {
    return LimitError("seconds of compiling", limits::kCompileSeconds + 1, limits::kCompileSeconds);
  }
  if (!WIFEXITED(status)) return CompileError("the compiler " + DescribeExit(status), code.log);
  if (WEXITSTATUS(status) == kCompilerMissing) return Fail(ErrorKind::kUnavailable, code.log);
  if (WEXITSTATUS(status) != 0)
    return CompileError(absl::StrCat("the source does not compile: ", FirstError(code.log)),
                        code.log);
  code.image = ReadFile(folder / kImageFile, limits::kModuleBytes);
  if (code.image.empty()) return CompileError("the compiler wrote nothing", code.log);
  return code;
}

}  // namespace stfd

#include "daemon/compile/compiler_process.h"

#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <optional>
#include <vector>

#include "daemon/base/errors.h"
#include "daemon/compile/fields.h"
#include "daemon/compile/files.h"
#include "daemon/compile/nvrtc.h"
#include "daemon/ir/limits.h"
#include "posix/mapping.h"

namespace stfd {
namespace {

constexpr const char* kJobFile = "job";
constexpr const char* kSourceFile = "task.cc";
constexpr const char* kImageFile = "image";
constexpr const char* kSymbolsFile = "symbols";

// The fields of kJobFile. The name and the text of each header follow.
enum JobField : size_t {
  kIsHost,
  kTool,
  kOptions,
  kSandbox,
  kReadable,
  kName,
  kDefines,
  kExpressions,
  kKeepsRounding,
  kFirstHeader
};

void Limit(int resource, uint64_t value) {
  const rlimit limit{value, value};
  setrlimit(resource, &limit);
}

void ApplyLimits() {
  // On top of what is mapped now, which under a sanitizer is terabytes.
  uint64_t mapped_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages;
  Limit(RLIMIT_AS, mapped_pages * posix::PageSize() + limits::kCompilerMemoryBytes);
  Limit(RLIMIT_FSIZE, limits::kModuleBytes);
  Limit(RLIMIT_CORE, 0);
  // The front enforces the time. This ends the host compiler's children if the front dies.
  Limit(RLIMIT_CPU, 2 * limits::kCompileSeconds);
}

Fields ListIn(std::string_view bytes) { return UnpackFields(bytes).value_or(Fields()); }

int ReportUnavailable(const absl::Status& failure) {
  std::cerr << failure.message();
  return kCompilerMissing;
}

absl::Status Confine(const Toolchain& toolchain, const Fields& job) {
  std::error_code error;
  const std::filesystem::path scratch = std::filesystem::current_path(error);
  if (error) return Fail(ErrorKind::kUnavailable, "the compiler's folder: ", error.message());
  const absl::Status entered =
      EnterSandbox(static_cast<SandboxKind>(job[kSandbox][0]),
                   {toolchain.readable, scratch, /*runs_programs=*/toolchain.for_host});
  return entered.ok() ? entered
                      : InContext("the compiler cannot be confined, so it is not run", entered);
}

int BecomeHostCompiler(const Toolchain& host, const Fields& job) {
  if (const absl::Status confined = Confine(host, job); !confined.ok())
    return ReportUnavailable(confined);
  setenv("TMPDIR", ".", 1);
  setenv("LC_ALL", "C", 1);  // FirstError reads English.
  std::vector<const char*> words = {host.compiler.c_str()};
  for (const std::string& option : host.options) words.push_back(option.c_str());
  words.insert(words.end(), {kSourceFile, "-o", kImageFile, nullptr});
  execvp(words.front(), const_cast<char**>(words.data()));
  const char* why = std::strerror(errno);
  std::cerr << "cannot run the host's compiler " << host.compiler.string() << ": " << why;
  return kCompilerMissing;
}

int RunNvrtc(const Toolchain& nvrtc, const Fields& job) {
  SourceUnit unit{.text = ReadFile(kSourceFile, limits::kModuleBytes),
                  .defines = ListIn(job[kDefines]),
                  .name_expressions = ListIn(job[kExpressions]),
                  .name = job[kName],
                  .assembler_keeps_rounding = !job[kKeepsRounding].empty()};
  for (size_t i = kFirstHeader; i + 1 < job.size(); i += 2)
    unit.headers.push_back({job[i], job[i + 1]});

  const absl::StatusOr<void*> library = LoadNvrtc(nvrtc.compiler);
  if (!library.ok()) return ReportUnavailable(library.status());
  if (const absl::Status confined = Confine(nvrtc, job); !confined.ok())
    return ReportUnavailable(confined);
  CompiledCode code;
  const absl::Status compiled = CompileWithNvrtc(*library, nvrtc, unit, code);
  std::cerr << (code.log.empty() ? compiled.message() : code.log);
  if (!compiled.ok()) return EXIT_FAILURE;
  Fields symbols;
  for (const auto& [expression, symbol] : code.symbols)
    symbols.insert(symbols.end(), {expression, symbol});
  if (WriteFile(kImageFile, code.image) && WriteFile(kSymbolsFile, PackFields(symbols)))
    return EXIT_SUCCESS;
  const char* why = std::strerror(errno);
  std::cerr << "stfd: error: cannot write the compiled code: " << why;
  return EXIT_FAILURE;
}

int DoJob(const std::filesystem::path& folder) {
  if (chdir(folder.c_str()) != 0) return EXIT_FAILURE;
  ApplyLimits();
  const Fields job = ListIn(ReadFile(kJobFile, limits::kMessageBytes));
  if (job.size() < kFirstHeader) return EXIT_FAILURE;
  const Fields readable = ListIn(job[kReadable]);
  const Toolchain toolchain{.for_host = !job[kIsHost].empty(),
                            .compiler = job[kTool],
                            .options = ListIn(job[kOptions]),
                            .readable = {readable.begin(), readable.end()}};
  return toolchain.for_host ? BecomeHostCompiler(toolchain, job) : RunNvrtc(toolchain, job);
}

}  // namespace

bool WriteJob(const std::filesystem::path& folder, const Toolchain& toolchain, SandboxKind sandbox,
              const SourceUnit& unit) {
  Fields job(kFirstHeader);
  job[kIsHost] = toolchain.for_host ? "yes" : "";
  job[kTool] = toolchain.compiler;
  job[kOptions] = PackFields(toolchain.options);
  job[kSandbox] = static_cast<char>(sandbox);
  job[kReadable] = PackFields(Fields(toolchain.readable.begin(), toolchain.readable.end()));
  job[kName] = unit.name;
  job[kKeepsRounding] = unit.assembler_keeps_rounding ? "yes" : "";
  job[kDefines] = PackFields(unit.defines);
  job[kExpressions] = PackFields(unit.name_expressions);
  for (const SourceUnit::Header& header : unit.headers)
    job.insert(job.end(), {header.name, header.text});
  return WriteFile(folder / kJobFile, PackFields(job)) &&
         WriteFile(folder / kSourceFile, unit.text);
}

// Exit handlers would only take NVRTC apart, and a leak checker would blame us for it.
void RunCompilerProcess(const std::filesystem::path& folder) { std::_Exit(DoJob(folder)); }

CompiledCode ReadJobResult(const std::filesystem::path& folder) {
  CompiledCode code{.image = ReadFile(folder / kImageFile, limits::kModuleBytes)};
  const Fields symbols = ListIn(ReadFile(folder / kSymbolsFile, limits::kModuleBytes));
  for (size_t i = 0; i + 1 < symbols.size(); i += 2) code.symbols[symbols[i]] = symbols[i + 1];
  return code;
}

}  // namespace stfd

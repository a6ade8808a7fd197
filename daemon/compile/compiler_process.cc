#include "daemon/compile/compiler_process.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "daemon/base/errors.h"
#include "daemon/compile/nvrtc.h"
#include "daemon/ir/limits.h"
#include "posix/mapping.h"

namespace stfd {
namespace {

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

int BecomeHostCompiler(const std::string& compiler) {
  setenv("TMPDIR", ".", 1);
  // Contraction would make results depend on the CPU. Undefined symbols are found now, not at load.
  execlp(compiler.c_str(), compiler.c_str(), "-std=c++20", "-O2", "-pipe", "-fPIC", "-shared", "-s",
         "-fvisibility=hidden", "-fno-exceptions", "-fno-strict-aliasing", "-ffp-contract=off",
         "-fno-math-errno", "-fwrapv", "-Wl,-z,defs", "-Wl,--as-needed", kSourceFile, "-o",
         kImageFile, nullptr);
  std::cerr << "tasks on the host need a C++20 compiler, and cannot run " << compiler
            << "; install g++, or give --host-compiler";
  return kCompilerMissing;
}

}  // namespace

int RunCompilerProcess(const CompilerJob& job) {
  if (chdir(job.folder.c_str()) != 0) return EXIT_FAILURE;
  ApplyLimits();
  if (job.compute_capability == 0) return BecomeHostCompiler(job.host_compiler);

  std::string log;
  const absl::StatusOr<std::string> image =
      CompileWithNvrtc(ReadFile(kSourceFile, limits::kModuleBytes), job.compute_capability, log);
  std::cerr << (log.empty() ? image.status().message() : log);
  if (!image.ok())
    return KindOf(image.status()) == ErrorKind::kUnavailable ? kCompilerMissing : EXIT_FAILURE;
  return WriteFile(kImageFile, *image) ? EXIT_SUCCESS : EXIT_FAILURE;
}

std::string ReadFile(const std::filesystem::path& path, size_t max_bytes) {
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  std::string bytes(error ? 0 : std::min(size, max_bytes), '\0');
  std::ifstream file(path, std::ios::binary);
  return file.read(bytes.data(), std::ssize(bytes)) ? bytes : "";
}

bool WriteFile(const std::filesystem::path& path, const std::string& bytes) {
  std::ofstream file(path, std::ios::binary);
  return file.write(bytes.data(), std::ssize(bytes)) && file.flush();
}

}  // namespace stfd

#include "daemon/compile/host_files.h"

#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "daemon/base/subprocess.h"
#include "daemon/compile/files.h"
#include "daemon/ir/limits.h"
#include "posix/unique_fd.h"

namespace stfd {
namespace {

namespace fs = std::filesystem;

// A compiler that cannot answer fails again when it compiles, and the client is told then.
std::string AskCompiler(const Toolchain& host, std::vector<std::string> words,
                        const std::stop_token& stop) {
  const posix::UniqueFd output(memfd_create("compiler output", MFD_CLOEXEC));
  words.insert(words.begin(), host.compiler);
  absl::StatusOr<Subprocess> process =
      Subprocess::Start({.program = host.compiler,
                         .argv = std::move(words),
                         .fds = {{output.get(), STDOUT_FILENO}, {output.get(), STDERR_FILENO}}});
  if (!process.ok()) return "";
  process->Stop(std::chrono::seconds(limits::kCompileSeconds), stop);
  return ReadFile(absl::StrCat("/proc/self/fd/", output.get()), 1 << 20);
}

}  // namespace

std::vector<fs::path> FilesOfHostCompiler(const Toolchain& host, const std::stop_token& stop) {
  std::vector<fs::path> files = {host.compiler,       "/bin",
                                 "/usr/bin",          "/lib",
                                 "/usr/lib",          "/lib64",
                                 "/usr/lib64",        "/usr/libexec",
                                 "/usr/include",      "/etc/ld.so.cache",
                                 "/etc/ld.so.preload"};
  const auto add_folders = [&files](std::string_view list) {
    for (const fs::path folder : absl::StrSplit(list, ':')) {
      // The assembler and the linker may be links to elsewhere.
      if (folder.is_absolute()) files.insert(files.end(), {folder, folder / "as", folder / "ld"});
    }
  };
  if (const char* libraries = std::getenv("LD_LIBRARY_PATH")) add_folders(libraries);

  // A compiler that has none of its own takes these from PATH.
  for (const char* tool : {"as", "ld"}) {
    std::error_code error;
    const fs::path real = fs::canonical(LocateProgram(tool), error);
    if (!error) files.insert(files.end(), {real, real.parent_path().parent_path() / "lib"});
  }

  // Lines are told by their shapes, because their words may be translated.
  const std::string searched = AskCompiler(host, {"-print-search-dirs"}, stop);
  for (const std::string_view line : absl::StrSplit(searched, '\n')) {
    if (const size_t list = line.find(": ="); list != std::string_view::npos)
      add_folders(line.substr(list + 3));
  }
  const std::string verbose = AskCompiler(host, {"-v", "-E", "-xc++", "/dev/null"}, stop);
  for (std::string_view line : absl::StrSplit(verbose, '\n')) {
    if (line.starts_with(" /")) files.emplace_back(line.substr(1));  // An include folder.
    if (absl::ConsumePrefix(&line, "COLLECT_GCC="))
      files.push_back(LocateProgram(std::string(line)));
  }
  return files;
}

}  // namespace stfd

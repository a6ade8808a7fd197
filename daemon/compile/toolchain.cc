#include "daemon/compile/toolchain.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "daemon/base/errors.h"
#include "daemon/compile/fields.h"
#include "daemon/compile/files.h"

namespace stfd {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kNvrtcLibrary = "libnvrtc.so.13";

// Empty for what is not a regular file.
std::string SizeAndTime(const fs::path& file) {
  struct stat facts{};
  if (stat(file.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode)) return "";
  return absl::StrCat(facts.st_size, " ", facts.st_mtim.tv_sec, " ", facts.st_mtim.tv_nsec);
}

// The name behind the links holds the version: libnvrtc.so.13.0.88, or g++-13.
Digest StampOfCompiler(const fs::path& compiler) {
  std::error_code ignored;
  return Digest::Of(fs::canonical(compiler, ignored).string()).With(SizeAndTime(compiler));
}

Digest StampOfFolder(const fs::path& folder) {
  Fields files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder,
                                              fs::directory_options::follow_directory_symlink |
                                                  fs::directory_options::skip_permission_denied,
                                              error),
       end;
       entry != end; entry.increment(error)) {
    std::error_code ignored;
    // Links deeper down could form a circle.
    if (entry.depth() > 0 && entry->is_symlink(ignored)) entry.disable_recursion_pending();
    files.push_back(absl::StrCat(entry->path().string(), " ", SizeAndTime(entry->path())));
  }
  std::ranges::sort(files);
  return Digest::Of(PackFields(files));
}

// The program's RPATH, LD_LIBRARY_PATH and the system's folders.
std::vector<fs::path> LoaderFolders() {
  void* program = dlopen(nullptr, RTLD_LAZY);
  Dl_serinfo size{};
  if (program == nullptr || dlinfo(program, RTLD_DI_SERINFOSIZE, &size) != 0) return {};
  std::vector<Dl_serinfo> room(size.dls_size / sizeof(Dl_serinfo) + 1, size);
  if (dlinfo(program, RTLD_DI_SERINFO, room.data()) != 0) return {};
  const Dl_serpath* entries = room.front().dls_serpath;
  std::vector<fs::path> folders(size.dls_cnt);
  for (size_t i = 0; i < folders.size(); ++i) folders[i] = entries[i].dls_name;
  return folders;
}

// Where dlopen would look. The compiler process is given the result, so it cannot load another.
fs::path LocateNvrtc() {
  std::vector<fs::path> candidates = LoaderFolders();
  for (fs::path& folder : candidates) folder /= kNvrtcLibrary;
  // Every version of ldconfig's cache holds its paths as C strings.
  const std::string cache = ReadFile("/etc/ld.so.cache", 64 << 20);
  for (const std::string_view text : absl::StrSplit(cache, '\0')) {
    if (text.starts_with('/') && text.ends_with(kNvrtcLibrary)) candidates.emplace_back(text);
  }
  candidates.push_back(fs::path("/usr/local/cuda/lib64") / kNvrtcLibrary);
  std::error_code ignored;
  for (const fs::path& candidate : candidates) {
    if (fs::is_regular_file(candidate, ignored)) return fs::absolute(candidate, ignored);
  }
  return {};
}

// What the links directly in a header folder lead to is part of it, as it is of its stamp.
void AddHeaderFolder(const fs::path& folder, std::vector<fs::path>& readable) {
  readable.push_back(folder);
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entry->is_symlink(ignored)) readable.push_back(entry->path());
  }
}

Toolchain Identified(Toolchain toolchain, const Digest& surroundings) {
  toolchain.compiler_stamp = StampOfCompiler(toolchain.compiler);
  toolchain.identity =
      toolchain.compiler_stamp.With(PackFields(toolchain.options)).With(surroundings);
  return toolchain;
}

}  // namespace

bool Toolchain::CompilerHasChanged() const { return StampOfCompiler(compiler) != compiler_stamp; }

fs::path FindShippedHeaders(const fs::path& program) {
  std::error_code ignored;
  const fs::path folder = fs::canonical(program, ignored).parent_path();
  if (folder.empty()) return {};
  // Installed or in the bundle, then in bazel-bin.
  for (const fs::path& headers :
       {folder.parent_path() / "share/stfd/include", folder / "include"}) {
    if (fs::exists(headers / "cub/version.cuh", ignored)) return headers;
  }
  return {};
}

absl::StatusOr<Toolchain> FindNvrtc(uint32_t compute_capability, const fs::path& shipped_headers,
                                    bool toolkit_headers) {
  Toolchain nvrtc{.compiler = LocateNvrtc()};
  if (nvrtc.compiler.empty()) {
    return Fail(ErrorKind::kUnavailable, "NVRTC 13 (", kNvrtcLibrary,
                ") is not installed, and an older one will not do; install NVIDIA's package "
                "cuda-nvrtc-13-0, or the CUDA Toolkit 13");
  }
  // The code is for this very GPU, so it may use the instructions that only this one has. NVRTC's
  // own cache would load the driver, and be shared by all trust domains.
  nvrtc.options = {
      absl::StrCat("-arch=sm_", compute_capability, compute_capability >= 90 ? "a" : ""),
      "-std=c++20", "-default-device", "--no-cache"};
  Digest headers;
  if (!shipped_headers.empty()) {
    nvrtc.options.push_back("-I" + shipped_headers.string());
    headers = StampOfFolder(shipped_headers);
    AddHeaderFolder(shipped_headers, nvrtc.readable);
  }
  std::error_code ignored;
  const fs::path toolkit =
      fs::canonical(nvrtc.compiler, ignored).parent_path().parent_path() / "include";
  if (toolkit_headers && fs::exists(toolkit / "cuda_fp16.h", ignored)) {
    nvrtc.options.push_back("-I" + toolkit.string());
    nvrtc.options.push_back("-I" + (toolkit / "cccl").string());
    headers = headers.With(StampOfFolder(toolkit));
    AddHeaderFolder(toolkit, nvrtc.readable);
  }
  nvrtc.readable = RealRoots(nvrtc.readable);
  return Identified(std::move(nvrtc), headers);
}

fs::path LocateProgram(const std::string& name) {
  const char* path = std::getenv("PATH");
  if (path == nullptr) path = "/bin:/usr/bin";
  std::error_code ignored;
  for (const std::string_view folder :
       absl::StrSplit(absl::StrContains(name, '/') ? "" : path, ':')) {
    const fs::path candidate = fs::path(folder) / name;
    if (fs::is_regular_file(candidate, ignored) && access(candidate.c_str(), X_OK) == 0)
      return fs::absolute(candidate, ignored);
  }
  return {};
}

absl::StatusOr<Toolchain> FindHostCompiler(const std::string& name) {
  Toolchain host{.for_host = true, .compiler = LocateProgram(name)};
  if (host.compiler.empty()) {
    return Fail(ErrorKind::kUnavailable, "tasks on the host need a C++20 compiler, and cannot run ",
                name, "; install g++, or give --host-compiler");
  }
  // Contraction would make results depend on the CPU. Undefined symbols are found now, not at load.
  host.options = {"-std=c++20",
                  "-O2",
                  "-pipe",
                  "-fPIC",
                  "-shared",
                  "-s",
                  "-fvisibility=hidden",
                  "-fno-exceptions",
                  "-fno-strict-aliasing",
                  "-ffp-contract=off",
                  "-fno-math-errno",
                  "-fwrapv",
                  "-Wl,-z,defs",
                  "-Wl,--as-needed"};
  Digest system = Digest::Of(gnu_get_libc_version());
  for (const char* variable :
       {"CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX"}) {
    const char* value = std::getenv(variable);
    system = system.With(value != nullptr ? value : "");
  }
  return Identified(std::move(host), system);
}

}  // namespace stfd

#include "daemon/ops/algorithms/offline/compiler.h"

#include <dlfcn.h>
#include <nvrtc.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#define STFD_NVRTC(name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))

namespace stfd::algorithms {
namespace {

void* OpenNvrtc() {
  for (const char* path : {STFD_ENVIRONMENT "/lib/libnvrtc.so.13", "libnvrtc.so.13",
                           "/usr/local/cuda/lib64/libnvrtc.so.13"}) {
    if (void* library = dlopen(path, RTLD_NOW)) return library;
  }
  return nullptr;
}

// Those of the bundle that this program is in, or else those that it was built with.
std::string CcclHeaders() {
  std::error_code ignored;
  for (auto folder = std::filesystem::canonical("/proc/self/exe", ignored).parent_path();
       folder.has_relative_path(); folder = folder.parent_path()) {
    const std::filesystem::path headers = folder / "share/stfd/include";
    if (std::filesystem::exists(headers, ignored)) return headers;
  }
  return STFD_ENVIRONMENT "/include/cccl";
}

// Carries one string from a child process to its parent. It is empty if anything went wrong.
class Mailbox {
 public:
  Mailbox() = default;
  Mailbox(const Mailbox&) = delete;
  ~Mailbox() { close(file_); }

  void Put(const std::string& text) const {
    if (write(file_, text.data(), text.size()) != std::ssize(text) && ftruncate(file_, 0) != 0) {
      std::abort();
    }
  }
  std::string Get() const {
    std::string text(std::max<off_t>(lseek(file_, 0, SEEK_END), 0), '\0');
    return pread(file_, text.data(), text.size(), 0) == std::ssize(text) ? text : "";
  }

 private:
  int file_ = memfd_create("compiled", MFD_CLOEXEC);
};

}  // namespace

Compiled CompileOffline(const std::string& source, uint32_t compute_capability) {
  static void* const library = OpenNvrtc();
  if (library == nullptr) return {.log = "NVRTC 13 (libnvrtc.so.13) is not installed"};
  const std::string architecture = "-arch=sm_" + std::to_string(compute_capability);
  const std::string headers = "-I" + CcclHeaders();
  const std::array options = {architecture.c_str(), headers.c_str(), "-std=c++20",
                              "-default-device", "--no-cache"};

  nvrtcProgram program = nullptr;
  nvrtcResult result =
      STFD_NVRTC(nvrtcCreateProgram)(&program, source.c_str(), "source", 0, nullptr, nullptr);
  if (result != NVRTC_SUCCESS) return {.log = STFD_NVRTC(nvrtcGetErrorString)(result)};
  result = STFD_NVRTC(nvrtcCompileProgram)(program, options.size(), options.data());
  Compiled compiled;
  size_t size = 0;
  if (STFD_NVRTC(nvrtcGetProgramLogSize)(program, &size) == NVRTC_SUCCESS && size > 1) {
    compiled.log.resize(size - 1);
    STFD_NVRTC(nvrtcGetProgramLog)(program, compiled.log.data());
  }
  if (result == NVRTC_SUCCESS && STFD_NVRTC(nvrtcGetCUBINSize)(program, &size) == NVRTC_SUCCESS) {
    compiled.cubin.resize(size);
    STFD_NVRTC(nvrtcGetCUBIN)(program, compiled.cubin.data());
  }
  STFD_NVRTC(nvrtcDestroyProgram)(&program);
  return compiled;
}

std::vector<Compiled> CompileInParallel(std::span<const std::string> sources,
                                        uint32_t compute_capability, unsigned processes) {
  const std::vector<Mailbox> cubins(sources.size()), logs(sources.size());
  std::vector<pid_t> children;
  for (size_t first = 0; first < std::min<size_t>(processes, sources.size()); ++first) {
    if (children.emplace_back(fork()) != 0) continue;
    for (size_t i = first; i < sources.size(); i += processes) {
      const Compiled compiled = CompileOffline(sources[i], compute_capability);
      cubins[i].Put(compiled.cubin);
      logs[i].Put(compiled.log);
    }
    _exit(EXIT_SUCCESS);
  }
  for (const pid_t child : children) {
    if (child > 0) waitpid(child, nullptr, 0);
  }
  std::vector<Compiled> results(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    results[i] = {cubins[i].Get(), logs[i].Get()};
    if (results[i].cubin.empty() && results[i].log.empty()) results[i].log = "its process failed";
  }
  return results;
}

}  // namespace stfd::algorithms

#include "daemon/compile/nvrtc.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <filesystem>
#include <vector>

#include "daemon/base/errors.h"

namespace stfd {
namespace {

namespace fs = std::filesystem;

void* OpenNvrtc() {
  for (const char* path : {"libnvrtc.so.13", "/usr/local/cuda/lib64/libnvrtc.so.13"}) {
    if (void* library = dlopen(path, RTLD_NOW)) return library;
  }
  return nullptr;
}

// The toolkit's headers, such as cuda_fp16.h, if they are installed beside the library.
std::vector<std::string> IncludeOptions(const void* nvrtc_symbol) {
  Dl_info library{};
  std::error_code ignored;
  dladdr(nvrtc_symbol, &library);
  const fs::path include =
      fs::canonical(library.dli_fname, ignored).parent_path().parent_path() / "include";
  if (!fs::exists(include / "cuda_fp16.h", ignored)) return {};
  return {"-I" + include.string(), "-I" + (include / "cccl").string()};
}

}  // namespace

absl::StatusOr<std::string> CompileWithNvrtc(const std::string& source, uint32_t compute_capability,
                                             std::string& log) {
  void* library = OpenNvrtc();
  if (library == nullptr) {
    return Fail(ErrorKind::kUnavailable,
                "NVRTC 13 (libnvrtc.so.13) is not installed; it is part of the CUDA Toolkit");
  }
#define STFD_NVRTC(name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))
  std::vector<std::string> options = IncludeOptions(dlsym(library, "nvrtcVersion"));
  // The code is for this very GPU, so it may use the instructions that only this one has.
  options.push_back(
      absl::StrCat("-arch=sm_", compute_capability, compute_capability >= 90 ? "a" : ""));
  options.insert(options.end(), {"-std=c++20", "-default-device"});
  std::vector<const char*> words;
  words.reserve(options.size());
  for (const std::string& option : options) words.push_back(option.c_str());

  nvrtcProgram program = nullptr;
  nvrtcResult result =
      STFD_NVRTC(nvrtcCreateProgram)(&program, source.c_str(), "source", 0, nullptr, nullptr);
  if (result == NVRTC_SUCCESS) {
    result = STFD_NVRTC(nvrtcCompileProgram)(program, static_cast<int>(words.size()), words.data());
  }
  size_t size = 0;
  if (STFD_NVRTC(nvrtcGetProgramLogSize)(program, &size) == NVRTC_SUCCESS && size > 1) {
    log.resize(size - 1);
    STFD_NVRTC(nvrtcGetProgramLog)(program, log.data());
  }
  std::string image;
  if (result == NVRTC_SUCCESS) result = STFD_NVRTC(nvrtcGetCUBINSize)(program, &size);
  if (result == NVRTC_SUCCESS) {
    image.resize(size);
    result = STFD_NVRTC(nvrtcGetCUBIN)(program, image.data());
  }
  STFD_NVRTC(nvrtcDestroyProgram)(&program);
  if (result != NVRTC_SUCCESS)
    return Fail(ErrorKind::kCompileFailed, STFD_NVRTC(nvrtcGetErrorString)(result));
  return image;
}

}  // namespace stfd

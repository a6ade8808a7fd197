#include "daemon/device/shared_library.h"

#include <dlfcn.h>

#include <vector>

#include "absl/strings/str_join.h"

namespace stfd {

absl::StatusOr<SharedLibrary> SharedLibrary::Open(const LibraryName& name,
                                                  std::span<const std::string> folders) {
  std::vector<std::string> paths;
  for (const std::string& folder : folders) paths.push_back(absl::StrCat(folder, "/", name.file));
  // A bare name is looked for in the program's rpath, LD_LIBRARY_PATH and the system's folders.
  if (paths.empty()) paths = {name.file, absl::StrCat("/usr/local/cuda/lib64/", name.file)};
  std::vector<std::string> reasons;
  for (const std::string& path : paths) {
    if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
      return SharedLibrary(name, handle);
    }
    reasons.emplace_back(dlerror());
  }
  return Fail(ErrorKind::kUnavailable, name.title, " (", name.file, ") is missing: install ",
              name.package, ", or name its folder with --library-dir (",
              absl::StrJoin(reasons, "; "), ")");
}

void* SharedLibrary::Address(const char* symbol) {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) {
    status_.Update(Fail(ErrorKind::kUnavailable, name_.title, " (", name_.file, ") lacks ", symbol,
                        ": install ", name_.package));
  }
  return address;
}

}  // namespace stfd

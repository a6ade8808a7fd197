#include "daemon/device/shared_object.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <atomic>
#include <vector>

#include "daemon/base/errors.h"
#include "daemon/ir/entries.h"
#include "posix/unique_fd.h"

namespace stfd {
namespace {

class SharedObject final : public Module {
 public:
  SharedObject(const Digest& digest, void* library, Place place) : library_(library) {
    std::vector<const char*> names{kFlatEntry, kIndexedEntry, kCombineEntry};
    names.insert(names.end(), kPassEntries.begin(), kPassEntries.end());
    for (const char* name : names) {
      if (void* entry = dlsym(library, name)) {
        kernels_.push_back(
            {.name = name, .id = digest.With(name), .handle = entry, .place = place});
      }
    }
  }
  ~SharedObject() override { dlclose(library_); }

  std::span<const Kernel> kernels() const override { return kernels_; }

 private:
  void* library_;
  std::vector<Kernel> kernels_;
};

// dlopen returns what it loaded earlier under the same name, and descriptor numbers come round
// again. So a counter is spelled into the path, in pieces that change nothing.
std::string UniquePathTo(int fd) {
  static std::atomic<uint64_t> counter = 1;
  std::string path = "/proc/self/fd";
  for (uint64_t bits = counter++; bits != 0; bits >>= 1) path += (bits & 1) != 0 ? "/." : "//";
  return absl::StrCat(path, "/", fd);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Module>> LoadSharedObject(const Digest& digest,
                                                         const std::string& image, Place place) {
  const posix::UniqueFd file(memfd_create("stfd-module", MFD_CLOEXEC));
  if (!file || write(file.get(), image.data(), image.size()) != std::ssize(image)) {
    return SystemError("storing a module");
  }
  void* library = dlopen(UniquePathTo(file.get()).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return CompileError("the compiled task does not load", dlerror());
  return std::make_unique<SharedObject>(digest, library, place);
}

}  // namespace stfd

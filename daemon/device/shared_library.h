// Libraries that are opened at first use, so that the daemon starts without them.
#pragma once

#include <atomic>
#include <mutex>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/base/errors.h"

namespace stfd {

struct LibraryName {
  const char* title;
  const char* file;
  const char* package;  // What to install.
};

// It stays loaded as long as the process.
class SharedLibrary {
 public:
  // Searches `folders`, or the usual places if there is none.
  static absl::StatusOr<SharedLibrary> Open(const LibraryName& name,
                                            std::span<const std::string> folders);

  template <typename Function>
  void Find(const char* symbol, Function*& function) {
    function = reinterpret_cast<Function*>(Address(symbol));
  }
  // An error if a symbol was not found.
  const absl::Status& status() const { return status_; }

 private:
  SharedLibrary(const LibraryName& name, void* handle) : name_(name), handle_(handle) {}

  void* Address(const char* symbol);

  LibraryName name_;
  void* handle_;
  absl::Status status_;
};

// A table of one library's functions. `Functions` has a LibraryName `kName`, and a method
// `Find(SharedLibrary&)` that fills it. Thread-safe.
template <typename Functions>
class LibraryTable {
 public:
  // A failure is not remembered, so a library can be installed while the daemon runs.
  absl::Status Open(std::span<const std::string> folders) {
    ASSIGN_OR_RETURN(SharedLibrary library, SharedLibrary::Open(Functions::kName, folders));
    const std::scoped_lock lock(mutex_);
    if (open_) return absl::OkStatus();
    functions_.Find(library);
    open_ = library.status().ok();
    return library.status();
  }

  absl::Status CheckOpen() const {
    return open_ ? absl::OkStatus() : Invalid(Functions::kName.title, " has not been opened");
  }
  // Once it is open.
  const Functions* operator->() const { return &functions_; }

 private:
  std::mutex mutex_;
  Functions functions_;
  std::atomic<bool> open_ = false;
};

}  // namespace stfd

// For lists of function names, inside such a `Functions` and inside its `Find(library)`.
#define STFD_LIBRARY_MEMBER(name) decltype(&::name) name = nullptr;
#define STFD_LIBRARY_FIND(name) library.Find(#name, name);

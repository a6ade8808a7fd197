// Calling the CUDA driver, which is loaded at first use.
#pragma once

#include <cuda.h>

#include <string>

namespace stfd::detail::cuda {

bool HasDriver();
// Throws kUnsupported if there is no driver, or only an old one.
void* Symbol(const char* name);
void Check(CUresult result, const char* call);

// cuda.h renames some functions by macro, and the symbol follows it.
#define STFD_TEXT(name) #name
#define DRIVER(name)                                                                            \
  [] {                                                                                          \
    static const auto kFunction = reinterpret_cast<decltype(&::name)>(Symbol(STFD_TEXT(name))); \
    return kFunction;                                                                           \
  }()
#define CU(name, ...) Check(DRIVER(name)(__VA_ARGS__), #name)

std::string UuidOf(CUdevice device);

// The calling thread may have another context, or none.
class ScopedContext {
 public:
  explicit ScopedContext(CUcontext context);
  explicit ScopedContext(CUstream stream);
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;
  ~ScopedContext();

 private:
  decltype(&cuCtxPopCurrent) pop_;
  bool pushed_;
};

}  // namespace stfd::detail::cuda

// See Device for what these promise.
#pragma once

#include <array>
#include <memory>
#include <string>

#include "daemon/device/cuda/driver.h"
#include "daemon/device/device.h"

namespace stfd::cuda {

// What Kernel::handle points to.
struct Function {
  CUfunction handle = nullptr;
  uint32_t max_threads = 0;
  uint32_t max_shared_bytes = 0;               // Dynamic.
  std::array<uint32_t, 3> required_cluster{};  // From __cluster_dims__; zeros for none.
  // It is generated, and has one more parameter than its Kernel lists. See UnrolledBody.
  bool gated = false;
};

inline const Function& FunctionOf(const Kernel& kernel) {
  return *static_cast<const Function*>(kernel.handle);
}

absl::StatusOr<std::string> Assemble(Context context, const std::string& ptx);
absl::StatusOr<std::unique_ptr<Module>> Load(Context context, const Digest& digest,
                                             const std::string& image);

}  // namespace stfd::cuda

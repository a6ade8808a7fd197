#pragma once

#include <memory>

#include "daemon/device/cuda/driver.h"
#include "daemon/device/device.h"

namespace stfd::cuda {

// The kernels of builtins.cu on one device, and the nodes that launch them.
class Builtins {
 public:
  // FREEZES.
  static absl::StatusOr<Builtins> Load(Context context);

  KernelNode EnterLoop(const LoopNode& loop, CUgraphConditionalHandle handle) const;
  KernelNode EndRound(const LoopNode& loop, CUgraphConditionalHandle handle) const;
  KernelNode StridedCopy(const StridedCopyNode& copy) const;
  // Neither end is on another device.
  KernelNode Copy(const CopyNode& copy) const;
  KernelNode Fill(const FillNode& fill) const;

 private:
  std::unique_ptr<Module> module_;
  const Kernel* enter_loop_ = nullptr;
  const Kernel* end_round_ = nullptr;
  const Kernel* strided_copy_ = nullptr;
};

}  // namespace stfd::cuda

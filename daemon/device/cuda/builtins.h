#pragma once

#include <memory>

#include "daemon/device/cuda/builtin_arguments.h"
#include "daemon/device/cuda/driver.h"
#include "daemon/device/device.h"
#include "daemon/device/matrix_problem.h"

namespace stfd::cuda {

// The kernels of builtins.cu on one device, and the nodes that launch them.
class Builtins {
 public:
  // FREEZES.
  static absl::StatusOr<Builtins> Load(Context context);

  KernelNode EnterLoop(const LoopNode& loop, CUgraphConditionalHandle handle) const;
  KernelNode EndRound(const LoopNode& loop, CUgraphConditionalHandle handle) const;
  // Takes the arguments of EndRound, and lets the next round start early.
  const Kernel* end_inner_round() const { return end_inner_round_; }
  KernelNode StridedCopy(const StridedCopyNode& copy) const;
  // Neither end is on another device.
  KernelNode Copy(const CopyNode& copy) const;
  KernelNode Fill(const FillNode& fill) const;
  // These two stand for nodes of the driver's, within this device.
  KernelNode Fill(const CUDA_MEMSET_NODE_PARAMS& fill) const;
  KernelNode Copy(const CUDA_MEMCPY3D& copy) const;
  KernelNode Nothing() const;
  // It may start early.
  KernelNode Beacon(const BeaconArguments& beacon) const;

  // Any matmul, but slowly unless k is 0.
  KernelNode Product(const MatrixProblem& problem) const;
  KernelNode Transpose(const Matrix& square) const;
  // Sets the Violation, unless that is set, if cuSOLVER's `info` or the block's diagonal shows that
  // its potrf has failed.
  KernelNode CheckFactor(const Matrix& block, int64_t rows_before, uint64_t info,
                         uint64_t violation) const;
  // A trsm from the left, of float64 and up to SubstitutionArguments::kMaxOrder rows. Only if
  // can_substitute().
  KernelNode Substitute(const MatrixProblem& problem) const;
  bool can_substitute() const { return substitute_ != nullptr; }

 private:
  std::unique_ptr<Module> module_;
  const Kernel* enter_loop_ = nullptr;
  const Kernel* end_round_ = nullptr;
  const Kernel* end_inner_round_ = nullptr;
  const Kernel* strided_copy_ = nullptr;
  const Kernel* beacon_ = nullptr;
  const Kernel* product_ = nullptr;
  const Kernel* transpose_ = nullptr;
  const Kernel* check_factor_ = nullptr;
  const Kernel* substitute_ = nullptr;
};

}  // namespace stfd::cuda

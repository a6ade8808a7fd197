#pragma once

#include <memory>
#include <span>
#include <vector>

#include "daemon/device/cuda/driver.h"
#include "daemon/device/device.h"

namespace stfd::cuda {

class CudaExecutable final : public Executable {
 public:
  static absl::StatusOr<std::unique_ptr<Executable>> Create(Context context,
                                                            const Topology& topology,
                                                            std::span<const Node> nodes);
  explicit CudaExecutable(Context context) : context_(context) {}
  ~CudaExecutable() override;

  bool Patch(uint32_t index, const Node& node) override;

  CUgraphExec handle() const { return executable_; }

 private:
  using Dependencies = std::span<const CUgraphNode>;

  // Each kind of node is made and updated by a pair.
  absl::Status Add(CUgraphNode& added, Dependencies after, const KernelNode& node);
  CUresult Update(CUgraphNode target, const KernelNode& node);
  absl::Status Add(CUgraphNode& added, Dependencies after, const CopyNode& node);
  CUresult Update(CUgraphNode target, const CopyNode& node);
  absl::Status Add(CUgraphNode& added, Dependencies after, const FillNode& node);
  CUresult Update(CUgraphNode target, const FillNode& node);

  Context context_;
  CUgraph graph_ = nullptr;  // A node can be patched only while its source graph lives.
  CUgraphExec executable_ = nullptr;
  std::vector<CUgraphNode> nodes_;
};

}  // namespace stfd::cuda

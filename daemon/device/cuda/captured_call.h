#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "daemon/device/cuda/builtins.h"
#include "daemon/device/cuda/node_params.h"

namespace stfd::cuda {

// What a library puts on a stream for one call, as kernels that run one after another. Its fills
// and copies become kernels too, so the chain may stand wherever a kernel may.
class CapturedCall {
 public:
  // The values of the launch attributes that a kernel can depend on. Zeros where one is not set.
  struct Attributes {
    static constexpr std::array kIds = {CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                                        CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                        CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
                                        CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION};

    absl::InlinedVector<CUlaunchAttribute, kIds.size()> ThoseSet() const;
    bool operator==(const Attributes&) const = default;

    std::array<std::array<uint32_t, 3>, kIds.size()> values{};
  };

  struct Launch {
    CUDA_KERNEL_NODE_PARAMS params{};  // Points into the CapturedCall.
    Attributes attributes;
    // The library asks that it start while the kernel before it still runs, and waits for that one
    // on the device.
    bool starts_early = false;
  };

  // Captures what `work` adds to the stream, whose context must be current. Other threads may go on
  // using the context, but must not synchronise all of it.
  static absl::StatusOr<CapturedCall> Of(const Builtins& builtins, CUstream stream,
                                         absl::FunctionRef<absl::Status()> work);

  // At least one.
  std::span<const Launch> launches() const { return launches_; }

  absl::Status Issue(CUstream stream) const;

 private:
  struct DestroyGraph {
    void operator()(CUgraph graph) const { Api().cuGraphDestroy(graph); }
  };
  struct OwnKernel {
    explicit OwnKernel(KernelNode kernel) : node(std::move(kernel)), params(node) {}

    KernelNode node;
    KernelParams params;
  };

  absl::Status ReadGraph(const Builtins& builtins);
  absl::Status ReadNode(const Builtins& builtins, CUgraphNode node, bool starts_early);
  void AddOwn(KernelNode node);

  std::unique_ptr<CUgraph_st, DestroyGraph> graph_;
  std::vector<std::unique_ptr<OwnKernel>> own_kernels_;
  std::vector<Launch> launches_;
};

}  // namespace stfd::cuda

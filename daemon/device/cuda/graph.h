#pragma once

#include <memory>
#include <span>
#include <vector>

#include "daemon/device/cuda/early_starts.h"
#include "daemon/device/cuda/executable.h"
#include "daemon/device/cuda/library_chain.h"
#include "daemon/device/cuda/resources.h"
#include "daemon/device/cuda/unrolled_body.h"
#include "daemon/device/device.h"
#include "daemon/device/patching.h"

namespace stfd::cuda {

// One CUDA graph, whose nodes may belong to several contexts.
class CudaExecutable final : public Launchable {
 public:
  static absl::StatusOr<std::unique_ptr<CudaExecutable>> Create(const Resources& resources,
                                                                Place home, Priority priority,
                                                                const NodeGraph& graph);
  CudaExecutable(const Resources& resources, Place home, Priority priority)
      : Launchable(priority), resources_(resources), context_(resources.devices[home].context) {}
  ~CudaExecutable() override;

  bool Patch(uint32_t index, const Node& node) override;

  absl::Status Launch(CUstream stream);
  absl::Status Launch(CUstream stream, Issuer& /*issuer*/) override { return Launch(stream); }
  Courier::Ticket Send(CUstream stream) override;
  std::optional<Milestone> EndOfLastLaunch() const override;

 private:
  // A host node that starts the task, and a node that waits for it.
  struct HostPart {
    std::unique_ptr<HostTaskLine> line;
    HostTaskLine::Task next;
  };

  // A kernel that enters it, and a conditional node whose body ends with another kernel. The
  // conditional node cannot be patched, so all that may change is in the kernels' arguments.
  struct LoopPart {
    CUgraphConditionalHandle handle = 0;
    CUgraphNode end_round = nullptr;
    std::unique_ptr<UnrolledBody> unrolled;  // Has the body and `end_round` instead.
  };

  // What a Node has become.
  struct Part {
    CUgraphNode first = nullptr;
    CUgraphNode last = nullptr;
    FixedPart fixed;
    uint16_t detail = 0;  // An index in `host_parts_`, `loop_parts_` or `library_parts_`.
    Place place = 0;      // Where it runs.
    bool has_successor = false;
    bool as_kernel = false;  // Of a copy or a fill.
    // Of a kernel in an unrolled body: one more than its place there. `detail` is then its loop's.
    uint8_t unrolled_at = 0;
  };

  // Where a node is added: to the graph or a loop's body, after some nodes of that.
  struct Position {
    const NodeGraph& source;
    uint32_t index;
    CUgraph graph;
    std::span<const CUgraphNode> after;
  };

  // Returns the nodes that nothing waits for. Nodes with no device of their own go to `device`.
  absl::StatusOr<std::vector<CUgraphNode>> AddAll(const NodeGraph& source, uint32_t begin,
                                                  uint32_t end, CUgraph graph, Place device);

  // Each kind of node is made and updated by a pair.
  absl::Status Add(Part& part, const Position& at, const KernelNode& node);
  bool Update(const Part& part, const KernelNode& node);
  absl::Status Add(Part& part, const Position& at, const CopyNode& node);
  bool Update(const Part& part, const CopyNode& node);
  absl::Status Add(Part& part, const Position& at, const FillNode& node);
  bool Update(const Part& part, const FillNode& node);
  absl::Status Add(Part& part, const Position& at, const StridedCopyNode& node);
  bool Update(const Part& part, const StridedCopyNode& node);
  static absl::Status Add(Part& part, const Position& at, const EmptyNode& node);
  static bool Update(const Part& part, const EmptyNode& node);
  absl::Status Add(Part& part, const Position& at, const LoopNode& node);
  bool Update(const Part& part, const LoopNode& node);
  absl::Status Add(Part& part, const Position& at, const LibraryNode& node);
  bool Update(const Part& part, const LibraryNode& node);

  bool MustToggleBeacon() const;
  absl::Status AddStartOrders(const NodeGraph& graph);
  absl::Status AddBeacon(std::span<const CUgraphNode> leaves, std::span<const Node> nodes);
  absl::Status AddHostTask(Part& part, const Position& at);
  absl::StatusOr<CUgraphNode> AddKernel(const Part& part, CUgraph graph,
                                        std::span<const CUgraphNode> after, const KernelNode& node,
                                        uint64_t gate = 0) const;
  bool UpdateKernel(const Part& part, CUgraphNode target, const KernelNode& node,
                    uint64_t gate = 0);
  const Context& ContextOf(const Part& part) const;
  const Band& BandOf(const Part& part) const;
  const Builtins& BuiltinsOf(const Part& part) const;

  const Resources& resources_;
  const Context context_;
  CUgraph graph_ = nullptr;  // A node can be patched only while its source graph lives.
  CUgraphExec executable_ = nullptr;
  // Every node follows the one before it. Driver 580 can hang on nested conditional nodes whose
  // bodies have parallel branches.
  bool serial_ = false;
  // It has no loop and no node of another place. Only then do library kernels start early, or have
  // ranks.
  bool simple_ = false;
  // It has a few kernels, and its copies and fills are small. Those become kernels too, because
  // the driver launches a graph of kernels alone in less than half the time.
  bool light_ = false;
  bool early_launch_ = false;  // It is allowed, and the GPU has it.
  EarlyStarts early_starts_;
  Beacons::Beacon* beacon_ = nullptr;      // Its last kernel, if it has one.
  CUgraphNode optional_beacon_ = nullptr;  // Its node, if congestion disables it.
  bool beacon_runs_ = false;
  bool proven_ = false;  // The driver has launched it as it is now.
  Courier::Ticket sent_ = 0;
  std::vector<uint8_t> ranks_;  // By node, if any has one. See Band::PriorityOf.
  CUevent ended_ = nullptr;     // Follows each launch, if there are host nodes.
  std::vector<Part> parts_;     // By node.
  std::vector<HostPart> host_parts_;
  std::vector<LoopPart> loop_parts_;
  std::vector<LibraryChain> library_parts_;
};

}  // namespace stfd::cuda

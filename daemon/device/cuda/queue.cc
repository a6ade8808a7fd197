#include "daemon/device/cuda/queue.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "daemon/base/errors.h"
#include "daemon/device/cuda/graph.h"
#include "daemon/device/cuda/node_params.h"
#include "daemon/device/footprint.h"

namespace stfd::cuda {
namespace {

absl::Status Enqueue(const KernelNode& node, CUstream stream) {
  const KernelParams params(node);
  return CU(cuLaunchKernelEx, LaunchConfig(node.shape, stream).get(), params.get()->func,
            params.get()->kernelParams, nullptr);
}

absl::Status Enqueue(const CopyNode& node, CUstream stream) {
  return CU(cuMemcpyAsync, node.to.address, node.from.address, node.bytes, stream);
}

absl::Status Enqueue(const FillNode& node, CUstream stream) {
  const uint64_t to = node.to.address;
  if (node.element_bytes == 1) return CU(cuMemsetD8Async, to, node.value, node.count, stream);
  if (node.element_bytes == 2) return CU(cuMemsetD16Async, to, node.value, node.count, stream);
  return CU(cuMemsetD32Async, to, node.value, node.count, stream);
}

class CudaQueue final : public Queue {
 public:
  CudaQueue(Context context, CUstream stream, uint64_t* progress)
      : context_(context), main_(stream), progress_(progress), streams_{stream} {}

  ~CudaQueue() override {
    context_.MakeCurrent();
    for (CUstream stream : streams_) Api().cuStreamDestroy(stream);
    for (CUevent event : events_) Api().cuEventDestroy(event);
  }

  absl::Status Launch(Executable& executable) override {
    context_.MakeCurrent();
    return CU(cuGraphLaunch, static_cast<CudaExecutable&>(executable).handle(), main_);
  }

  // Branches go to side streams, which fork from the main one and join it again.
  absl::Status Issue(const Topology& topology, std::span<const Node> nodes) override {
    constexpr size_t kMaxStreams = 8;
    context_.MakeCurrent();
    Branches branches = FindBranches(topology);
    const size_t width = std::min<size_t>(branches.count, kMaxStreams);
    for (uint16_t& branch : branches.of_node) branch %= width;
    RETURN_IF_ERROR(Grow(width, width > 1 ? nodes.size() : 0));

    for (size_t side = 1; side < width; ++side) RETURN_IF_ERROR(Order(main_, streams_[side]));
    absl::Status result = IssueOn(branches.of_node, topology, nodes);
    // Also after a failure, so that a mark still comes after all that was issued.
    for (size_t side = 1; side < width; ++side) result.Update(Order(streams_[side], main_));
    return result;
  }

  absl::StatusOr<uint64_t> Mark() override {
    context_.MakeCurrent();
    RETURN_IF_ERROR(CU(cuStreamWriteValue64, main_, reinterpret_cast<CUdeviceptr>(progress_),
                       marks_ + 1, CU_STREAM_WRITE_VALUE_DEFAULT));
    return ++marks_;
  }

  uint64_t Reached() const override {
    return std::atomic_ref(*progress_).load(std::memory_order_acquire);
  }

  absl::Status CheckHealth() override {
    context_.MakeCurrent();
    const CUresult result = Api().cuStreamQuery(main_);
    return ToStatus(result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result, "a task faulted");
  }

 private:
  absl::Status Grow(size_t streams, size_t events) {
    while (streams_.size() < streams) {
      CUstream stream = nullptr;
      RETURN_IF_ERROR(CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
      streams_.push_back(stream);
    }
    while (events_.size() < events) {
      CUevent event = nullptr;
      RETURN_IF_ERROR(CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING));
      events_.push_back(event);
    }
    return absl::OkStatus();
  }

  // A wait refers to what the event held at the time, so any event will do.
  absl::Status Order(CUstream first, CUstream second) {
    RETURN_IF_ERROR(CU(cuEventRecord, events_[0], first));
    return CU(cuStreamWaitEvent, second, events_[0], 0);
  }

  absl::Status IssueOn(std::span<const uint16_t> stream_of, const Topology& topology,
                       std::span<const Node> nodes) {
    std::vector<bool> awaited(nodes.size());
    for (uint32_t index = 0; index < nodes.size(); ++index) {
      for (const uint16_t from : topology.Predecessors(index)) {
        if (stream_of[from] != stream_of[index]) awaited[from] = true;
      }
    }
    for (uint32_t index = 0; index < nodes.size(); ++index) {
      CUstream stream = streams_[stream_of[index]];
      for (const uint16_t from : topology.Predecessors(index)) {
        if (stream_of[from] != stream_of[index])
          RETURN_IF_ERROR(CU(cuStreamWaitEvent, stream, events_[from], 0));
      }
      RETURN_IF_ERROR(
          std::visit([&](const auto& node) { return Enqueue(node, stream); }, nodes[index]));
      if (awaited[index]) RETURN_IF_ERROR(CU(cuEventRecord, events_[index], stream));
    }
    return absl::OkStatus();
  }

  const Context context_;
  CUstream main_;
  uint64_t* const progress_;
  uint64_t marks_ = 0;
  std::vector<CUstream> streams_;  // The main one first.
  std::vector<CUevent> events_;    // By node.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(Context context, uint64_t* progress) {
  context.MakeCurrent();
  CUstream stream = nullptr;
  RETURN_IF_ERROR(CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
  return std::make_unique<CudaQueue>(context, stream, progress);
}

}  // namespace stfd::cuda

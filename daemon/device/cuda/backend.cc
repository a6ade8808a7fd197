#include "daemon/device/cuda/backend.h"

#include <array>
#include <atomic>
#include <cstring>
#include <vector>

#include "absl/strings/escaping.h"
#include "daemon/base/errors.h"
#include "daemon/device/cuda/driver.h"
#include "daemon/device/cuda/graph.h"
#include "daemon/device/cuda/memory.h"
#include "daemon/device/cuda/module.h"
#include "daemon/device/cuda/node_params.h"
#include "daemon/device/cuda/queue.h"
#include "daemon/device/cuda/transfers.h"

namespace stfd {
namespace cuda {
namespace {

struct alignas(64) ProgressWord {
  uint64_t value;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(Context context, DeviceInfo info, std::unique_ptr<Transfers> transfers,
             ProgressWord* progress, std::vector<std::unique_ptr<Queue>> queues)
      : context_(context),
        info_(std::move(info)),
        transfers_(std::move(transfers)),
        progress_(progress),
        queues_(std::move(queues)) {}
  ~CudaDevice() override {
    context_.MakeCurrent();
    Api().cuMemFreeHost(progress_);
  }

  const DeviceInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<Memory>> Allocate(uint64_t size) override {
    return cuda::Allocate(context_, size);
  }
  absl::StatusOr<std::unique_ptr<Memory>> ImportIpc(std::string_view handle) override {
    return cuda::ImportIpc(context_, handle);
  }
  absl::StatusOr<std::unique_ptr<Memory>> ImportVmm(int fd, uint64_t size) override {
    return cuda::ImportVmm(context_, fd, size);
  }
  absl::StatusOr<std::unique_ptr<Memory>> Pin(std::span<std::byte> host) override {
    return cuda::Pin(context_, host);
  }

  absl::Status Read(uint64_t address, std::span<char> into) override {
    return transfers_->Read(address, into);
  }
  absl::Status Write(uint64_t address, std::string_view bytes) override {
    return transfers_->Write(address, bytes);
  }
  absl::Status Zero(uint64_t address, uint64_t size) override {
    return transfers_->Zero(address, size);
  }

  absl::StatusOr<std::string> Assemble(const std::string& ptx) override {
    return cuda::Assemble(context_, ptx);
  }
  absl::StatusOr<std::unique_ptr<Module>> Load(const Digest& digest,
                                               const std::string& image) override {
    return cuda::Load(context_, digest, image);
  }
  absl::Status CheckLaunch(const Kernel& kernel, const LaunchShape& shape) override {
    return cuda::CheckLaunch(context_, kernel, shape);
  }

  absl::StatusOr<std::unique_ptr<Executable>> Instantiate(const Topology& topology,
                                                          std::span<const Node> nodes) override {
    return CudaExecutable::Create(context_, topology, nodes);
  }

  absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(
      std::function<void()> /*progressed*/) override {
    const size_t index = queues_taken_++;
    if (index >= kMaxQueues) return LimitError("queues", index + 1, kMaxQueues);
    return std::move(queues_[index]);
  }

 private:
  const Context context_;
  const DeviceInfo info_;
  const std::unique_ptr<Transfers> transfers_;
  ProgressWord* const progress_;
  std::vector<std::unique_ptr<Queue>> queues_;
  std::atomic<size_t> queues_taken_ = 0;
};

absl::StatusOr<DeviceInfo> Describe() {
  RETURN_IF_ERROR(LoadDriver());
  Context context;
  RETURN_IF_ERROR(CU(cuDeviceGet, &context.device, 0));
  std::array<char, 256> name{};
  CUuuid uuid{};
  size_t memory_bytes = 0;
  RETURN_IF_ERROR(CU(cuDeviceGetName, name.data(), name.size() - 1, context.device));
  RETURN_IF_ERROR(CU(cuDeviceGetUuid, &uuid, context.device));
  RETURN_IF_ERROR(CU(cuDeviceTotalMem, &memory_bytes, context.device));
  std::string text = absl::BytesToHexString({uuid.bytes, sizeof(uuid.bytes)});
  for (const size_t dash : {20, 16, 12, 8}) text.insert(dash, "-");
  return DeviceInfo{"GPU-" + text, name.data(), memory_bytes,
                    static_cast<uint32_t>(context.ComputeCapability())};
}

absl::StatusOr<std::unique_ptr<Device>> Open() {
  ASSIGN_OR_RETURN(DeviceInfo info, Describe());
  Context context;
  RETURN_IF_ERROR(CU(cuDeviceGet, &context.device, 0));
  RETURN_IF_ERROR(CU(cuDevicePrimaryCtxRetain, &context.handle, context.device));
  ASSIGN_OR_RETURN(std::unique_ptr<Transfers> transfers, Transfers::Create(context));
  constexpr size_t kProgressBytes = Device::kMaxQueues * sizeof(ProgressWord);
  void* progress = nullptr;
  RETURN_IF_ERROR(CU(cuMemHostAlloc, &progress, kProgressBytes, CU_MEMHOSTALLOC_DEVICEMAP));
  std::memset(progress, 0, kProgressBytes);
  auto* words = static_cast<ProgressWord*>(progress);
  // Now, because creating a stream can wait for a running kernel.
  std::vector<std::unique_ptr<Queue>> queues(Device::kMaxQueues);
  for (size_t i = 0; i < queues.size(); ++i) {
    ASSIGN_OR_RETURN(queues[i], CreateQueue(context, &words[i].value));
  }
  return std::make_unique<CudaDevice>(context, std::move(info), std::move(transfers), words,
                                      std::move(queues));
}

}  // namespace
}  // namespace cuda

const Backend& CudaBackend() {
  static constexpr Backend kBackend{"cuda", cuda::Describe, cuda::Open};
  return kBackend;
}

}  // namespace stfd

#include "daemon/device/cuda/backend.h"

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "daemon/base/errors.h"
#include "daemon/device/cuda/fault_alarm.h"
#include "daemon/device/cuda/gpus.h"
#include "daemon/device/cuda/graph.h"
#include "daemon/device/cuda/issuer.h"
#include "daemon/device/cuda/math_libraries.h"
#include "daemon/device/cuda/memory.h"
#include "daemon/device/cuda/module.h"
#include "daemon/device/cuda/node_params.h"
#include "daemon/device/cuda/queue.h"
#include "daemon/device/cuda/split_graph.h"
#include "daemon/device/cuda/transfers.h"
#include "daemon/device/host_algebra.h"
#include "daemon/device/priorities.h"
#include "daemon/device/shared_object.h"
#include "spdlog/spdlog.h"

namespace stfd {
namespace cuda {
namespace {

// Enough for a quarter of the queues at their widest. Each takes device memory, so more are made on
// demand. The back end's own streams are normal ones.
size_t StreamsAtStart(Priority priority) {
  constexpr size_t kOwn = 1 + Transfers::kLanes + LinearAlgebra::kStreams;
  const size_t queues = Device::MaxQueues(priority);
  return queues + queues / 4 * Issuer::kMaxLanes + (priority == Priority::kNormal ? kOwn : 0);
}

class CudaDevice final : public Device {
 public:
  // `gpus` are those that may address its memory: its own, and its peers'.
  CudaDevice(const Resources& resources, Place place, Choice choice, std::vector<CUdevice> gpus)
      : resources_(resources),
        context_(resources.devices[place].context),
        choice_(std::move(choice)),
        gpus_(std::move(gpus)) {}
  ~CudaDevice() override {
    context_.MakeCurrent();
    if (progress_ != nullptr) Api().cuMemFreeHost(progress_);
  }

  absl::Status Open() {
    ASSIGN_OR_RETURN(transfers_,
                     Transfers::Create(
                         context_, *resources_.devices[context_.place].streams[Priority::kNormal]));
    RETURN_IF_ERROR(CU(cuMemHostAlloc, &progress_, kMaxQueues * sizeof(Progress),
                       CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
    // All now, before side streams can empty the pools.
    auto* progress = static_cast<Progress*>(progress_);
    for (const Priority priority : kEveryPriority) {
      queues_[priority].resize(MaxQueues(priority));
      for (std::unique_ptr<Queue>& queue : queues_[priority]) {
        ASSIGN_OR_RETURN(queue, cuda::CreateQueue(resources_, context_.place, priority,
                                                  *std::construct_at(progress++)));
      }
    }
    return absl::OkStatus();
  }

  const DeviceInfo& info() const override { return choice_.info; }

  absl::StatusOr<std::unique_ptr<Memory>> Allocate(uint64_t size) override {
    return cuda::Allocate(context_, gpus_, size);
  }
  absl::StatusOr<std::unique_ptr<Memory>> Reopen(int fd, uint64_t size) override {
    return cuda::Reopen(context_, gpus_, fd, size);
  }
  absl::StatusOr<uint64_t> FreeBytes() override { return cuda::FreeBytes(context_); }
  absl::StatusOr<std::unique_ptr<Memory>> ImportIpc(std::string_view handle) override {
    if (choice_.repeated) {
      return Fail(ErrorKind::kUnsupported, "only one context of a GPU can open a client's CUDA ",
                  "IPC handles, and ", info().uuid, " is not the first");
    }
    return cuda::ImportIpc(context_, handle);
  }
  absl::StatusOr<std::unique_ptr<Memory>> ImportVmm(int fd, uint64_t size) override {
    return cuda::ImportVmm(context_, gpus_, fd, size);
  }
  absl::StatusOr<std::unique_ptr<Memory>> Join(std::span<const Memory* const> parts) override {
    return cuda::Join(context_, gpus_, parts);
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

  absl::StatusOr<std::unique_ptr<Executable>> Instantiate(const NodeGraph& graph,
                                                          Priority priority) override {
    if (SplitExecutable::IsNeeded(context_.place, graph))
      return SplitExecutable::Create(resources_, priority, graph);
    return CudaExecutable::Create(resources_, context_.place, priority, graph);
  }

  absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(
      Priority priority, std::function<void()> /*progressed*/) override {
    ASSIGN_OR_RETURN(const size_t number, queues_taken_.Add(priority));
    return std::move(queues_[priority][number]);
  }

 private:
  const Resources& resources_;
  const Context context_;
  const Choice choice_;
  const std::vector<CUdevice> gpus_;
  std::unique_ptr<Transfers> transfers_;
  void* progress_ = nullptr;  // A Progress per queue.
  ByPriority<std::vector<std::unique_ptr<Queue>>> queues_;
  QueueCounts queues_taken_;
};

class CudaMachine final : public Machine {
 public:
  absl::Status Open(std::span<const Choice> choices, const Selection& selection) {
    for (const Choice& choice : choices) {
      RETURN_IF_ERROR(
          InContext("opening " + choice.info.uuid, AddContext(choice, selection.reserved_sms)));
    }
    for (Resources::OfDevice& device : resources_.devices) {
      device.algebra = LinearAlgebra::Create(device.context, device.builtins,
                                             *device.streams[Priority::kNormal]);
    }
    resources_.host = std::make_unique<HostWorkers>(ContextOf(0));
    for (size_t a = 0; selection.peer_copies && a < choices.size(); ++a) {
      for (size_t b = 0; b < a; ++b) {
        peers_[a][b] = peers_[b][a] = MakePeers(ContextOf(a), ContextOf(b));
      }
    }
    for (size_t place = 0; place < choices.size(); ++place) {
      owned_.push_back(
          std::make_unique<CudaDevice>(resources_, place, choices[place], GpusThatReach(place)));
      devices_.push_back(owned_.back().get());
      RETURN_IF_ERROR(owned_.back()->Open());
    }
    return absl::OkStatus();
  }

  std::span<Device* const> devices() const override { return devices_; }
  void SetCongested(bool congested) override { resources_.congested = congested; }
  void SetHurried(bool hurried) override { resources_.courier->ServeThisThread(hurried); }
  int CoreOfLaunchThread() const override { return resources_.courier->core(); }
  void SetFaultAlarm(const std::function<void(const absl::Status&)>& alarm) override {
    cuda::SetFaultAlarm(alarm);
  }

  bool ArePeers(Place a, Place b) const override { return peers_[a][b]; }

  absl::StatusOr<std::unique_ptr<Memory>> Pin(std::span<std::byte> host) override {
    for (const Resources::OfDevice& device : resources_.devices) {
      if (device.context.Attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) ==
          0) {
        return Fail(ErrorKind::kUnsupported,
                    "this GPU cannot address host memory by its own address");
      }
    }
    return cuda::Pin(ContextOf(0), host);
  }

  absl::StatusOr<std::unique_ptr<Module>> LoadOnHost(const Digest& digest,
                                                     const std::string& image) override {
    return LoadSharedObject(digest, image, kHost);
  }

  absl::Status OpenLibrary(Routine routine, Place place,
                           std::span<const std::string> folders) override {
    if (routine < Routine::kMatmul) return absl::OkStatus();
    return place == kHost ? OpenHostAlgebra(folders) : OpenMathLibraries(routine, folders);
  }

  absl::StatusOr<CallCost> PrepareCall(const LibraryCall& call) override {
    if (call.place == kHost) return PrepareHostCall(call);
    if (call.place >= devices_.size()) {
      return Invalid(DescribePlace(call.place), " is no device here");
    }
    return resources_.devices[call.place].algebra->Prepare(call, device(call.place));
  }

 private:
  Context ContextOf(Place place) const { return resources_.devices[place].context; }

  absl::Status AddContext(const Choice& choice, uint32_t reserved_sms) {
    Resources::OfDevice device;
    ASSIGN_OR_RETURN(device.context, OpenContext(choice, resources_.devices.size(), reserved_sms));
    ASSIGN_OR_RETURN(device.bands, Band::AllOf(device.context));
    ASSIGN_OR_RETURN(device.builtins, Builtins::Load(device.context));
    ASSIGN_OR_RETURN(device.beacons, Beacons::Create(device.context));
    for (const Priority priority : kEveryPriority) {
      ASSIGN_OR_RETURN(
          device.streams[priority],
          StreamPool::Create(device.context, device.bands[priority], StreamsAtStart(priority)));
    }
    ASSIGN_OR_RETURN(device.idle_stream, device.streams[Priority::kNormal]->Take());
    resources_.devices.push_back(std::move(device));
    return absl::OkStatus();
  }

  std::vector<CUdevice> GpusThatReach(Place place) const {
    std::vector<CUdevice> gpus{ContextOf(place).device};
    for (const Resources::OfDevice& other : resources_.devices) {
      const Context& context = other.context;
      if (ArePeers(place, context.place) && std::ranges::count(gpus, context.device) == 0) {
        gpus.push_back(context.device);
      }
    }
    return gpus;
  }

  Resources resources_;
  std::array<std::array<bool, kMaxDevices>, kMaxDevices> peers_{};
  std::vector<std::unique_ptr<CudaDevice>> owned_;
  std::vector<Device*> devices_;
};

absl::StatusOr<std::vector<DeviceInfo>> Describe(const Selection& selection) {
  ASSIGN_OR_RETURN(const std::vector<DeviceInfo> gpus, VisibleGpus());
  ASSIGN_OR_RETURN(const std::vector<Choice> choices, ChooseDevices(selection.devices, gpus));
  for (uint32_t index = 0; selection.devices.empty() && index < gpus.size(); ++index) {
    if (std::ranges::count(choices, index, &Choice::index) > 0) continue;
    spdlog::warn("GPU {} ({}, sm_{}) is left out: a daemon uses up to {} GPUs, here all sm_{}",
                 index, gpus[index].name, gpus[index].compute_capability, int{kMaxDevices},
                 gpus.front().compute_capability);
  }
  for (const Choice& choice : choices) {
    RETURN_IF_ERROR(CheckReservation(choice, selection.reserved_sms));
  }
  return InfosOf(choices);
}

absl::StatusOr<std::unique_ptr<Machine>> Open(const Selection& selection) {
  KeepOpenBlasOnCallingThreads();
  ASSIGN_OR_RETURN(const std::vector<DeviceInfo> gpus, VisibleGpus());
  ASSIGN_OR_RETURN(const std::vector<Choice> choices, ChooseDevices(selection.devices, gpus));
  auto machine = std::make_unique<CudaMachine>();
  RETURN_IF_ERROR(machine->Open(choices, selection));
  return machine;
}

}  // namespace
}  // namespace cuda

const Backend& CudaBackend() {
  static constexpr Backend kBackend{"cuda", cuda::Describe, cuda::Open};
  return kBackend;
}

}  // namespace stfd

#include "daemon/engine/testing/watched_device.h"

#include <chrono>
#include <cstring>
#include <memory>
#include <thread>
#include <vector>

#include "daemon/base/errors.h"
#include "daemon/device/host/backend.h"

namespace stfd::testing {
namespace {

void NoteFreezingCall() {
  ++TheWatch().freezing_calls;
  if (TheWatch().running_kernels > 0) ++TheWatch().freezing_calls_beside_kernels;
}

void Step(const void* arguments) {
  struct {
    uint64_t* x;
    uint64_t a;
  } given{};
  std::memcpy(&given, arguments, sizeof(given));
  *given.x = 3 * *given.x + given.a;
}

void Gated(const void* arguments) {
  ++TheWatch().running_kernels;
  ++TheWatch().at_gate;
  for (int i = 0; i < 30'000 && !TheWatch().gate_open; ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  Step(arguments);
  --TheWatch().running_kernels;
}

class BuiltInModule final : public Module {
 public:
  explicit BuiltInModule(const Digest& digest) {
    for (const auto& [name, entry] : {std::pair("step", &Step), std::pair("gated", &Gated)}) {
      kernels_.push_back(
          {name, digest.With(name), {{0, 8}, {8, 8}}, reinterpret_cast<void*>(entry)});
    }
    NoteFreezingCall();
  }
  ~BuiltInModule() override { NoteFreezingCall(); }

  std::span<const Kernel> kernels() const override { return kernels_; }

 private:
  std::vector<Kernel> kernels_;
};

struct WatchedExecutable final : Executable {
  ~WatchedExecutable() override { NoteFreezingCall(); }
  bool Patch(uint32_t index, const Node& node) override {
    return !TheWatch().refuse_patches && inner->Patch(index, node);
  }

  std::unique_ptr<Executable> inner;
};

struct WatchedQueue final : Queue {
  absl::Status Launch(Executable& executable) override {
    return inner->Launch(*static_cast<WatchedExecutable&>(executable).inner);
  }
  absl::Status Issue(const Topology& topology, std::span<const Node> nodes) override {
    return inner->Issue(topology, nodes);
  }
  absl::StatusOr<uint64_t> Mark() override { return inner->Mark(); }
  uint64_t Reached() const override { return inner->Reached(); }
  absl::Status CheckHealth() override { return inner->CheckHealth(); }

  std::unique_ptr<Queue> inner;
};

class WatchedDevice final : public Device {
 public:
  const DeviceInfo& info() const override { return host_->info(); }
  absl::StatusOr<std::unique_ptr<Memory>> Allocate(uint64_t size) override {
    return host_->Allocate(size);
  }
  absl::StatusOr<std::unique_ptr<Memory>> ImportIpc(std::string_view handle) override {
    return host_->ImportIpc(handle);
  }
  absl::StatusOr<std::unique_ptr<Memory>> ImportVmm(int fd, uint64_t size) override {
    return host_->ImportVmm(fd, size);
  }
  absl::StatusOr<std::unique_ptr<Memory>> Pin(std::span<std::byte> host) override {
    return host_->Pin(host);
  }
  absl::Status Read(uint64_t address, std::span<char> into) override {
    return host_->Read(address, into);
  }
  absl::Status Write(uint64_t address, std::string_view bytes) override {
    return host_->Write(address, bytes);
  }
  absl::Status Zero(uint64_t address, uint64_t size) override { return host_->Zero(address, size); }
  absl::StatusOr<std::string> Assemble(const std::string& ptx) override { return ptx; }

  absl::StatusOr<std::unique_ptr<Module>> Load(const Digest& digest,
                                               const std::string& /*image*/) override {
    return std::make_unique<BuiltInModule>(digest);
  }
  absl::Status CheckLaunch(const Kernel& /*kernel*/, const LaunchShape& /*shape*/) override {
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Executable>> Instantiate(const Topology& topology,
                                                          std::span<const Node> nodes) override {
    if (TheWatch().no_memory_for_graphs) return Fail(ErrorKind::kOutOfMemory, "as the test asked");
    auto executable = std::make_unique<WatchedExecutable>();
    ASSIGN_OR_RETURN(executable->inner, host_->Instantiate(topology, nodes));
    return executable;
  }

  absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(std::function<void()> progressed) override {
    auto queue = std::make_unique<WatchedQueue>();
    ASSIGN_OR_RETURN(queue->inner, host_->CreateQueue(std::move(progressed)));
    return queue;
  }

 private:
  std::unique_ptr<Device> host_ = *HostBackend().open();
};

}  // namespace

Watch& TheWatch() {
  static Watch watch;
  return watch;
}

const Backend& WatchedBackend() {
  static const Backend kBackend{"watched", HostBackend().describe,
                                []() -> absl::StatusOr<std::unique_ptr<Device>> {
                                  std::construct_at(&TheWatch());
                                  return std::make_unique<WatchedDevice>();
                                }};
  return kBackend;
}

}  // namespace stfd::testing

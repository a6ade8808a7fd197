#include "daemon/device/host/backend.h"

#include <unistd.h>

#include <atomic>
#include <cstring>

#include "daemon/base/errors.h"
#include "daemon/base/worker_pool.h"
#include "daemon/device/host/module.h"
#include "daemon/device/host/queue.h"
#include "posix/mapping.h"

namespace stfd {
namespace host {
namespace {

DeviceInfo Describe() {
  // A quarter of the machine, so that a greedy client meets an error before the OOM killer.
  const uint64_t memory_bytes = sysconf(_SC_PHYS_PAGES) * posix::PageSize() / 4;
  return {"GPU-00000000-0000-0000-0000-000000000000", "host threads", memory_bytes};
}

absl::Status NeedsGpu(std::string_view what) {
  return Fail(ErrorKind::kUnsupported, what,
              " needs a GPU, and this daemon runs the host back end");
}

class HostMemory final : public Memory {
 public:
  HostMemory(posix::Mapping mapping, std::atomic<uint64_t>& used)
      : Memory(reinterpret_cast<uint64_t>(mapping.data()), mapping.size(), /*freezes=*/false),
        mapping_(std::move(mapping)),
        used_(used) {}
  ~HostMemory() override { used_ -= size(); }

 private:
  posix::Mapping mapping_;
  std::atomic<uint64_t>& used_;
};

class HostDevice final : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<Memory>> Allocate(uint64_t size) override {
    const uint64_t used = used_bytes_.fetch_add(size);
    posix::Mapping mapping;
    if (used + size <= info_.memory_bytes) mapping = posix::Mapping::Anonymous(size);
    if (mapping) return std::make_unique<HostMemory>(std::move(mapping), used_bytes_);
    used_bytes_ -= size;
    return Fail(ErrorKind::kOutOfMemory, "the device has no room for ", size, " bytes: ", used,
                " of ", info_.memory_bytes, " are in use");
  }

  absl::StatusOr<std::unique_ptr<Memory>> ImportIpc(std::string_view /*handle*/) override {
    return NeedsGpu("a CUDA IPC handle");
  }

  absl::StatusOr<std::unique_ptr<Memory>> ImportVmm(int /*fd*/, uint64_t /*size*/) override {
    return NeedsGpu("a VMM descriptor");
  }

  // It claims to freeze, as on CUDA, so that releases take the same path.
  absl::StatusOr<std::unique_ptr<Memory>> Pin(std::span<std::byte> host) override {
    return std::make_unique<Memory>(reinterpret_cast<uint64_t>(host.data()), host.size(), true);
  }

  absl::Status Read(uint64_t address, std::span<char> into) override {
    std::memcpy(into.data(), PointerTo(address), into.size());
    return absl::OkStatus();
  }

  absl::Status Write(uint64_t address, std::string_view bytes) override {
    std::memcpy(PointerTo(address), bytes.data(), bytes.size());
    return absl::OkStatus();
  }

  absl::Status Zero(uint64_t address, uint64_t size) override {
    std::memset(PointerTo(address), 0, size);
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Assemble(const std::string& /*ptx*/) override {
    return NeedsGpu("PTX");
  }

  absl::StatusOr<std::unique_ptr<Module>> Load(const Digest& digest,
                                               const std::string& image) override {
    return LoadSharedObject(digest, image);
  }

  absl::Status CheckLaunch(const Kernel& /*kernel*/, const LaunchShape& /*shape*/) override {
    return NeedsGpu("a kernel task");
  }

  absl::StatusOr<std::unique_ptr<Executable>> Instantiate(const Topology& topology,
                                                          std::span<const Node> nodes) override {
    return MakeExecutable(topology, nodes);
  }

  absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(std::function<void()> progressed) override {
    return MakeQueue(threads_, std::move(progressed));
  }

 private:
  const DeviceInfo info_ = Describe();
  std::atomic<uint64_t> used_bytes_ = 0;
  // More than there are cores, so that long tasks do not hold up short ones.
  WorkerPool threads_{2 * kMaxQueues};
};

}  // namespace
}  // namespace host

const Backend& HostBackend() {
  static constexpr Backend kBackend{
      .name = "host",
      .describe = []() -> absl::StatusOr<DeviceInfo> { return host::Describe(); },
      .open = []() -> absl::StatusOr<std::unique_ptr<Device>> {
        return std::make_unique<host::HostDevice>();
      }};
  return kBackend;
}

}  // namespace stfd

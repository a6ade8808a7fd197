// The one interface between the engine and a back end.
//
// Calls marked FREEZES wait for every running kernel and block all other threads of the context
// meanwhile. The engine makes them only through its maintenance queue.
//
// Calls marked LOADS compute for up to a second, and freeze the context for moments of that.
//
// An error of kind kEngineLost means that the device is beyond use in this process.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/base/clock.h"
#include "daemon/base/errors.h"
#include "daemon/ir/node.h"
#include "daemon/ir/report.h"
#include "posix/unique_fd.h"

namespace stfd {

struct DeviceInfo {
  std::string uuid;
  std::string name;
  uint64_t memory_bytes = 0;
  uint32_t compute_capability = 0;
};

// A range of addresses that the device can use. Destroying it FREEZES if `freezes()`.
class Memory {
 public:
  Memory(uint64_t address, uint64_t size, bool freezes)
      : address_(address), size_(size), freezes_(freezes) {}
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory() = default;

  uint64_t address() const { return address_; }
  uint64_t size() const { return size_; }
  bool freezes() const { return freezes_; }

  // A descriptor that keeps the contents after this process has ended, for Device::Reopen. With
  // that of a GPU a client can map all of it too. Only for what Device::Allocate has made.
  virtual absl::StatusOr<posix::UniqueFd> Export() const {
    return Fail(ErrorKind::kUnsupported, "only what a device has allocated can be exported");
  }
  // From now on a task that writes it faults. Only for what Device::Allocate or Reopen has made.
  virtual absl::Status MakeReadOnly() {
    return Fail(ErrorKind::kUnsupported, "only what a device has allocated can be protected");
  }

 private:
  uint64_t address_;
  uint64_t size_;
  bool freezes_;
};

// Destroying it FREEZES.
class Module {
 public:
  virtual ~Module() = default;
  virtual std::span<const Kernel> kernels() const = 0;
};

// One instantiated graph, used by one thread at a time. Destroying it FREEZES.
class Executable {
 public:
  virtual ~Executable() = default;

  // Affects later launches only. After a refusal the executable must not be launched again.
  virtual bool Patch(uint32_t index, const Node& node) = 0;
};

// Runs what it is given in order, beside other queues. One thread at a time adds to it.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual absl::Status Launch(Executable& executable) = 0;
  // Runs nodes without building a graph. None is a loop. May block while the queue is full.
  virtual absl::Status Issue(const NodeGraph& graph) = 0;
  // Blocks until all that was added has finished, or the device has faulted.
  virtual absl::Status Wait() = 0;
  // Waits, runs one node that is no loop, waits again, and says how long the node took.
  virtual absl::StatusOr<Duration> Time(const Node& node) = 0;

  // A number, counting from 1, that Reached() passes when all that came before has finished.
  virtual absl::StatusOr<uint64_t> Mark() = 0;
  // On the thread that marks, also while another adds. Costs a load or two.
  virtual uint64_t Reached() const = 0;
  // Finds a fault, after which Reached() would stand still for ever. Costs a driver call.
  virtual absl::Status CheckHealth() = 0;
};

// Thread-safe.
class Device {
 public:
  // On a GPU they share 32 hardware queues. Work of any priority, and Write too, may have to wait
  // for one of those while many queues have unfinished work.
  static constexpr size_t MaxQueues(Priority priority) {
    return priority == Priority::kNormal ? 32 : 8;
  }
  static constexpr size_t kMaxQueues = 48;  // Of all priorities together.
  static constexpr uint64_t kAllocationGranularity = 2 << 20;

  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;

  // `size` is a multiple of kAllocationGranularity. The contents are undefined.
  virtual absl::StatusOr<std::unique_ptr<Memory>> Allocate(uint64_t size) = 0;
  // What an earlier engine has exported, with its contents.
  virtual absl::StatusOr<std::unique_ptr<Memory>> Reopen(int fd, uint64_t size) = 0;
  // What Allocate could still get, now.
  virtual absl::StatusOr<uint64_t> FreeBytes() = 0;
  // Importing one allocation twice gives one address, which lasts until both are destroyed.
  virtual absl::StatusOr<std::unique_ptr<Memory>> ImportIpc(std::string_view handle) = 0;
  // Importing one allocation twice gives two addresses.
  virtual absl::StatusOr<std::unique_ptr<Memory>> ImportVmm(int fd, uint64_t size) = 0;
  // Maps what ImportVmm has given once more, side by side.
  virtual absl::StatusOr<std::unique_ptr<Memory>> Join(std::span<const Memory* const> /*parts*/) {
    return Fail(ErrorKind::kUnsupported, "only the memory of a GPU can be joined");
  }

  // These block until done, and wait for no queue.
  virtual absl::Status Read(uint64_t address, std::span<char> into) = 0;
  virtual absl::Status Write(uint64_t address, std::string_view bytes) = 0;
  virtual absl::Status Zero(uint64_t address, uint64_t size) = 0;

  // Turns PTX into an image that loads without being compiled.
  virtual absl::StatusOr<std::string> Assemble(const std::string& ptx) = 0;
  // FREEZES. The image has passed CheckImage, or is our compiler's.
  virtual absl::StatusOr<std::unique_ptr<Module>> Load(const Digest& digest,
                                                       const std::string& image) = 0;
  virtual absl::Status CheckLaunch(const Kernel& kernel, const LaunchShape& shape) = 0;

  // For this device's queues of that priority.
  virtual absl::StatusOr<std::unique_ptr<Executable>> Instantiate(const NodeGraph& graph,
                                                                  Priority priority) = 0;
  // At most MaxQueues(priority). A back end that can, calls `progressed` whenever Reached() grows.
  virtual absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(Priority priority,
                                                             std::function<void()> progressed) = 0;
};

// All the devices of an engine, and the host beside them. Thread-safe.
class Machine {
 public:
  virtual ~Machine() = default;

  // By Place: 1 to kMaxDevices of them, all of one compute capability.
  virtual std::span<Device* const> devices() const = 0;
  // Whether a CopyNode may lead from one of two different devices straight to the other.
  virtual bool ArePeers(Place a, Place b) const = 0;
  // Lets every device use host memory at the address that it has here.
  virtual absl::StatusOr<std::unique_ptr<Memory>> Pin(std::span<std::byte> host) = 0;
  // A shared object from the host compiler. Its kernels are the entries in daemon/ir/entries.h.
  virtual absl::StatusOr<std::unique_ptr<Module>> LoadOnHost(const Digest& digest,
                                                             const std::string& image) = 0;

  // Opens the shared libraries that the routine needs there, or says which is missing. It may take
  // seconds, but touches no context. Only `folders` are searched, unless there is none.
  virtual absl::Status OpenLibrary(Routine routine, Place place,
                                   std::span<const std::string> folders) = 0;
  // LOADS. After OpenLibrary. Nodes of this call can then be made, patched and issued without
  // freezing. An error says why the library cannot do the call.
  virtual absl::StatusOr<CallCost> PrepareCall(const LibraryCall& call) = 0;

  // A back end that learns of a fault before its calls can report it calls `alarm`, on any thread.
  virtual void SetFaultAlarm(const std::function<void(const absl::Status&)>& /*alarm*/) {}

  // A hint that some launches fill a device, so that each kernel of the others waits for its turn.
  virtual void SetCongested(bool /*congested*/) {}
  // A hint that the calling thread has more to launch than it has time for, and that a second
  // thread may help. Always from the same thread.
  virtual void SetHurried(bool /*hurried*/) {}
  // Where that second thread last ran, or -1.
  virtual int CoreOfLaunchThread() const { return -1; }

  Device& device(Place place) const { return *devices()[place]; }
};

// Which devices to use.
struct Selection {
  // Indices or UUIDs; empty for all. One that is named twice is opened as two devices.
  std::vector<std::string> devices;
  bool peer_copies = true;
  // Of each GPU, at least this many SMs run only the work of Priority::kHigh.
  uint32_t reserved_sms = 0;
};

// What main() names. Describe makes no context.
struct Backend {
  std::string_view name;
  absl::StatusOr<std::vector<DeviceInfo>> (*describe)(const Selection&);
  absl::StatusOr<std::unique_ptr<Machine>> (*open)(const Selection&);
};

}  // namespace stfd

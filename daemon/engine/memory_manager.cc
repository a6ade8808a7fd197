#include "daemon/engine/memory_manager.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstring>

#include "daemon/base/errors.h"
#include "daemon/engine/device_names.h"

namespace stfd {
namespace {

using Urgency = Maintenance::Urgency;

constexpr uint64_t kAlignment = 256;
constexpr uint64_t kSlabBytes = 4 << 20;
constexpr uint64_t kLargestInSlab = 1 << 20;
constexpr int kAllocationBits = 41;  // Above any one allocation.

constexpr uint64_t RoundUp(uint64_t size, uint64_t unit) { return (size + unit - 1) / unit * unit; }

absl::StatusOr<MemoryKind> KindFor(v1::Accessibility claim, bool on_host) {
  switch (claim) {
    case v1::ACCESSIBILITY_DEVICE:
      if (on_host)
        return Invalid(
            "the memory is on the host, so its accessibility is host or both, not device");
      return MemoryKind::kDevice;
    case v1::ACCESSIBILITY_HOST:
    case v1::ACCESSIBILITY_BOTH:
      if (!on_host)
        return Invalid(
            "the memory is on the device, which the host cannot address, so its accessibility is "
            "device");
      return claim == v1::ACCESSIBILITY_HOST ? MemoryKind::kHostOnly : MemoryKind::kHostMapped;
    default:
      return Invalid("the buffer's accessibility is not set; say host, device or both");
  }
}

std::string NameOfFile(const struct stat& file) {
  return absl::StrCat("file ", file.st_dev, " ", file.st_ino);
}

// CUDA does not promise that what another trust domain has freed is gone. All of it is zeroed,
// because kernels, and clients that map it, also reach the bytes around their buffers.
absl::StatusOr<std::unique_ptr<Memory>> AllocateZeroed(Device& device, uint64_t size) {
  ASSIGN_OR_RETURN(std::unique_ptr<Memory> memory, device.Allocate(size));
  // The host back end has its pages from Linux, which zeroes them.
  if (device.info().compute_capability != 0)
    RETURN_IF_ERROR(device.Zero(memory->address(), memory->size()));
  return memory;
}

bool IsInSlab(const Buffer& buffer) { return buffer.size > 0 && buffer.size <= kLargestInSlab; }

}  // namespace

MemoryManager::MemoryManager(Machine& machine, EventLoop& loop, Maintenance& maintenance)
    : machine_(machine),
      loop_(loop),
      maintenance_(maintenance),
      max_pinned_bytes_(sysconf(_SC_PHYS_PAGES) * posix::PageSize() / 2) {}

absl::StatusOr<Buffer> MemoryManager::Check(const v1::CreateBuffer& request) const {
  const bool on_host = request.home() == v1::HOME_HOST;
  if (!on_host && request.home() != v1::HOME_DEVICE)
    return Invalid("the buffer's home is not set; say host or device");
  Buffer buffer{.size = request.size_bytes(), .exported = request.map_device()};
  ASSIGN_OR_RETURN(buffer.kind, KindFor(request.accessibility(), on_host));
  if (!request.device().empty()) {
    ASSIGN_OR_RETURN(buffer.home, FindDevice(machine_, request.device()));
  }
  if (on_host) buffer.home = kHost;
  if (request.map() && !on_host) return Invalid("only a buffer on the host can be mapped");
  if (request.map_device() && on_host)
    return Invalid("map_device is for a buffer on a device; one on the host takes map");
  // Named buffers of all clients share slabs.
  if (request.map_device() && !request.name().empty())
    return Invalid("a buffer with a name cannot have map_device");
  if (request.name().empty() && (request.keep() || request.wait_for_seal())) {
    return Invalid("only a buffer with a name can be kept or waited for as it is created");
  }
  return buffer;
}

Async<absl::StatusOr<Buffer>> MemoryManager::Create(ClientMemory& client,
                                                    const v1::CreateBuffer& request) {
  CO_ASSIGN_OR_RETURN(const Buffer wanted, Check(request));
  const uint64_t size = wanted.size;
  if (size == 0) co_return wanted;
  CO_ASSIGN_OR_RETURN(Buffer buffer, co_await Allocate(client, size, wanted.home, wanted.exported));
  buffer.kind = wanted.kind;
  if (!IsInSlab(buffer)) co_return buffer;  // A new allocation is zero already.
  absl::Status zeroed;
  if (buffer.home != kHost) {
    co_await loop_.OnWorker(
        [&] { zeroed = machine_.device(buffer.home).Zero(buffer.AddressOf(0), size); });
  } else {
    std::memset(buffer.allocation->mapping.data() + buffer.offset, 0, size);
  }
  if (zeroed.ok()) co_return buffer;
  (co_await Free(client, buffer)).IgnoreError();
  co_return zeroed;
}

Async<absl::StatusOr<Buffer>> MemoryManager::Allocate(ClientMemory& client, uint64_t size,
                                                      Place home, bool exported) {
  if (const uint64_t capacity =
          home == kHost ? max_pinned_bytes_ : machine_.device(home).info().memory_bytes;
      size > capacity) {
    co_return Fail(ErrorKind::kOutOfMemory, "a buffer of ", size, " bytes cannot fit in ",
                   capacity);
  }
  Buffer buffer{.size = size,
                .kind = home == kHost ? MemoryKind::kHostOnly : MemoryKind::kDevice,
                .home = home,
                .exported = exported};
  if (IsInSlab(buffer)) co_return co_await Carve(client, buffer);
  CO_ASSIGN_OR_RETURN(buffer.allocation, co_await Open(size, home, client.for_arenas));
  co_return buffer;
}

Async<absl::StatusOr<Buffer>> MemoryManager::Carve(ClientMemory& client, Buffer buffer) {
  ClientMemory::Slabs& slabs = client.SlabsFor(buffer);
  std::optional<uint64_t> address;
  while (!(address = slabs.free.Take(RoundUp(buffer.size, kAlignment)))) {
    CO_ASSIGN_OR_RETURN(Allocation * slab,
                        co_await Open(kSlabBytes, buffer.home, client.for_arenas));
    // Another request may have opened one meanwhile.
    if ((address = slabs.free.Take(RoundUp(buffer.size, kAlignment)))) {
      UnshareLater(slab);
      break;
    }
    slabs.by_address[slab->memory->address()] = {slab};
    slabs.free.Give(slab->memory->address(), kSlabBytes);
  }
  auto& [start, slab] = *std::prev(slabs.by_address.upper_bound(*address));
  ++slab.buffers;
  buffer.allocation = slab.allocation;
  buffer.offset = *address - start;
  co_return buffer;
}

Async<MemoryManager::Opened> MemoryManager::Open(uint64_t size, Place home, bool for_arenas) {
  auto allocation = std::make_unique<Allocation>();
  allocation->home = home;
  allocation->owned = true;
  allocation->for_arenas = for_arenas;
  if (home == kHost) {
    size = RoundUp(size, posix::PageSize());
    allocation->file = posix::CreateSealedMemfd("stfd-buffer", size);
    struct stat file{};
    if (!allocation->file || fstat(allocation->file.get(), &file) != 0)
      co_return SystemError("creating host memory");
    // The client gets the file to map it, and might lend it back.
    allocation->names = {NameOfFile(file)};
    CO_RETURN_IF_ERROR(co_await MapHost(*allocation, allocation->file.get(), size));
  } else {
    absl::StatusOr<std::unique_ptr<Memory>> memory;
    co_await loop_.OnWorker([&] {
      memory = AllocateZeroed(machine_.device(home), RoundUp(size, Device::kAllocationGranularity));
    });
    CO_ASSIGN_OR_RETURN(allocation->memory, std::move(memory));
  }
  co_return Adopt(std::move(allocation));
}

Async<absl::Status> MemoryManager::MapHost(Allocation& allocation, int fd, uint64_t size) {
  if (size > max_pinned_bytes_ - pinned_bytes_) {
    co_return Fail(ErrorKind::kOutOfMemory, "there is no room to pin ", size,
                   " bytes of host memory: ", pinned_bytes_, " of ", max_pinned_bytes_,
                   " are in use");
  }
  allocation.mapping = posix::Mapping::Shared(fd, size);
  if (!allocation.mapping) {
    co_return errno == ENOMEM ? SystemError("mapping host memory")
                              : Invalid("the memfd cannot be mapped for writing");
  }
  pinned_bytes_ += size;
  absl::StatusOr<std::unique_ptr<Memory>> memory;
  co_await loop_.OnWorker([&] {
    allocation.mapping.Populate();  // Outside the driver, whose lock others need.
    memory = machine_.Pin({allocation.mapping.data(), size});
  });
  if (!memory.ok()) pinned_bytes_ -= size;
  CO_ASSIGN_OR_RETURN(allocation.memory, std::move(memory));
  co_return absl::OkStatus();
}

Async<absl::StatusOr<Buffer>> MemoryManager::Borrow(ClientMemory& client,
                                                    const v1::BorrowBuffer& request,
                                                    posix::UniqueFd fd) {
  if (request.memory_case() == v1::BorrowBuffer::MEMORY_NOT_SET)
    co_return Invalid("the request names no memory to borrow");
  CO_ASSIGN_OR_RETURN(const MemoryKind kind, KindFor(request.accessibility(), request.has_memfd()));
  if (!request.has_cuda_ipc() && !fd)
    co_return Fail(ErrorKind::kUnavailable, "the engine can open no more files");
  Opened opened;
  if (request.has_cuda_ipc()) opened = co_await ImportIpc(request.cuda_ipc());
  if (request.has_vmm()) opened = co_await ImportVmm(client, request.vmm(), fd.get());
  if (request.has_memfd()) opened = co_await ImportMemfd(fd.get());
  CO_ASSIGN_OR_RETURN(Allocation * allocation, std::move(opened));

  const Buffer buffer{allocation,       request.offset_bytes(), request.size_bytes(), kind,
                      allocation->home,
                      /*borrowed=*/true};
  const uint64_t available = allocation->memory->size();
  if (buffer.offset <= available && buffer.size <= available - buffer.offset) co_return buffer;
  // The client may free its memory as soon as it has the answer.
  (co_await Unshare(allocation, Urgency::kSomeoneWaits)).IgnoreError();
  co_return Invalid(buffer.size, " bytes at offset ", buffer.offset,
                    " reach past the end of an allocation of ", available, " bytes");
}

Async<MemoryManager::Opened> MemoryManager::ImportIpc(const v1::CudaIpcMemory& ipc) {
  constexpr size_t kHandleBytes = 64;
  if (ipc.handle().size() != kHandleBytes)
    co_return Invalid("an IPC handle has 64 bytes, not ", ipc.handle().size());
  CO_ASSIGN_OR_RETURN(const Place home, FindDevice(machine_, ipc.device()));
  const std::string name = "ipc " + ipc.handle();
  if (Allocation* known = Share(name)) co_return known;

  absl::StatusOr<std::unique_ptr<Memory>> memory;
  co_await loop_.OnWorker([&] { memory = machine_.device(home).ImportIpc(ipc.handle()); });
  auto allocation = std::make_unique<Allocation>();
  allocation->home = home;
  CO_ASSIGN_OR_RETURN(allocation->memory, std::move(memory));
  allocation->names = {name, absl::StrCat("address ", allocation->memory->address())};
  co_return Adopt(std::move(allocation));
}

Async<MemoryManager::Opened> MemoryManager::ImportVmm(ClientMemory& client,
                                                      const v1::VmmMemory& vmm, int fd) {
  CO_ASSIGN_OR_RETURN(const Place home, FindDevice(machine_, vmm.device()));
  const uint64_t size = vmm.allocation_bytes();
  if (size == 0 || size > machine_.device(home).info().memory_bytes)
    co_return Invalid("no allocation has ", size, " bytes");
  absl::StatusOr<std::unique_ptr<Memory>> memory;
  co_await loop_.OnWorker([&] { memory = machine_.device(home).ImportVmm(fd, size); });
  auto allocation = std::make_unique<Allocation>();
  allocation->home = home;
  CO_ASSIGN_OR_RETURN(allocation->memory, std::move(memory));

  absl::erase_if(client.vmm_origins, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Origin>& origin = client.vmm_origins[{size, vmm.allocation_key()}];
  allocation->origin = origin.lock();
  Allocation* adopted = Adopt(std::move(allocation));
  origin = adopted->origin;
  co_return adopted;
}

Async<MemoryManager::Opened> MemoryManager::ImportMemfd(int fd) {
  // First, because it also rules out files on which any other call could block.
  const int seals = fcntl(fd, F_GET_SEALS);
  struct stat file{};
  if (seals < 0 || fstat(fd, &file) != 0) co_return Invalid("the descriptor is not a memfd");
  if ((seals & F_SEAL_SHRINK) == 0) {
    co_return Invalid(
        "the memfd could shrink while in use; create it with MFD_ALLOW_SEALING and add "
        "F_SEAL_SHRINK");
  }
  if (file.st_size == 0) co_return Invalid("the memfd is empty");
  if ((fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDWR)
    co_return Invalid("the memfd is not open for writing");
  if (Allocation* known = Share(NameOfFile(file))) co_return known;
  auto allocation = std::make_unique<Allocation>();
  allocation->home = kHost;
  allocation->names = {NameOfFile(file)};
  CO_RETURN_IF_ERROR(co_await MapHost(*allocation, fd, file.st_size));
  co_return Adopt(std::move(allocation));
}

Allocation* MemoryManager::Share(const std::string& name) {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) return nullptr;
  ++found->second->users;
  return found->second;
}

Allocation* MemoryManager::Adopt(std::unique_ptr<Allocation> allocation) {
  Allocation* added = allocation.get();
  allocations_.emplace(added, std::move(allocation));
  added->users = 1;
  added->serial = ++serial_;
  added->size = added->memory->size();
  if (Allocation* earlier = added->names.empty() ? nullptr : Share(added->names.back())) {
    added->names.clear();
    UnshareLater(added);
    return earlier;
  }
  for (const std::string& name : added->names) by_name_[name] = added;
  if (added->origin == nullptr) {
    // These wrap after two million allocations, which at worst orders two tasks needlessly.
    added->origin =
        std::make_shared<Origin>((added->serial << kAllocationBits) % (uint64_t{1} << 62));
  }
  return added;
}

Async<absl::Status> MemoryManager::Free(ClientMemory& client, Buffer buffer) {
  if (buffer.borrowed) co_return co_await Unshare(buffer.allocation, Urgency::kSomeoneWaits);
  buffer.SetSealed(false);
  if (buffer.size > kLargestInSlab) {
    // Awaited on the device, where it is quick, so that the next allocation finds the room.
    if (buffer.kind == MemoryKind::kDevice)
      co_return co_await Unshare(buffer.allocation, Urgency::kBackground);
    UnshareLater(buffer.allocation);
  } else if (buffer.size > 0) {
    ClientMemory::Slabs& slabs = client.SlabsFor(buffer);
    const uint64_t start = buffer.allocation->memory->address();
    slabs.free.Give(buffer.AddressOf(0), RoundUp(buffer.size, kAlignment));
    if (--slabs.by_address.at(start).buffers == 0 && slabs.by_address.size() > 1) {
      slabs.free.Remove(start);
      slabs.by_address.erase(start);
      UnshareLater(buffer.allocation);
    }
  }
  co_return absl::OkStatus();
}

void MemoryManager::Retain(const Buffer& buffer) {
  if (IsInSlab(buffer)) ++buffer.allocation->users;
}

Async<absl::Status> MemoryManager::FreeRetained(ClientMemory* maker, Buffer buffer) {
  ClientMemory nobody;
  if (!IsInSlab(buffer)) co_return co_await Free(nobody, buffer);
  if (maker != nullptr) (co_await Free(*maker, buffer)).IgnoreError();
  UnshareLater(buffer.allocation);
  co_return absl::OkStatus();
}

void MemoryManager::DropEmptySlabs(ClientMemory& client) {
  for (auto& entry : client.slabs) {
    ClientMemory::Slabs& slabs = entry.second;
    std::erase_if(slabs.by_address, [&](const auto& slab) {
      if (slab.second.buffers > 0) return false;
      slabs.free.Remove(slab.first);
      UnshareLater(slab.second.allocation);
      return true;
    });
  }
}

void MemoryManager::DropSlabs(ClientMemory& client) {
  for (const auto& [kind, slabs] : std::exchange(client.slabs, {})) {
    for (const auto& [address, slab] : slabs.by_address) UnshareLater(slab.allocation);
  }
}

Async<absl::Status> MemoryManager::Unshare(Allocation* allocation, Urgency urgency) {
  if (--allocation->users > 0) co_return absl::OkStatus();
  for (const std::string& name : allocation->names) by_name_.erase(name);
  std::unique_ptr<Memory>& memory = allocation->memory;
  if (memory->freezes())
    co_await maintenance_.Run(urgency, memory->size(), [&] { memory.reset(); });
  co_await loop_.OnWorker([&] {
    memory.reset();
    allocation->mapping = {};
    allocation->file.Close();
  });
  if (allocation->home == kHost) pinned_bytes_ -= allocation->size;
  allocations_.erase(allocation);
  co_return absl::OkStatus();
}

Detached MemoryManager::UnshareLater(Allocation* allocation) {
  (co_await Unshare(allocation, Urgency::kBackground)).IgnoreError();
}

void MemoryManager::Describe(v1::EngineStatus& status) const {
  for (const auto& [key, allocation] : allocations_) {
    if (!allocation->owned) {
      status.set_borrowed_mappings(status.borrowed_mappings() + 1);
    } else if (allocation->for_arenas) {
      status.set_arena_bytes(status.arena_bytes() + allocation->size);
    } else if (allocation->home == kHost) {
      status.set_host_bytes(status.host_bytes() + allocation->size);
    } else {
      status.set_device_bytes(status.device_bytes() + allocation->size);
    }
  }
}

}  // namespace stfd

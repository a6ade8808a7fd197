#include "daemon/engine/memory_manager.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstring>

#include "absl/strings/match.h"
#include "daemon/base/errors.h"
#include "daemon/base/text.h"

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

ClientMemory::Slabs& SlabsFor(ClientMemory& client, MemoryKind kind) {
  return kind == MemoryKind::kDevice ? client.device : client.host;
}

}  // namespace

MemoryManager::MemoryManager(Device& device, EventLoop& loop, Maintenance& maintenance)
    : device_(device),
      loop_(loop),
      maintenance_(maintenance),
      max_pinned_bytes_(sysconf(_SC_PHYS_PAGES) * posix::PageSize() / 2) {}

absl::Status MemoryManager::CheckDevice(const std::string& uuid) const {
  const std::string& known = device_.info().uuid;
  if (absl::EqualsIgnoreCase(uuid, known)) return absl::OkStatus();
  return WithDetail(
      Fail(ErrorKind::kNotFound, "this daemon has no device ", Quoted(uuid), "; it has ", known),
      Detail::kKnownDevices, known);
}

Async<absl::StatusOr<Buffer>> MemoryManager::Create(ClientMemory& client,
                                                    const v1::CreateBuffer& request) {
  const bool on_host = request.home() == v1::HOME_HOST;
  if (!on_host && request.home() != v1::HOME_DEVICE)
    co_return Invalid("the buffer's home is not set; say host or device");
  CO_ASSIGN_OR_RETURN(const MemoryKind kind, KindFor(request.accessibility(), on_host));
  if (!request.device().empty()) CO_RETURN_IF_ERROR(CheckDevice(request.device()));
  if (request.map() && !on_host) co_return Invalid("only a buffer on the host can be mapped");
  const uint64_t size = request.size_bytes();
  if (const uint64_t capacity = on_host ? max_pinned_bytes_ : device_.info().memory_bytes;
      size > capacity) {
    co_return Fail(ErrorKind::kOutOfMemory, "a buffer of ", size, " bytes cannot fit in ",
                   capacity);
  }

  Buffer buffer{.size = size, .kind = kind};
  if (size == 0) co_return buffer;
  if (size <= kLargestInSlab) {
    CO_ASSIGN_OR_RETURN(buffer, co_await Carve(SlabsFor(client, kind), size, kind));
  } else {
    CO_ASSIGN_OR_RETURN(buffer.allocation, co_await Allocate(size, on_host));
  }
  absl::Status zeroed;
  if (!on_host) {
    co_await loop_.OnWorker([&] { zeroed = device_.Zero(buffer.AddressOf(0), size); });
  } else if (size <= kLargestInSlab) {  // A new file is zero already.
    std::memset(buffer.allocation->mapping.data() + buffer.offset, 0, size);
  }
  if (zeroed.ok()) co_return buffer;
  (co_await Free(client, buffer)).IgnoreError();
  co_return zeroed;
}

Async<absl::StatusOr<Buffer>> MemoryManager::Carve(ClientMemory::Slabs& slabs, uint64_t size,
                                                   MemoryKind kind) {
  std::optional<uint64_t> address;
  while (!(address = slabs.free.Take(RoundUp(size, kAlignment)))) {
    CO_ASSIGN_OR_RETURN(Allocation * slab,
                        co_await Allocate(kSlabBytes, kind != MemoryKind::kDevice));
    slabs.by_address[slab->memory->address()] = {slab};
    slabs.free.Give(slab->memory->address(), kSlabBytes);
  }
  auto& [start, slab] = *std::prev(slabs.by_address.upper_bound(*address));
  ++slab.buffers;
  co_return Buffer{
      .allocation = slab.allocation, .offset = *address - start, .size = size, .kind = kind};
}

Async<MemoryManager::Opened> MemoryManager::Allocate(uint64_t size, bool on_host) {
  auto allocation = std::make_unique<Allocation>();
  allocation->owned = true;
  if (on_host) {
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
    co_await loop_.OnWorker(
        [&] { memory = device_.Allocate(RoundUp(size, Device::kAllocationGranularity)); });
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
    memory = device_.Pin({allocation.mapping.data(), size});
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

  const Buffer buffer{allocation, request.offset_bytes(), request.size_bytes(), kind,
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
  CO_RETURN_IF_ERROR(CheckDevice(ipc.device()));
  const std::string name = "ipc " + ipc.handle();
  if (Allocation* known = Share(name)) co_return known;

  absl::StatusOr<std::unique_ptr<Memory>> memory;
  co_await loop_.OnWorker([&] { memory = device_.ImportIpc(ipc.handle()); });
  auto allocation = std::make_unique<Allocation>();
  CO_ASSIGN_OR_RETURN(allocation->memory, std::move(memory));
  allocation->names = {name, absl::StrCat("address ", allocation->memory->address())};
  co_return Adopt(std::move(allocation));
}

Async<MemoryManager::Opened> MemoryManager::ImportVmm(ClientMemory& client,
                                                      const v1::VmmMemory& vmm, int fd) {
  CO_RETURN_IF_ERROR(CheckDevice(vmm.device()));
  const uint64_t size = vmm.allocation_bytes();
  if (size == 0 || size > device_.info().memory_bytes)
    co_return Invalid("no allocation has ", size, " bytes");
  absl::StatusOr<std::unique_ptr<Memory>> memory;
  co_await loop_.OnWorker([&] { memory = device_.ImportVmm(fd, size); });
  auto allocation = std::make_unique<Allocation>();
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
  added->on_host = static_cast<bool>(added->mapping);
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
  if (buffer.size > kLargestInSlab) {
    // Awaited on the device, where it is quick, so that the next allocation finds the room.
    if (buffer.kind == MemoryKind::kDevice)
      co_return co_await Unshare(buffer.allocation, Urgency::kBackground);
    UnshareLater(buffer.allocation);
  } else if (buffer.size > 0) {
    ClientMemory::Slabs& slabs = SlabsFor(client, buffer.kind);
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

void MemoryManager::DropSlabs(ClientMemory& client) {
  for (ClientMemory::Slabs* slabs : {&client.device, &client.host}) {
    for (const auto& [address, slab] : slabs->by_address) UnshareLater(slab.allocation);
    *slabs = {};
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
  if (allocation->on_host) pinned_bytes_ -= allocation->size;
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
    } else if (allocation->on_host) {
      status.set_host_bytes(status.host_bytes() + allocation->size);
    } else {
      status.set_device_bytes(status.device_bytes() + allocation->size);
    }
  }
}

}  // namespace stfd

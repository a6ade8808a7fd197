#include "client/cpp/heap.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/descriptors.h"
#include "client/cpp/fork_guard.h"
#include "client/cpp/wire.h"

namespace stfd::detail {
namespace {

constexpr size_t kBufferAlignment = 256;  // Of the buffers that the daemon owns.

std::string FirstDevice(const v1::Welcome& welcome) {
  return welcome.devices().empty() ? std::string() : welcome.devices(0).uuid();
}

v1::SessionRequest BufferRequest(Accessibility accessibility, const std::string& device,
                                 uint64_t size) {
  const bool on_host = accessibility != Accessibility::kDevice;
  v1::SessionRequest request;
  v1::CreateBuffer& create = *request.mutable_create_buffer();
  create.set_size_bytes(size);
  create.set_home(on_host ? v1::HOME_HOST : v1::HOME_DEVICE);
  create.set_accessibility(static_cast<v1::Accessibility>(accessibility));
  create.set_device(device);
  create.set_map(on_host && size > 0);
  create.set_map_device(!on_host && size > 0);
  return request;
}

}  // namespace

Heap::Heap(std::shared_ptr<Connection> connection)
    : connection_(std::move(connection)), mappings_(FirstDevice(connection_->welcome())) {}

Heap::~Heap() {
  for (const auto& [stream, queue] : deferred_) {
    for (const Deferred& deferred : queue) deferred.mark.Wait();
  }
}

void* Heap::Allocate(Accessibility accessibility, const std::string& device, size_t bytes,
                     size_t alignment) {
  ThrowIfForked();
  if (!std::has_single_bit(alignment))
    ThrowInvalid(absl::StrCat("an alignment must be a power of two, and ", alignment, " is none"));
  if (bytes == 0) return nullptr;
  size_t size = 0;
  if (__builtin_add_overflow(bytes, alignment - std::min(alignment, kBufferAlignment), &size)) {
    throw Error(ErrorCode::kOutOfMemory,
                absl::StrCat(bytes, " bytes aligned to ", alignment, " fit in no memory"));
  }
  connection_->ThrowUnobserved();
  FreePassed();
  Block block;
  try {
    block = Create(accessibility, device, size);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kOutOfMemory && error.code() != ErrorCode::kQuotaExceeded) throw;
    Trim();
    block = Create(accessibility, device, size);
  }
  void* pointer = block.mapped.get();
  size_t room = size;
  if (std::align(alignment, bytes, pointer, room) == nullptr)
    throw Error(ErrorCode::kInternal, "the daemon's buffer is not aligned to 256 bytes");
  block.padding = size - room;
  block.bytes = bytes;
  const std::scoped_lock lock(mutex_);
  by_address_.emplace(reinterpret_cast<uintptr_t>(pointer), std::move(block));
  return pointer;
}

Heap::Block Heap::Create(Accessibility accessibility, const std::string& device, uint64_t size) {
  v1::SessionRequest request = BufferRequest(accessibility, device, size);
  const v1::BufferInfo info = connection_->Ask(request).buffer();
  Block block{std::make_unique<Handle>(connection_, info.id())};
  // Also if the allocation is mapped already: a client may hold only so many tickets.
  const auto fds =
      Redeem(connection_->options().socket, connection_->welcome().token(), info.map_ticket(), 1);
  block.mapped = mappings_.Map(info, accessibility, fds[0].get());
  return block;
}

void Heap::Deallocate(void* pointer, std::optional<CUstream_st*> stream) {
  if (pointer == nullptr || InForkedChild()) return;
  std::unique_lock lock(mutex_);
  auto found = by_address_.extract(reinterpret_cast<uintptr_t>(pointer));
  lock.unlock();
  if (found.empty()) {
    return connection_->ThrowLater(
        "an earlier deallocation failed: ",
        Error(ErrorCode::kInvalidArgument,
              "the pointer is not from a memory resource of this client, or has been deallocated"));
  }
  Block& block = found.mapped();
  std::optional<cuda::StreamMark> mark;
  try {
    if (stream) mark = cuda::StreamMark::Behind(*stream);
  } catch (const Error&) {
    lock.lock();
    kept_.push_back(std::move(block));
    return;
  }
  if (mark) {
    const std::scoped_lock deferring(mutex_);
    deferred_[*stream].push_back({std::move(block), *std::move(mark)});
  } else {
    Free(std::move(block));
  }
  FreePassed();
}

void Heap::Free(Block block) {
  block.mapped = nullptr;  // First, so that the memory is free once the daemon has answered.
  std::shared_ptr<Pending> release = block.buffer->Release();
  const std::scoped_lock lock(mutex_);
  std::erase_if(releases_, [](const auto& earlier) { return earlier->done.load(); });
  if (release != nullptr) releases_.push_back(std::move(release));
}

void Heap::FreePassed() {
  std::vector<Block> passed;
  {
    const std::scoped_lock lock(mutex_);
    for (auto& [stream, queue] : deferred_) {
      for (; !queue.empty() && queue.front().mark.Passed(); queue.pop_front())
        passed.push_back(std::move(queue.front().block));
    }
    std::erase_if(deferred_, [](const auto& entry) { return entry.second.empty(); });
  }
  for (Block& block : passed) Free(std::move(block));
}

void Heap::Trim() {
  ThrowIfForked();
  std::unique_lock lock(mutex_);
  auto queues = std::exchange(deferred_, {});
  lock.unlock();
  for (auto& [stream, queue] : queues) {
    for (Deferred& deferred : queue) {
      deferred.mark.Wait();
      Free(std::move(deferred.block));
    }
  }
  mappings_.Trim();
  lock.lock();
  const std::vector<std::shared_ptr<Pending>> releases = releases_;
  lock.unlock();
  for (const std::shared_ptr<Pending>& release : releases) connection_->Wait(*release);
}

AnyView Heap::ViewOf(const void* pointer, DataType type, const Extents& shape) {
  ThrowIfForked();
  const uint64_t bytes = shape.count() * size_of(type);
  if (bytes == 0) return {EmptyBuffer(), 0, type, shape};
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  const std::scoped_lock lock(mutex_);
  if (const auto past = by_address_.upper_bound(address); past != by_address_.begin()) {
    const auto& [start, block] = *std::prev(past);
    if (const uint64_t offset = address - start; offset < block.bytes) {
      if (bytes <= block.bytes - offset)
        return {block.buffer->id(), block.padding + offset, type, shape};
      ThrowInvalid(absl::StrCat(bytes, " bytes at offset ", offset,
                                " reach past the end of an allocation of ", block.bytes, " bytes"));
    }
  }
  ThrowInvalid("the pointer is not into memory that a resource of this client has allocated");
}

uint64_t Heap::EmptyBuffer() {
  const std::scoped_lock lock(empty_mutex_);
  if (!empty_) {
    v1::SessionRequest request = BufferRequest(Accessibility::kDevice, {}, 0);
    empty_.emplace(connection_, connection_->Call(request).buffer().id());
  }
  return empty_->id();
}

}  // namespace stfd::detail

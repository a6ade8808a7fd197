#include "stfd/raw_resource.h"

#include "client/cpp/fork_guard.h"
#include "client/cpp/heap.h"
#include "client/cpp/wire.h"

namespace stfd::detail {

Resource::Resource(Client& client, Accessibility accessibility, const std::optional<Device>& device)
    : heap_(client.heap_), accessibility_(accessibility) {
  ThrowIfForked();
  if (heap_ == nullptr) ThrowInvalid("the client has been moved from");
  if (accessibility != Accessibility::kDevice) return;
  client.connection_->Require(kMapDevice);
  device_ = Utf8(device ? device->uuid : client.devices().at(0).uuid, "a device's UUID");
}

void* Resource::allocate(size_t bytes, size_t alignment) const {
  return heap_->Allocate(accessibility_, device_, bytes, alignment);
}

void Resource::deallocate(void* pointer, std::optional<CUstream_st*> stream) const noexcept {
  heap_->Deallocate(pointer, stream);
}

AnyView Resource::view(const void* pointer, DataType type, const Extents& shape) const {
  return heap_->ViewOf(pointer, type, shape);
}

void Resource::trim() const { heap_->Trim(); }

}  // namespace stfd::detail

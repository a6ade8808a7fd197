#include "daemon/engine/buffers.h"

#include "daemon/base/errors.h"
#include "daemon/channel/wire.h"

namespace stfd {

Footprint::Entry Buffer::Touch(uint64_t byte, uint64_t bytes, bool written) const {
  if (bytes == 0) return {};
  Origin& origin = *allocation->origin;
  return {&origin.backing, {Region::OfBytes(origin.identity + offset + byte, bytes), written}};
}

void Buffer::SetSealed(bool sealed) const {
  if (size == 0) return;
  const Footprint::Entry all = Touch(0, size, /*written=*/true);
  all.backing->SetSealed(all.used.region, sealed);
}

bool Buffer::IsSealed() const {
  const Footprint::Entry all = Touch(0, size, /*written=*/true);
  return size > 0 && all.backing->IsSealed(all.used.region);
}

absl::StatusOr<Buffer> BufferTable::Find(uint64_t id) const {
  const auto found = buffers_.find(id);
  if (found == buffers_.end()) return UnknownId("buffer", id, epoch_);
  return found->second;
}

Buffer BufferTable::Take(uint64_t id) {
  ++removals_;
  return buffers_.extract(id).mapped();
}

std::vector<Buffer> BufferTable::TakeAll() {
  std::vector<Buffer> all;
  all.reserve(buffers_.size());
  for (const auto& [id, buffer] : buffers_) all.push_back(buffer);
  buffers_.clear();
  ++removals_;
  return all;
}

absl::StatusOr<View> BufferTable::Locate(const ViewSpec& spec) const {
  ASSIGN_OR_RETURN(const Buffer buffer, Find(spec.buffer));
  RETURN_IF_ERROR(CheckBounds(spec, buffer.size));
  View view{.memory = buffer.kind, .home = buffer.home, .geometry = spec.geometry};
  if (spec.geometry.Empty()) return view;
  Origin& origin = *buffer.allocation->origin;
  view.address = buffer.AddressOf(spec.offset_bytes);
  view.identity = origin.identity + buffer.offset + spec.offset_bytes;
  view.allocation = buffer.allocation->serial;
  view.backing = &origin.backing;
  const TypeInfo& type = InfoOf(spec.geometry.type);
  if (view.address % type.bytes != 0) {
    return Invalid("the view is not aligned to the ", type.bytes, " bytes of ", type.name);
  }
  return view;
}

}  // namespace stfd

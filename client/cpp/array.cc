#include "stfd/array.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <functional>

#include "client/cpp/fork_guard.h"
#include "client/cpp/handle.h"
#include "client/cpp/wire.h"
#include "posix/mapping.h"

namespace stfd {
namespace {

using FillCommand = std::function<void(v1::Command&, uint64_t at, uint64_t size)>;
using Consume = std::function<void(const v1::CommandDone&, uint64_t at, uint64_t size)>;

detail::Connection& ConnectionOf(const detail::Handle* handle) {
  if (handle == nullptr) detail::ThrowInvalid("the buffer is empty or has been moved from");
  return *handle->connection();
}

// Sends one command per chunk, a few ahead of the answers.
void Transfer(const detail::Handle* handle, uint64_t buffer_size, uint64_t offset, uint64_t size,
              const FillCommand& describe, const Consume& consume) {
  detail::Connection& connection = ConnectionOf(handle);
  // Now, or the first chunks of a write would land before the last was refused.
  if (offset > buffer_size || size > buffer_size - offset) {
    detail::ThrowInvalid(std::to_string(size) + " bytes at offset " + std::to_string(offset) +
                         " reach past the end of a buffer of " + std::to_string(buffer_size) +
                         " bytes");
  }
  connection.ThrowUnobserved();
  constexpr size_t kAhead = 8;
  const uint64_t chunk = std::min<uint64_t>(1 << 20, connection.welcome().limits().chunk_bytes());
  std::deque<std::shared_ptr<detail::Pending>> sent;
  for (uint64_t next = 0, at = 0; at < size; at += chunk, sent.pop_front()) {
    for (; next < size && sent.size() < kAhead; next += chunk) {
      v1::Command command;
      describe(command, next, std::min(chunk, size - next));
      sent.push_back(connection.Send(std::move(command)));
    }
    detail::Pending& oldest = *sent.front();
    connection.Wait(oldest);
    if (oldest.error) {
      // So that none lands after this call. Their errors only repeat this one, and are dropped.
      for (const std::shared_ptr<detail::Pending>& ahead : sent) connection.Wait(*ahead);
      // The launch that left the bytes undefined is the better story, if nobody has heard it.
      if (oldest.error->code() == ErrorCode::kUndefinedInput) connection.ThrowUnobserved();
      throw Error(*oldest.error);
    }
    consume(oldest.response->done(), at, std::min(chunk, size - at));
  }
  // What was read may be stale, if a launch before it failed.
  connection.ThrowUnobserved();
}

}  // namespace

Buffer::Buffer() = default;
Buffer::Buffer(Buffer&&) noexcept = default;
Buffer& Buffer::operator=(Buffer&&) noexcept = default;
Buffer::~Buffer() = default;

Buffer::Buffer(std::unique_ptr<detail::Handle> handle, uint64_t size, Accessibility accessibility,
               std::shared_ptr<std::byte> mapped, bool created, bool sealed)
    : handle_(std::move(handle)),
      size_(size),
      accessibility_(accessibility),
      mapped_(std::move(mapped)),
      created_(created),
      sealed_(sealed) {}

uint64_t Buffer::id() const { return handle_ == nullptr ? 0 : handle_->id(); }

std::byte* Buffer::data() const {
  detail::ThrowIfForked();  // The pages are still the parent's.
  return mapped_.get();
}

void Buffer::read(std::span<std::byte> into, uint64_t offset_bytes) const {
  Transfer(
      handle_.get(), size_, offset_bytes, into.size(),
      [&](v1::Command& command, uint64_t at, uint64_t size) {
        command.mutable_read()->set_buffer(id());
        command.mutable_read()->set_offset_bytes(offset_bytes + at);
        command.mutable_read()->set_size_bytes(size);
      },
      [&](const v1::CommandDone& done, uint64_t at, uint64_t size) {
        done.data(0).copy(reinterpret_cast<char*>(into.data() + at), size);
      });
}

void Buffer::write(std::span<const std::byte> bytes, uint64_t offset_bytes) const {
  Transfer(
      handle_.get(), size_, offset_bytes, bytes.size(),
      [&](v1::Command& command, uint64_t at, uint64_t size) {
        command.mutable_write()->set_buffer(id());
        command.mutable_write()->set_offset_bytes(offset_bytes + at);
        command.mutable_write()->set_data(bytes.data() + at, size);
      },
      [](const v1::CommandDone&, uint64_t, uint64_t) {});
}

void Buffer::mark_defined() const {
  detail::Connection& connection = ConnectionOf(handle_.get());
  connection.Require(detail::kNeighbours);
  connection.ThrowUnobserved();
  v1::Command command;
  command.mutable_mark_defined()->set_buffer(id());
  connection.Finish(*connection.Send(std::move(command)));
}

std::string Buffer::share(const ShareOptions& options) const {
  detail::Connection& connection = ConnectionOf(handle_.get());
  connection.Require(detail::kSharing);
  v1::SessionRequest request;
  request.mutable_share_buffer()->set_buffer(id());
  request.mutable_share_buffer()->set_keep(options.keep);
  return connection.Call(request).shared().token();
}

void Buffer::seal() const {
  detail::Connection& connection = ConnectionOf(handle_.get());
  connection.Require(detail::kSharing);
  // If the launch that was to fill it has failed, others must not be told that it is finished.
  connection.WaitForAll();
  connection.ThrowUnobserved();
  v1::Command command;
  command.mutable_seal()->set_buffer(id());
  const std::shared_ptr<detail::Pending> pending = connection.Send(std::move(command));
  connection.Wait(*pending);
  if (pending->error) throw Error(*pending->error);
  std::atomic_ref<bool>{sealed_}.store(true);
  if (mapped_ == nullptr) return;
  // Neighbours in these pages have mappings of their own.
  const size_t within_page = reinterpret_cast<uintptr_t>(data()) % posix::PageSize();
  if (mprotect(data() - within_page, within_page + size_, PROT_READ) != 0)
    throw Error(ErrorCode::kInternal, "the buffer is sealed, but is still mapped for writing here");
}

bool Buffer::sealed() const { return std::atomic_ref(sealed_); }

Future Buffer::release() {
  if (handle_ == nullptr) return {};
  detail::ThrowIfForked();
  mapped_ = nullptr;
  return {handle_->connection(), handle_->Release()};
}

}  // namespace stfd

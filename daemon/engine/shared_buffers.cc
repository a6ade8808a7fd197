#include "daemon/engine/shared_buffers.h"

#include <algorithm>
#include <utility>

#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/engine/session_ended.h"
#include "daemon/engine/token.h"

namespace stfd {

absl::StatusOr<SharedBuffer*> SharedBuffers::Register(ClientMemory& slabs) {
  RETURN_IF_ERROR(
      CheckLimit("shared buffers of one user", all_.size() + 1, limits::kSharedBuffers));
  auto shared = std::make_unique<SharedBuffer>();
  shared->slabs = &slabs;
  SharedBuffer* added = shared.get();
  all_.emplace(added, std::move(shared));
  return added;
}

Buffer SharedBuffers::Adopt(SharedBuffer& shared, const Buffer& buffer) {
  memory_.Retain(buffer);
  shared.buffer = buffer;
  shared.buffer.shared = &shared;
  shared.allocated = true;
  shared.holders = 1;
  Buffer makers = shared.buffer;
  makers.made = true;
  shared.buffer.made = false;
  return makers;
}

absl::StatusOr<std::string> SharedBuffers::Share(Client& client, uint64_t id, bool keep) {
  ASSIGN_OR_RETURN(const Buffer buffer, client.buffers.Find(id));
  if (buffer.borrowed) {
    return Invalid(
        "only a buffer that the daemon owns can be shared; the other client can borrow the same "
        "memory itself");
  }
  SharedBuffer* shared = buffer.shared;
  if (shared == nullptr) {
    ASSIGN_OR_RETURN(shared, Register(client.memory));
    client.buffers.Replace(id, Adopt(*shared, buffer));
  }
  if (shared->token.empty()) by_token_[shared->token = NewToken("buffer")] = shared;
  shared->kept |= keep;
  return shared->token;
}

absl::StatusOr<SharedBuffer*> SharedBuffers::Find(const v1::SharedKey& key) const {
  if (key.key_case() == v1::SharedKey::KEY_NOT_SET)
    return Invalid("the request has no token or name");
  const auto& index = key.has_token() ? by_token_ : by_name_;
  const auto found = index.find(key.has_token() ? key.token() : key.name());
  if (found != index.end() && found->second->allocated) return found->second;
  return Fail(ErrorKind::kNotFound, "this user has no shared buffer ",
              key.has_token() ? "with that token" : "called " + Quoted(key.name()),
              "; unless it is kept, one ends when no client holds it");
}

absl::StatusOr<Buffer> SharedBuffers::Open(const v1::SharedKey& key) {
  ASSIGN_OR_RETURN(SharedBuffer * shared, Find(key));
  ++shared->holders;
  return shared->buffer;
}

Async<absl::StatusOr<Buffer>> SharedBuffers::OpenOrCreate(Client& client,
                                                          const v1::CreateBuffer& request) {
  CO_RETURN_IF_ERROR(CheckLimit("bytes in a name", request.name().size(), limits::kNameBytes));
  CO_ASSIGN_OR_RETURN(const Buffer wanted, memory_.Check(request));
  while (!client.closing) {
    const auto found = by_name_.find(request.name());
    if (found == by_name_.end()) co_return co_await CreateNamed(request);
    SharedBuffer& shared = *found->second;
    if (shared.allocated) {
      const Buffer& buffer = shared.buffer;
      if (buffer.size != wanted.size || buffer.kind != wanted.kind ||
          (!request.device().empty() && buffer.home != wanted.home)) {
        co_return Invalid("the buffer called ", Quoted(request.name()), " has ", buffer.size,
                          " bytes on ", DescribePlace(buffer.home),
                          ", and this request differs in size (", wanted.size,
                          " bytes), place or accessibility");
      }
      if (!request.wait_for_seal() || shared.sealed) {
        ++shared.holders;
        shared.kept |= request.keep();
        co_return buffer;
      }
      if (!shared.maker_holds) {
        UnlistAndFree(shared);
        continue;
      }
    }
    co_await Suspend([this](std::coroutine_handle<> self) { waiters_.push_back(self); });
  }
  co_return SessionEnded();
}

Async<absl::StatusOr<Buffer>> SharedBuffers::CreateNamed(const v1::CreateBuffer& request) {
  CO_ASSIGN_OR_RETURN(SharedBuffer * shared, Register(named_));
  by_name_[shared->name = request.name()] = shared;
  absl::StatusOr<Buffer> buffer = co_await memory_.Create(named_, request);
  if (buffer.ok()) {
    buffer = Adopt(*shared, *buffer);
    shared->kept = request.keep();
  } else {
    Unlist(*shared);
    all_.erase(shared);
  }
  WakeWaiters();
  co_return buffer;
}

absl::Status SharedBuffers::Drop(const v1::SharedKey& key) {
  ASSIGN_OR_RETURN(SharedBuffer * shared, Find(key));
  UnlistAndFree(*shared);
  WakeWaiters();
  return absl::OkStatus();
}

void SharedBuffers::NoteSealed(const Buffer& buffer) {
  if (buffer.shared == nullptr) return;
  buffer.shared->sealed = true;
  WakeWaiters();
}

void SharedBuffers::Unlist(SharedBuffer& shared) {
  by_token_.erase(std::exchange(shared.token, {}));
  by_name_.erase(std::exchange(shared.name, {}));
  shared.kept = false;
}

Detached SharedBuffers::UnlistAndFree(SharedBuffer& shared) {
  Unlist(shared);
  (co_await FreeIfUnused(shared)).IgnoreError();
}

Async<absl::Status> SharedBuffers::FreeIfUnused(SharedBuffer& shared) {
  if (shared.holders > 0 || shared.kept) co_return absl::OkStatus();
  Unlist(shared);
  const std::unique_ptr<SharedBuffer> owned = std::move(all_.extract(&shared).mapped());
  (co_await memory_.FreeRetained(owned->slabs, owned->buffer)).IgnoreError();
  memory_.DropEmptySlabs(named_);
  co_return absl::OkStatus();
}

Async<absl::Status> SharedBuffers::Free(Client& client, Buffer buffer) {
  if (buffer.shared == nullptr) co_return co_await memory_.Free(client.memory, buffer);
  --buffer.shared->holders;
  if (buffer.made) buffer.shared->maker_holds = false;
  (co_await FreeIfUnused(*buffer.shared)).IgnoreError();
  if (buffer.made) WakeWaiters();
  co_return absl::OkStatus();
}

void SharedBuffers::WakeWaiters() {
  for (const std::coroutine_handle<> waiter : std::exchange(waiters_, {})) waiter.resume();
}

void SharedBuffers::ClientLeft(const Client& client) {
  for (const auto& [key, shared] : all_) {
    if (shared->slabs == &client.memory) shared->slabs = nullptr;
  }
}

void SharedBuffers::DropAll() {
  std::vector<SharedBuffer*> kept;
  for (const auto& [key, shared] : all_) {
    if (shared->kept) kept.push_back(shared.get());
  }
  for (SharedBuffer* shared : kept) UnlistAndFree(*shared);
}

void SharedBuffers::Describe(v1::EngineStatus& status) const {
  for (const auto& [key, shared] : all_) {
    if (!shared->token.empty() || !shared->name.empty())
      status.set_shared_buffers(status.shared_buffers() + 1);
    if (shared->kept) status.set_kept_buffers(status.kept_buffers() + 1);
  }
}

}  // namespace stfd

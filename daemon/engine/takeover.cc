#include "daemon/engine/takeover.h"

#include <algorithm>

#include "daemon/base/errors.h"

namespace stfd {

Async<std::vector<std::unique_ptr<Command>>> Takeover::Run() {
  for (const std::unique_ptr<Client>& client : parts_.clients.all()) {
    std::vector<journal::Entry*> entries;
    const ClientJournal::Position position = client->journal.TakeOver(entries);
    client->next_sequence = position.next_sequence;
    ring_heads_[client->id] = position.ring_head;
    for (journal::Entry* entry : entries) left_.push_back({client.get(), entry});
  }

  uint64_t requests = 0;
  for (Incoming& incoming : handover_) {
    if (incoming.message->has_records()) {
      parts_.responder.DieIfFatal(co_await RestoreRecords(incoming));
    } else if (incoming.message->has_request() && requests++ < answered_requests_) {
      if (Client* client = parts_.clients.Find(incoming.message->client()))
        RestoreCode(*client, incoming);
    } else {
      continue;
    }
    incoming = {};
  }
  parts_.shared.FreeUnheld();
  // Awaited, because a client may free what it had lent as soon as it hears of its release.
  for (const auto& [serial, allocation] : allocations_) {
    (co_await parts_.allocations.Unshare(allocation, Maintenance::Urgency::kSomeoneWaits))
        .IgnoreError();
  }

  std::vector<std::unique_ptr<Command>> commands = co_await Readmit();
  ForgetReleased();
  fences_.clear();
  co_return commands;
}

std::vector<Incoming> Takeover::TakeRest() {
  std::erase_if(handover_, [](const Incoming& incoming) { return incoming.message == nullptr; });
  return std::move(handover_);
}

Async<absl::Status> Takeover::RestoreRecords(Incoming& batch) {
  const auto& records = batch.message->records().records();
  for (const Record& record : records) {
    std::vector<posix::UniqueFd> fds;
    if (&record == &*records.rbegin()) fds = std::move(batch.fds);
    absl::Status restored;
    if (record.kind() == Record::KIND_ALLOCATION) {
      fds.resize(1);
      restored = co_await Reopen(record, fds[0]);
    } else if (record.kind() == Record::KIND_SEAL) {
      const Buffer buffer = BufferOf(record.buffer());
      restored = LostBuffer();
      if (!buffer.IsLost()) restored = co_await parts_.memory.Seal(buffer);
    } else if (Restore(record, fds)) {
      continue;
    } else {
      restored = LostBuffer();
    }
    if (KindOf(restored) == ErrorKind::kEngineLost) co_return restored;
    if (!restored.ok()) parts_.vault.Erase(record.kind(), record.number());
  }
  co_return absl::OkStatus();
}

Async<absl::Status> Takeover::Reopen(const Record& record, const posix::UniqueFd& fd) {
  const Record::Allocation& saved = record.allocation();
  std::shared_ptr<Origin>& known = origins_[saved.origin()];
  if (known == nullptr) known = std::make_shared<Origin>(saved.origin());
  const Payer payer = parts_.clients.AccountOf(saved.uid(), record.client());
  std::vector<Allocation*> parts;
  for (const uint64_t serial : saved.parts()) {
    if (!allocations_.contains(serial)) co_return LostBuffer();
    parts.push_back(allocations_.at(serial));
  }
  CO_ASSIGN_OR_RETURN(Allocation * allocation,
                      co_await parts_.allocations.Reopen(payer, record, fd, known, parts));
  allocations_[record.number()] = allocation;
  const bool is_vmm =
      !saved.owned() && allocation->home != kHost && saved.ipc_handle().empty() && parts.empty();
  if (Client* client = parts_.clients.Find(record.client()); client != nullptr && is_vmm) {
    client->memory.vmm_origins[{saved.has_range_offset() ? 0 : saved.size(), saved.vmm_key()}] =
        allocation->origin;
  }
  co_return absl::OkStatus();
}

Buffer Takeover::BufferOf(const Record::Buffer& saved) const {
  const auto allocation = allocations_.find(saved.allocation());
  return {.allocation = allocation != allocations_.end() ? allocation->second : nullptr,
          .offset = saved.offset(),
          .size = saved.size(),
          .kind = static_cast<MemoryKind>(saved.kind()),
          .home = static_cast<Place>(saved.home()),
          .borrowed = saved.borrowed(),
          .exported = saved.exported()};
}

bool Takeover::Restore(const Record& record, std::span<const posix::UniqueFd> fds) {
  Client* client = parts_.clients.Find(record.client());
  switch (record.kind()) {
    case Record::KIND_SHARED:
      shared_[record.number()] =
          parts_.shared.Restore(record, BufferOf(record.shared().buffer()), client);
      return true;
    case Record::KIND_UNDEFINED:
      if (!allocations_.contains(record.number())) return false;
      parts_.undefined.Restore(record);
      return true;
    case Record::KIND_FENCE:
      fences_[record.number()] =
          parts_.fences.Restore(record, client != nullptr ? client->fence_rights : nullptr);
      return true;
    default:
      return client != nullptr && RestoreOfClient(*client, record, fds);
  }
}

bool Takeover::RestoreOfClient(Client& client, const Record& record,
                               std::span<const posix::UniqueFd> fds) {
  if (record.released()) released_.emplace_back(&client, record.number());
  switch (record.kind()) {
    case Record::KIND_BUFFER: {
      const Record::Buffer& saved = record.buffer();
      const Buffer buffer = saved.shared() != 0
                                ? SharedBuffers::Hold(*shared_.at(saved.shared()), saved.made())
                                : BufferOf(saved);
      if (saved.shared() == 0) MemoryManager::Restore(&client.memory, buffer);
      client.buffers.Add(record.number(), buffer);
      return true;
    }
    case Record::KIND_FENCE_HANDLE: {
      FenceHandle handle = fences_.at(record.fence_handle().fence());
      if (!record.fence_handle().owns()) handle.right = nullptr;
      client.fences[record.number()] =
          std::make_shared<HeldFence>(parts_.vault, record, std::move(handle));
      return true;
    }
    case Record::KIND_RING: {
      auto ring = RingServer::Open(fds, ring_heads_[client.id]);
      // The next engine may have better luck. This one could not answer the client's launches.
      if (!ring.ok())
        parts_.responder.DieIfFatal(Fail(ErrorKind::kEngineLost, ring.status().message()));
      client.ring = *std::move(ring);
      client.ring->Pop();
      client.ring->SetSleeping(false);
      client.ring->Announce();
      parts_.loop.Watch(client.ring->doorbell());
      return true;
    }
    case Record::KIND_CANCEL:
      if (record.sequence() < client.next_sequence) return false;
      return client.cancelled.try_emplace(record.sequence(), parts_.vault, record).second;
    default:
      return true;
  }
}

void Takeover::RestoreCode(Client& client, const Incoming& made) {
  const std::shared_ptr<channel::Request> request = made.request();
  const bool is_module = request->original().has_load_module();
  Charge charge(client.account, {{is_module ? Resource::kModules : Resource::kPrograms, 1},
                                 {Resource::kCode, made.bytes}});
  if (is_module) {
    auto& module = client.modules[request->id()] =
        std::make_shared<HeldModule>(parts_.vault, client.id, *request, std::move(charge));
    module->dormant = request;
    return;
  }
  auto& graph = client.prepared[request->id()] = std::make_shared<HeldGraph>(
      parts_.vault, client.id, *request, std::move(charge),
      FindModules(request->graph(), client.modules).value_or(HeldModules{}));
  graph->dormant = request;
}

Async<std::vector<std::unique_ptr<Command>>> Takeover::Readmit() {
  absl::flat_hash_map<uint64_t, Incoming*> by_serial;
  for (Incoming& incoming : handover_) {
    if (incoming.message != nullptr && incoming.message->has_request())
      by_serial[incoming.message->request().serial()] = &incoming;
  }
  std::ranges::sort(left_, {}, [](const Left& left) { return left.entry->order; });

  Readmission readmission(parts_.admission, parts_.undefined, fences_);
  std::vector<std::unique_ptr<Command>> commands;
  for (const Left& left : left_) {
    std::shared_ptr<channel::Request> request;
    if (const auto found = by_serial.find(left.entry->request); found != by_serial.end())
      request = std::exchange(*found->second, {}).request();
    commands.push_back(co_await readmission.Readmit(*left.client, *left.entry, request.get()));
    const Command& command = *commands.back();
    if (!command.inherited_failure) parts_.responder.DieIfFatal(command.status);
  }
  // Before any of them is noted as done.
  parts_.vault.Secure();
  co_return commands;
}

void Takeover::ForgetReleased() {
  for (const auto& [client, id] : released_) {
    client->modules.erase(id);
    client->prepared.erase(id);
    client->fences.erase(id);
  }
}

}  // namespace stfd

#include "daemon/channel/ring_server.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <cstring>

#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/ir/limits.h"
#include "posix/futex.h"

namespace stfd {
namespace {

// Reads padded pieces off a record. Past the end it yields zeros, and remembers that.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : left_(bytes) {}

  std::string_view Bytes(size_t count) {
    if (ring::Padded(count) > left_.size()) {
      overran_ = true;
      return {};
    }
    const std::string_view piece = left_.substr(0, count);
    left_.remove_prefix(ring::Padded(count));
    return piece;
  }

  template <typename T>
  T Read() {
    T value{};
    Bytes(sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }

  bool overran() const { return overran_; }

 private:
  std::string_view left_;
  bool overran_ = false;
};

absl::Status DecodeBinding(Cursor& cursor, const ring::BindingRecord& record, Binding& binding) {
  binding.slot = record.slot;
  switch (record.kind) {
    case ring::BindingKind::kView: {
      RETURN_IF_ERROR(CheckLimit("axes", record.count, limits::kRank));
      ViewSpec view{cursor.Read<uint64_t>(),
                    cursor.Read<uint64_t>(),
                    {DataTypeFrom(record.type), static_cast<uint8_t>(record.count)}};
      for (Extents* values : {&view.geometry.shape, &view.geometry.strides}) {
        for (int axis = 0; axis < record.count; ++axis) (*values)[axis] = cursor.Read<int64_t>();
      }
      binding.value = view;
      break;
    }
    case ring::BindingKind::kReal:
      binding.value = Scalar(cursor.Read<double>());
      break;
    case ring::BindingKind::kInteger:
      binding.value = Scalar(cursor.Read<int64_t>());
      break;
    case ring::BindingKind::kUnsigned:
      binding.value = Scalar(cursor.Read<uint64_t>());
      break;
    case ring::BindingKind::kRaw:
      binding.value = Scalar(std::string(cursor.Bytes(record.count)));
      break;
    default:
      if (!cursor.overran())
        return Invalid("there is no kind of binding ", static_cast<int>(record.kind));
  }
  return absl::OkStatus();
}

}  // namespace

void RecordContents::Clear() {
  constexpr size_t kManyItems = 2048;
  if (bindings.capacity() + fences.capacity() > kManyItems) *this = {};
  file = {};
  bindings.clear();
  fences.clear();
  deadline_ns = 0;
}

absl::Status DecodeRecord(const ring::LaunchRecord& header, std::string_view record,
                          RecordContents& contents) {
  if (header.kind != ring::kLaunchRecord || header.header_bytes != sizeof(header)) {
    return Fail(ErrorKind::kUnsupported, "a record of kind ", header.kind, " with a header of ",
                header.header_bytes, " bytes is not known");
  }
  Cursor cursor(record);
  cursor.Bytes(sizeof(header));
  contents.file = cursor.Bytes(header.file_bytes);
  for (uint32_t i = 0; i < header.bindings && !cursor.overran(); ++i) {
    const auto binding = cursor.Read<ring::BindingRecord>();
    const bool signal = binding.kind == ring::BindingKind::kSignal;
    if (signal || binding.kind == ring::BindingKind::kWait) {
      contents.fences.push_back({cursor.Read<uint64_t>(), cursor.Read<uint64_t>(), signal});
    } else if (binding.kind == ring::BindingKind::kDeadline) {
      contents.deadline_ns = cursor.Read<uint64_t>();
    } else {
      RETURN_IF_ERROR(DecodeBinding(cursor, binding, contents.bindings.emplace_back()));
    }
  }
  return cursor.overran() ? Invalid("the record ends before its contents do") : absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<RingServer>> RingServer::Create(
    std::vector<posix::UniqueFd>& for_client) {
  posix::UniqueFd file = posix::CreateSealedMemfd("stfd-ring", sizeof(ring::Memory));
  if (!file) return SystemError("creating the ring");
  posix::UniqueFd doorbell(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!doorbell) return SystemError("creating the ring's doorbell");
  for_client.push_back(std::move(file));
  for_client.push_back(std::move(doorbell));
  ASSIGN_OR_RETURN(std::unique_ptr<RingServer> server, Open(for_client, 0));
  server->mapping_.Populate();
  return server;
}

absl::StatusOr<std::unique_ptr<RingServer>> RingServer::Open(std::span<const posix::UniqueFd> fds,
                                                             uint64_t head) {
  if (fds.size() != 2) return Fail(ErrorKind::kUnavailable, "the ring's descriptors were lost");
  posix::Mapping mapping = posix::Mapping::Shared(fds[0].get(), sizeof(ring::Memory));
  if (!mapping) return SystemError("mapping the ring");
  posix::UniqueFd doorbell = fds[1].Duplicate();
  if (!doorbell) return SystemError("opening the ring's doorbell");
  return std::make_unique<RingServer>(std::move(mapping), std::move(doorbell), head);
}

RingServer::RingServer(posix::Mapping mapping, posix::UniqueFd doorbell, uint64_t head)
    : mapping_(std::move(mapping)),
      doorbell_(std::move(doorbell)),
      memory_(*reinterpret_cast<ring::Memory*>(mapping_.data())),
      head_(head) {}

void RingServer::CopyOut(void* to, size_t bytes) const {
  const size_t at = head_ % ring::kRecordAreaBytes;
  const size_t before_end = std::min(bytes, ring::kRecordAreaBytes - at);
  std::memcpy(to, memory_.records.data() + at, before_end);
  std::memcpy(static_cast<std::byte*>(to) + before_end, memory_.records.data(), bytes - before_end);
}

absl::StatusOr<const ring::LaunchRecord*> RingServer::PeekSlow() {
  if (peeked_) return &header_;
  const uint64_t unread = memory_.control.tail.load() - head_;
  if (unread < sizeof(header_) || unread > ring::kRecordAreaBytes) {
    return Invalid("the ring's tail is ", unread, " bytes past its head");
  }
  // The client's core has these lines. Asked for together, they take the time of one.
  constexpr uint64_t kLineBytes = 64;
  for (uint64_t at = kLineBytes; at < std::min(unread + kLineBytes, 8 * kLineBytes);
       at += kLineBytes) {
    __builtin_prefetch(
        &memory_.records[(head_ + std::min(at, unread - 1)) % ring::kRecordAreaBytes]);
  }
  CopyOut(&header_, sizeof(header_));
  if (header_.bytes < sizeof(header_) ||
      header_.bytes > std::min<uint64_t>(unread, ring::kMaxRecordBytes) ||
      header_.bytes % ring::kRecordAlignment != 0) {
    return Invalid("a record in the ring claims to have ", header_.bytes, " bytes");
  }
  if (header_.completion >= ring::kCompletions) {
    return Invalid("a record in the ring names completion ", header_.completion);
  }
  record_.resize(header_.bytes);
  CopyOut(record_.data(), record_.size());
  std::memcpy(record_.data(), &header_, sizeof(header_));  // The client may have changed it since.
  peeked_ = true;
  return &header_;
}

void RingServer::Complete(uint16_t index, uint64_t sequence, const absl::Status& status,
                          const Report& report,
                          absl::FunctionRef<void(std::atomic<uint32_t>&)> wake) {
  ring::Completion& completion = memory_.completions[index];
  ring::Outcome outcome{.outcome = static_cast<uint8_t>(report.outcome),
                        .reason = static_cast<uint8_t>(report.reason),
                        .nodes = report.nodes,
                        .edges = report.edges,
                        .nodes_patched = report.nodes_patched,
                        .queued_ns = Nanoseconds(report.queued),
                        .building_ns = Nanoseconds(report.building),
                        .running_ns = Nanoseconds(report.running),
                        .transfers = report.transfers,
                        .loops = static_cast<uint32_t>(report.loops.size())};
  completion.transferred_bytes = report.transferred_bytes;
  completion.arena_bytes = report.arena_bytes;
  completion.device_mask = report.device_mask;
  completion.fused_tasks = report.fused_tasks;
  completion.pruned_tasks = report.pruned_tasks;
  if (status.ok()) {
    for (size_t i = 0; i < std::min(outcome.loops, ring::kLoopRecords); ++i) {
      const LoopReport& loop = report.loops[i];
      const ring::LoopRecord record{loop.task, loop.reached_bound, loop.driven, 0, loop.rounds};
      std::memcpy(completion.message.data() + i * sizeof(record), &record, sizeof(record));
    }
  } else {
    const std::string message = ValidUtf8(status.message(), completion.message.size());
    outcome.error = static_cast<uint16_t>(KindOf(status));
    outcome.message_bytes = message.copy(completion.message.data(), message.size());
    if (const auto task = NumberOf(status, Detail::kTask)) outcome.error_task = *task + 1;
    if (const auto limit = NumberOf(status, Detail::kLimit)) {
      completion.limit = *limit;
      completion.limit_size = NumberOf(status, Detail::kLimitSize).value_or(0);
    }
  }
  completion.outcome = outcome;
  completion.sequence.store(sequence, std::memory_order_release);

  ring::Control& control = memory_.control;
  if (!status.ok()) ++control.failures;
  ++control.completions;
  const uint32_t sleepers = control.sleepers;
  if (sleepers == 0) return;
  const uint64_t awaited = control.awaited;
  if (sleepers > 1 || awaited == 0 || awaited == sequence) wake(control.completions);
}

void RingServer::Advise(ring::Waiting waiting, const std::array<int, 2>& cores) {
  // A needless store would take the line from the client's core.
  const auto change = []<typename T>(std::atomic<T>& word, T value) {
    if (word.load(std::memory_order_relaxed) != value) word.store(value, std::memory_order_relaxed);
  };
  change(memory_.control.waiting, waiting);
  for (size_t i = 0; i < cores.size(); ++i)
    change(memory_.control.engine_cores[i], static_cast<uint32_t>(cores[i] + 1));
}

void RingServer::Announce() {
  ring::Control& control = memory_.control;
  ++control.failures;
  ++control.completions;
  if (control.sleepers.load() != 0) posix::FutexWakeAll(control.completions);
}

bool RingServer::StreamReady(uint32_t pair, uint32_t value) const {
  return ring::Reached(memory_.streams[pair].ready.load(std::memory_order_acquire), value);
}

void RingServer::ReleaseStream(uint32_t pair, uint32_t value) {
  std::atomic<uint32_t>& done = memory_.streams[pair].done;
  // A client whose session has ended stores a later value, which must stand.
  if (uint32_t seen = done.load(); !ring::Reached(seen, value))
    done.compare_exchange_strong(seen, value);
}

}  // namespace stfd

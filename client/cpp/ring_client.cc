#include "client/cpp/ring_client.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <string_view>

namespace stfd::detail {
namespace {

// The builtin asks only to read, unless the whole file is compiled for a later CPU.
void PrefetchForWriting(const std::byte* line) {
#ifdef __x86_64__
  asm("prefetchw %0" : : "m"(*line));
#else
  __builtin_prefetch(line, 1);
#endif
}

}  // namespace

RingClient::RingClient(int memory, posix::UniqueFd doorbell)
    : mapping_(posix::Mapping::Shared(memory, sizeof(ring::Memory))),
      doorbell_(std::move(doorbell)) {
  if (!mapping_) throw Error(ErrorCode::kOutOfMemory, "cannot map the launch ring");
  mapping_.Populate();
}

void RingClient::Append(const void* bytes, size_t size) {
  const size_t at = record_.size();
  record_.resize(at + ring::Padded(size));
  std::memcpy(record_.data() + at, bytes, size);
}

void RingClient::Append(uint32_t slot, const AnyView& view) {
  const struct {
    ring::BindingRecord header;
    uint64_t buffer, offset_bytes;
  } fixed = {{slot, ring::BindingKind::kView, static_cast<uint8_t>(view.type()),
              static_cast<uint16_t>(view.rank())},
             view.buffer_id(),
             view.offset_bytes()};
  Append(&fixed, sizeof(fixed));
  Append(view.shape().begin(), view.rank() * sizeof(int64_t));
  Append(view.strides().begin(), view.rank() * sizeof(int64_t));
}

void RingClient::Append(uint32_t slot, const Scalar& scalar) {
  using enum ring::BindingKind;
  constexpr std::array kKinds = {kReal, kInteger, kUnsigned, kRaw};  // As in Scalar::Value.
  ring::BindingRecord header{slot, kKinds[scalar.value().index()]};
  std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (std::is_arithmetic_v<T>) {
          Append(&header, sizeof(header));
          Append(&value, sizeof(value));
        } else {
          // No slot takes that many, so a longer struct is still refused.
          header.count = std::min<size_t>(value.size(), std::numeric_limits<uint16_t>::max());
          Append(&header, sizeof(header));
          Append(value.data(), header.count);
        }
      },
      scalar.value());
}

void RingClient::Append(ring::BindingKind kind, std::span<const FencePoint> points) {
  for (const FencePoint& point : points) {
    const struct {
      ring::BindingRecord header;
      uint64_t fence, value;
    } record = {{.kind = kind}, point.fence, point.value};
    Append(&record, sizeof(record));
  }
}

bool RingClient::Stage(const Launch& launch) {
  if (launch.drawing || launch.loops > ring::kLoopRecords) return false;
  constexpr size_t kMaxFileBytes = 256;
  std::string_view file = launch.call_site.file_name();
  file.remove_prefix(file.size() - std::min(file.size(), kMaxFileBytes));
  file_bytes_ = file.size();
  record_.resize(sizeof(ring::LaunchRecord));
  Append(file.data(), file.size());
  for (const SlotBinding& binding : launch.bindings) {
    std::visit([&](const auto& value) { Append(binding.slot, value); }, *binding.value);
    if (record_.size() > ring::kMaxRecordBytes) return false;
  }
  Append(ring::BindingKind::kWait, launch.waits);
  Append(ring::BindingKind::kSignal, launch.signals);
  if (launch.deadline.count() != 0) {
    const struct {
      ring::BindingRecord header;
      int64_t nanoseconds;
    } record = {{.kind = ring::BindingKind::kDeadline}, launch.deadline.count()};
    Append(&record, sizeof(record));
  }
  return record_.size() <= ring::kMaxRecordBytes;
}

bool RingClient::HasRoom() const {
  const auto fits = [this] {
    return tail_ + record_.size() - known_head_ <= ring::kRecordAreaBytes;
  };
  if (!fits()) known_head_ = memory().control.head.load(std::memory_order_acquire);
  return fits();
}

void RingClient::Publish(const Launch& launch, uint64_t sequence, uint16_t completion) {
  const StreamTicket stream = launch.stream.value_or(StreamTicket());
  const size_t bindings = launch.bindings.size() + launch.waits.size() + launch.signals.size() +
                          (launch.deadline.count() != 0 ? 1 : 0);
  const ring::LaunchRecord header{.bytes = static_cast<uint32_t>(record_.size()),
                                  .kind = ring::kLaunchRecord,
                                  .header_bytes = sizeof(header),
                                  .sequence = sequence,
                                  .prepared = launch.prepared,
                                  .completion = completion,
                                  .cache_policy = static_cast<uint8_t>(launch.policy),
                                  .has_stream = static_cast<uint8_t>(launch.stream.has_value()),
                                  .stream_pair = static_cast<uint16_t>(stream.pair),
                                  .file_bytes = file_bytes_,
                                  .stream_value = stream.value,
                                  .line = launch.call_site.line(),
                                  .bindings = static_cast<uint32_t>(bindings)};
  std::memcpy(record_.data(), &header, sizeof(header));

  std::byte* area = memory().records.data();
  const size_t at = tail_ % ring::kRecordAreaBytes;
  const size_t before_end = std::min(record_.size(), ring::kRecordAreaBytes - at);
  std::memcpy(area + at, record_.data(), before_end);
  std::memcpy(area, record_.data() + before_end, record_.size() - before_end);
  tail_ += record_.size();
  memory().control.tail.store(tail_);
  if (memory().control.engine_sleeping.load() != 0) eventfd_write(doorbell_.get(), 1);

  // While this launch runs, take the next record's lines back from the engine's core.
  constexpr size_t kLineBytes = 64;
  for (size_t line = 1; line <= 6; ++line)
    PrefetchForWriting(area + (tail_ + line * kLineBytes) % ring::kRecordAreaBytes);
}

void RingClient::ReadOutcome(Pending& pending) const {
  using std::chrono::nanoseconds;
  const ring::Completion& completion = memory().completions[*pending.completion];
  const ring::Outcome& outcome = completion.outcome;
  pending.report = {static_cast<CacheOutcome>(outcome.outcome),
                    static_cast<CacheReason>(outcome.reason),
                    outcome.nodes,
                    outcome.edges,
                    outcome.nodes_patched,
                    nanoseconds(outcome.queued_ns),
                    nanoseconds(outcome.building_ns),
                    nanoseconds(outcome.running_ns),
                    outcome.transfers,
                    completion.transferred_bytes,
                    completion.arena_bytes,
                    completion.device_mask,
 {}, completion.fused_tasks, completion.pruned_tasks};
  if (outcome.error == 0) {
    for (uint32_t index = 0; index < std::min(outcome.loops, ring::kLoopRecords); ++index) {
      ring::LoopRecord loop{};
      std::memcpy(&loop, completion.message.data() + index * sizeof(loop), sizeof(loop));
      pending.report.loops.push_back(
          {loop.task, loop.rounds, loop.reached_bound != 0, loop.driven_by_engine != 0});
    }
    return;
  }
  const auto code = static_cast<ErrorCode>(outcome.error);
  Error::Details details;
  if (outcome.error_task != 0) details.task = outcome.error_task - 1;
  if (code == ErrorCode::kLimitExceeded || code == ErrorCode::kQuotaExceeded)
    details.limit = {completion.limit_size, completion.limit};
  pending.error.emplace(
      code,
      std::string(completion.message.data(),
                  std::min<size_t>(outcome.message_bytes, completion.message.size())),
      details);
}

}  // namespace stfd::detail

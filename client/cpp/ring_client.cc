#include "client/cpp/ring_client.h"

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

std::string_view FileOf(const Launch& launch) {
  constexpr size_t kMaxFileBytes = 256;
  const std::string_view file = launch.call_site.file_name();
  return file.substr(file.size() - std::min(file.size(), kMaxFileBytes));
}

// `append` takes each piece, and pads it.
void Encode(uint32_t slot, const AnyView& view, const auto& append) {
  const struct {
    ring::BindingRecord header;
    uint64_t buffer, offset_bytes;
  } fixed = {{slot, ring::BindingKind::kView, static_cast<uint8_t>(view.type()),
              static_cast<uint16_t>(view.rank())},
             view.buffer_id(),
             view.offset_bytes()};
  append(&fixed, sizeof(fixed));
  append(view.shape().begin(), view.rank() * sizeof(int64_t));
  append(view.strides().begin(), view.rank() * sizeof(int64_t));
}

void Encode(uint32_t slot, const Scalar& scalar, const auto& append) {
  using enum ring::BindingKind;
  static constexpr std::array kKinds = {kReal, kInteger, kUnsigned, kRaw};  // As in Scalar::Value.
  ring::BindingRecord header{slot, kKinds[scalar.value().index()]};
  std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (std::is_arithmetic_v<T>) {
          append(&header, sizeof(header));
          append(&value, sizeof(value));
        } else {
          // No slot takes that many, so a longer struct is still refused.
          header.count = std::min<size_t>(value.size(), std::numeric_limits<uint16_t>::max());
          append(&header, sizeof(header));
          append(value.data(), header.count);
        }
      },
      scalar.value());
}

void Encode(ring::BindingKind kind, std::span<const FencePoint> points, const auto& append) {
  for (const FencePoint& point : points) {
    const struct {
      ring::BindingRecord header;
      uint64_t fence, value;
    } record = {{.kind = kind}, point.fence, point.value};
    append(&record, sizeof(record));
  }
}

void EncodeBody(const Launch& launch, const auto& append) {
  const std::string_view file = FileOf(launch);
  append(file.data(), file.size());
  for (const SlotBinding& binding : launch.bindings)
    std::visit([&](const auto& value) { Encode(binding.slot, value, append); }, *binding.value);
  Encode(ring::BindingKind::kWait, launch.waits, append);
  Encode(ring::BindingKind::kSignal, launch.signals, append);
  if (launch.deadline.count() != 0) {
    const struct {
      ring::BindingRecord header;
      int64_t nanoseconds;
    } record = {{.kind = ring::BindingKind::kDeadline}, launch.deadline.count()};
    append(&record, sizeof(record));
  }
}

}  // namespace

RingClient::RingClient(int memory, posix::UniqueFd doorbell)
    : mapping_(posix::Mapping::Shared(memory, sizeof(ring::Memory))),
      doorbell_(std::move(doorbell)) {
  if (!mapping_) throw Error(ErrorCode::kOutOfMemory, "cannot map the launch ring");
  mapping_.Populate();
}

std::optional<uint32_t> RingClient::BytesFor(const Launch& launch) {
  if (launch.drawing || launch.loops > ring::kLoopRecords) return std::nullopt;
  size_t bytes = sizeof(ring::LaunchRecord);
  EncodeBody(launch, [&](const void* /*piece*/, size_t size) { bytes += ring::Padded(size); });
  if (bytes > ring::kMaxRecordBytes) return std::nullopt;
  return bytes;
}

void RingClient::Write(const Launch& launch, uint32_t bytes, Numbering::Reservation place,
                       uint16_t completion) const {
  const StreamTicket stream = launch.ticket.value_or(StreamTicket());
  const size_t bindings = launch.bindings.size() + launch.waits.size() + launch.signals.size() +
                          (launch.deadline.count() != 0 ? 1 : 0);
  const ring::LaunchRecord header{.bytes = bytes,
                                  .kind = ring::kLaunchRecord,
                                  .header_bytes = sizeof(header),
                                  .sequence = place.sequence,
                                  .prepared = launch.prepared,
                                  .completion = completion,
                                  .cache_policy = static_cast<uint8_t>(launch.policy),
                                  .has_stream = static_cast<uint8_t>(launch.ticket.has_value()),
                                  .stream_pair = static_cast<uint16_t>(stream.pair),
                                  .file_bytes = static_cast<uint16_t>(FileOf(launch).size()),
                                  .stream_value = stream.value,
                                  .line = launch.call_site.line(),
                                  .bindings = static_cast<uint32_t>(bindings)};
  std::byte* area = memory().records.data();
  uint32_t offset = place.offset;
  // No word straddles the area's end.
  const auto append = [&](const void* piece, size_t size) {
    for (size_t at = 0; at < size; at += sizeof(uint64_t), offset += sizeof(uint64_t)) {
      uint64_t word = 0;
      const auto* from = static_cast<const std::byte*>(piece) + at;
      if (size - at >= sizeof(word)) {
        std::memcpy(&word, from, sizeof(word));  // One instruction.
      } else {
        std::memcpy(&word, from, size - at);
      }
      std::memcpy(area + offset % ring::kRecordAreaBytes, &word, sizeof(word));
    }
  };
  append(&header, sizeof(header));
  EncodeBody(launch, append);

  // While this launch runs, take the next record's lines back from the engine's core.
  constexpr size_t kLineBytes = 64;
  for (size_t line = 1; line <= 6; ++line)
    PrefetchForWriting(area + (offset + line * kLineBytes) % ring::kRecordAreaBytes);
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
                    {},
                    completion.fused_tasks,
                    completion.pruned_tasks};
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

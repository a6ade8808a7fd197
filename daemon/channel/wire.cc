#include "daemon/channel/wire.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/ir/limits.h"

namespace stfd {
namespace {

template <typename Ours>
constexpr bool Same(Ours ours, int theirs) {
  return static_cast<int>(ours) == theirs;
}
static_assert(Same(ErrorKind::kQuarantined, v1::ErrorCode_MAX));
static_assert(Same(Priority::kHigh, v1::Priority_MAX));
static_assert(Same(DataType::kFloat64, v1::DataType_MAX));
static_assert(Same(Access::kReadWrite, v1::ACCESS_MODE_READ_WRITE));
static_assert(v1::AccessMode_MAX == v1::ACCESS_MODE_REDUCE);
static_assert(Same(Reduction::kXor, v1::Reduction_MAX));
static_assert(Same(Formula::kSame, v1::Operator_MAX));
static_assert(Same(CachePolicy::kPin, v1::CachePolicy_MAX));
static_assert(Same(CacheOutcome::kBypassed, v1::CacheOutcome_MAX));
static_assert(Same(CacheReason::kNotAdmitted, v1::CacheReason_MAX));

absl::StatusOr<ViewSpec> DecodeView(const v1::View& view) {
  RETURN_IF_ERROR(CheckLimit("axes", view.shape_size(), limits::kRank));
  if (!view.strides().empty() && view.strides_size() != view.shape_size()) {
    return Invalid("the view has ", view.shape_size(), " axes but ", view.strides_size(),
                   " strides");
  }
  ViewSpec spec{view.buffer(),
                view.offset_bytes(),
                {DataTypeFrom(view.type()), static_cast<uint8_t>(view.shape_size())}};
  std::ranges::copy(view.shape(), spec.geometry.shape.begin());
  std::ranges::copy(view.strides(), spec.geometry.strides.begin());
  if (view.strides().empty()) spec.geometry.SetContiguousStrides();
  return spec;
}

absl::StatusOr<decltype(Binding::value)> DecodeValue(const v1::Binding& binding) {
  if (binding.has_view()) return DecodeView(binding.view());
  const v1::Scalar& scalar = binding.scalar();
  if (scalar.has_real()) return Scalar(scalar.real());
  if (scalar.has_integer()) return Scalar(scalar.integer());
  if (scalar.has_unsigned_integer()) return Scalar(scalar.unsigned_integer());
  if (scalar.has_raw()) return Scalar(scalar.raw());
  return Invalid("its binding has no value");
}

}  // namespace

v1::Error ToProto(const absl::Status& error) {
  constexpr size_t kMaxMessageBytes = 4 << 10;
  constexpr size_t kMaxLogBytes = 64 << 10;
  v1::Error result;
  result.set_code(static_cast<v1::ErrorCode>(KindOf(error)));
  result.set_message(ValidUtf8(error.message(), kMaxMessageBytes));
  if (const auto task = NumberOf(error, Detail::kTask)) result.set_task(*task);
  if (const auto log = DetailOf(error, Detail::kCompileLog))
    result.set_compile_log(ValidUtf8(*log, kMaxLogBytes));
  if (const auto what = DetailOf(error, Detail::kLimitWhat)) {
    result.mutable_limit()->set_what(*what);
    result.mutable_limit()->set_size(NumberOf(error, Detail::kLimitSize).value_or(0));
    result.mutable_limit()->set_limit(NumberOf(error, Detail::kLimit).value_or(0));
  }
  if (const auto devices = DetailOf(error, Detail::kKnownDevices)) {
    for (const std::string_view uuid : absl::StrSplit(*devices, ' '))
      result.add_known_devices(uuid);
  }
  return result;
}

absl::Status FromProto(const v1::Error& error) {
  absl::Status result = MakeError(static_cast<ErrorKind>(error.code()), error.message());
  const auto add = [&](Detail detail, const absl::AlphaNum& value) {
    result = WithDetail(std::move(result), detail, value.Piece());
  };
  if (error.has_task()) add(Detail::kTask, error.task());
  if (!error.compile_log().empty()) add(Detail::kCompileLog, error.compile_log());
  if (error.has_limit()) {
    add(Detail::kLimitWhat, error.limit().what());
    add(Detail::kLimitSize, error.limit().size());
    add(Detail::kLimit, error.limit().limit());
  }
  if (!error.known_devices().empty())
    add(Detail::kKnownDevices, absl::StrJoin(error.known_devices(), " "));
  return result;
}

v1::LaunchReport ToProto(const Report& report) {
  v1::LaunchReport result;
  result.set_outcome(static_cast<v1::CacheOutcome>(report.outcome));
  result.set_reason(static_cast<v1::CacheReason>(report.reason));
  result.set_nodes(report.nodes);
  result.set_edges(report.edges);
  result.set_nodes_patched(report.nodes_patched);
  result.set_queued_ns(Nanoseconds(report.queued));
  result.set_building_ns(Nanoseconds(report.building));
  result.set_running_ns(Nanoseconds(report.running));
  result.set_transfers(report.transfers);
  result.set_transferred_bytes(report.transferred_bytes);
  result.set_arena_bytes(report.arena_bytes);
  result.set_device_mask(report.device_mask);
  result.set_fused_tasks(report.fused_tasks);
  result.set_pruned_tasks(report.pruned_tasks);
  for (const LoopReport& loop : report.loops) {
    v1::LoopReport& added = *result.add_loops();
    added.set_task(loop.task);
    added.set_rounds(loop.rounds);
    added.set_reached_bound(loop.reached_bound);
    added.set_driven_by_engine(loop.driven);
  }
  return result;
}

v1::CacheCounters ToProto(const Counters& counters) {
  v1::CacheCounters result;
  result.set_hits(counters.Count(CacheOutcome::kHit));
  result.set_updates(counters.Count(CacheOutcome::kUpdated));
  result.set_instantiations(counters.Count(CacheOutcome::kInstantiated));
  result.set_bypasses(counters.Count(CacheOutcome::kBypassed));
  result.set_evictions(counters.evictions);
  result.set_nodes_patched(counters.nodes_patched);
  result.set_queued_ns(Nanoseconds(counters.queued));
  result.set_building_ns(Nanoseconds(counters.building));
  result.set_running_ns(Nanoseconds(counters.running));
  result.set_saved_ns(Nanoseconds(counters.saved));
  for (int reason = 1; reason < kCacheReasons; ++reason) {
    if (counters.reasons[reason] == 0) continue;
    const std::string name =
        absl::AsciiStrToLower(absl::StripPrefix(v1::CacheReason_Name(reason), "CACHE_REASON_"));
    (*result.mutable_reasons())[name] = counters.reasons[reason];
  }
  return result;
}

std::string EntryId(uint64_t hash) { return absl::StrCat(absl::Hex(hash, absl::kZeroPad16)); }

absl::StatusOr<uint64_t> DecodeEntryId(std::string_view id) {
  uint64_t hash = 0;
  if (absl::SimpleHexAtoi(id, &hash) && EntryId(hash) == id) return hash;
  return Invalid("an entry's id has 16 hexadecimal digits in lower case, unlike ", Quoted(id));
}

absl::StatusOr<CachePolicy> DecodePolicy(int number) {
  if (!v1::CachePolicy_IsValid(number)) return Invalid("there is no cache policy ", number);
  return static_cast<CachePolicy>(number);
}

absl::StatusOr<std::vector<Binding>> DecodeBindings(
    const Program& program, const google::protobuf::RepeatedPtrField<v1::Binding>& bindings) {
  if (std::cmp_greater(bindings.size(), program.slots.size())) {
    return Invalid("there are ", bindings.size(), " bindings for ", program.slots.size(), " slots");
  }
  std::vector<Binding> result;
  result.reserve(bindings.size());
  for (const v1::Binding& binding : bindings) {
    uint32_t slot = binding.index();
    if (binding.has_name()) {
      const auto found = program.slot_by_name.find(binding.name());
      if (found == program.slot_by_name.end())
        return Invalid("the graph has no slot called ", Quoted(binding.name()));
      slot = found->second;
    } else if (!binding.has_index()) {
      return Invalid("binding ", result.size(), " names no slot");
    }
    auto value = DecodeValue(binding);
    if (!value.ok()) return InContext(program.DescribeSlot(slot), value.status());
    result.push_back({slot, *std::move(value)});
  }
  return result;
}

absl::Status CheckLabels(const v1::Labels& labels) {
  RETURN_IF_ERROR(CheckLimit("labels", labels.tasks().size(), limits::kTasks));
  size_t longest = labels.graph().size();
  for (const auto& [task, label] : labels.tasks()) longest = std::max(longest, label.size());
  RETURN_IF_ERROR(CheckLimit("sections", labels.sections_size(), limits::kTasks));
  std::vector<uint64_t> ends;  // Of the sections that are open.
  uint32_t last_start = 0;
  for (const v1::Section& section : labels.sections()) {
    longest = std::max(longest, section.name().size());
    if (section.first_task() < std::exchange(last_start, section.first_task())) {
      return Invalid("section ", Quoted(section.name()), " starts before the one listed before it");
    }
    while (!ends.empty() && ends.back() <= section.first_task()) ends.pop_back();
    const uint64_t end = uint64_t{section.first_task()} + section.tasks();
    if (!ends.empty() && end > ends.back()) {
      return Invalid("section ", Quoted(section.name()),
                     " starts inside another and ends after it");
    }
    ends.push_back(end);
    RETURN_IF_ERROR(CheckLimit("sections inside each other", ends.size(), limits::kSectionDepth));
  }
  return CheckLimit("bytes in a label", longest, limits::kNameBytes);
}

absl::Status Labelled(const v1::Labels& labels, const absl::Status& error) {
  std::vector<std::string> context;
  if (!labels.graph().empty()) context.push_back("graph " + Quoted(labels.graph()));
  if (const auto task = NumberOf(error, Detail::kTask)) {
    // The innermost one only, so that the cause still fits into a completion of the ring.
    for (const v1::Section& section : std::views::reverse(labels.sections())) {
      if (*task < section.first_task() || *task - section.first_task() >= section.tasks()) continue;
      context.push_back("section " + Quoted(section.name()));
      break;
    }
    const auto label = labels.tasks().find(*task);
    context.push_back(absl::StrCat(
        "task ", *task, label == labels.tasks().end() ? "" : " " + Quoted(label->second)));
  }
  return context.empty() ? error : InContext(absl::StrJoin(context, ", "), error);
}

absl::Status UnknownId(std::string_view what, uint64_t id, uint32_t epoch) {
  if (const uint64_t made_in = id >> kSerialBits; made_in != 0 && made_in != epoch) {
    return Fail(ErrorKind::kWrongEpoch, "the daemon restarted: ", what, " ", id,
                " is from an earlier run of it");
  }
  return Fail(ErrorKind::kNotFound, "this client has no ", what, " ", id, "; was it released?");
}

}  // namespace stfd

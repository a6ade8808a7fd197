#include "client/cpp/wire.h"

#include "utf8_validity.h"

namespace stfd::detail {
namespace {

static_assert(static_cast<int>(ErrorCode::kQuarantined) == v1::ErrorCode_MAX);
static_assert(static_cast<int>(DataType::kFloat64) == v1::DataType_MAX);
static_assert(static_cast<int>(CachePolicy::kPin) == v1::CachePolicy_MAX);
static_assert(static_cast<int>(CacheOutcome::kBypassed) == v1::CacheOutcome_MAX);
static_assert(static_cast<int>(CacheReason::kNotAdmitted) == v1::CacheReason_MAX);
static_assert(static_cast<int>(Accessibility::kBoth) == v1::Accessibility_MAX);
static_assert(static_cast<int>(Use::Mode::kReduce) == v1::AccessMode_MAX);
static_assert(static_cast<int>(Reduction::kXor) == v1::Reduction_MAX);
static_assert(static_cast<int>(Partition::kCyclic) == v1::Partition_MAX);
static_assert(static_cast<int>(Drawing::kTimed) == v1::Drawing_MAX);
static_assert(static_cast<int>(Activation::kGelu) == v1::Activation_MAX);
static_assert(static_cast<int>(CodeOrigin::kStateFolder) == v1::CodeOrigin_MAX);
static_assert(static_cast<int>(Priority::kHigh) == v1::Priority_MAX);
static_assert(static_cast<int>(FaultKind::kKilled) == v1::FaultKind_MAX);
// The daemon makes this one when it inlines calls. Size has a function for each of the others.
static_assert(v1::OPERATOR_SAME == v1::Operator_MAX);

void Set(const AnyView& view, v1::Binding& binding) {
  v1::View& out = *binding.mutable_view();
  out.set_buffer(view.buffer_id());
  out.set_offset_bytes(view.offset_bytes());
  out.set_type(static_cast<v1::DataType>(view.type()));
  out.mutable_shape()->Add(view.shape().begin(), view.shape().end());
  if (!view.contiguous()) out.mutable_strides()->Add(view.strides().begin(), view.strides().end());
}

void Set(const Scalar& scalar, v1::Binding& binding) {
  v1::Scalar& out = *binding.mutable_scalar();
  if (const auto* real = std::get_if<double>(&scalar.value())) out.set_real(*real);
  if (const auto* integer = std::get_if<int64_t>(&scalar.value())) out.set_integer(*integer);
  if (const auto* natural = std::get_if<uint64_t>(&scalar.value()))
    out.set_unsigned_integer(*natural);
  if (const auto* raw = std::get_if<std::string>(&scalar.value())) out.set_raw(*raw);
}

void Set(const FencePoint& point, v1::FencePoint& out) {
  out.set_fence(point.fence);
  out.set_value(point.value);
}

}  // namespace

Error FromProto(const v1::Error& error) {
  Error::Details details{
      .compile_log = error.compile_log(),
      .known_devices = {error.known_devices().begin(), error.known_devices().end()}};
  if (error.has_task()) details.task = error.task();
  if (error.has_limit()) details.limit = {error.limit().size(), error.limit().limit()};
  return {static_cast<ErrorCode>(error.code()), error.message(), std::move(details)};
}

Report FromProto(const v1::LaunchReport& report) {
  using std::chrono::nanoseconds;
  std::vector<LoopReport> loops;
  loops.reserve(report.loops_size());
  for (const v1::LoopReport& loop : report.loops())
    loops.push_back({loop.task(), loop.rounds(), loop.reached_bound(), loop.driven_by_engine()});
  return {static_cast<CacheOutcome>(report.outcome()),
          static_cast<CacheReason>(report.reason()),
          report.nodes(),
          report.edges(),
          report.nodes_patched(),
          nanoseconds(report.queued_ns()),
          nanoseconds(report.building_ns()),
          nanoseconds(report.running_ns()),
          report.transfers(),
          report.transferred_bytes(),
          report.arena_bytes(),
          report.device_mask(),
          std::move(loops),
          report.fused_tasks(),
          report.pruned_tasks()};
}

Notice FromProto(const v1::Notice& notice) {
  const bool known = v1::FaultKind_IsValid(notice.kind());
  return {known ? static_cast<FaultKind>(notice.kind()) : FaultKind::kUnknown, notice.message()};
}

void AddBindings(std::span<const SlotBinding> bindings,
                 google::protobuf::RepeatedPtrField<v1::Binding>& out) {
  for (const SlotBinding& binding : bindings) {
    v1::Binding& added = *out.Add();
    added.set_index(binding.slot);
    std::visit([&](const auto& value) { Set(value, added); }, *binding.value);
  }
}

void AddFencePoints(std::span<const FencePoint> waits, std::span<const FencePoint> signals,
                    v1::Command& out) {
  for (const FencePoint& point : waits) Set(point, *out.add_waits());
  for (const FencePoint& point : signals) Set(point, *out.add_signals());
}

v1::Command ToProto(const Launch& launch) {
  v1::Command command;
  AddFencePoints(launch.waits, launch.signals, command);
  v1::Launch& out = *command.mutable_launch();
  out.set_prepared(launch.prepared);
  AddBindings(launch.bindings, *out.mutable_bindings());
  out.set_cache_policy(static_cast<v1::CachePolicy>(launch.policy));
  if (const char* file = launch.call_site.file_name(); utf8_range::IsStructurallyValid(file)) {
    out.mutable_call_site()->set_file(file);
  }
  out.mutable_call_site()->set_line(launch.call_site.line());
  out.set_deadline_ns(launch.deadline.count());
  if (launch.drawing) out.set_drawing(static_cast<v1::Drawing>(*launch.drawing));
  return command;
}

std::string_view Utf8(std::string_view text, const char* what) {
  if (!utf8_range::IsStructurallyValid(text))
    ThrowInvalid(std::string(what) + " is not valid UTF-8");
  return text;
}

void ThrowInvalid(const std::string& message) { throw Error(ErrorCode::kInvalidArgument, message); }

}  // namespace stfd::detail

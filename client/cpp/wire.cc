#include "client/cpp/wire.h"

#include "utf8_validity.h"

namespace stfd::detail {
namespace {

static_assert(static_cast<int>(ErrorCode::kFenceBroken) == v1::ErrorCode_MAX);
static_assert(static_cast<int>(DataType::kFloat64) == v1::DataType_MAX);
static_assert(static_cast<int>(CachePolicy::kPin) == v1::CachePolicy_MAX);
static_assert(static_cast<int>(CacheOutcome::kBypassed) == v1::CacheOutcome_MAX);
static_assert(static_cast<int>(CacheReason::kNotAdmitted) == v1::CacheReason_MAX);
static_assert(static_cast<int>(Accessibility::kBoth) == v1::Accessibility_MAX);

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
  return {static_cast<CacheOutcome>(report.outcome()),
          static_cast<CacheReason>(report.reason()),
          report.nodes(),
          report.edges(),
          report.nodes_patched(),
          nanoseconds(report.queued_ns()),
          nanoseconds(report.building_ns()),
          nanoseconds(report.running_ns())};
}

void AddBindings(std::span<const SlotBinding> bindings,
                 google::protobuf::RepeatedPtrField<v1::Binding>& out) {
  for (const SlotBinding& binding : bindings) {
    v1::Binding& added = *out.Add();
    added.set_index(binding.slot);
    std::visit([&](const auto& value) { Set(value, added); }, *binding.value);
  }
}

v1::Launch ToProto(const Launch& launch) {
  v1::Launch out;
  out.set_prepared(launch.prepared);
  AddBindings(launch.bindings, *out.mutable_bindings());
  out.set_cache_policy(static_cast<v1::CachePolicy>(launch.policy));
  if (const char* file = launch.call_site.file_name(); utf8_range::IsStructurallyValid(file)) {
    out.mutable_call_site()->set_file(file);
  }
  out.mutable_call_site()->set_line(launch.call_site.line());
  return out;
}

std::string_view Utf8(std::string_view text, const char* what) {
  if (!utf8_range::IsStructurallyValid(text))
    ThrowInvalid(std::string(what) + " is not valid UTF-8");
  return text;
}

void ThrowInvalid(const std::string& message) { throw Error(ErrorCode::kInvalidArgument, message); }

}  // namespace stfd::detail

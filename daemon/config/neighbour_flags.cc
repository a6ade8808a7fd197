#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "daemon/config/flag_values.h"
#include "daemon/config/flags.h"

namespace stfd {
namespace {

void AddRepeated(CLI::App& app, const std::string& flag, const std::string& shape,
                 const std::function<void(const std::string&)>& take, const std::string& help) {
  const auto take_all = [take](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) take(text);
  };
  app.add_option_function<std::vector<std::string>>(flag, take_all, help + "; may be repeated")
      ->allow_extra_args(false)
      ->type_name(shape);
}

// Splits off a leading user, if there is one.
std::pair<Policy::Who, std::string> ForWhom(const std::string& flag, const std::string& text,
                                            char separator, const char* example) {
  const size_t end = text.find(separator);
  if (end == std::string::npos) return {std::nullopt, text};
  return {OrRefuse(ParseId(text.substr(0, end)), flag, text, example), text.substr(end + 1)};
}

Resource FindResource(const std::string& flag, std::string_view name) {
  std::string names;
  for (size_t index = 0; index < kResources; ++index) {
    const auto resource = static_cast<Resource>(index);
    if (InfoOf(resource).name == name) return resource;
    absl::StrAppend(&names, index > 0 ? ", " : "", InfoOf(resource).name);
  }
  throw CLI::ValidationError(flag, absl::StrCat("there is no quota \"", name, "\"; take ", names));
}

uint64_t ParseAmount(const std::string& flag, Resource resource, const std::string& text) {
  if (text == "none") return kNoQuota;
  switch (InfoOf(resource).unit) {
    case ResourceInfo::Unit::kBytes:
      return OrRefuse(posix::ParseBytes(text), flag, text, "512MiB, 2GB or none");
    case ResourceInfo::Unit::kMilliseconds:
      return (OrRefuse(posix::ParseNanoseconds(text), flag, text, "30s or none") + 999'999) /
             1'000'000;
    case ResourceInfo::Unit::kCount:
      break;
  }
  uint64_t count = 0;
  if (!absl::SimpleAtoi(text, &count)) OrRefuse<uint64_t>({}, flag, text, "100 or none");
  if (count == 0 && resource == Resource::kQueuedCommands)
    throw CLI::ValidationError(flag, "with queued-commands=0 nothing could run");
  return count;
}

void AddQuotaFlag(CLI::App& app, const std::string& flag, Policy::Quotas& quotas,
                  const std::string& help) {
  const auto take = [&quotas, flag](const std::string& text) {
    constexpr const char* kExample = "device-memory=8GiB or 1000:programs=100,code=1GiB";
    const auto [who, list] = ForWhom(flag, text, ':', kExample);
    for (const std::string_view item : absl::StrSplit(list, ',')) {
      const size_t equals = item.find('=');
      if (equals == std::string_view::npos) OrRefuse<int>({}, flag, text, kExample);
      const Resource resource =
          FindResource(flag, absl::StripAsciiWhitespace(item.substr(0, equals)));
      quotas[who][resource] = ParseAmount(
          flag, resource, std::string(absl::StripAsciiWhitespace(item.substr(equals + 1))));
    }
  };
  AddRepeated(app, flag, "[UID:]NAME=VALUE,...", take, help);
}

void TakeWeight(const std::string& text, Policy& policy) {
  constexpr const char* kExample = "1000=3, with a weight from 1 to 1000";
  const auto [who, number] = ForWhom("--weight", text, '=', kExample);
  uint32_t weight = 0;
  const bool valid = absl::SimpleAtoi(number, &weight) && weight >= 1 && weight <= limits::kWeight;
  policy.weights[OrRefuse(valid ? who : std::nullopt, "--weight", text, kExample)] = weight;
}

void TakeMaxPriority(const std::string& text, Policy& policy) {
  constexpr const char* kExample = "low, normal, high or 1000=high";
  static const std::map<std::string, Priority> kPriorities = {
      {"low", Priority::kLow}, {"normal", Priority::kNormal}, {"high", Priority::kHigh}};
  const auto [who, name] = ForWhom("--max-priority", text, '=', kExample);
  if (!kPriorities.contains(name)) OrRefuse<int>({}, "--max-priority", text, kExample);
  policy.max_priorities[who] = kPriorities.at(name);
}

}  // namespace

void AddNeighbourFlags(CLI::App& app, Options& options) {
  Policy& policy = options.policy;
  AddDuration(app, "--run-deadline", options.run_deadline,
              "How long a launch may run if it names no deadline (default 60s)", Zero::kRefused);
  AddDuration(app, "--max-run-deadline", options.max_run_deadline,
              "The longest deadline of any launch (default 24h)", Zero::kRefused);
  AddDuration(app, "--engine-hang-time", options.engine_hang_time,
              "When an engine that does not answer is replaced (default 60s)", Zero::kRefused);
  AddDuration(app, "--quarantine-time", options.quarantine_time,
              "How long a program that keeps ending engines is first refused; 0 refuses none "
              "(default 10s)");
  AddSize(app, "--headroom", options.headroom_bytes,
          "What stays free on each device for a new engine, up to 1/16 of it (default 1GiB)");
  app.add_option("--reserved-sms", options.selection.reserved_sms,
                 "At least this many SMs of each GPU run only work of high priority (default 0)");
  AddRepeated(
      app, "--max-priority", "[UID=]CLASS",
      [&policy](const std::string& text) { TakeMaxPriority(text, policy); },
      "low, normal or high (default: high for the daemon's user, normal for others)");
  AddRepeated(
      app, "--weight", "UID=WEIGHT",
      [&policy](const std::string& text) { TakeWeight(text, policy); },
      "A user's share of a busy device (default 1)");
  AddQuotaFlag(app, "--quota", policy.of_users,
               "The most that a user may hold; `stfctl quotas` lists the names");
  AddQuotaFlag(app, "--client-quota", policy.of_clients, "The same, for each of its clients");
}

}  // namespace stfd

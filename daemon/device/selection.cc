#include "daemon/device/selection.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "daemon/base/errors.h"
#include "daemon/base/text.h"

namespace stfd {
namespace {

absl::StatusOr<uint32_t> Find(const std::string& name, std::span<const DeviceInfo> available) {
  for (uint32_t index = 0; index < available.size(); ++index) {
    if (name == absl::StrCat(index) || absl::EqualsIgnoreCase(name, available[index].uuid)) {
      return index;
    }
  }
  return Fail(ErrorKind::kNotFound, "there is no device ", Quoted(name), "; give an index below ",
              available.size(), " or a UUID such as ", available.front().uuid);
}

}  // namespace

absl::StatusOr<std::vector<Choice>> ChooseDevices(std::span<const std::string> names,
                                                  std::span<const DeviceInfo> available) {
  RETURN_IF_ERROR(CheckLimit("devices", names.size(), kMaxDevices));
  std::vector<Choice> choices;
  if (names.empty()) {
    for (uint32_t index = 0; index < available.size() && choices.size() < kMaxDevices; ++index) {
      if (available[index].compute_capability == available.front().compute_capability) {
        choices.push_back({.index = index, .info = available[index]});
      }
    }
  }
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(const uint32_t index, Find(name, available));
    DeviceInfo info = available[index];
    // Task source is compiled once, for all devices.
    if (!choices.empty() && info.compute_capability != choices.front().info.compute_capability) {
      return Fail(ErrorKind::kUnsupported, "all devices must have one compute capability, but ",
                  names.front(), " is sm_", choices.front().info.compute_capability, " and ", name,
                  " is sm_", info.compute_capability);
    }
    const auto earlier = std::ranges::count(choices, index, &Choice::index);
    if (earlier > 0) absl::StrAppend(&info.uuid, "#", earlier + 1);
    choices.push_back({index, earlier > 0, std::move(info)});
  }
  return choices;
}

std::vector<DeviceInfo> InfosOf(std::span<const Choice> choices) {
  std::vector<DeviceInfo> infos;
  infos.reserve(choices.size());
  for (const Choice& choice : choices) infos.push_back(choice.info);
  return infos;
}

}  // namespace stfd

#include "daemon/engine/device_names.h"

#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "daemon/base/errors.h"
#include "daemon/base/text.h"

namespace stfd {

absl::StatusOr<Place> FindDevice(const Machine& machine, std::string_view uuid) {
  std::vector<std::string_view> known;
  for (const Device* device : machine.devices()) {
    if (absl::EqualsIgnoreCase(uuid, device->info().uuid)) return known.size();
    known.push_back(device->info().uuid);
  }
  return WithDetail(Fail(ErrorKind::kNotFound, "this daemon has no device ", Quoted(uuid),
                         "; it has ", absl::StrJoin(known, ", ")),
                    Detail::kKnownDevices, absl::StrJoin(known, " "));
}

}  // namespace stfd

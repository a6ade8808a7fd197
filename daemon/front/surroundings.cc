#include "daemon/front/surroundings.h"

#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>

#include "daemon/base/errors.h"
#include "daemon/front/engine_process.h"
#include "spdlog/spdlog.h"

namespace stfd {

absl::StatusOr<Hardware> FindHardware(const Options& options) {
  absl::Status why_not;
  for (const std::string& backend : options.backends) {
    if (!why_not.ok()) spdlog::warn("{}; using the {} back end", why_not.message(), backend);
    const absl::StatusOr<std::vector<v1::Device>> devices = Probe(backend, options.selection);
    if (devices.ok()) return Hardware{backend, *devices, std::string(why_not.message())};
    // It has devices, but not those that were asked for. Another back end would hide the mistake.
    const ErrorKind kind = KindOf(devices.status());
    if (kind == ErrorKind::kNotFound || kind == ErrorKind::kUnsupported ||
        kind == ErrorKind::kLimitExceeded) {
      return InContext(
          absl::StrCat("--devices", options.selection.reserved_sms > 0 ? " and --reserved-sms" : "",
                       " on the ", backend, " back end"),
          devices.status());
    }
    why_not = InContext(absl::StrCat("the ", backend, " back end has no device"), devices.status());
  }
  return why_not;
}

absl::StatusOr<std::filesystem::path> OpenStateFolder(const std::string& state_dir) {
  if (state_dir.empty()) return std::filesystem::path();
  const std::filesystem::path folder = state_dir;
  std::error_code error;
  if (std::filesystem::create_directories(folder, error))
    std::filesystem::permissions(folder, std::filesystem::perms::owner_all, error);
  if (error && error.value() != EROFS && error.value() != ENOSPC && error.value() != EDQUOT)
    return Invalid("cannot use the state folder ", state_dir, ": ", error.message());
  if (access(folder.c_str(), W_OK) != 0)
    spdlog::warn("cannot write to the state folder {}; new compiled code is not kept", state_dir);
  return std::filesystem::absolute(folder, error);
}

void AllowManyDescriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace stfd

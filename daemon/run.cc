#include "daemon/run.h"

#include <sys/prctl.h>

#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "daemon/base/log.h"
#include "daemon/base/subprocess.h"
#include "daemon/channel/channel.h"
#include "daemon/compile/compiler_process.h"
#include "daemon/config/configuration.h"
#include "daemon/engine/engine.h"
#include "daemon/front/child_arguments.h"
#include "daemon/front/front.h"
#include "spdlog/spdlog.h"

namespace stfd {
namespace {

// Other processes, even of the daemon's user, can then not trace this one, read its memory or open
// its descriptors, and it leaves no core file. It does not last across exec.
void ForbidTracing() { prctl(PR_SET_DUMPABLE, 0); }

// Empty if the arguments are not those of a child.
std::optional<int> RunChild(const std::vector<std::string>& words, const Backend& cuda,
                            const Backend& host) {
  const std::optional<ChildArguments> on_device = ChildArguments::From(words);
  if (!on_device && (words.size() != 3 || words[1] != kCompilerRole)) return std::nullopt;
  DieWithParent();
  ContinueLog();
  prctl(PR_SET_NAME, ("stfd-" + words[1]).c_str());
  if (!on_device) RunCompilerProcess(words[2]);
  ForbidTracing();
  return (on_device->role == "engine" ? RunEngine : RunProbe)(
      on_device->backend == cuda.name ? cuda : host, on_device->selection,
      posix::UniqueFd(Channel::kEngineFd));
}

}  // namespace

int RunDaemon(int argc, char** argv, const Backend& cuda, const Backend& host) {
  if (const std::optional<int> status = RunChild({argv, argv + argc}, cuda, host)) return *status;

  ForbidTracing();
  const std::variant<Configuration, int> read = Configuration::From(argc, argv);
  if (const int* status = std::get_if<int>(&read)) return *status;
  const auto& configuration = std::get<Configuration>(read);
  StartLog(configuration.options().log_format);
  spdlog::set_level(spdlog::level::from_str(configuration.options().log_level));
  const absl::Status status =
      RunFront(configuration.options(), [&] { return configuration.Reload(); });
  if (!status.ok()) spdlog::error("{}", status.message());
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace stfd

// One program plays all parts: the front, and the engine, probe and compiler that the front starts.
#include <sys/prctl.h>

#include <cstdlib>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/numbers.h"
#include "daemon/base/subprocess.h"
#include "daemon/base/version.h"
#include "daemon/channel/channel.h"
#include "daemon/compile/compiler_process.h"
#include "daemon/device/cuda/backend.h"
#include "daemon/device/host/backend.h"
#include "daemon/engine/engine.h"
#include "daemon/front/front.h"
#include "spdlog/sinks/stdout_sinks.h"
#include "spdlog/spdlog.h"

namespace stfd {
namespace {

constexpr int kUsageError = 2;

// Empty if the arguments are not those of a child.
std::optional<int> RunChild(const std::vector<std::string>& words) {
  const bool on_device = words.size() == 3 && (words[1] == "engine" || words[1] == "probe");
  CompilerJob job;
  const bool compiles = words.size() == 5 && words[1] == "compiler" &&
                        absl::SimpleAtoi(words[3], &job.compute_capability);
  if (!on_device && !compiles) return std::nullopt;
  DieWithParent();
  prctl(PR_SET_NAME, ("stfd-" + words[1]).c_str());
  if (compiles) {
    job.folder = words[2];
    job.host_compiler = words[4];
    return RunCompilerProcess(job);
  }
  const Backend& backend = words[2] == CudaBackend().name ? CudaBackend() : HostBackend();
  return (words[1] == "engine" ? RunEngine : RunProbe)(backend,
                                                       posix::UniqueFd(Channel::kEngineFd));
}

void AddDuration(CLI::App& app, const std::string& name, Duration& value, const std::string& help) {
  const std::map<std::string, double> seconds = {
      {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"min", 60}, {"h", 3600}};
  constexpr double kCentury = 3e9;
  app.add_option_function<double>(
         name,
         [&value](double given) {
           value = std::chrono::duration_cast<Duration>(std::chrono::duration<double>(given));
         },
         help)
      ->transform(CLI::AsNumberWithUnit(seconds).description(""))
      ->check(CLI::Range(0.0, kCentury).description(""))
      ->type_name("TIME");
}

void AddFlags(CLI::App& app, Options& options) {
  app.set_version_flag("--version", std::string("stfd ") + kDaemonVersion);
  app.add_option("--socket", options.socket, "Where clients connect")
      ->envname("STFD_SOCKET")
      ->capture_default_str();
  app.add_option_function<std::string>(
         "--socket-mode",
         [&options](const std::string& octal) {
           if (octal.empty() || octal.size() > 4 ||
               octal.find_first_not_of("01234567") != std::string::npos) {
             throw CLI::ValidationError("--socket-mode", "give octal digits, such as 0660");
           }
           options.socket_mode = std::stoul(octal, nullptr, 8);
         },
         "Who may connect, as for chmod (default 0660)")
      ->type_name("MODE");
  options.backends = {"cuda", "host"};
  app.add_option_function<std::string>(
         "--backend",
         [&options](const std::string& name) {
           if (name != "auto") options.backends = {name};
         },
         "auto, the default, takes the GPU if there is one")
      ->check(CLI::IsMember({"auto", "cuda", "host"}));
  app.add_option("--cache-size", options.cache_bytes,
                 "Budget of the graph cache; 0 turns it off (default 512MiB)")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("SIZE");
  static const std::map<std::string, CachePolicy> kPolicies = {{"auto", CachePolicy::kAuto},
                                                               {"always", CachePolicy::kAlways},
                                                               {"never", CachePolicy::kNever},
                                                               {"pin", CachePolicy::kPin}};
  app.add_option_function<std::string>(
         "--cache-policy",
         [&options](const std::string& name) { options.cache_policy = kPolicies.at(name); },
         "For launches that name none (default auto)")
      ->check(CLI::IsMember(kPolicies));
  app.add_option("--state-dir", options.state_dir,
                 "The daemon's own folder, where compilers work (default: the temporary folder)");
  AddDuration(app, "--poll-time", options.poll_time,
              "How long an engine polls for more work before it sleeps (default 2ms)");
  AddDuration(app, "--engine-idle-time", options.engine_idle_time,
              "When an engine with no client and no pinned entry stops (default 1h)");
  app.add_option("--host-compiler", options.host_compiler,
                 "Compiles task source for the host back end")
      ->envname("CXX")
      ->capture_default_str();
  app.add_option(
         "--allow-host-code", options.host_code_users,
         "Other users who may run source text on the host back end, with the daemon's rights")
      ->type_name("UID")
      ->delimiter(',');
  app.add_option_function<std::string>(
         "--log-level",
         [](const std::string& name) { spdlog::set_level(spdlog::level::from_str(name)); },
         "The least that is logged (default info)")
      ->check(CLI::IsMember({"debug", "info", "warning", "error"}));
}

int Main(int argc, char** argv) {
  if (const std::optional<int> status = RunChild({argv, argv + argc})) return *status;

  spdlog::set_default_logger(spdlog::stderr_logger_mt("stfd"));
  spdlog::set_pattern("%Y-%m-%d %T.%e %l: %v");
  Options options;
  CLI::App app("Runs the task graphs of many processes on this node's GPU.", "stfd");
  AddFlags(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kUsageError;
  }
  const absl::Status status = RunFront(options);
  if (!status.ok()) spdlog::error("{}", status.message());
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace stfd

int main(int argc, char** argv) { return stfd::Main(argc, argv); }

#include "daemon/config/configuration.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <iostream>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "daemon/base/errors.h"
#include "daemon/config/config_file.h"
#include "daemon/config/flags.h"
#include "posix/command_tree.h"
#include "posix/version.h"

namespace stfd {
namespace {

constexpr const char* kInstalledConfig = "/etc/stfd/stfd.toml";

constexpr std::array kReloadable = {
    "cache-policy",     "cache-size", "client-quota", "device-quota", "drain-time",
    "engine-idle-time", "headroom",   "log-level",    "max-priority", "max-run-deadline",
    "operator-group",   "poll-time",  "quota",        "run-deadline", "weight"};

// The flags, which set the options.
struct Reader {
  Reader() {
    app.get_help_ptr()->configurable(false);
    AddFlags(app, options);
  }

  Options options;
  CLI::App app{"Runs the task graphs of many processes on this node's GPUs.", "stfd"};
};

absl::StatusOr<Options> Interpret(const Settings& settings) {
  Reader reader;
  std::vector<std::string> mistakes;
  for (const auto& [name, setting] : settings) {
    if (setting.values.empty()) continue;
    try {
      reader.app.get_option("--" + name)->add_result(setting.values)->run_callback();
    } catch (const CLI::Error& error) {
      mistakes.push_back(
          absl::StrCat(setting.source, ": ", absl::StripPrefix(error.what(), "--" + name + ": ")));
    }
  }
  if (!mistakes.empty()) return Invalid(absl::StrJoin(mistakes, "\n"));
  return reader.options;
}

std::vector<std::string> ValuesIn(const Settings& settings, const std::string& name) {
  return settings.contains(name) ? settings.at(name).values : std::vector<std::string>();
}

}  // namespace

std::variant<Configuration, int> Configuration::From(int argc, char** argv) {
  Configuration result;
  Reader reader;
  CLI::App& app = reader.app;
  std::string checked;
  app.set_version_flag("--version", std::string("stfd ") + kDaemonVersion);
  CLI::Option* config =
      app.add_option("--config", result.file_,
                     "A TOML file whose keys are these flags. A flag goes before its key. SIGHUP "
                     "reads it again")
          ->type_name("FILE");
  const CLI::Option* check =
      app.add_option("--check-config", checked,
                     absl::StrCat("Check the flags and the file, and exit (default: that of "
                                  "--config, or else ",
                                  kInstalledConfig, " if there is one)"))
          ->expected(0, 1)
          ->type_name("[FILE]");
  posix::AddCommandTreeFlag(app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kUsageError;
  }
  for (const CLI::Option* flag : app.get_options()) {
    if (flag->count() > 0 && flag != config && flag != check)
      result.flags_[flag->get_single_name()] = {flag->results(), flag->get_name()};
  }
  std::error_code ignored;
  if (!checked.empty()) result.file_ = checked;
  if (check->count() > 0 && result.file_.empty() &&
      std::filesystem::exists(kInstalledConfig, ignored)) {
    result.file_ = kInstalledConfig;
  }
  if (const absl::Status loaded = result.Load(); !loaded.ok()) {
    std::cerr << loaded.message() << '\n';
    return kUsageError;
  }
  if (check->count() == 0) return result;
  std::cout << (result.file_.empty() ? "the flags are" : result.file_ + " is") << " valid\n";
  return EXIT_SUCCESS;
}

absl::StatusOr<Settings> Configuration::Read() const {
  if (file_.empty()) return flags_;
  ASSIGN_OR_RETURN(Settings settings, ReadConfigFile(file_, Reader().app));
  // Also what a flag hides, which would otherwise fail only on the day that flag goes.
  RETURN_IF_ERROR(Interpret(settings).status());
  for (const auto& [name, setting] : flags_) settings[name] = setting;
  return settings;
}

absl::Status Configuration::Load() {
  ASSIGN_OR_RETURN(at_start_, Read());
  ASSIGN_OR_RETURN(options_, Interpret(at_start_));
  return absl::OkStatus();
}

absl::StatusOr<Reloaded> Configuration::Reload() const {
  ASSIGN_OR_RETURN(const Settings read, Read());
  std::set<std::string> names;
  for (const Settings* settings : {&at_start_, &read}) {
    for (const auto& [name, setting] : *settings) names.insert(name);
  }
  Reloaded result;
  Settings in_force = at_start_;
  for (const std::string& name : names) {
    if (ValuesIn(read, name) == ValuesIn(at_start_, name)) continue;
    if (std::ranges::find(kReloadable, name) == kReloadable.end()) {
      result.restart_settings.emplace_back(absl::StripPrefix(name, "no-"));
    } else {
      in_force[name] = read.contains(name) ? read.at(name) : Setting();
    }
  }
  ASSIGN_OR_RETURN(result.options, Interpret(in_force));
  return result;
}

}  // namespace stfd

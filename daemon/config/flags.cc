#include "daemon/config/flags.h"

#include <arpa/inet.h>
#include <grp.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "daemon/config/flag_values.h"

namespace stfd {
namespace {

gid_t FindGroup(const std::string& text) {
  if (const std::optional<id_t> number = ParseId(text)) return *number;
  if (const group* named = getgrnam(text.c_str())) return named->gr_gid;
  throw CLI::ValidationError("--operator-group", "there is no group \"" + text + "\"");
}

std::vector<std::vector<uid_t>> ParseTrustDomains(const std::vector<std::string>& lists) {
  constexpr const char* kFlag = "--trust-domain";
  std::vector<std::vector<uid_t>> domains;
  std::set<uid_t> seen;
  for (const std::string& list : lists) {
    std::vector<uid_t>& users = domains.emplace_back();
    for (const std::string_view word : absl::StrSplit(list, ',')) {
      users.push_back(OrRefuse(ParseId(word), kFlag, list, "1000,1001"));
      if (!seen.insert(users.back()).second)
        throw CLI::ValidationError(kFlag,
                                   "user " + std::to_string(users.back()) + " is named twice");
    }
    std::ranges::sort(users);
  }
  return domains;
}

std::vector<std::string> ParseDevices(const std::string& list) {
  std::vector<std::string> names = absl::StrSplit(list, ',');
  for (std::string& name : names) {
    absl::StripAsciiWhitespace(&name);
    if (name.empty() || name.starts_with('-')) {
      throw CLI::ValidationError("--devices", "cannot read \"" + list + "\"; write it like 0,1");
    }
  }
  return names;
}

std::string AbsolutePath(const std::string& path) {
  std::error_code error;
  std::string absolute = std::filesystem::absolute(path, error);
  if (error) throw CLI::ValidationError("cannot read the path \"" + path + "\"");
  return absolute;
}

// The server takes numbers only, and has a syntax of its own for much else.
std::string MetricsAddress(const std::string& text) {
  if (text.empty()) return text;
  const size_t colon = text.rfind(':');
  std::string host = text.substr(0, colon);
  if (host.empty()) host = "0.0.0.0";
  if (host == "localhost") host = "127.0.0.1";
  const bool is_v6 = host.starts_with('[') && host.ends_with(']');
  const std::string bare = is_v6 ? host.substr(1, host.size() - 2) : host;
  in6_addr parsed{};
  uint32_t port = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(text.substr(colon + 1), &port) || port == 0 ||
      port > UINT16_MAX || inet_pton(is_v6 ? AF_INET6 : AF_INET, bare.c_str(), &parsed) != 1) {
    throw CLI::ValidationError("cannot read \"" + text + "\"; write it like 127.0.0.1:9464");
  }
  return host + ":" + std::to_string(port);
}

void AddOptimizationFlags(CLI::App& app, Optimizations& optimizations) {
  const auto add_switch = [&](const char* flag, bool& allowed, const char* help) {
    app.add_flag_callback(flag, [&allowed] { allowed = false; }, help);
  };
  add_switch("--no-fusion", optimizations.fusion, "Do not merge neighbouring maps into one kernel");
  add_switch("--no-batching", optimizations.batching,
             "Do not launch small independent maps of one kind together");
  add_switch("--no-pruning", optimizations.pruning, "Also run tasks whose results nothing reads");
  add_switch("--no-edge-reduction", optimizations.edge_reduction,
             "Keep the edges that others imply");
  add_switch("--no-early-launch", optimizations.early_launch,
             "Start no kernel before the one before it has ended");
  add_switch("--no-overlapped-patching", optimizations.overlapped_patching,
             "Patch all of a graph before any of it runs");
  add_switch("--no-launch-thread", optimizations.launch_thread,
             "Use no second core for launches, however many come");
  app.add_option(
         "--fuse-after", optimizations.fuse_after,
         "A graph's launches before it is fused, batched and pruned in the background; with "
         "0 the first one waits for that")
      ->check(CLI::Range(0, 1'000'000'000).description(""))
      ->capture_default_str();
}

void TakeFromEnvironment(const char* variable, std::string& value) {
  if (const char* given = std::getenv(variable); given != nullptr && *given != '\0') value = given;
}

}  // namespace

void AddFlags(CLI::App& app, Options& options) {
  TakeFromEnvironment("STFD_SOCKET", options.socket);
  TakeFromEnvironment("CXX", options.host_compiler);
  app.add_option("--socket", options.socket,
                 "Where clients connect, unless systemd passes a socket (default: $STFD_SOCKET, "
                 "else /run/stfd/stfd.sock)")
      ->type_name("PATH");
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
         "auto, the default, takes GPUs if there are any")
      ->check(CLI::IsMember({"auto", "cuda", "host"}));
  app.add_option_function<std::string>(
         "--devices",
         [&options](const std::string& list) { options.selection.devices = ParseDevices(list); },
         "Indices or UUIDs, such as 0,1; one named twice is opened as two devices (default: all "
         "GPUs, or one device on the host back end)")
      ->type_name("LIST");
  app.add_flag_callback(
      "--no-peer-copies", [&options] { options.selection.peer_copies = false; },
      "Copy between devices through the host");
  AddSize(app, "--device-quota", options.device_quota_bytes,
          "The most that one launch's temporaries and copies may take on each device (default, "
          "or 0: half of its memory)");
  AddSize(app, "--cache-size", options.cache_bytes,
          "Budget of each device's graph cache; 0 turns it off (default 512MiB)");
  static const std::map<std::string, CachePolicy> kPolicies = {{"auto", CachePolicy::kAuto},
                                                               {"always", CachePolicy::kAlways},
                                                               {"never", CachePolicy::kNever},
                                                               {"pin", CachePolicy::kPin}};
  app.add_option_function<std::string>(
         "--cache-policy",
         [&options](const std::string& name) { options.cache_policy = kPolicies.at(name); },
         "For launches that name none (default auto)")
      ->check(CLI::IsMember(kPolicies));
  app.add_option(
         "--state-dir", options.state_dir,
         "The daemon's own folder, where compilers work, and where compiled code, hot "
         "programs and pins outlive it (default: the temporary folder, and nothing is kept)")
      ->type_name("DIR");
  AddSize(app, "--module-cache-size", options.module_cache_bytes,
          "Each trust domain's budget for compiled code in the state folder; 0 keeps none (default "
          "256MiB)");
  app.add_option(
         "--include-dir", options.include_dir,
         "The headers that ship with the daemon (default: share/stfd/include beside its folder)")
      ->transform(AbsolutePath)
      ->check(CLI::ExistingDirectory.description(""))
      ->type_name("DIR");
  app.add_flag_callback(
      "--no-toolkit-headers", [&options] { options.toolkit_headers = false; },
      "Do not offer the CUDA Toolkit's include folder to source");
  app.add_option("--library-dir", options.library_folders,
                 "Look for cuBLAS, cuSOLVER and OpenBLAS only there; may be repeated")
      ->transform(AbsolutePath)
      ->allow_extra_args(false)
      ->type_name("DIR");
  AddDuration(app, "--poll-time", options.poll_time,
              "How long an engine polls for more work before it sleeps (default 2ms)");
  AddDuration(app, "--engine-idle-time", options.engine_idle_time,
              "When an engine with no client, pinned entry or kept buffer stops (default 1h)");
  AddDuration(app, "--hello-time", options.hello_time,
              "When a connection without a session or a call is closed (default 30s)");
  app.add_option("--rate-limit", options.rate_limit,
                 "Each user's new sessions in a second, and as many admin calls")
      ->check(CLI::Range(1, 1'000'000).description(""))
      ->capture_default_str();
  app.add_option("--host-compiler", options.host_compiler,
                 "Compiles task source that runs on the host (default: $CXX, else c++)")
      ->type_name("PATH");
  app.add_option("--host-compiler-reads", options.host_compiler_reads,
                 "A file or folder that it may read beside its toolchain; may be repeated")
      ->transform(AbsolutePath)
      ->check(CLI::ExistingPath.description(""))
      ->allow_extra_args(false)
      ->type_name("PATH");
  static const std::map<std::string, SandboxKind> kSandboxes = {
      {"auto", SandboxKind::kAuto},
      {"landlock", SandboxKind::kLandlock},
      {"seccomp", SandboxKind::kSeccomp}};
  app.add_option_function<std::string>(
         "--compiler-sandbox",
         [&options](const std::string& name) { options.compiler_sandbox = kSandboxes.at(name); },
         "What keeps compilers from other files (default auto: Landlock if the kernel has it)")
      ->check(CLI::IsMember(kSandboxes));
  app.add_option_function<std::vector<std::string>>(
         "--allow-host-code",
         [&options](const std::vector<std::string>& users) {
           for (const std::string& user : users)
             options.host_code_users.push_back(
                 OrRefuse(ParseId(user), "--allow-host-code", user, "1000,1001"));
         },
         "Other users who may run source text on the host, with the daemon's rights")
      ->type_name("UID")
      ->delimiter(',');
  app.add_option_function<std::string>(
         "--operator-group",
         [&options](const std::string& text) { options.operator_group = FindGroup(text); },
         "A name or number. Like root and the daemon's user, its members see all users, and may "
         "change the cache and drain")
      ->type_name("GROUP");
  app.add_option_function<std::vector<std::string>>(
         "--trust-domain",
         [&options](const std::vector<std::string>& lists) {
           options.trust_domains = ParseTrustDomains(lists);
         },
         "Users who share one engine, and so can reach each other's memory; may be repeated "
         "(default: each user is alone)")
      ->allow_extra_args(false)
      ->type_name("UID,UID,...");
  AddOptimizationFlags(app, options.optimizations);
  AddNeighbourFlags(app, options);
  AddDuration(app, "--drain-time", options.drain_time,
              "How long after SIGTERM clients that are busy may go on (default 30s)");
  app.add_option("--metrics-address", options.metrics_address,
                 "Serve Prometheus metrics there, such as 127.0.0.1:9464 (default: nowhere)")
      ->transform(MetricsAddress)
      ->type_name("ADDRESS:PORT");
  app.add_option("--log-level", options.log_level, "The least that is logged (default info)")
      ->check(CLI::IsMember({"debug", "info", "warning", "error"}));
  app.add_option_function<std::string>(
         "--log-format",
         [&options](const std::string& name) {
           options.log_format = name == "json" ? LogFormat::kJson : LogFormat::kText;
         },
         "Of the lines on standard error (default text)")
      ->check(CLI::IsMember({"text", "json"}));
}

}  // namespace stfd

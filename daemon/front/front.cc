#include "daemon/front/front.h"

#include <sys/signalfd.h>

#include <csignal>
#include <cstdlib>
#include <optional>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "daemon/base/errors.h"
#include "daemon/base/heap_trimmer.h"
#include "daemon/base/text.h"
#include "daemon/front/hub.h"
#include "daemon/front/listener.h"
#include "daemon/front/metrics.h"
#include "daemon/front/service_manager.h"
#include "daemon/front/surroundings.h"
#include "daemon/front/user_server.h"
#include "posix/version.h"
#include "spdlog/spdlog.h"

namespace stfd {
namespace {

posix::UniqueFd CatchSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);  // If our parent ignores it, children could not be waited for.
  return posix::UniqueFd(signalfd(-1, &signals, SFD_CLOEXEC));
}

// The front's first thread. It accepts connections, takes signals and answers to systemd.
class MainLoop {
 public:
  MainLoop(Hub& hub, UserServers& servers, const ServiceManager& manager, Reload reload)
      : hub_(hub), servers_(servers), manager_(manager), reload_(reload) {}

  void Run(Listener& listener, int signals) {
    const auto serve = [this](uid_t uid, posix::UniqueFd connection) {
      servers_.Accept(uid, std::move(connection));
    };
    while (!MayStop()) {
      if (listener.Step(signals, Timeout(), hub_.tickets(), serve)) {
        signalfd_siginfo signal{};
        if (read(signals, &signal, sizeof(signal)) != sizeof(signal)) continue;
        if (signal.ssi_signo == SIGHUP) {
          ReadConfigAgain();
        } else if (signal.ssi_signo == SIGINT || stopping_since_) {
          return;
        } else {
          BeginStopping();
        }
      }
      FeedWatchdog();
    }
  }

 private:
  std::optional<Duration> Timeout() const {
    if (stopping_since_) return std::chrono::milliseconds(20);
    if (const std::optional<Duration> time = manager_.watchdog_time()) return *time / 4;
    return std::nullopt;
  }

  // A hung engine is the supervisor's to replace. Only a front that is stuck needs systemd.
  void FeedWatchdog() {
    const std::optional<Duration> time = manager_.watchdog_time();
    const Instant now = Clock::now();
    if (!time || now - last_look_ < *time / 8) return;
    last_look_ = now;
    const bool grpc_runs = servers_.HasRunSinceLastAsked();
    if (grpc_runs && hub_.HasProgressedSince(now - *time / 2)) manager_.Notify("WATCHDOG=1");
  }

  void ReadConfigAgain() {
    if (stopping_since_) return;
    manager_.Notify(absl::StrCat("RELOADING=1\nMONOTONIC_USEC=",
                                 Clock::now().time_since_epoch() / std::chrono::microseconds(1)));
    const absl::StatusOr<Reloaded> reloaded = reload_();
    hub_.Reconfigure(reloaded);
    std::string outcome = "the config has been reloaded";
    if (!reloaded.ok()) {
      outcome = "the old settings stay: " +
                absl::StrReplaceAll(reloaded.status().message(), {{"\n", "; "}});
      spdlog::error("{}", outcome);
    } else {
      spdlog::set_level(spdlog::level::from_str(reloaded->options.log_level));
      spdlog::info("{}", outcome);
      if (!reloaded->restart_settings.empty())
        spdlog::warn("only a restart changes {}", absl::StrJoin(reloaded->restart_settings, ", "));
    }
    manager_.Notify("READY=1\nSTATUS=" + ValidUtf8(outcome, 256));
  }

  void BeginStopping() {
    stopping_since_ = Clock::now();
    manager_.Notify("STOPPING=1\nSTATUS=waiting for its clients' work");
    if (const uint32_t clients = hub_.BeginStopping(); clients > 0)
      spdlog::info("waiting for the work of {} clients; another signal stops at once", clients);
  }

  bool MayStop() {
    constexpr Duration kQuiet = std::chrono::seconds(1);  // Engines report twice as often.
    if (!stopping_since_) return false;
    const std::optional<Instant> busy = hub_.LastBusy();
    const Instant now = Clock::now();
    return !busy || now - std::max(*busy, *stopping_since_) > kQuiet ||
           now - *stopping_since_ >= hub_.options()->drain_time;
  }

  Hub& hub_;
  UserServers& servers_;
  const ServiceManager& manager_;
  const Reload reload_;
  std::optional<Instant> stopping_since_;
  Instant last_look_;
};

}  // namespace

absl::Status RunFront(const Options& options, Reload reload) {
  const posix::UniqueFd signals = CatchSignals();
  if (!signals) return SystemError("catching signals");
  ASSIGN_OR_RETURN(ServiceManager manager, ServiceManager::FromEnvironment());
  AllowManyDescriptors();
  UseOneHeap();
  unsetenv("GRPC_TRACE");  // gRPC would log whole messages, with their handles and tokens.
  ASSIGN_OR_RETURN(const std::filesystem::path state_folder, OpenStateFolder(options.state_dir));
  ASSIGN_OR_RETURN(const Hardware hardware, FindHardware(options));
  posix::UniqueFd inherited = manager.TakeSocket();
  ASSIGN_OR_RETURN(std::unique_ptr<Listener> listener,
                   inherited ? Listener::Inherit(std::move(inherited))
                             : Listener::Open(options.socket, options.socket_mode));

  const HeapTrimmer trimmer;
  Hub hub(options, hardware, state_folder);
  UserServers servers(hub);
  absl::StatusOr<std::shared_ptr<void>> metrics = nullptr;
  if (!options.metrics_address.empty()) metrics = ServeMetrics(options.metrics_address, hub);
  if (metrics.ok()) {
    hub.BeginWarming();
    const std::string greeting =
        absl::StrCat("listens on ", listener->path(), " with the ", hardware.backend, " back end (",
                     hardware.Names(), ")");
    spdlog::info("stfd {} {}", kDaemonVersion, greeting);
    manager.Notify("READY=1\nSTATUS=" + greeting);
    MainLoop(hub, servers, manager, reload).Run(*listener, signals.get());
    spdlog::info("stopping");
    manager.Notify("STOPPING=1");
  }
  listener.reset();
  hub.Stop();
  return metrics.status();
}

}  // namespace stfd

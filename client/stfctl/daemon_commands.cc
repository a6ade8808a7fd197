#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <memory>
#include <thread>

#include "client/cpp/admin.h"
#include "client/stfctl/commands.h"
#include "client/stfctl/doctor.h"
#include "client/stfctl/report.h"
#include "client/stfctl/timeline.h"
#include "client/stfctl/top.h"
#include "client/stfctl/totals.h"
#include "posix/quantity.h"

namespace stfd::ctl {
namespace {

using std::chrono::nanoseconds;
using std::chrono::steady_clock;

ClientViews Clients(const std::string& socket) {
  return JoinClients(get_cache_stats(socket), get_quotas(socket));
}

TopSample TakeSample(const std::string& socket) {
  const v1::GetCacheStatsResponse stats = get_cache_stats(socket);
  return {steady_clock::now(), Totals(stats), JoinClients(stats, get_quotas(socket))};
}

void AddTop(CLI::App& app, const Invocation& call) {
  struct Flags {
    uint64_t interval_ns = 1'000'000'000;
    uint64_t count = 0;
  };
  const auto flags = std::make_shared<Flags>();
  CLI::App* top = app.add_subcommand("top", "Show each client's rates, again and again");
  AddQuantity(*top, "--interval", flags->interval_ns, posix::ParseNanoseconds, "1s or 500ms",
              "Between two frames (default 1s)")
      ->type_name("TIME");
  top->add_option("-n,--count", flags->count, "Stop after so many frames (default: at Ctrl-C)");
  top->callback([&call, flags] {
    TopSample before = TakeSample(call.socket);
    for (uint64_t frames = 0; std::cout && (flags->count == 0 || frames < flags->count); ++frames) {
      std::this_thread::sleep_for(
          std::max<nanoseconds>(nanoseconds(flags->interval_ns), std::chrono::milliseconds(10)));
      TopSample now = TakeSample(call.socket);
      const Value frame = TopFrame(before, now);
      before = std::move(now);
      constexpr size_t kHeadLines = 5;
      if (winsize size{}; call.json) {
        std::cout << Render(frame, 0);
      } else if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > kHeadLines) {
        std::cout << "\x1b[H\x1b[J" << RenderTop(frame, size.ws_row - kHeadLines);
      } else {
        std::cout << (frames > 0 ? "\n" : "") << RenderTop(frame, SIZE_MAX);
      }
      std::cout.flush();
    }
  });
}

v1::GetTraceResponse Record(const std::string& socket, nanoseconds duration) {
  constexpr int kMostLaunches = 1'000'000;
  constexpr std::chrono::milliseconds kInterval(20);
  v1::GetTraceRequest request;
  if (duration == nanoseconds::zero()) {
    v1::GetTraceResponse kept = get_trace(socket, request);
    kept.set_truncated(false);  // Only the latest were asked for.
    return kept;
  }
  request.set_after_ns(UINT64_MAX);  // Nothing but the daemon's time.
  v1::GetTraceResponse all = get_trace(socket, request);
  request.set_until_ns(all.now_ns() + duration.count());
  while (all.now_ns() < request.until_ns() && all.launches_size() < kMostLaunches) {
    std::this_thread::sleep_for(kInterval);
    request.set_after_ns(all.now_ns());
    all.MergeFrom(get_trace(socket, request));
  }
  if (all.now_ns() < request.until_ns()) all.set_truncated(true);
  return all;
}

void AddTrace(CLI::App& app, const Invocation& call) {
  struct Flags {
    uint64_t duration_ns = 0;
    std::string file;
  };
  const auto flags = std::make_shared<Flags>();
  CLI::App* trace = app.add_subcommand(
      "trace", "Write a timeline of launches' queueing, building and running, for Perfetto");
  AddQuantity(*trace, "--duration", flags->duration_ns, posix::ParseNanoseconds, "2s",
              "Record from now on for so long (default: take each engine's last 16,384 launches)")
      ->type_name("TIME");
  trace->add_option("-o,--output", flags->file, "Where to write it (default: standard output)")
      ->type_name("FILE");
  trace->callback([&call, flags] {
    const v1::GetTraceResponse recorded = Record(call.socket, nanoseconds(flags->duration_ns));
    const bool complete = !recorded.truncated() && recorded.engines_pending() == 0;
    if (!complete) std::cerr << "stfctl: some launches are missing from the timeline\n";
    if (flags->file.empty()) return WriteTimeline(recorded, std::cout);
    std::ofstream file(flags->file);
    WriteTimeline(recorded, file);
    if (!file.flush()) throw std::runtime_error("cannot write " + flags->file);
    call.Print(
        {{"file", flags->file}, {"launches", recorded.launches_size()}, {"complete", complete}},
        absl::StrCat(Printable(flags->file), " has ", recorded.launches_size(),
                     " launches; open it at https://ui.perfetto.dev\n"));
  });
}

void AddCancel(CLI::App& app, const Invocation& call) {
  struct Flags {
    std::string client;
    uint64_t sequence = 0;
    bool running = false;
  };
  const auto flags = std::make_shared<Flags>();
  CLI::App* cancel = app.add_subcommand(
      "cancel", "Cancel a client's commands that have not started (its user, or operators)");
  cancel->add_option("CLIENT", flags->client, "Its id, pid or name")->required();
  cancel->add_option("--sequence", flags->sequence, "Only the command with this number");
  cancel->add_flag("--running", flags->running,
                   "Also end its running launches. Unless they are in a loop, that replaces the "
                   "engine, and fails all else that its trust domain is running");
  cancel->callback([&call, flags] {
    v1::CancelClientRequest request;
    request.set_client(FindClient(Clients(call.socket), flags->client));
    request.set_sequence(flags->sequence);
    request.set_running(flags->running);
    call.Print(cancel_client(call.socket, request));
  });
}

v1::DrainResponse Drain(const std::string& socket, bool undo, bool wait) {
  v1::DrainRequest request;
  request.set_undo(undo);
  v1::DrainResponse state = drain(socket, request);
  while (wait && state.clients() > 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    const v1::GetStatusResponse status = get_status(socket);
    if (!status.draining()) throw std::runtime_error("the drain was undone before it had ended");
    state.set_clients(status.clients());
  }
  return state;
}

void AddDrain(CLI::App& app, const Invocation& call) {
  CLI::App* command = app.add_subcommand(
      "drain", "Refuse new clients while the present ones finish (operators only)");
  CLI::Option* undo = command->add_flag("--undo", "Accept new clients again");
  CLI::Option* wait = command->add_flag("--wait", "Return once the last client has left");
  wait->excludes(undo);
  command->callback(
      [&call, undo, wait] { call.Print(Drain(call.socket, undo->as<bool>(), wait->as<bool>())); });
}

}  // namespace

void AddDaemonCommands(CLI::App& app, Invocation& call) {
  app.add_subcommand("status", "Show the health, devices, engines and long-running launches")
      ->callback([&call] { call.Print(get_status(call.socket)); });
  app.add_subcommand("clients", "List the connected clients")->callback([&call] {
    call.Print(Clients(call.socket));
  });
  AddTop(app, call);
  app.add_subcommand("quotas", "Show what users and clients hold, and may hold")->callback([&call] {
    call.Print(get_quotas(call.socket));
  });
  AddTrace(app, call);
  AddCancel(app, call);
  AddDrain(app, call);
  app.add_subcommand("doctor",
                     "Check driver, socket, rights and a round trip, and say what to mend")
      ->callback([&call] {
        const v1::CheckUpResponse found = Examine(call.socket);
        call.Print(found);
        if (std::ranges::count(found.checks(), v1::VERDICT_FAILED, &v1::Check::verdict) > 0)
          call.status = kFailure;
      });
}

}  // namespace stfd::ctl

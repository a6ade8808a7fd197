#include "client/stfctl/top.h"

#include <algorithm>
#include <functional>
#include <map>

#include "absl/strings/str_format.h"
#include "client/stfctl/cells.h"

namespace stfd::ctl {
namespace {

// A daemon that has restarted counts from 0 again.
double Gain(uint64_t before, uint64_t now) {
  return static_cast<double>(now >= before ? now - before : now);
}

Value Rates(const v1::CacheCounters& before, const v1::CacheCounters& now, double seconds) {
  const double launches = Gain(Launches(before), Launches(now));
  const auto per_launch = [&](uint64_t then, uint64_t total) {
    return launches > 0 ? Value(Gain(then, total) / launches) : Value();
  };
  return {{"launches_per_second", launches / seconds},
          {"hit_rate", per_launch(Reuses(before), Reuses(now))},
          {"evictions_per_second", Gain(before.evictions(), now.evictions()) / seconds},
          {"mean_queued_ns", per_launch(before.queued_ns(), now.queued_ns())},
          {"mean_building_ns", per_launch(before.building_ns(), now.building_ns())},
          {"mean_running_ns", per_launch(before.running_ns(), now.running_ns())}};
}

std::string Share(const Value& part) {
  return part.is_null() ? "-" : absl::StrFormat("%.1f%%", 100 * part.get<double>());
}
std::string Rate(const Value& rate) { return absl::StrFormat("%.0f", rate.get<double>()); }
std::string Mean(const Value& time) {
  return time.is_null() ? "-" : HumanNanoseconds(time.get<uint64_t>());
}

Row TopRow(const Value& client) {
  return {OrDash(client["name"]),
          client["pid"].dump(),
          client["uid"].dump(),
          Rate(client["launches_per_second"]),
          Share(client["hit_rate"]),
          Share(client["device_share"]),
          Mean(client["mean_queued_ns"]),
          Mean(client["mean_building_ns"]),
          Mean(client["mean_running_ns"]),
          client["queued_commands"].dump(),
          HumanBytes(client["device_bytes"])};
}

}  // namespace

Value TopFrame(const TopSample& before, const TopSample& now) {
  const double seconds = std::chrono::duration<double>(now.time - before.time).count();
  std::map<uint64_t, ClientView> earlier;
  for (const ClientView& client : before.clients) earlier[client.stats.client()] = client;
  std::vector<Value> rows;
  for (const ClientView& client : now.clients) {
    const v1::ClientCacheStats& stats = client.stats;
    const ClientView& then = earlier[stats.client()];
    rows.push_back({{"client", stats.client()},
                    {"name", stats.name()},
                    {"pid", stats.pid()},
                    {"uid", stats.uid()},
                    {"device_share",
                     Gain(then.account.device_ns(), client.account.device_ns()) / 1e9 / seconds},
                    {"queued_commands", client.Used("queued-commands")},
                    {"device_bytes", client.Used("device-memory")}});
    rows.back().update(Rates(then.stats.counters(), stats.counters(), seconds));
  }
  std::ranges::stable_sort(rows, std::greater(), [](const Value& row) {
    return std::pair<double, double>(row["device_share"], row["launches_per_second"]);
  });
  Value frame = Rates(before.totals.counters(), now.totals.counters(), seconds);
  frame.update({{"seconds", seconds},
                {"entries", now.totals.entries()},
                {"bytes", now.totals.bytes()},
                {"budget_bytes", now.totals.budget_bytes()},
                {"clients", rows}});
  return frame;
}

std::string RenderTop(const Value& frame, size_t most_clients) {
  std::vector<Value> clients = frame["clients"];
  const std::string head = absl::StrFormat(
      "%s launches/s, hit rate %s, %s evictions/s, %d clients\nCache: %s entries, %s of %s\n",
      Rate(frame["launches_per_second"]), Share(frame["hit_rate"]),
      Rate(frame["evictions_per_second"]), clients.size(), frame["entries"].dump(),
      HumanBytes(frame["bytes"]), HumanBytes(frame["budget_bytes"]));
  clients.resize(std::min(clients.size(), most_clients));
  return head + Section(1,
                        {"CLIENT", "PID", "UID", "LAUNCHES/S", "HIT RATE", "DEVICE", "QUEUED",
                         "BUILDING", "RUNNING", "COMMANDS", "ON DEVICE"},
                        clients, TopRow);
}

}  // namespace stfd::ctl

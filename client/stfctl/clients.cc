#include "client/stfctl/clients.h"

#include <algorithm>
#include <map>
#include <stdexcept>

#include "client/stfctl/cells.h"
#include "client/stfctl/names.h"

namespace stfd::ctl {

uint64_t ClientView::Used(std::string_view resource) const {
  const auto found = std::ranges::find(account.resources(), resource, &v1::ResourceUsage::resource);
  return found != account.resources().end() ? found->used() : 0;
}

ClientViews JoinClients(const v1::GetCacheStatsResponse& stats,
                        const v1::GetQuotasResponse& ledger) {
  std::map<uint64_t, const v1::Account*> accounts;
  for (const v1::Account& account : ledger.accounts()) accounts[account.client()] = &account;
  ClientViews clients;
  for (const v1::ClientCacheStats& client : stats.clients()) {
    if (client.connected() && accounts.contains(client.client()))
      clients.push_back({client, *accounts.at(client.client())});
  }
  return clients;
}

Value ToValue(const ClientViews& clients) {
  Value list = Value::array();
  for (const ClientView& client : clients) {
    Value& row = list.emplace_back(ToValue(client.stats));
    row.update(ToValue(client.account));
    row.erase("client_name");
    row.erase("connected");
  }
  return {{"clients", list}};
}

std::string Report(const ClientViews& clients) {
  using std::to_string;
  return absl::StrCat(
      "Clients: ", clients.size(), "\n",
      Section(2,
              {"CLIENT", "PRIORITY", "CLIENT ID", "PID", "UID", "QUEUED", "LAUNCHES", "LAST MINUTE",
               "HIT RATE", "ON DEVICE", "ON HOST", "DEVICE TIME"},
              clients, [](const ClientView& client) -> Row {
                const v1::ClientCacheStats& stats = client.stats;
                return {OrDash(stats.name()),
                        NameOf(client.account.priority()),
                        to_string(stats.client()),
                        to_string(stats.pid()),
                        to_string(stats.uid()),
                        to_string(client.Used("queued-commands")),
                        to_string(Launches(stats.counters())),
                        to_string(Launches(stats.last_minute())),
                        HitRate(stats.counters()),
                        HumanBytes(client.Used("device-memory")),
                        HumanBytes(client.Used("pinned-memory")),
                        HumanNanoseconds(client.account.device_ns())};
              }));
}

uint64_t FindClient(const ClientViews& clients, const std::string& word) {
  std::vector<uint64_t> fitting;
  for (const ClientView& client : clients) {
    const v1::ClientCacheStats& stats = client.stats;
    if (std::to_string(stats.client()) == word) return stats.client();
    if (std::to_string(stats.pid()) == word || stats.name() == word)
      fitting.push_back(stats.client());
  }
  if (fitting.size() == 1) return fitting[0];
  throw std::runtime_error(fitting.empty() ? "there is no client " + word + "; see `stfctl clients`"
                                           : absl::StrCat("several clients are ", word,
                                                          "; give one of the ids ",
                                                          absl::StrJoin(fitting, ", ")));
}

}  // namespace stfd::ctl

// The connected clients, as the cache's statistics and the ledger together show them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/stfctl/json.h"

namespace stfd::ctl {

struct ClientView {
  v1::ClientCacheStats stats;
  v1::Account account;

  uint64_t Used(std::string_view resource) const;
};

using ClientViews = std::vector<ClientView>;

ClientViews JoinClients(const v1::GetCacheStatsResponse& stats,
                        const v1::GetQuotasResponse& ledger);
Value ToValue(const ClientViews& clients);
std::string Report(const ClientViews& clients);

// By its id, or else by its pid or its name. Throws unless exactly one fits.
uint64_t FindClient(const ClientViews& clients, const std::string& word);

}  // namespace stfd::ctl

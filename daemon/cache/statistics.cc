#include "daemon/cache/statistics.h"

#include "daemon/ir/limits.h"

namespace stfd {

void Counters::Add(const Report& report) {
  ++outcomes[static_cast<size_t>(report.outcome)];
  ++reasons[static_cast<size_t>(report.reason)];
  evictions += report.evictions;
  nodes_patched += report.nodes_patched;
  building += report.building;
  running += report.running;
  saved += report.saved;
}

Counters& CallSiteTable::For(std::string_view file, uint32_t line) {
  if (file.size() > limits::kNameBytes) file.remove_prefix(file.size() - limits::kNameBytes);
  if (const auto row = rows_.find(SiteView(file, line)); row != rows_.end()) return row->second;
  return rows_[rows_.size() < limits::kCallSites ? Site(file, line) : Site()];
}

}  // namespace stfd

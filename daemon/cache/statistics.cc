#include "daemon/cache/statistics.h"

#include "daemon/ir/limits.h"

namespace stfd {

CallSite& CallSiteTable::For(std::string_view file, uint32_t line) {
  if (file.size() > limits::kNameBytes) file.remove_prefix(file.size() - limits::kNameBytes);
  if (const auto row = rows_.find(NameView(file, line)); row != rows_.end()) return row->second;
  const auto [row, added] =
      rows_.try_emplace(rows_.size() < limits::kCallSites ? Name(file, line) : Name());
  if (added) row->second = {.file = row->first.first, .line = row->first.second, .uid = uid_};
  return row->second;
}

}  // namespace stfd

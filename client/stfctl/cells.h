// What several of the tables have in common.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/stfctl/table.h"
#include "client/stfctl/text.h"
#include "stfd/v1/admin.pb.h"

namespace stfd::ctl {

using Row = Table::Row;

inline Row Join(Row left, const Row& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

// A table after a blank line, or nothing if there are no items.
std::string Section(size_t text_columns, Row heading, const auto& items, auto to_row) {
  if (items.empty()) return "";
  Table table(text_columns);
  table.Add(std::move(heading));
  for (const auto& item : items) table.Add(to_row(item));
  return "\n" + table.Render();
}

inline std::string OrDash(const std::string& text) { return text.empty() ? "-" : text; }

inline std::string NameOfSite(const v1::CallSite& site, const char* otherwise = "(other)") {
  return site.file().empty() ? otherwise : absl::StrCat(site.file(), ":", site.line());
}

// An update finds its executable in the cache too.
inline uint64_t Reuses(const v1::CacheCounters& counters) {
  return counters.hits() + counters.updates();
}
inline uint64_t Launches(const v1::CacheCounters& counters) {
  return Reuses(counters) + counters.instantiations() + counters.bypasses();
}
inline std::string HitRate(const v1::CacheCounters& counters) {
  return Percent(Reuses(counters), Launches(counters));
}

inline std::string Reasons(const v1::CacheCounters& counters) {
  const std::map<std::string, uint64_t> sorted(counters.reasons().begin(),
                                               counters.reasons().end());
  return sorted.empty() ? "-" : absl::StrJoin(sorted, ", ", absl::PairFormatter(" "));
}

inline std::string LeftOut(uint32_t engines_pending) {
  if (engines_pending == 0) return "";
  return absl::StrCat("\nEngines that did not answer in time: ", engines_pending, "\n");
}

}  // namespace stfd::ctl

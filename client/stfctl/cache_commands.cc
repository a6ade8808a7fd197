#include <map>
#include <memory>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "client/cpp/admin.h"
#include "client/stfctl/cache_report.h"
#include "client/stfctl/cells.h"
#include "client/stfctl/commands.h"
#include "posix/quantity.h"

namespace stfd::ctl {
namespace {

constexpr size_t kIdDigits = 16;

// One for each trust domain that has it.
v1::ListCacheEntriesResponse FindEntry(const std::string& socket, const std::string& start) {
  v1::ListCacheEntriesRequest request;
  request.set_id(absl::AsciiStrToLower(start));
  const v1::ListCacheEntriesResponse found = list_cache_entries(socket, request);
  std::set<std::string> ids;
  for (const v1::CacheEntry& entry : found.entries()) ids.insert(entry.id());
  if (ids.size() == 1) return found;
  if (ids.empty()) {
    throw std::runtime_error(found.engines_pending() > 0
                                 ? "an engine did not answer in time"
                                 : "there is no entry " + start + "; see `stfctl cache list`");
  }
  throw std::runtime_error(
      absl::StrCat(ids.size(), " entries start with \"", start, "\"; give more digits"));
}

// A whole id is not looked up, since a pin can outlive its entry.
std::string WholeId(const std::string& socket, const std::string& start) {
  return start.size() == kIdDigits ? absl::AsciiStrToLower(start)
                                   : FindEntry(socket, start).entries(0).id();
}

CLI::App* AddEntryCommand(CLI::App& parent, const std::string& name, const std::string& help,
                          const std::function<void(const std::string&)>& run) {
  const auto entry = std::make_shared<std::string>();
  CLI::App* command = parent.add_subcommand(name, help);
  command->add_option("ENTRY", *entry, "Its id, or the start of that")->required();
  return command->callback([entry, run] { run(*entry); });
}

void AddStats(CLI::App& cache, const Invocation& call) {
  const auto view = std::make_shared<StatsView>();
  CLI::App* stats =
      cache.add_subcommand("stats", "Show its totals, by device, user, client and call site");
  stats->add_option("--by", view->by, "Only that table")
      ->transform(CLI::Transformer(std::map<std::string, std::string>{{"call-site", "site"}})
                      .description(""))
      ->check(CLI::IsMember({"device", "user", "client", "site"}));
  stats->add_flag("--last-minute", view->last_minute,
                  "Count only the last minute. JSON always has both, and all tables");
  stats->callback([&call, view] {
    const v1::GetCacheStatsResponse answer = get_cache_stats(call.socket);
    std::cout << (call.json ? Json(answer) : Report(answer, *view));
  });
}

void AddList(CLI::App& cache, const Invocation& call) {
  static const std::map<std::string, v1::EntryOrder> kOrders = {
      {"launches", v1::ENTRY_ORDER_UNSPECIFIED},
      {"size", v1::ENTRY_ORDER_BYTES},
      {"recent", v1::ENTRY_ORDER_RECENT}};
  CLI::App* list = cache.add_subcommand("list", "List its entries");
  const CLI::Option* order = list->add_option("--sort", "What comes first")
                                 ->check(CLI::IsMember(kOrders))
                                 ->default_val("launches");
  const CLI::Option* limit =
      list->add_option("--limit", "At most so many, or 0 for all (default 50; with --json, all)")
          ->check(CLI::TypeValidator<uint32_t>(""))
          ->type_name("UINT");
  const CLI::Option* pinned = list->add_flag("--pinned", "Only pinned ones");
  list->callback([&call, order, limit, pinned] {
    constexpr uint32_t kScreenful = 50;
    v1::ListCacheEntriesRequest request;
    request.set_order(kOrders.at(order->as<std::string>()));
    request.set_limit(limit->count() > 0 ? limit->as<uint32_t>() : call.json ? 0 : kScreenful);
    request.set_pinned(pinned->as<bool>());
    call.Print(list_cache_entries(call.socket, request));
  });
}

v1::CallSite ParseSite(const std::string& text) {
  v1::CallSite site;
  const size_t colon = text.rfind(':');
  uint32_t line = 0;
  const bool has_line =
      colon != std::string::npos && absl::SimpleAtoi(text.substr(colon + 1), &line);
  site.set_file(has_line ? text.substr(0, colon) : text);
  site.set_line(line);
  return site;
}

std::string LostCaches(const v1::GetStatusResponse& status) {
  std::vector<v1::EngineStatus> replaced;
  std::ranges::copy_if(status.engines(), std::back_inserter(replaced), &v1::EngineStatus::restarts);
  return Section(1, {"THE CACHE WAS LOST WHEN", "UID", "TIMES"}, replaced,
                 [](const auto& engine) -> Row {
                   return {engine.last_fault().message(), std::to_string(engine.uid()),
                           std::to_string(engine.restarts())};
                 });
}

void AddExplain(CLI::App& cache, const Invocation& call) {
  struct Flags {
    std::string site;
    uint32_t limit = 10;
  };
  const auto flags = std::make_shared<Flags>();
  CLI::App* explain =
      cache.add_subcommand("explain", "Say why call sites miss, and rank waste by the time lost");
  explain->add_option("SITE", flags->site, "Only those in FILE, or at FILE:LINE; its end will do");
  explain->add_option("--limit", flags->limit, "At most so many of each list")
      ->check(CLI::Range(1, 100).description(""))
      ->capture_default_str();
  explain->callback([&call, flags] {
    v1::ExplainCacheRequest request;
    *request.mutable_call_site() = ParseSite(flags->site);
    request.set_limit(flags->limit);
    const v1::ExplainCacheResponse answer = explain_cache(call.socket, request);
    const bool none_there = answer.misses().empty() && !flags->site.empty();
    call.Print(
        ToValue(answer),
        (none_there ? "No launch from there has missed the cache since its engine started.\n" +
                          LeftOut(answer.engines_pending())
                    : Report(answer)) +
            LostCaches(get_status(call.socket)));
  });
}

void Pin(const Invocation& call, const std::string& entry, bool unpin) {
  v1::PinCacheEntryRequest request;
  request.set_id(WholeId(call.socket, entry));
  request.set_unpin(unpin);
  const v1::PinCacheEntryResponse answer = pin_cache_entry(call.socket, request);
  Value value = {{"id", request.id()}, {"pinned", !unpin}};
  value.update(ToValue(answer));
  call.Print(value,
             absl::StrCat("Entry ", request.id(), unpin ? " is not pinned\n" : " is pinned\n",
                          LeftOut(answer.engines_pending())));
}

void AddFlushAndResize(CLI::App& cache, const Invocation& call) {
  CLI::App* flush = cache.add_subcommand("flush", "Drop all users' executables (operators only)");
  const CLI::Option* pinned = flush->add_flag("--pinned", "Pinned ones too");
  flush->callback([&call, pinned] {
    v1::FlushCacheRequest request;
    request.set_include_pinned(pinned->as<bool>());
    call.Print(flush_cache(call.socket, request));
  });

  const auto budget = std::make_shared<uint64_t>();
  CLI::App* resize =
      cache.add_subcommand("resize", "Change its budget until the daemon stops (operators only)");
  AddQuantity(*resize, "SIZE", *budget, posix::ParseBytes, "512MiB or 2GB",
              "For each device, such as 512MiB; 0 turns the cache off")
      ->required();
  resize->callback([&call, budget] { call.Print(resize_cache(call.socket, *budget)); });
}

}  // namespace

void AddCacheCommands(CLI::App& app, Invocation& call) {
  CLI::App& cache = *app.add_subcommand("cache", "The graph cache")->require_subcommand(1);
  AddStats(cache, call);
  AddList(cache, call);
  AddEntryCommand(cache, "show", "Show one entry", [&call](const std::string& start) {
    const v1::ListCacheEntriesResponse found = FindEntry(call.socket, start);
    call.Print(ToValue(found),
               absl::StrJoin(found.entries(), "\n",
                             [](auto* out, const auto& entry) { *out += Report(entry); }));
  });
  AddExplain(cache, call);
  AddEntryCommand(cache, "pin", "Keep an entry from being evicted (operators only)",
                  [&call](const std::string& entry) { Pin(call, entry, /*unpin=*/false); });
  AddEntryCommand(cache, "unpin", "End an entry's pin (operators only)",
                  [&call](const std::string& entry) { Pin(call, entry, /*unpin=*/true); });
  AddFlushAndResize(cache, call);
  AddEntryCommand(app, "graph", "Print a cache entry's graph, for Graphviz's dot",
                  [&call](const std::string& start) {
                    const auto drawn = draw_cache_entry(call.socket, WholeId(call.socket, start));
                    call.Print(ToValue(drawn), PrintableLines(drawn.dot()));
                  });
}

}  // namespace stfd::ctl

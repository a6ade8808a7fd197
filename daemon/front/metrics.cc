#include "daemon/front/metrics.h"

#include <algorithm>
#include <exception>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "daemon/base/errors.h"
#include "prometheus/collectable.h"
#include "prometheus/exposer.h"
#include "prometheus/metric_family.h"

namespace stfd {
namespace {

using MetricLabels = std::vector<prometheus::ClientMetric::Label>;

MetricLabels With(MetricLabels labels, const std::string& name, const std::string& value) {
  labels.push_back({name, value});
  return labels;
}

double InSeconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

class Exposition {
 public:
  // A name that ends in _total is a counter's. Values with equal labels add up.
  void Add(const std::string& name, const char* help, const MetricLabels& labels, auto value) {
    prometheus::MetricFamily& family = families_[name];
    family.name = "stfd_" + name;
    family.help = help;
    family.type =
        name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
    const auto known = std::ranges::find(family.metric, labels, &prometheus::ClientMetric::label);
    prometheus::ClientMetric& metric =
        known != family.metric.end() ? *known : family.metric.emplace_back();
    metric.label = labels;
    metric.gauge.value = metric.counter.value += static_cast<double>(value);
  }

  void AddOutcomes(const std::string& name, const char* help, const MetricLabels& labels,
                   const v1::CacheCounters& counters) {
    Add(name, help, With(labels, "outcome", "hit"), counters.hits());
    Add(name, help, With(labels, "outcome", "updated"), counters.updates());
    Add(name, help, With(labels, "outcome", "instantiated"), counters.instantiations());
    Add(name, help, With(labels, "outcome", "bypassed"), counters.bypasses());
  }

  std::vector<prometheus::MetricFamily> Families() && {
    std::vector<prometheus::MetricFamily> all;
    all.reserve(families_.size());
    for (auto& [name, family] : families_) all.push_back(std::move(family));
    return all;
  }

 private:
  std::map<std::string, prometheus::MetricFamily> families_;
};

void ExposeCache(const v1::DeviceCacheStats& cache, Exposition& out) {
  const MetricLabels device = {{"device", cache.device()}};
  const v1::CacheCounters& counters = cache.counters();
  out.AddOutcomes("launches_total", "Launches that succeeded, by what the cache did.", device,
                  counters);
  for (int number = 1; number < kCacheReasons; ++number) {
    const std::string reason =
        absl::AsciiStrToLower(absl::StripPrefix(v1::CacheReason_Name(number), "CACHE_REASON_"));
    out.Add("cache_misses_total", "Launches that were instantiated or bypassed, by why.",
            With(device, "reason", reason),
            counters.reasons().contains(reason) ? counters.reasons().at(reason) : 0);
  }
  for (const auto& [phase, time] :
       {std::pair("queued", counters.queued_ns()), std::pair("building", counters.building_ns()),
        std::pair("running", counters.running_ns())}) {
    out.Add("launch_seconds_total", "Time that launches spent in each phase.",
            With(device, "phase", phase), InSeconds(time));
  }
  out.Add("cache_saved_seconds_total", "Time that hits and updates did not spend building.", device,
          InSeconds(counters.saved_ns()));
  out.Add("cache_evictions_total", "Executables evicted or flushed.", device, counters.evictions());
  out.Add("cache_patched_nodes_total", "Nodes that updates patched.", device,
          counters.nodes_patched());
  out.Add("cache_entries", "Structures that have an executable.", device, cache.entries());
  out.Add("cache_pinned_entries", "Entries that are pinned.", device, cache.pinned_entries());
  out.Add("cache_executables", "Executable graphs in the cache.", device, cache.executables());
  out.Add("cache_bytes", "What those count against the budget.", device, cache.bytes());
  out.Add("cache_budget_bytes", "The budget of the cache.", device, cache.budget_bytes());
}

void ExposeStatus(const v1::GetStatusResponse& status, Exposition& out) {
  out.Add("build_info", "The release and the back end.",
          {{"version", status.daemon_version()}, {"backend", status.backend()}}, 1);
  out.Add("uptime_seconds", "Since the daemon started.", {}, status.uptime_seconds());
  out.Add("healthy", "0 while an engine that died has no successor.", {}, status.healthy());
  out.Add("draining", "1 while new clients are refused.", {}, status.draining());
  out.Add("config_valid", "0 if the last reload was refused.", {}, status.config_error().empty());
  out.Add("clients", "Open sessions.", {}, status.clients());
  out.Add("engines", "Trust domains that have an engine.", {}, status.engines_size());
  out.Add("compilations_total", "Compilers that have run.", {}, status.compilations());
  out.Add("programs_warming", "Kept programs not yet made ready.", {}, status.programs_warming());
  uint64_t longest = 0;
  const auto add_engine = [&](const v1::EngineStatus& engine) {
    for (const auto& [kind, bytes] :
         {std::pair("device", engine.device_bytes()), std::pair("host", engine.host_bytes()),
          std::pair("arena", engine.arena_bytes())}) {
      out.Add("memory_bytes", "Memory allocated for buffers and arenas.", {{"kind", kind}}, bytes);
    }
    out.Add("maintenance_pending", "Calls that wait for an idle device.", {},
            engine.maintenance_pending());
    out.Add("quarantines", "Programs and clients that are refused for ending engines.", {},
            engine.quarantines_size());
    for (const v1::RunningLaunch& launch : engine.running())
      longest = std::max(longest, launch.running_ns());
  };
  add_engine({});  // So that the series exist without one.
  std::ranges::for_each(status.engines(), add_engine);
  out.Add("longest_launch_seconds", "How long the oldest running launch has run.", {},
          InSeconds(longest));
}

class Collector final : public prometheus::Collectable {
 public:
  explicit Collector(Hub& hub) : hub_(hub) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    const Caller everyone{.is_operator = true};
    Exposition out;
    ExposeStatus(hub_.Status(everyone, Hub::Freshness::kLastReported), out);
    out.Add("engine_restarts_total", "Engines that died and were replaced.", {},
            hub_.EngineRestarts());
    const v1::GetCacheStatsResponse stats =
        hub_.CacheStats(everyone, Hub::Freshness::kLastReported);
    for (const v1::DeviceCacheStats& device : stats.devices()) ExposeCache(device, out);
    for (const v1::UserCacheStats& user : stats.users()) {
      out.AddOutcomes("user_launches_total", "As stfd_launches_total, for the first 32 users.",
                      {{"uid", LabelOf(user.uid())}}, user.counters());
    }
    return std::move(out).Families();
  }

 private:
  // A user keeps its label, so that no counter falls.
  std::string LabelOf(uint32_t uid) const {
    constexpr size_t kNamedUsers = 32;
    const std::scoped_lock lock(mutex_);
    if (named_users_.size() < kNamedUsers) named_users_.insert(uid);
    return named_users_.contains(uid) ? std::to_string(uid) : "other";
  }

  Hub& hub_;
  mutable std::mutex mutex_;
  mutable std::set<uint32_t> named_users_;
};

struct MetricsServer {
  MetricsServer(const std::string& address, Hub& hub)
      : collector(std::make_shared<Collector>(hub)),
        exposer({"listening_ports", address, "num_threads", "2", "request_timeout_ms", "5000"}) {
    exposer.RegisterCollectable(collector);
  }

  std::shared_ptr<Collector> collector;
  prometheus::Exposer exposer;
};

}  // namespace

absl::StatusOr<std::shared_ptr<void>> ServeMetrics(const std::string& address, Hub& hub) {
  try {
    return std::make_shared<MetricsServer>(address, hub);
  } catch (const std::exception&) {
    return Fail(ErrorKind::kUnavailable, "cannot serve metrics on ", address,
                "; is the port taken, or the address not this node's?");
  }
}

}  // namespace stfd

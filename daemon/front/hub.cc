#include "daemon/front/hub.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_join.h"
#include "daemon/base/digest.h"
#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/channel/wire.h"
#include "daemon/compile/toolchain.h"
#include "daemon/ir/limits.h"
#include "posix/version.h"
#include "spdlog/spdlog.h"

namespace stfd {
namespace {

constexpr Caller kEveryone{.is_operator = true};

// The cache adds sizes to its budget.
constexpr uint64_t kLargestBudget = 1'000'000'000'000'000'000;

class FusionMeter final : public CompileMeter {
 public:
  FusionMeter(Accounts& accounts, uid_t uid, uint64_t client)
      : accounts_(accounts), uid_(uid), client_(client) {}

  absl::Status MayCompile() override { return accounts_.AdmitBackgroundCompiling(uid_, client_); }
  void Compiled(Duration time) override { accounts_.NoteCompiling(uid_, client_, time); }

 private:
  Accounts& accounts_;
  const uid_t uid_;
  const uint64_t client_;
};

std::vector<uid_t> TrustDomainOf(const Options& options, uid_t uid) {
  for (const std::vector<uid_t>& users : options.trust_domains) {
    if (std::ranges::binary_search(users, uid)) return users;
  }
  return {uid};
}

// By all of its users, so that nobody who joins or leaves finds code that others have compiled.
std::string FolderOfDomain(const std::vector<uid_t>& users) {
  constexpr size_t kLongestName = 128;
  const std::string name = absl::StrJoin(users, "+");
  return name.size() <= kLongestName ? name
                                     : absl::StrCat(users.front(), "+", Digest::Of(name).Hex());
}

std::filesystem::path HeadersFor(const Options& options, const Hardware& hardware) {
  if (!options.include_dir.empty()) return options.include_dir;
  std::filesystem::path headers = FindShippedHeaders(kOwnExecutable);
  if (headers.empty() && hardware.IsGpu()) {
    spdlog::warn(
        "share/stfd/include is not beside the daemon's folder, so library tasks and source "
        "that includes CUB may not compile; give --include-dir");
  }
  return headers;
}

}  // namespace

Hub::Hub(const Options& options, Hardware hardware, std::filesystem::path state_folder)
    : options_(options),
      hardware_(std::move(hardware)),
      state_folder_(std::move(state_folder)),
      compiler_({.program = kOwnExecutable,
                 .compute_capability = hardware_.compute_capability(),
                 .host_compiler = options.host_compiler,
                 .state_folder = state_folder_,
                 .shipped_headers = HeadersFor(options, hardware_),
                 .toolkit_headers = options.toolkit_headers,
                 .sandbox = options.compiler_sandbox,
                 .host_compiler_reads = options.host_compiler_reads}) {}

absl::StatusOr<Domain*> Hub::DomainOf(uid_t uid) {
  const std::scoped_lock lock(mutex_);
  if (stopping_) return Fail(ErrorKind::kUnavailable, "the daemon is stopping");
  if (const auto known = domains_.find(uid); known != domains_.end()) return known->second.get();
  const std::vector<uid_t> users = TrustDomainOf(*options(), uid);
  ASSIGN_OR_RETURN(Supervisor * supervisor, SupervisorOf(users));
  const bool host_code =
      uid == geteuid() || std::ranges::count(options()->host_code_users, uid) > 0;
  std::unique_ptr<Domain>& domain = domains_[uid] = std::make_unique<Domain>(
      *supervisor, compiler_,
      ModuleStore::Options{state_folder_, FolderOfDomain(users), options()->module_cache_bytes},
      uid, Programs::Rights{hardware_.IsGpu(), host_code});
  return domain.get();
}

absl::StatusOr<Supervisor*> Hub::SupervisorOf(const std::vector<uid_t>& users) {
  if (const auto known = supervisors_.find(users.front()); known != supervisors_.end())
    return known->second.get();
  const auto share_budget = [this] {
    const std::scoped_lock lock(mutex_);
    ShareBudget();
  };
  ASSIGN_OR_RETURN(
      std::unique_ptr<Supervisor> supervisor,
      Supervisor::Create({users, options_, hardware_, turns_, share_budget,
                          std::bind_front(&Hub::Keep, this), std::bind_front(&Hub::Fuse, this),
                          std::make_unique<StandingPins>(state_folder_, FolderOfDomain(users))}));
  supervisor->roster().Refuse(Refusal());
  return (supervisors_[users.front()] = std::move(supervisor)).get();
}

void Hub::ShareBudget() {
  const auto engines = std::ranges::count_if(
      supervisors_, [](const auto& entry) { return entry.second->HasEngine(); });
  const std::shared_ptr<const Options> options = options_.Get();
  channel::Settings settings;
  settings.set_epoch(ids_.epoch());
  settings.set_cache_bytes(cache_bytes_ / std::max<uint64_t>(engines, 1));
  settings.set_cache_policy(static_cast<v1::CachePolicy>(options->cache_policy));
  settings.set_device_quota_bytes(options->device_quota_bytes);
  settings.set_poll_ns(Nanoseconds(options->poll_time));
  settings.set_default_deadline_ns(Nanoseconds(options->DefaultDeadline()));
  settings.set_max_deadline_ns(Nanoseconds(options->max_run_deadline));
  const Optimizations& optimizations = options->optimizations;
  settings.set_fusion(optimizations.fusion);
  settings.set_batching(optimizations.batching);
  settings.set_pruning(optimizations.pruning);
  settings.set_edge_reduction(optimizations.edge_reduction);
  settings.set_early_launch(optimizations.early_launch);
  settings.set_overlapped_patching(optimizations.overlapped_patching);
  settings.set_launch_thread(optimizations.launch_thread);
  settings.set_fuse_after(optimizations.fuse_after);
  settings.set_headroom_bytes(options->headroom_bytes);
  settings.set_max_allocations(DescriptorBudget::OfThisProcess().allocations);
  settings.mutable_library_folders()->Assign(options->library_folders.begin(),
                                             options->library_folders.end());
  for (const auto& [uid, supervisor] : supervisors_) supervisor->Configure(settings);
}

v1::Welcome Hub::Greeting(uid_t uid) const {
  const std::shared_ptr<const Options> options = options_.Get();
  v1::Welcome welcome;
  welcome.set_protocol_version(kProtocolVersion);
  welcome.set_daemon_version(kDaemonVersion);
  welcome.set_epoch(ids_.epoch());
  welcome.set_backend(hardware_.backend);
  for (const v1::Device& device : hardware_.devices) *welcome.add_devices() = device;
  for (const char* feature :
       {"ring", "descriptors", "model", "sharing", "fences", "library", "neighbours"}) {
    welcome.add_features(feature);
  }
  if (hardware_.IsGpu()) {
    for (const char* feature : {"cuda_ipc", "vmm", "kernels", "map_device", "vmm_ranges"})
      welcome.add_features(feature);
  }
  welcome.set_max_priority(static_cast<v1::Priority>(options->policy.MaxPriorityOf(uid)));
  welcome.set_default_deadline_ns(Nanoseconds(options->DefaultDeadline()));
  welcome.set_max_deadline_ns(Nanoseconds(options->max_run_deadline));
  v1::Limits& stated = *welcome.mutable_limits();
  stated.set_message_bytes(limits::kMessageBytes);
  stated.set_chunk_bytes(limits::kChunkBytes);
  stated.set_module_bytes(limits::kModuleBytes);
  stated.set_source_bytes(limits::kSourceBytes);
  stated.set_tasks(limits::kTasks);
  stated.set_slots(limits::kSlots);
  stated.set_rank(limits::kRank);
  stated.set_requests_in_flight(limits::kRequestsInFlight);
  return welcome;
}

std::vector<Supervisor*> Hub::VisibleTo(const Caller& caller) {
  std::vector<Supervisor*> visible;
  const std::scoped_lock lock(mutex_);
  for (const auto& [uid, supervisor] : supervisors_) {
    if (caller.is_operator || supervisor->Serves(caller.uid)) visible.push_back(supervisor.get());
  }
  return visible;
}

std::vector<Supervisor*> Hub::Survey(const Caller& caller, Freshness freshness) {
  const std::vector<Supervisor*> visible = VisibleTo(caller);
  if (freshness == Freshness::kLastReported) return visible;
  const Instant asked = Clock::now();
  std::vector<uint64_t> serials;
  serials.reserve(visible.size());
  for (Supervisor* supervisor : visible) serials.push_back(supervisor->reports().RequestSnapshot());
  for (size_t i = 0; i < visible.size(); ++i) {
    // Beside a long launch the engine may be stuck in the driver, and operators need an answer
    // most.
    const int patience = visible[i]->LongLaunches().empty() ? 500 : 40;
    visible[i]->reports().AwaitSnapshot(serials[i], asked + std::chrono::milliseconds(patience));
  }
  return visible;
}

v1::GetStatusResponse Hub::Status(const Caller& caller, Freshness freshness) {
  v1::GetStatusResponse status;
  status.set_daemon_version(kDaemonVersion);
  status.set_backend(hardware_.backend);
  status.set_pid(getpid());
  status.set_uptime_seconds(
      std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - started_).count());
  status.set_epoch(ids_.epoch());
  for (const v1::Device& device : hardware_.devices) *status.add_devices() = device;
  if (hardware_.IsGpu()) status.set_reserved_sms(options()->selection.reserved_sms);
  status.set_healthy(true);
  for (Supervisor* supervisor : Survey(caller, freshness)) supervisor->Describe(caller, status);
  status.set_caller_is_operator(caller.is_operator);
  // In this order, so that whoever sees the end of the warming sees all of its compiling.
  status.set_programs_warming(programs_warming_);
  status.set_compilations(compiler_.runs());
  const std::scoped_lock lock(mutex_);
  status.set_draining(draining_);
  status.set_stopping(leaving_);
  if (!caller.is_operator) return status;
  status.set_config_error(config_error_);
  status.mutable_restart_settings()->Assign(restart_settings_.begin(), restart_settings_.end());
  return status;
}

v1::GetCacheStatsResponse Hub::CacheStats(const Caller& caller, Freshness freshness) {
  v1::GetCacheStatsResponse stats;
  for (const v1::Device& device : hardware_.devices) stats.add_devices()->set_device(device.uuid());
  for (Supervisor* supervisor : Survey(caller, freshness))
    supervisor->reports().Describe(caller, stats);
  const std::scoped_lock lock(mutex_);
  // With no engine to hold a share, the next one would get all of it.
  for (v1::DeviceCacheStats& device : *stats.mutable_devices()) {
    if (device.budget_bytes() == 0) device.set_budget_bytes(cache_bytes_);
  }
  return stats;
}

v1::GetQuotasResponse Hub::Quotas(const Caller& caller) {
  std::vector<channel::Snapshot::Usage> usages;
  for (Supervisor* supervisor : Survey(caller, Freshness::kAskEngines))
    supervisor->reports().AddUsage(usages);
  return accounts_.Describe(caller, usages);
}

uint64_t Hub::EngineRestarts() {
  uint64_t restarts = 0;
  for (Supervisor* supervisor : VisibleTo(kEveryone)) restarts += supervisor->restarts();
  return restarts;
}

absl::StatusOr<v1::ResizeCacheResponse> Hub::ResizeCache(const Caller& caller,
                                                         const v1::ResizeCacheRequest& request) {
  RETURN_IF_ERROR(CheckOperator(caller, "resize the cache"));
  if (!request.has_budget_bytes()) return Invalid("the request has no budget");
  if (request.budget_bytes() > kLargestBudget)
    return Invalid("a budget has at most ", kLargestBudget, " bytes, not ", request.budget_bytes());
  v1::ResizeCacheResponse response;
  const std::scoped_lock lock(mutex_);
  spdlog::info("user {} resizes the cache from {} to {} bytes", caller.uid, cache_bytes_,
               request.budget_bytes());
  response.set_previous_budget_bytes(std::exchange(cache_bytes_, request.budget_bytes()));
  response.set_budget_bytes(cache_bytes_);
  ShareBudget();
  return response;
}

absl::StatusOr<v1::DrainResponse> Hub::Drain(const Caller& caller,
                                             const v1::DrainRequest& request) {
  RETURN_IF_ERROR(CheckOperator(caller, request.undo() ? "end a drain" : "drain the daemon"));
  v1::DrainResponse response;
  const std::scoped_lock lock(mutex_);
  if (stopping_ || leaving_) return Fail(ErrorKind::kUnavailable, "the daemon is stopping");
  spdlog::info("user {} {}", caller.uid, request.undo() ? "ends the drain" : "drains the daemon");
  response.set_was_draining(draining_);
  response.set_clients(SetDraining(!request.undo()));
  response.set_draining(draining_);
  return response;
}

absl::Status Hub::Refusal() const {
  if (!draining_) return absl::OkStatus();
  return Fail(ErrorKind::kUnavailable, "the daemon is ", leaving_ ? "stopping" : "draining",
              ", and accepts no new clients");
}

uint32_t Hub::SetDraining(bool draining) {
  draining_ = draining;
  if (admission_watcher_) admission_watcher_(!draining);
  uint32_t clients = 0;
  for (const auto& [uid, supervisor] : supervisors_)
    clients += supervisor->roster().Refuse(Refusal());
  return clients;
}

void Hub::SetAdmissionWatcher(std::function<void(bool)> watcher) {
  const std::scoped_lock lock(mutex_);
  admission_watcher_ = std::move(watcher);
}

void Hub::Reconfigure(const absl::StatusOr<Reloaded>& reloaded) {
  const std::scoped_lock lock(mutex_);
  config_error_ = ValidUtf8(reloaded.status().message(), 4096);
  if (!reloaded.ok()) return;
  // Otherwise a resize stands.
  if (reloaded->options.cache_bytes != options()->cache_bytes)
    cache_bytes_ = reloaded->options.cache_bytes;
  options_.Set(reloaded->options);
  restart_settings_ = reloaded->restart_settings;
  ShareBudget();
}

void Hub::Keep(const channel::Snapshot::Favourite& favourite) {
  const std::scoped_lock lock(mutex_);
  const auto domain = domains_.find(favourite.uid());
  if (domain == domains_.end()) return;
  if (favourite.unpinned()) return domain->second->Unpin(favourite.program());
  domain->second->Keep(favourite.program(), favourite.pinned());
}

void Hub::Fuse(channel::FusionOrder order) {
  const std::scoped_lock lock(mutex_);
  const auto domain = domains_.find(order.uid());
  if (domain == domains_.end() || stopping_) return;
  auto meter = std::make_unique<FusionMeter>(accounts_, order.uid(), order.client());
  domain->second->Fuse(std::move(order), std::move(meter));
}

void Hub::ForgetPins() {
  for (Supervisor* supervisor : VisibleTo(kEveryone)) supervisor->pins().Clear();
  const std::scoped_lock lock(mutex_);
  for (const auto& [uid, domain] : domains_) domain->Unpin(std::nullopt);
}

void Hub::BeginWarming() {
  // By their place in their user's list, so that nobody's best waits for another's worst.
  std::multimap<size_t, std::pair<Programs*, ProgramArchive::Entry>> kept;
  for (const uid_t uid : ProgramArchive::Users(state_folder_)) {
    const absl::StatusOr<Domain*> domain = DomainOf(uid);
    if (!domain.ok()) continue;
    Programs& programs = (*domain)->programs();
    for (size_t place = 0; const ProgramArchive::Entry& entry : programs.Kept())
      kept.insert({place++, {&programs, entry}});
  }
  programs_warming_ = kept.size();
  warmer_ = std::jthread([this, kept = std::move(kept)](const std::stop_token& stop) {
    for (const auto& [place, program] : kept) {
      if (stop.stop_requested()) return;
      program.first->Warm(program.second);
      --programs_warming_;
    }
  });
}

bool Hub::HasProgressedSince(Instant then) {
  return std::ranges::all_of(VisibleTo(kEveryone), [&](Supervisor* supervisor) {
    supervisor->roster().HasMembers();
    return supervisor->HasProgressedSince(then);
  });
}

uint32_t Hub::BeginStopping() {
  const std::scoped_lock lock(mutex_);
  leaving_ = true;
  return SetDraining(true);
}

std::optional<Instant> Hub::LastBusy() {
  std::optional<Instant> busy;
  for (Supervisor* supervisor : VisibleTo(kEveryone)) {
    if (supervisor->roster().HasMembers())
      busy = std::max(busy.value_or(Instant()), supervisor->reports().LastBusy());
  }
  if (!busy) return busy;
  const std::scoped_lock lock(mutex_);
  for (const auto& [uid, domain] : domains_) busy = std::max(*busy, domain->LastBusy());
  return busy;
}

void Hub::Stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;  // So the maps no longer change.
  }
  warmer_.request_stop();
  compiler_.Stop();
  for (const auto& [uid, supervisor] : supervisors_) supervisor->Stop();
  for (const auto& [uid, supervisor] : supervisors_) supervisor->Join();
}

}  // namespace stfd

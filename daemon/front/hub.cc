#include "daemon/front/hub.h"

#include <algorithm>
#include <random>

#include "daemon/base/version.h"
#include "daemon/channel/wire.h"
#include "daemon/compile/toolchain.h"
#include "daemon/ir/limits.h"
#include "spdlog/spdlog.h"

namespace stfd {
namespace {

uint32_t NewEpoch() {
  // Below the top bit, so that ids are positive in languages that have only signed integers.
  constexpr uint32_t kLargest = (1 << (63 - kSerialBits)) - 1;
  std::random_device entropy;
  return std::uniform_int_distribution<uint32_t>(1, kLargest)(entropy);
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
      epoch_(NewEpoch()),
      compiler_({.program = kOwnExecutable,
                 .compute_capability = hardware_.compute_capability(),
                 .host_compiler = options.host_compiler,
                 .state_folder = state_folder_,
                 .shipped_headers = HeadersFor(options, hardware_),
                 .toolkit_headers = options.toolkit_headers}) {}

uint64_t Hub::NewId() { return MakeId(epoch_, ++serial_); }

Domain* Hub::DomainOf(uid_t uid) {
  const std::scoped_lock lock(mutex_);
  if (stopping_) return nullptr;
  std::unique_ptr<Domain>& domain = domains_[uid];
  if (domain == nullptr) {
    const bool host_code =
        uid == geteuid() || std::ranges::count(options_.host_code_users, uid) > 0;
    domain = std::make_unique<Domain>(
        Domain::Setup{
            .uid = uid,
            .backend = hardware_.backend,
            .selection = options_.selection,
            .idle_time = options_.engine_idle_time,
            .poll_time = options_.poll_time,
            .rights = {hardware_.IsGpu(), host_code},
            .module_store = {state_folder_, std::to_string(uid), options_.module_cache_bytes},
            .engine_came_or_went = [this] { ShareBudget(); }},
        compiler_);
  }
  return domain.get();
}

void Hub::ShareBudget() {
  const std::scoped_lock lock(mutex_);
  const auto engines =
      std::ranges::count_if(domains_, [](const auto& entry) { return entry.second->HasEngine(); });
  channel::Settings settings;
  settings.set_epoch(epoch_);
  settings.set_cache_bytes(options_.cache_bytes / std::max<uint64_t>(engines, 1));
  settings.set_cache_policy(static_cast<v1::CachePolicy>(options_.cache_policy));
  settings.set_device_quota_bytes(options_.device_quota_bytes);
  settings.set_poll_ns(Nanoseconds(options_.poll_time));
  settings.mutable_library_folders()->Assign(options_.library_folders.begin(),
                                             options_.library_folders.end());
  for (const auto& [uid, domain] : domains_) domain->Configure(settings);
}

v1::Welcome Hub::Greeting() const {
  v1::Welcome welcome;
  welcome.set_protocol_version(kProtocolVersion);
  welcome.set_daemon_version(kDaemonVersion);
  welcome.set_epoch(epoch_);
  welcome.set_backend(hardware_.backend);
  for (const v1::Device& device : hardware_.devices) *welcome.add_devices() = device;
  for (const char* feature : {"ring", "descriptors", "model", "sharing", "fences", "library"}) {
    welcome.add_features(feature);
  }
  if (hardware_.IsGpu()) {
    for (const char* feature : {"cuda_ipc", "vmm", "kernels", "map_device"})
      welcome.add_features(feature);
  }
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

std::vector<Domain*> Hub::Survey(uid_t caller) {
  std::vector<Domain*> visible;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [uid, domain] : domains_) {
      if (caller == uid || caller == 0 || caller == geteuid()) visible.push_back(domain.get());
    }
  }
  const Instant deadline = Clock::now() + std::chrono::milliseconds(500);
  std::vector<uint64_t> serials;
  serials.reserve(visible.size());
  for (Domain* domain : visible) serials.push_back(domain->RequestSnapshot());
  for (size_t i = 0; i < visible.size(); ++i) visible[i]->AwaitSnapshot(serials[i], deadline);
  return visible;
}

v1::GetStatusResponse Hub::Status(uid_t caller) {
  v1::GetStatusResponse status;
  status.set_daemon_version(kDaemonVersion);
  status.set_backend(hardware_.backend);
  status.set_pid(getpid());
  status.set_uptime_seconds(
      std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - started_).count());
  status.set_epoch(epoch_);
  for (const v1::Device& device : hardware_.devices) *status.add_devices() = device;
  for (Domain* domain : Survey(caller)) domain->Describe(status);
  return status;
}

v1::GetCacheStatsResponse Hub::CacheStats(uid_t caller) {
  v1::GetCacheStatsResponse stats;
  for (const v1::Device& device : hardware_.devices) stats.add_devices()->set_device(device.uuid());
  for (Domain* domain : Survey(caller)) domain->Describe(stats);
  // With no engine to hold a share, the next one would get all of it.
  for (v1::DeviceCacheStats& device : *stats.mutable_devices()) {
    if (device.budget_bytes() == 0) device.set_budget_bytes(options_.cache_bytes);
  }
  return stats;
}

void Hub::Stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;  // So the map no longer changes.
  }
  compiler_.Stop();
  for (const auto& [uid, domain] : domains_) domain->Stop();
  for (const auto& [uid, domain] : domains_) domain->Join();
}

}  // namespace stfd

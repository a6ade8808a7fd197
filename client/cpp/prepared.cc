#include "client/cpp/prepared.h"

#include <utility>

#include "client/cpp/fork_guard.h"
#include "client/cpp/wire.h"
#include "proto/arena.h"

namespace stfd {
namespace detail {
namespace {

uint64_t Prepare(Connection& connection, SubmitCache& submitted, const GraphBuilder& graph,
                 std::span<const SlotBinding> defaults) {
  if (graph.uses_model()) connection.Require(kModel);
  if (graph.uses_library()) connection.Require(kLibrary);
  const auto request = NewOnArena<v1::SessionRequest>();
  v1::Prepare& prepare = *request->mutable_prepare();
  graph.Export(*prepare.mutable_graph());
  AddBindings(defaults, *prepare.mutable_bindings());
  graph.ExportLabels(*prepare.mutable_labels());
  return submitted.CallMakingRoom(connection, *request).prepared().id();
}

}  // namespace

PreparedState::PreparedState(const std::shared_ptr<Connection>& connection, SubmitCache& submitted,
                             const GraphBuilder& graph, std::span<const SlotBinding> defaults)
    : handle(connection, Prepare(*connection, submitted, graph, defaults)),
      name(graph.name()),
      tasks(graph.tasks()),
      loops(graph.loops()),
      slot_by_name(graph.slot_by_name().begin(), graph.slot_by_name().end()) {}

Launch PreparedState::Describe(std::span<const SlotBinding> bindings, const LaunchOptions& options,
                               std::source_location call_site) const {
  Connection& connection = *handle.connection();
  if (!options.waits.empty() || !options.signals.empty()) connection.Require(kFences);
  if (options.deadline.count() < 0) ThrowInvalid("a launch's deadline cannot be negative");
  if (options.deadline.count() > 0) connection.Require(kNeighbours);
  connection.ThrowUnobserved();
  const auto& predicate = connection.options().cache_predicate;
  const CachePolicy policy =
      predicate && !predicate({name, tasks, call_site}) ? CachePolicy::kNever : options.cache;
  return {handle.id(),   bindings,        policy,           call_site,    loops,
          options.waits, options.signals, options.deadline, std::nullopt, options.stream};
}

Future PreparedState::Launch(std::span<const SlotBinding> bindings, const LaunchOptions& options,
                             std::source_location call_site) const {
  return {handle.connection(), handle.connection()->Send(Describe(bindings, options, call_site))};
}

std::string PreparedState::Draw(std::span<const SlotBinding> bindings, Drawing drawing,
                                std::source_location call_site) const {
  Connection& connection = *handle.connection();
  connection.Require(kModel);
  connection.ThrowUnobserved();
  const std::shared_ptr<Pending> pending = connection.Send(
      {.prepared = handle.id(), .bindings = bindings, .call_site = call_site, .drawing = drawing});
  connection.Finish(*pending);
  return pending->response->done().dot();
}

std::shared_ptr<const PreparedState> SubmitCache::Get(const std::shared_ptr<Connection>& connection,
                                                      const GraphBuilder& graph) {
  constexpr size_t kMaxEntries = 256;
  constexpr size_t kMaxKeyBytes = 32 << 20;
  ThrowIfForked();
  std::string key = graph.Key();
  std::list<Entry> dropped;  // Released once the lock is.
  std::unique_lock lock(mutex_);
  if (const auto found = by_key_.find(key); found != by_key_.end()) {
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->prepared;
  }
  lock.unlock();
  auto prepared =
      std::make_shared<PreparedState>(connection, *this, graph, std::span<const SlotBinding>());
  lock.lock();
  if (by_key_.contains(key)) return prepared;
  key_bytes_ += key.size();
  entries_.push_front({std::move(key), prepared});
  by_key_.emplace(entries_.front().key, entries_.begin());
  while (entries_.size() > kMaxEntries || (key_bytes_ > kMaxKeyBytes && entries_.size() > 1)) {
    key_bytes_ -= entries_.back().key.size();
    by_key_.erase(entries_.back().key);
    dropped.splice(dropped.end(), entries_, std::prev(entries_.end()));
  }
  return prepared;
}

v1::SessionResponse SubmitCache::CallMakingRoom(Connection& connection,
                                                v1::SessionRequest& request) {
  connection.ThrowUnobserved();
  try {
    return connection.Ask(request);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kQuotaExceeded || !Clear(connection)) throw;
  }
  return connection.Ask(request);
}

bool SubmitCache::Clear(Connection& connection) {
  std::unique_lock lock(mutex_);
  by_key_.clear();
  key_bytes_ = 0;
  const std::list<Entry> dropped = std::exchange(entries_, {});
  lock.unlock();
  std::vector<std::shared_ptr<Pending>> releases;
  for (const Entry& entry : dropped) {
    // One that another thread is launching goes when that is done with it.
    if (entry.prepared.use_count() > 1) continue;
    if (auto release = entry.prepared->handle.Release()) releases.push_back(std::move(release));
  }
  for (const std::shared_ptr<Pending>& release : releases) connection.Wait(*release);
  return !releases.empty();
}

}  // namespace detail

Prepared::Prepared() = default;
Prepared::Prepared(std::unique_ptr<detail::PreparedState> state) : state_(std::move(state)) {}
Prepared::Prepared(Prepared&&) noexcept = default;
Prepared& Prepared::operator=(Prepared&&) noexcept = default;
Prepared::~Prepared() = default;

const detail::PreparedState& Prepared::state() const {
  if (state_ == nullptr) detail::ThrowInvalid("the prepared graph is empty or has been moved from");
  return *state_;
}

Future Prepared::launch(std::span<const Binding> bindings, const LaunchOptions& options,
                        std::source_location call_site) const {
  return state().Launch(detail::BySlot(bindings, state().slot_by_name), options, call_site);
}

std::string Prepared::draw(const std::vector<Binding>& bindings, Drawing drawing,
                           std::source_location call_site) const {
  return state().Draw(detail::BySlot(bindings, state().slot_by_name), drawing, call_site);
}

}  // namespace stfd

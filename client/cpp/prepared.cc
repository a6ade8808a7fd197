#include "client/cpp/prepared.h"

#include "absl/strings/str_cat.h"
#include "client/cpp/wire.h"
#include "proto/arena.h"

namespace stfd {
namespace detail {
namespace {

uint64_t Prepare(Connection& connection, const GraphBuilder& graph,
                 std::span<const SlotBinding> defaults) {
  const auto request = NewOnArena<v1::SessionRequest>();
  v1::Prepare& prepare = *request->mutable_prepare();
  *prepare.mutable_graph() = graph.definition();
  AddBindings(defaults, *prepare.mutable_bindings());
  prepare.mutable_labels()->set_graph(graph.name());
  prepare.mutable_labels()->mutable_tasks()->insert(graph.labels().begin(), graph.labels().end());
  return connection.Call(request).prepared().id();
}

std::string KeyOf(const GraphBuilder& graph) {
  std::string key =
      absl::StrCat(graph.name().size(), ":", graph.name(), graph.labels().size(), ":");
  for (const auto& [task, label] : graph.labels())
    absl::StrAppend(&key, task, ":", label.size(), ":", label);
  graph.definition().AppendToString(&key);
  return key;
}

}  // namespace

PreparedState::PreparedState(const std::shared_ptr<Connection>& connection,
                             const GraphBuilder& graph, std::span<const SlotBinding> defaults)
    : handle(connection, Prepare(*connection, graph, defaults)),
      name(graph.name()),
      tasks(graph.definition().tasks_size()),
      slot_by_name(graph.slot_by_name().begin(), graph.slot_by_name().end()) {}

Future PreparedState::Launch(std::vector<SlotBinding> bindings, const LaunchOptions& options,
                             std::source_location call_site) const {
  Connection& connection = *handle.connection();
  connection.ThrowUnobserved();
  const auto& predicate = connection.options().cache_predicate;
  const CachePolicy policy =
      predicate && !predicate({name, tasks, call_site}) ? CachePolicy::kNever : options.cache;
  return {handle.connection(),
          connection.Send({handle.id(), std::move(bindings), policy, call_site}, options.stream)};
}

std::shared_ptr<const PreparedState> SubmitCache::Get(const std::shared_ptr<Connection>& connection,
                                                      const GraphBuilder& graph) {
  constexpr size_t kMaxEntries = 256;
  constexpr size_t kMaxKeyBytes = 32 << 20;
  std::string key = KeyOf(graph);
  std::list<Entry> dropped;  // Released once the lock is.
  std::unique_lock lock(mutex_);
  if (const auto found = by_key_.find(key); found != by_key_.end()) {
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->prepared;
  }
  lock.unlock();
  auto prepared =
      std::make_shared<const PreparedState>(connection, graph, std::span<const SlotBinding>());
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

}  // namespace detail

Prepared::Prepared() = default;
Prepared::Prepared(std::unique_ptr<detail::PreparedState> state) : state_(std::move(state)) {}
Prepared::Prepared(Prepared&&) noexcept = default;
Prepared& Prepared::operator=(Prepared&&) noexcept = default;
Prepared::~Prepared() = default;

Future Prepared::launch(std::span<const Binding> bindings, const LaunchOptions& options,
                        std::source_location call_site) const {
  if (state_ == nullptr) detail::ThrowInvalid("the prepared graph is empty or has been moved from");
  return state_->Launch(detail::BySlot(bindings, state_->slot_by_name), options, call_site);
}

}  // namespace stfd

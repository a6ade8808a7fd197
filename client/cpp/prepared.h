#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "client/cpp/graph_builder.h"
#include "client/cpp/handle.h"

namespace stfd::detail {

class SubmitCache;

struct PreparedState {
  // Sends the graph, and waits for the daemon to check and compile it.
  PreparedState(const std::shared_ptr<Connection>& connection, SubmitCache& submitted,
                const GraphBuilder& graph, std::span<const SlotBinding> defaults);

  // Checks the options. The result points into both arguments.
  detail::Launch Describe(std::span<const SlotBinding> bindings, const LaunchOptions& options,
                          std::source_location call_site) const;
  Future Launch(std::span<const SlotBinding> bindings, const LaunchOptions& options,
                std::source_location call_site) const;
  std::string Draw(std::span<const SlotBinding> bindings, Drawing drawing,
                   std::source_location call_site) const;

  Handle handle;
  std::string name;
  size_t tasks;
  uint32_t loops;
  absl::flat_hash_map<std::string, uint32_t> slot_by_name;
};

using SlotBindings = absl::InlinedVector<SlotBinding, 64>;

// Looks up the bindings' names in a map of them.
template <typename Names>
SlotBindings BySlot(std::span<const Binding> bindings, const Names& slot_by_name) {
  SlotBindings result;
  result.reserve(bindings.size());
  for (const Binding& binding : bindings) {
    const auto found = slot_by_name.find(binding.name);
    if (found == slot_by_name.end()) {
      throw Error(ErrorCode::kInvalidArgument,
                  "the graph has no slot called \"" + std::string(binding.name) + "\"");
    }
    result.push_back({found->second, &binding.value});
  }
  return result;
}

// Prepared graphs without defaults for the latest graphs that were submitted. Thread-safe.
class SubmitCache {
 public:
  std::shared_ptr<const PreparedState> Get(const std::shared_ptr<Connection>& connection,
                                           const GraphBuilder& graph);

  // As Connection::Call. If a quota refuses the request, gives back the graphs that are kept here,
  // which the caller cannot, and tries once more.
  v1::SessionResponse CallMakingRoom(Connection& connection, v1::SessionRequest& request);

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<PreparedState> prepared;
  };

  // Waits for the releases. False if there were none.
  bool Clear(Connection& connection);

  std::mutex mutex_;
  std::list<Entry> entries_;  // Most recent first.
  absl::flat_hash_map<std::string_view, std::list<Entry>::iterator> by_key_;
  size_t key_bytes_ = 0;
};

}  // namespace stfd::detail

// Runs one graph on threads.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "daemon/base/worker_pool.h"
#include "daemon/ir/node.h"

namespace stfd::host {

// What no patch changes. A scope is a loop's body, numbered as the loop's node, or the graph
// outside all loops, numbered top().
struct Outline {
  explicit Outline(const NodeGraph& graph);

  uint32_t top() const { return static_cast<uint32_t>(scope_of.size()); }

  // By node.
  std::vector<std::vector<uint16_t>> successors;
  std::vector<uint32_t> predecessor_counts;
  std::vector<uint32_t> scope_of;
  std::vector<std::string> names;
  // By scope, without those of the scopes inside it.
  std::vector<std::vector<uint16_t>> members;
};

// One launch, with its own copy of the nodes so that later patches leave it alone.
class Run : public std::enable_shared_from_this<Run> {
 public:
  Run(std::shared_ptr<const Outline> outline, std::vector<Node> nodes);

  // Calls `finished` at the end, on one of the threads.
  void Start(WorkerPool& threads, std::function<void()> finished);

 private:
  using Ready = std::vector<uint16_t>;

  void Follow(Ready ready);
  void Open(uint32_t scope, Ready& ready);
  // These two say whether the loop has ended.
  bool Enter(uint32_t loop, Ready& ready);
  bool Repeat(uint32_t loop, Ready& ready);
  void Finish(uint32_t node, Ready& ready);

  const std::shared_ptr<const Outline> outline_;
  const std::vector<Node> nodes_;
  // Counted down atomically, and set when their scope opens.
  std::vector<uint32_t> waiting_for_;  // By node.
  std::vector<uint32_t> unfinished_;   // By scope.
  WorkerPool* threads_ = nullptr;
  std::function<void()> finished_;
};

}  // namespace stfd::host

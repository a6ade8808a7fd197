#include "daemon/device/host/run.h"

#include <atomic>
#include <utility>

#include "daemon/device/host/work.h"
#include "daemon/device/profiler.h"

namespace stfd::host {

Outline::Outline(const NodeGraph& graph)
    : successors(graph.nodes.size()),
      predecessor_counts(graph.nodes.size()),
      scope_of(graph.nodes.size(), graph.nodes.size()),
      names(graph.names.begin(), graph.names.end()),
      members(graph.nodes.size() + 1) {
  for (uint32_t node = 0; node < graph.nodes.size(); ++node) {
    for (const uint16_t from : graph.topology.Predecessors(node)) {
      successors[from].push_back(node);
      ++predecessor_counts[node];
    }
    members[scope_of[node]].push_back(node);
    if (const auto* loop = std::get_if<LoopNode>(&graph.nodes[node])) {
      for (uint32_t i = 1; i <= loop->body_nodes; ++i) scope_of[node + i] = node;
    }
  }
}

Run::Run(std::shared_ptr<const Outline> outline, std::vector<Node> nodes)
    : outline_(std::move(outline)),
      nodes_(std::move(nodes)),
      waiting_for_(nodes_.size()),
      unfinished_(nodes_.size() + 1) {}

void Run::Start(WorkerPool& threads, std::function<void()> finished) {
  threads_ = &threads;
  finished_ = std::move(finished);
  threads.Post([self = shared_from_this()] {
    if (self->nodes_.empty()) return self->finished_();
    Ready ready;
    self->Open(self->outline_->top(), ready);
    self->Follow(std::move(ready));
  });
}

// Runs one path of the nodes that become ready, and gives the others to other threads.
void Run::Follow(Ready ready) {
  while (!ready.empty()) {
    const uint32_t node = ready.back();
    ready.pop_back();
    for (const uint16_t other : ready) {
      threads_->Post([self = shared_from_this(), other] { self->Follow({other}); });
    }
    ready.clear();
    if (!std::holds_alternative<LoopNode>(nodes_[node])) {
      const NodeScope scope(outline_->names, node);
      Execute(nodes_[node]);
    } else if (!Enter(node, ready)) {
      continue;
    }
    Finish(node, ready);
  }
}

void Run::Open(uint32_t scope, Ready& ready) {
  unfinished_[scope] = outline_->members[scope].size();
  for (const uint16_t node : outline_->members[scope]) {
    waiting_for_[node] = outline_->predecessor_counts[node];
    if (waiting_for_[node] == 0) ready.push_back(node);
  }
}

bool Run::Enter(uint32_t loop, Ready& ready) {
  const auto& node = std::get<LoopNode>(nodes_[loop]);
  bool goes_on = EnterLoop(node);
  while (goes_on && node.body_nodes == 0) goes_on = EndRound(node);
  if (goes_on) Open(loop, ready);
  return !goes_on;
}

bool Run::Repeat(uint32_t loop, Ready& ready) {
  const bool goes_on = EndRound(std::get<LoopNode>(nodes_[loop]));
  if (goes_on) Open(loop, ready);
  return !goes_on;
}

void Run::Finish(uint32_t node, Ready& ready) {
  for (const uint16_t successor : outline_->successors[node]) {
    if (--std::atomic_ref(waiting_for_[successor]) == 0) ready.push_back(successor);
  }
  const uint32_t scope = outline_->scope_of[node];
  if (--std::atomic_ref(unfinished_[scope]) > 0) return;
  if (scope == outline_->top()) return finished_();
  if (Repeat(scope, ready)) Finish(scope, ready);
}

}  // namespace stfd::host

#include "daemon/device/host/queue.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <mutex>
#include <vector>

#include "daemon/device/host/module.h"

namespace stfd::host {
namespace {

void Execute(const KernelNode& node) {
  reinterpret_cast<Entry>(node.kernel->handle)(node.arguments.data());
}

void Execute(const CopyNode& node) {
  std::memcpy(PointerTo(node.to.address), PointerTo(node.from.address), node.bytes);
}

void Execute(const FillNode& node) {
  const auto fill = [&]<typename T>(T value) {
    std::fill_n(reinterpret_cast<T*>(PointerTo(node.to.address)), node.count, value);
  };
  if (node.element_bytes == 1) fill(static_cast<uint8_t>(node.value));
  if (node.element_bytes == 2) fill(static_cast<uint16_t>(node.value));
  if (node.element_bytes == 4) fill(node.value);
}

// What a CUDA patch could not change.
bool Compatible(const KernelNode& a, const KernelNode& b) {
  return a.shape.cluster == b.shape.cluster && a.shape.cooperative == b.shape.cooperative;
}
bool Compatible(const CopyNode& a, const CopyNode& b) {
  return a.from.on_host == b.from.on_host && a.to.on_host == b.to.on_host && b.bytes > 0;
}
bool Compatible(const FillNode& a, const FillNode& b) {
  return a.element_bytes == b.element_bytes && b.count > 0;
}
bool Compatible(const auto& /*a*/, const auto& /*b*/) { return false; }

struct Edges {
  std::vector<std::vector<uint16_t>> successors;
  std::vector<uint32_t> predecessor_counts;
};

// One launch, with its own copy of the nodes so that later patches leave it alone.
struct Run {
  std::shared_ptr<const Edges> edges;
  std::vector<Node> nodes;
  std::vector<uint32_t> waiting_for;  // By node. Accessed atomically.
  std::atomic<size_t> unfinished;
};

class HostExecutable final : public Executable {
 public:
  HostExecutable(const Topology& topology, std::span<const Node> nodes)
      : edges_(std::make_shared<Edges>()), nodes_(nodes.begin(), nodes.end()) {
    edges_->successors.resize(nodes.size());
    for (uint32_t node = 0; node < topology.nodes(); ++node) {
      for (const uint16_t from : topology.Predecessors(node))
        edges_->successors[from].push_back(node);
      edges_->predecessor_counts.push_back(topology.Predecessors(node).size());
    }
  }

  bool Patch(uint32_t index, const Node& node) override {
    if (!std::visit([](const auto& a, const auto& b) { return Compatible(a, b); }, nodes_[index],
                    node)) {
      return false;
    }
    nodes_[index] = node;
    return true;
  }

  std::shared_ptr<Run> NewRun() const {
    return std::make_shared<Run>(edges_, nodes_, edges_->predecessor_counts, nodes_.size());
  }

 private:
  std::shared_ptr<Edges> edges_;
  std::vector<Node> nodes_;
};

class HostQueue final : public Queue {
 public:
  HostQueue(WorkerPool& threads, std::function<void()> progressed)
      : threads_(threads), progressed_(std::move(progressed)) {}

  ~HostQueue() override {
    std::unique_lock lock(mutex_);
    emptied_.wait(lock, [this] { return items_.empty(); });
  }

  absl::Status Launch(Executable& executable) override {
    Add(static_cast<HostExecutable&>(executable).NewRun());
    return absl::OkStatus();
  }

  absl::Status Issue(const Topology& topology, std::span<const Node> nodes) override {
    Add(HostExecutable(topology, nodes).NewRun());
    return absl::OkStatus();
  }

  absl::StatusOr<uint64_t> Mark() override {
    Add(nullptr);
    return ++marks_;
  }

  uint64_t Reached() const override { return reached_.load(); }

  absl::Status CheckHealth() override { return absl::OkStatus(); }

 private:
  void Add(std::shared_ptr<Run> item) {
    const std::scoped_lock lock(mutex_);
    items_.push_back(std::move(item));
    if (items_.size() == 1) StartFront();
  }

  // With the mutex held.
  void StartFront() {
    for (; !items_.empty() && items_.front() == nullptr; items_.pop_front()) {
      ++reached_;
      progressed_();
    }
    if (items_.empty()) return emptied_.notify_all();
    const std::shared_ptr<Run>& run = items_.front();
    for (uint32_t node = 0; node < run->nodes.size(); ++node) {
      if (run->edges->predecessor_counts[node] == 0) Post(run, node);
    }
  }

  void Post(const std::shared_ptr<Run>& run, uint32_t node) {
    threads_.Post([this, run, node] { Follow(run, node); });
  }

  // Runs a node, and then one path of the nodes that become ready.
  void Follow(const std::shared_ptr<Run>& run, uint32_t first) {
    for (std::optional<uint32_t> next = first; next;) {
      const uint32_t node = *std::exchange(next, std::nullopt);
      std::visit([](const auto& work) { Execute(work); }, run->nodes[node]);
      for (const uint16_t successor : run->edges->successors[node]) {
        if (--std::atomic_ref(run->waiting_for[successor]) > 0) continue;
        if (next) Post(run, *next);
        next = successor;
      }
      if (--run->unfinished > 0) continue;
      const std::scoped_lock lock(mutex_);
      items_.pop_front();
      StartFront();
    }
  }

  WorkerPool& threads_;
  const std::function<void()> progressed_;
  uint64_t marks_ = 0;
  std::atomic<uint64_t> reached_ = 0;
  std::mutex mutex_;
  std::condition_variable emptied_;
  std::deque<std::shared_ptr<Run>> items_;  // The front one is running. Null is a mark.
};

}  // namespace

std::unique_ptr<Executable> MakeExecutable(const Topology& topology, std::span<const Node> nodes) {
  return std::make_unique<HostExecutable>(topology, nodes);
}

std::unique_ptr<Queue> MakeQueue(WorkerPool& threads, std::function<void()> progressed) {
  return std::make_unique<HostQueue>(threads, std::move(progressed));
}

}  // namespace stfd::host

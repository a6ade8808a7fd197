// NVTX ranges in the domain "stfd". They cost next to nothing unless a profiler is attached.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace stfd {

// Whether an NVTX tool is attached to this process.
bool ProfilerListens();

// Lasts until it is destroyed or assigned to, which may be on another thread.
class ProfilerRange {
 public:
  ProfilerRange() = default;
  explicit ProfilerRange(const std::string& name);
  ProfilerRange(ProfilerRange&& other) noexcept : id_(std::exchange(other.id_, std::nullopt)) {}
  ProfilerRange& operator=(ProfilerRange&& other) noexcept {
    if (this == &other) return *this;
    if (id_) End();
    id_ = std::exchange(other.id_, std::nullopt);
    return *this;
  }
  ~ProfilerRange() {
    if (id_) End();
  }

 private:
  void End() const;

  std::optional<uint64_t> id_;
};

// Gives a node's name to what this thread does meanwhile. `names` is NodeGraph::names.
class NodeScope {
 public:
  NodeScope(std::span<const std::string> names, uint32_t node) : pushed_(!names.empty()) {
    if (pushed_) Push(names[node]);
  }
  // An empty name gives none.
  explicit NodeScope(const std::string& name) : NodeScope({&name, name.empty() ? 0U : 1U}, 0) {}
  NodeScope(const NodeScope&) = delete;
  NodeScope& operator=(const NodeScope&) = delete;
  ~NodeScope() {
    if (pushed_) Pop();
  }

 private:
  static void Push(const std::string& name);
  static void Pop();

  bool pushed_;
};

}  // namespace stfd

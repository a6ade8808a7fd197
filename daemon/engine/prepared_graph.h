#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/base/lru_map.h"
#include "daemon/base/recycled.h"
#include "daemon/engine/buffers.h"
#include "daemon/ir/bindings.h"
#include "daemon/stf/planner.h"
#include "stfd/v1/graph.pb.h"

namespace stfd {

// The words of all scalar slots. Shared by the launches that change none.
using ScalarWords = RecycledVector<uint64_t>;
using Scalars = std::shared_ptr<const ScalarWords>;

inline std::shared_ptr<ScalarWords> CopyOf(const ScalarWords& words) {
  return std::allocate_shared<ScalarWords>(RecyclingAllocator<ScalarWords>(), words);
}

// A program with one client's default bindings, and the Layouts of its latest launches.
class PreparedGraph {
 public:
  // What Planner::Resolve takes.
  struct Placement {
    std::vector<View> views;
    std::vector<std::optional<int64_t>> sizes;
  };

  struct Recent {
    uint64_t graph = 0;
    std::vector<Binding> bindings;
    std::shared_ptr<const Layout> layout;
    uint64_t removals = 0;  // BufferTable::removals() when all its buffers were last seen.
  };
  // What all graphs of a client have had to let go, by a hash of the graph and the bindings, and
  // counted in bytes. It serves one that cycles through many sizes or buffers.
  using OlderLayouts = LruMap<uint64_t, Recent>;

  // The defaults are checked unless `buffers` is null.
  static absl::StatusOr<std::unique_ptr<PreparedGraph>> Create(std::shared_ptr<Planner> planner,
                                                               v1::Labels labels,
                                                               std::vector<Binding> defaults,
                                                               const BufferTable* buffers);

  const std::shared_ptr<Planner>& planner() const { return planner_; }
  const Program& program() const { return planner_->program(); }
  const std::shared_ptr<const v1::Labels>& labels() const { return labels_; }

  // Checks a launch's bindings against their slots, and takes those of scalars out of the list.
  // `from_arrays` receives those whose values are yet to be read.
  absl::StatusOr<Scalars> TakeScalars(std::vector<Binding>& bindings,
                                      std::vector<Binding>& from_arrays);

  // These three take the list that is left.
  std::shared_ptr<const Layout> Recall(const std::vector<Binding>& bindings,
                                       const BufferTable& buffers, OlderLayouts& older);
  absl::StatusOr<Placement> Place(const std::vector<Binding>& bindings,
                                  const BufferTable& buffers) const;
  void Remember(std::vector<Binding> bindings, std::shared_ptr<const Layout> layout,
                const BufferTable& buffers, OlderLayouts& older);

 private:
  PreparedGraph(std::shared_ptr<Planner> planner, v1::Labels labels);

  absl::StatusOr<Scalars> ApplyScalars(std::vector<Binding>& bindings,
                                       std::vector<Binding>& from_arrays);
  absl::Status Check(const Binding& binding);
  uint64_t HashOf(const std::vector<Binding>& bindings) const;
  bool StillHolds(Recent& recent, const BufferTable& buffers) const;
  // By Slot::at; null if unbound.
  std::vector<const ViewSpec*> ViewSpecs(const std::vector<Binding>& bindings) const;

  const uint64_t serial_;
  std::shared_ptr<Planner> planner_;
  std::shared_ptr<const v1::Labels> labels_;
  std::vector<Binding> defaults_;  // Of data and sizes.
  Scalars scalars_;
  std::vector<Binding> scalars_from_arrays_;
  std::vector<uint32_t> unbound_scalars_;
  // A slot is in the list being checked if its stamp is the current one.
  std::vector<uint64_t> stamps_;
  uint64_t stamp_ = 0;
  std::vector<Recent> recent_;  // Most recent first.
};

}  // namespace stfd

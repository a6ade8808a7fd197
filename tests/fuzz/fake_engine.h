#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/compile/generated_sources.h"
#include "daemon/ir/bindings.h"
#include "daemon/stf/planner.h"

namespace stfd::fuzz {

// What an engine gives the Planner, without a device: kernels that have only names and parameters,
// and buffers that have only addresses.
class FakeEngine {
 public:
  // The bits of `choices` give the devices, their quota, and what is bound by default.
  explicit FakeEngine(uint64_t choices);

  uint32_t compute_capability() const { return compute_capability_; }
  const Fleet& fleet() const { return fleet_; }
  const std::vector<uint64_t>& scalars() const { return scalars_; }

  // The result refers to this object's kernels.
  LinkedProgram Link(const Program& program, const GeneratedSources& sources);

  // A slot without a binding of its kind and rank gets a default, so that most graphs are planned.
  absl::StatusOr<std::shared_ptr<const Layout>> Resolve(Planner& planner,
                                                        std::span<const Binding> bindings);

  // Has the planner rewrite its program from now on, and gives it the kernels that it has ordered.
  void Fuse(Planner& planner);

  // Gives all buffers other addresses, in another order, as another client's would have.
  void MoveBuffers() { moved_ = true; }

 private:
  const Kernel* AddKernel(const Digest& id, Place place, std::vector<Kernel::Parameter> parameters);
  LinkedProgram::Code GeneratedCode(const Digest& module, Place place);
  ViewSpec DefaultView(const Program& program, const Slot& slot,
                       std::span<const std::optional<int64_t>> sizes) const;
  absl::StatusOr<View> Locate(const ViewSpec& spec);

  Place devices_;
  uint32_t compute_capability_;
  Fleet fleet_;
  int64_t default_extent_;
  uint64_t default_buffers_;
  bool moved_ = false;

  std::deque<Kernel> kernels_;
  std::deque<std::vector<const Kernel*>> passes_;
  std::array<Backing, 8> backings_;  // By buffer.
  std::vector<uint64_t> scalars_;
};

}  // namespace stfd::fuzz

// Makes one map of a chain's tasks.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "daemon/stf/fusion/runs.h"

namespace stfd {

class Wiring {
 public:
  Wiring(const FusionInput& input, const Chain& chain);

  // Equal for the chains of a program that can share a kernel.
  const std::string& kind() const { return kind_; }
  // Without its source.
  Operation MakeOperation() const;
  std::vector<uint32_t> Arguments() const;
  // All of its module's text. `batch_capacity` is 0 unless that is for a batch.
  std::string Text(uint32_t batch_capacity) const;

 private:
  // What an argument of a task stands for. The tasks that use the same elements share one. Each
  // other use has its own, so that the compiler knows no more of it than in the task alone.
  struct Value {
    uint32_t slot = 0;
    Access access = Access::kNone;  // To memory.
    Reduction reduction = Reduction::kNone;
    bool elementwise = false;
    bool is_parameter = true;  // Or else it never leaves the registers.
    uint32_t uses = 0;
    uint32_t last_task = 0;
  };

  void KeepTemporariesInRegisters();
  std::string Body() const;
  std::string Function(uint32_t index) const;
  std::string Call(uint32_t function, const Operation& operation,
                   std::span<const uint32_t> wires) const;

  const FusionInput& input_;
  const Chain& chain_;
  std::vector<Value> values_;
  std::vector<uint32_t> wires_;  // A value for each argument of each task.
  std::string kind_;
};

}  // namespace stfd

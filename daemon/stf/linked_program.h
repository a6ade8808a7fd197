#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "daemon/ir/node.h"
#include "daemon/ir/optimizations.h"
#include "daemon/ir/plan.h"
#include "daemon/ir/program.h"
#include "daemon/ir/view.h"

namespace stfd {

// A Program whose operations have been tied to devices and loaded kernels.
struct LinkedProgram : Program {
  struct Code {
    const Kernel* kernel = nullptr;   // The client's, or the flat entry of a generated module.
    const Kernel* indexed = nullptr;  // The other entries of a generated module.
    const Kernel* combine = nullptr;
    std::span<const Kernel* const> passes;  // Of an algorithm.

    const Kernel* For(Form form) const {
      return form == Form::kIndexedKernel   ? indexed
             : form == Form::kCombineKernel ? combine
                                            : kernel;
    }
  };

  Place devices = 1;
  uint32_t compute_capability = 0;         // Of the devices; 0 on the host back end.
  std::vector<Code> code;                  // By operation, then by device, with the host last.
  std::vector<std::vector<Place>> places;  // By operation; empty if it names none.
  Optimizations optimizations;

  // Of a rewritten program. `fused` has all tasks of each fused node, by the first of them.
  absl::flat_hash_map<uint32_t, std::vector<uint32_t>> fused;
  uint32_t fused_tasks = 0;
  uint32_t pruned_tasks = 0;

  size_t CodeIndex(uint32_t operation, Place place) const {
    return size_t{operation} * (devices + 1) + (place == kHost ? devices : place);
  }
  const Kernel* KernelOf(const Plan& plan, const Step& step) const {
    const Code& own = code[CodeIndex(tasks[step.task].operation, step.place)];
    return step.form == Form::kPassKernel ? own.passes[plan.passes[step.detail].pass.entry]
                                          : own.For(step.form);
  }
};

// What a Plan must know of the devices.
struct Fleet {
  std::array<uint32_t, kMaxDevices>
      peers{};  // Bit b of entry a: a copy can go straight from a to b.
  std::array<uint64_t, kMaxDevices> quota_bytes{};
  bool has_pins = false;  // In any device's cache.
  Place least_busy = 0;   // For a graph with no data on any device.
};

// Empty for a call that the back end has yet to prepare.
using CostLookup = absl::FunctionRef<std::optional<CallCost>(const LibraryCall&)>;

// The views and sizes of one launch, by Slot::at.
struct Frame {
  std::vector<View> views;
  std::vector<int64_t> sizes;

  int64_t ValueOf(const Program& program, const Size& size) const {
    return size.kind == Size::Kind::kSlot ? sizes[program.slots[size.value].at] : size.value;
  }
  const View& ViewOf(const Program& program, uint32_t slot) const {
    return views[program.slots[slot].at];
  }
};

}  // namespace stfd

#pragma once

#include <cstdint>
#include <vector>

#include "daemon/ir/node.h"
#include "daemon/ir/plan.h"
#include "daemon/ir/program.h"
#include "daemon/ir/view.h"

namespace stfd {

// A Program whose operations have been tied to loaded kernels.
struct LinkedProgram : Program {
  struct Code {
    const Kernel* kernel = nullptr;   // The client's, or the flat entry of a generated module.
    const Kernel* indexed = nullptr;  // The indexed entry of a generated module.

    const Kernel* For(Form form) const { return form == Form::kIndexedKernel ? indexed : kernel; }
  };

  std::vector<Code> code;  // By operation.
};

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

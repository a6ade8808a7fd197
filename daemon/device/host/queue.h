#pragma once

#include <functional>
#include <memory>

#include "daemon/base/worker_pool.h"
#include "daemon/device/device.h"
#include "daemon/device/host/rules.h"

namespace stfd::host {

absl::StatusOr<std::unique_ptr<Executable>> MakeExecutable(const Rules& rules,
                                                           const NodeGraph& graph);

std::unique_ptr<Queue> MakeQueue(const Rules& rules, WorkerPool& threads,
                                 std::function<void()> progressed);

}  // namespace stfd::host

// Gets the back end ready for linear algebra, away from the launch path.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "daemon/base/lru_map.h"
#include "daemon/device/device.h"
#include "daemon/engine/async.h"
#include "daemon/engine/event_loop.h"
#include "daemon/engine/maintenance.h"
#include "daemon/ir/limits.h"
#include "daemon/stf/linked_program.h"

namespace stfd {

// Arguments outlive the coroutines.
class LibraryCalls {
 public:
  LibraryCalls(Machine& machine, EventLoop& loop, Maintenance& loading)
      : machine_(machine), loop_(loop), loading_(loading) {}

  void SetFolders(std::vector<std::string> folders) { folders_ = std::move(folders); }

  // Opens the libraries that the program may need.
  Async<absl::Status> Open(const LinkedProgram& program);

  // From any thread. Empty until the call has been prepared.
  std::optional<CallCost> CostOf(const LibraryCall& call);

  Async<absl::Status> Prepare(const std::vector<LibraryCall>& calls);

 private:
  absl::Status PrepareOne(const LibraryCall& call);

  Machine& machine_;
  EventLoop& loop_;
  Maintenance& loading_;
  std::vector<std::string> folders_;

  std::mutex mutex_;
  LruMap<LibraryCall, CallCost> costs_{16 * limits::kLibraryCalls};
};

}  // namespace stfd

// Dense linear algebra on the host's cores, by OpenBLAS, for both back ends.
#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/ir/node.h"

namespace stfd {

// Makes OpenBLAS start no threads, unless OPENBLAS_NUM_THREADS asks for them: tasks already run
// side by side. It sets that variable, so it is for the start of a process.
void KeepOpenBlasOnCallingThreads();

// See Machine::OpenLibrary and Machine::PrepareCall.
absl::Status OpenHostAlgebra(std::span<const std::string> folders);
absl::StatusOr<CallCost> PrepareHostCall(const LibraryCall& call);

uint64_t HostWorkspaceBytes(const LibraryCall& call);

// For a call that has been prepared. Any number of threads may call it at once.
void CallOnThisThread(const LibraryNode& node);

}  // namespace stfd

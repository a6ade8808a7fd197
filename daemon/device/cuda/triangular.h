// syrk, trsm and potrf, by cuBLAS and cuSOLVER.
#pragma once

#include <cstdint>

#include "daemon/device/cuda/math_libraries.h"

namespace stfd::cuda {

absl::StatusOr<uint64_t> TriangularWorkspaceBytes(const MathStream& math, const LibraryCall& call);

// Gives the handles the stream and the node's workspace. It comes before the capture begins.
absl::Status BindHandles(const MathStream& math, const LibraryNode& node);

absl::Status IssueTriangular(const MathStream& math, const LibraryNode& node);

}  // namespace stfd::cuda

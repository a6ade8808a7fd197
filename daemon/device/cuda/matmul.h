// matmul by cuBLASLt, with a kernel of the back end's own for what that cannot do.
#pragma once

#include <cstdint>
#include <vector>

#include "daemon/device/cuda/math_libraries.h"
#include "daemon/device/matrix_problem.h"

namespace stfd::cuda {

// What cuBLASLt does of a call. The back end's kernel does the rest.
struct MatmulShare {
  bool product = false;
  bool bias = false;
  bool activation = false;
};

// How all nodes of one call run.
struct MatmulMethod {
  MatmulShare share;
  cublasLtMatmulAlgo_t algorithm{};
  uint64_t workspace_bytes = 0;
};

// The best first. The last one leaves cuBLASLt nothing.
std::vector<MatmulShare> MatmulShares(const MatrixProblem& problem);

// No method takes more.
uint64_t MatmulWorkspaceLimit(const MatrixProblem& problem);

// LOADS, the first time. kUnsupported if cuBLASLt cannot do that share. It heeds the alignments of
// the call, not those of the addresses.
absl::StatusOr<MatmulMethod> FindMatmulMethod(const MathStream& math, const MatrixProblem& problem,
                                              MatmulShare share);

absl::Status IssueMatmul(const MathStream& math, const MatrixProblem& problem,
                         const MatmulMethod& method, uint64_t workspace);

}  // namespace stfd::cuda

#include "daemon/device/cuda/math_libraries.h"

#include "daemon/base/errors.h"
#include "daemon/device/cuda/node_params.h"

namespace stfd::cuda {

// Each needs the one before it, which is opened first so that an error names the right file.
absl::Status OpenMathLibraries(Routine routine, std::span<const std::string> folders) {
  RETURN_IF_ERROR(cublas_lt.Open(folders));
  if (routine != Routine::kMatmul) RETURN_IF_ERROR(cublas.Open(folders));
  return routine == Routine::kPotrf ? cusolver.Open(folders) : absl::OkStatus();
}

absl::Status ToStatus(cublasStatus_t result, std::string_view call) {
  if (result == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  // Only a refusal of the call itself may lead to a slower way of doing it.
  const bool refused = result == CUBLAS_STATUS_NOT_SUPPORTED ||
                       result == CUBLAS_STATUS_INVALID_VALUE ||
                       result == CUBLAS_STATUS_ARCH_MISMATCH;
  return Fail(refused                                ? ErrorKind::kUnsupported
              : result == CUBLAS_STATUS_ALLOC_FAILED ? ErrorKind::kOutOfMemory
                                                     : ErrorKind::kInternal,
              call, ": ", cublas_lt->cublasLtGetStatusName(result));
}

absl::Status ToStatus(cusolverStatus_t result, std::string_view call) {
  if (result == CUSOLVER_STATUS_SUCCESS) return absl::OkStatus();
  return Fail(
      result == CUSOLVER_STATUS_ALLOC_FAILED ? ErrorKind::kOutOfMemory : ErrorKind::kUnsupported,
      call, ": cuSOLVER status ", result);
}

MathStream::~MathStream() {
  if (solver_ != nullptr) cusolver->cusolverDnDestroy(solver_);
  if (blas_ != nullptr) cublas->cublasDestroy_v2(blas_);
  if (lt_ != nullptr) cublas_lt->cublasLtDestroy(lt_);
}

// A new handle is not told of the stream here, because that may be capturing.
absl::Status MathStream::Equip(Routine routine, StreamPool& streams) {
  if (stream_ == nullptr) {
    ASSIGN_OR_RETURN(stream_, streams.Take());
  }
  if (routine == Routine::kMatmul && lt_ == nullptr) {
    RETURN_IF_ERROR(cublas_lt.CheckOpen());
    cublasLtHandle_t made = nullptr;
    RETURN_IF_ERROR(CU_MATH(cublas_lt, cublasLtCreate, &made));
    lt_ = made;
  }
  if (routine != Routine::kMatmul && blas_ == nullptr) {
    RETURN_IF_ERROR(cublas.CheckOpen());
    cublasHandle_t made = nullptr;
    RETURN_IF_ERROR(CU_MATH(cublas, cublasCreate_v2, &made));
    blas_ = made;
  }
  if (routine == Routine::kPotrf && solver_ == nullptr) {
    RETURN_IF_ERROR(cusolver.CheckOpen());
    cusolverDnHandle_t made = nullptr;
    RETURN_IF_ERROR(CU_MATH(cusolver, cusolverDnCreate, &made));
    solver_ = made;
  }
  return absl::OkStatus();
}

absl::Status MathStream::Launch(const KernelNode& node) const {
  return LaunchKernel(node, stream_);
}

}  // namespace stfd::cuda

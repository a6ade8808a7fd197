// The functions of OpenBLAS that the daemon calls.
#pragma once

#include <cblas.h>
#include <f77blas.h>

#include "daemon/device/shared_library.h"

#define STFD_OPENBLAS_FUNCTIONS(X) \
  X(cblas_dgemm)                   \
  X(cblas_dsyrk)                   \
  X(cblas_dtrsm)                   \
  X(cblas_sgemm)                   \
  X(cblas_ssyrk)                   \
  X(cblas_strsm)                   \
  X(dpotrf_)                       \
  X(spotrf_)

namespace stfd {

struct OpenBlas {
  static constexpr LibraryName kName{"OpenBLAS", "libopenblas.so.0",
                                     "OpenBLAS with LAPACK (Debian's libopenblas0)"};

  void Find(SharedLibrary& library){STFD_OPENBLAS_FUNCTIONS(STFD_LIBRARY_FIND)}

  STFD_OPENBLAS_FUNCTIONS(STFD_LIBRARY_MEMBER)
};

}  // namespace stfd

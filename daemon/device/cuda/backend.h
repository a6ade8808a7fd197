#pragma once

#include "daemon/device/device.h"

namespace stfd {

// Runs Plans as CUDA graphs on GPUs that CUDA_VISIBLE_DEVICES shows.
const Backend& CudaBackend();

}  // namespace stfd

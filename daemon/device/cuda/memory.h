// See Device for what these promise.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "daemon/device/cuda/driver.h"
#include "daemon/device/device.h"

namespace stfd::cuda {

absl::StatusOr<std::unique_ptr<Memory>> Allocate(Context context, uint64_t size);
absl::StatusOr<std::unique_ptr<Memory>> ImportIpc(Context context, std::string_view handle);
absl::StatusOr<std::unique_ptr<Memory>> ImportVmm(Context context, int fd, uint64_t size);
absl::StatusOr<std::unique_ptr<Memory>> Pin(Context context, std::span<std::byte> host);

}  // namespace stfd::cuda

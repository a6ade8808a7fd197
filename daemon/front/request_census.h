#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "google/protobuf/io/zero_copy_stream.h"

namespace stfd {

// About the memory that a SessionRequest of `bytes` will take once parsed, which can be fifty times
// as much. Fails with kLimitExceeded if it must not be parsed, and with kInvalidArgument if it is
// malformed. Takes linear time, and no memory that grows with the request.
absl::StatusOr<uint64_t> MeasureRequest(google::protobuf::io::ZeroCopyInputStream& wire,
                                        uint64_t bytes);

}  // namespace stfd

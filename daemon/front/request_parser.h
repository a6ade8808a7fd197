#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "daemon/channel/messages.pb.h"
#include "grpcpp/support/byte_buffer.h"

namespace stfd {

// Fills in `request.original`, and gives the memory that it ties up until it has been answered.
// A request past a limit is not parsed. It gets a `refusal`, and only what refusing it needs: its
// tag, and a command's number, stream and signals. Fails if the bytes are no request.
absl::StatusOr<uint64_t> ParseRequest(grpc::ByteBuffer& wire, channel::Request& request);

}  // namespace stfd

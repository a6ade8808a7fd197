#pragma once

namespace stfd {

// Sends gRPC's errors to the daemon's log, at a limited rate because a peer can cause them, and
// drops its other lines. Only the first call counts.
void CaptureGrpcLog();

}  // namespace stfd

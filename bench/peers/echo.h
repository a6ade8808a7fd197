// The least that a launch over gRPC can cost: the daemon's own stream, with nothing behind it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "bench/harness/contender.h"

namespace stfd::bench {

enum class EchoStyle : uint8_t { kSync, kCallback };

// Prints a line once it listens, and serves until standard input ends. Returns an exit status.
int ServeEcho(const std::string& socket, EchoStyle style);

// Its work is one round trip, which it writes and reads on the calling thread.
std::unique_ptr<Contender> MakeEchoClient(const std::string& socket);

}  // namespace stfd::bench

#pragma once

#include <string>

#include "bench/clients/users.h"

namespace stfd::bench {

// Connects, uploads code that the daemon has never seen, runs a graph of it that the cache must
// make room for, and leaves. Throws if the result is wrong. Any thread may call it.
void Visit(const std::string& socket, User user);

}  // namespace stfd::bench

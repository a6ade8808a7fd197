#pragma once

#include "daemon/front/hub.h"

namespace stfd {

// Whether the daemon has what it needs of the node. It starts no engine, and compiles nothing.
v1::CheckUpResponse CheckUp(Hub& hub, const Caller& caller);

}  // namespace stfd

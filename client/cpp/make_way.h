#pragma once

#include "stfd/v1/ring.h"

namespace stfd::detail {

// Moves the calling thread off the cores that the engine asks for, if it is on one. Its affinity is
// the same afterwards. False if it should move and cannot.
bool MakeWay(const ring::Control& control);

}  // namespace stfd::detail

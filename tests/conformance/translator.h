#pragma once

#include <vector>

#include "stfd/stfd.h"
#include "tests/conformance/interpreter.h"

namespace stfd::test {

// Its slots have the names of model::NameOf, and Bindings::rounds is the size "rounds".
Graph Translate(const model::Program& program, const std::vector<Device>& devices);

}  // namespace stfd::test

#pragma once

#include <string>
#include <vector>

#include "tests/conformance/generator.h"
#include "tests/conformance/interpreter.h"

namespace stfd::test::model {

// Such as "d3" for data, "t12" for a temporary and "s10" for a scalar.
std::string NameOf(const Program& program, int slot);

// For people: the slots that are used with their bindings, and the tasks as the daemon numbers
// them.
std::string Listing(const Program& program, const Bindings& bindings,
                    const std::vector<BufferLayout>& buffers);

}  // namespace stfd::test::model

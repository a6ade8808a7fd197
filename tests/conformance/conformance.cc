#include "tests/conformance/conformance.h"

namespace stfd::test {

INSTANTIATE_TEST_SUITE_P(, Conformance, testing::Values("host", "cuda"),
                         [](const auto& instance) { return instance.param; });

}  // namespace stfd::test

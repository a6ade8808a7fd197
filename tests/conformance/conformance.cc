#include "tests/conformance/conformance.h"

namespace stfd::test {

INSTANTIATE_TEST_SUITE_P(, Conformance, testing::Values("host", "cuda"),
                         [](const auto& instance) { return instance.param; });

INSTANTIATE_TEST_SUITE_P(, Fusion, testing::Values("host", "cuda"),
                         [](const auto& instance) { return instance.param; });

INSTANTIATE_TEST_SUITE_P(, SeveralDevices,
                         testing::Combine(testing::Values("host", "cuda"), testing::Bool()),
                         [](const auto& instance) {
                           return (std::get<1>(instance.param) ? "peers_" : "no_peers_") +
                                  std::get<0>(instance.param);
                         });

}  // namespace stfd::test

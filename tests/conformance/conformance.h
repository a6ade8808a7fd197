#pragma once

#include <string>

#include "gtest/gtest.h"
#include "stfd/stfd.h"
#include "tests/support/checks.h"
#include "tests/support/fixture.h"
#include "tests/support/work.h"

namespace stfd::test {

// Each of its tests runs on every back end.
class Conformance : public DaemonTest, public testing::WithParamInterface<std::string> {
 protected:
  std::string backend() const override { return GetParam(); }

  Report Submit(const Graph& graph) { return client().submit(graph).wait(); }
};

}  // namespace stfd::test

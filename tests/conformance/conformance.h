#pragma once

#include <string>
#include <tuple>
#include <vector>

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
};

inline constexpr const char* kOptimizationSwitches[] = {
    "--no-fusion",         "--no-batching",     "--no-pruning",
    "--no-edge-reduction", "--no-early-launch", "--no-overlapped-patching",
    "--no-launch-thread"};

// The flags of a daemon that runs each task as it was given.
inline std::vector<std::string> Unoptimized() {
  std::vector<std::string> flags = {"--fuse-after", "0"};
  flags.insert(flags.end(), std::begin(kOptimizationSwitches), std::end(kOptimizationSwitches));
  return flags;
}

// With a daemon whose first launch of a graph waits until that is fused.
class Fusion : public Conformance {
 protected:
  std::vector<std::string> flags() const override { return {"--fuse-after", "0"}; }
};

// The same with at least two devices: once as peers, and once with copies through the host.
class SeveralDevices : public DaemonTest,
                       public testing::WithParamInterface<std::tuple<std::string, bool>> {
 protected:
  std::string backend() const override { return std::get<0>(GetParam()); }
  bool peers() const { return std::get<1>(GetParam()); }
  std::vector<std::string> flags() const override {
    std::vector<std::string> flags = {"--devices", backend() == "host" ? "0,1,2" : "0,0"};
    if (!peers()) flags.emplace_back("--no-peer-copies");
    return flags;
  }
};

}  // namespace stfd::test

#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "tests/conformance/conformance.h"
#include "tests/conformance/library/case.h"
#include "tests/conformance/library/trial.h"
#include "tests/support/checks.h"
#include "tests/support/test_daemon.h"

namespace stfd::test {

using Check = std::function<void(Trial& trial, const Case& test)>;

// Gives each case a new trial. They run from several clients at once, so that their kernels compile
// side by side: put cases of different types next to each other. What a check throws fails the
// test, and the other cases still run, even if it was the end of the engine.
void ForEach(const TestDaemon& daemon, const Cases& cases, const Check& check);

// Throws unless `action` is refused like this.
void RequireRefusal(const Refusal& expected, const std::function<void()>& action);

class Library : public Conformance {
 protected:
  bool on_gpu() const { return backend() == "cuda"; }

  // The last is enough on a GPU for blocks to look back past a warp's worth of others.
  std::vector<int64_t> sizes() const { return {777, 0, 1, on_gpu() ? 300'007 : 5'003}; }

  // Enough on a GPU for several tiles, and so for a workspace.
  int64_t some() const { return on_gpu() ? 20'000 : 500; }

  void ForEach(const Cases& cases, const Check& check) const {
    test::ForEach(daemon(), cases, check);
  }

  // Each as a graph of one task.
  void RunEach(const Cases& cases) const;

  // Each launch fails like this, naming the task. Then the same graph works with the arrays of
  // `good`, which have the same types and shapes.
  void ExpectFailures(const Case& good, const Cases& bad, ErrorCode code) const;
};

using LibraryOnSeveralDevices = SeveralDevices;

}  // namespace stfd::test

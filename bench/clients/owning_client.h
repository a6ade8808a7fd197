#pragma once

#include <deque>
#include <string>
#include <vector>

#include "bench/harness/contender.h"
#include "bench/work/workload.h"
#include "stfd/stfd.h"

namespace stfd::bench {

// A client whose memory the daemon owns, so that it needs no CUDA context.
class OwningClient final : public Contender {
 public:
  // It keeps `depth` launches unfinished. A sample is the wait for the oldest, and one more launch.
  OwningClient(Workload workload, const std::string& socket, size_t depth);

  std::vector<double> Sample(size_t count) override;
  void Check() override;

 private:
  const Workload workload_;
  const size_t depth_;
  Client client_;
  Array<uint32_t> values_;
  Prepared graph_;
  std::deque<Future> unfinished_;
  uint32_t launches_ = 0;
};

}  // namespace stfd::bench

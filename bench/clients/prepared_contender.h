#pragma once

#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include "bench/harness/contender.h"
#include "stfd/stfd.h"

namespace stfd::bench {

// Launches one prepared graph, and waits for it.
class PreparedContender final : public Contender {
 public:
  // `check` throws unless the launches so far have left the right result.
  PreparedContender(Prepared graph, std::function<void(const PreparedContender&)> check)
      : graph_(std::move(graph)), check_(std::move(check)) {}

  std::vector<double> Sample(size_t count) override {
    launches_ += count;
    return TimeEach(count, [this] { report_ = graph_.launch().wait(); });
  }
  void Check() override { check_(*this); }

  size_t launches() const { return launches_; }
  const Report& report() const { return report_; }  // Of the last launch.

 private:
  Prepared graph_;
  std::function<void(const PreparedContender&)> check_;
  size_t launches_ = 0;
  Report report_;
};

}  // namespace stfd::bench

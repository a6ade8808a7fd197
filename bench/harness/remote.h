// Runners in other processes. A request is one line: a runner's name, a verb and its numbers.
// So is the answer: "ok" and numbers, or else what went wrong.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "bench/harness/contender.h"
#include "examples/support/child.h"

namespace stfd::bench {

// Answers requests from standard input until it ends. A runner is made when it is first named.
void ServeRunners(const std::function<std::unique_ptr<Contender>(const std::string& name)>& make);

// A runner in a process that calls ServeRunners.
class RemoteRunner final : public Contender {
 public:
  RemoteRunner(std::shared_ptr<support::Child> process, std::string name)
      : process_(std::move(process)), name_(std::move(name)) {}

  std::vector<double> Sample(size_t count) override;
  void Check() override;

  // It works from now until `end`. The answer has the times of what ended after `begin`.
  void StartCounting(Clock::time_point begin, Clock::time_point end);
  std::vector<double> AwaitAnswer();

  // Solver::rounds.
  double Rounds();

 private:
  std::shared_ptr<support::Child> process_;
  std::string name_;
};

}  // namespace stfd::bench

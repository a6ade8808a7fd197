#include "bench/clients/bystander.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <exception>
#include <stdexcept>
#include <utility>

#include "bench/clients/stfd_graph.h"
#include "bench/work/formulas.h"

namespace stfd::bench {
namespace {

// More than the daemon issues ahead, so that a fault finds some started and some not.
constexpr size_t kLaunchesInRound = 8;

// False if it failed as a bystander's command may in a fault.
template <typename Command>
bool Succeeds(Command command, Bystander::Counts& counts) {
  try {
    command();
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kEngineLost && error.code() != ErrorCode::kUndefinedInput) throw;
    ++counts.failed_commands;
    return false;
  }
}

}  // namespace

Bystander::Bystander(Client client)
    : client_(std::move(client)),
      memory_(client_.array(expected_)),
      graph_(
          client_.prepare(BuildGraph(workload_, memory_, LoadKernel(client_, workload_.kernel)))),
      thread_([this](const std::stop_token& stop) { Work(stop); }) {}

bool Bystander::RunRound(Counts& counts) {
  std::array<Future, kLaunchesInRound> launches;
  for (Future& launch : launches) launch = graph_.launch();
  bool defined = true;
  bool wrong = false;
  for (Future& launch : launches) {
    const bool ran = Succeeds([&] { launch.wait(); }, counts);
    wrong |= ran && !defined;
    defined &= ran;
    for (const Workload::Task& task : workload_.tasks) {
      for (uint32_t& x : expected_) x = ChainStep(x, task.salt);
    }
  }
  const bool was_read =
      Succeeds([&] { wrong |= memory_.to_vector() != expected_ || !defined; }, counts);
  if (wrong || !defined) memory_.write(expected_);

  const bool good = was_read && !wrong;
  counts.good_results += good;
  counts.wrong_results += wrong;
  counts.notices += static_cast<int>(client_.take_notices().size());
  return good;
}

void Bystander::Work(const std::stop_token& stop) {
  try {
    for (Counts counts; !stop.stop_requested(); changed_.notify_all()) {
      const Clock::time_point begun = Clock::now();
      const bool good = RunRound(counts);
      const std::scoped_lock lock(mutex_);
      counts_ = counts;
      if (good) good_rounds_.push_back({begun, Clock::now()});
    }
  } catch (const std::exception& error) {
    const std::scoped_lock lock(mutex_);
    failure_ = error.what();
    changed_.notify_all();
  }
}

Clock::time_point Bystander::AwaitGoodResult(Clock::time_point time) {
  const auto first = [&] {
    return std::ranges::lower_bound(good_rounds_, time, {}, &Round::begun);
  };
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::seconds(10),
                    [&] { return failure_ || first() != good_rounds_.end(); });
  if (first() != good_rounds_.end()) return first()->ended;
  throw std::runtime_error("the bystander: " + failure_.value_or("no good result in 10 s"));
}

Clock::duration Bystander::LongestGap(Clock::time_point from, Clock::time_point to) {
  AwaitGoodResult(to);
  const std::scoped_lock lock(mutex_);
  Clock::duration longest{};
  for (size_t i = good_rounds_.size() - 1; i > 0 && good_rounds_[i].ended > from; --i) {
    if (good_rounds_[i - 1].ended < to)
      longest = std::max(longest, good_rounds_[i].ended - good_rounds_[i - 1].ended);
  }
  return longest;
}

Bystander::Counts Bystander::counts() {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

}  // namespace stfd::bench

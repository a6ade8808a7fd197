#include "bench/harness/team.h"

#include "bench/harness/process_usage.h"

namespace stfd::bench {

Team::Team(size_t size, const std::vector<std::string>& arguments,
           const support::Child::Options& options) {
  std::vector<std::string> command = {support::BuiltFile("bench/worker")};
  command.insert(command.end(), arguments.begin(), arguments.end());
  while (processes_.size() < size)
    processes_.push_back(std::make_shared<support::Child>(command, options));
}

Team::Window Team::Run(const std::string& runner, size_t members, std::chrono::milliseconds time) {
  constexpr std::chrono::milliseconds kWarmUp(60);
  std::deque<RemoteRunner>& runners = runners_[runner];
  if (runners.empty()) {
    for (const auto& process : processes_) runners.emplace_back(process, runner);
    // A window that is over already: they all set up at once, and launch one time.
    for (RemoteRunner& member : runners) member.StartCounting({}, {});
    for (RemoteRunner& member : runners) member.AwaitAnswer();
  }
  const double cpu_before = CpuSecondsOf(members);
  const Clock::time_point begin = Clock::now() + kWarmUp;
  for (size_t i = 0; i < members; ++i) runners[i].StartCounting(begin, begin + time);
  Window window;
  for (size_t i = 0; i < members; ++i) {
    const std::vector<double> times = runners[i].AwaitAnswer();
    window.microseconds.insert(window.microseconds.end(), times.begin(), times.end());
  }
  using Seconds = std::chrono::duration<double>;
  window.per_second = static_cast<double>(window.microseconds.size()) / Seconds(time).count();
  window.cores = (CpuSecondsOf(members) - cpu_before) / Seconds(kWarmUp + time).count();
  return window;
}

double Team::CpuSecondsOf(size_t members) const {
  double seconds = 0;
  for (size_t i = 0; i < members; ++i) seconds += CpuSeconds(processes_[i]->pid());
  return seconds;
}

void Team::Check() {
  for (auto& [name, runners] : runners_) {
    for (RemoteRunner& member : runners) member.Check();
  }
}

}  // namespace stfd::bench

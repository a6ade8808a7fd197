#include "bench/clients/neighbour.h"

#include <stdexcept>
#include <thread>

#include "bench/clients/stfd_graph.h"
#include "bench/harness/contender.h"
#include "bench/harness/repeat_during.h"

namespace stfd::bench {
namespace {

constexpr std::chrono::milliseconds kLongKernel(500);
constexpr std::chrono::milliseconds kHeadStart(30);

}  // namespace

Neighbour::Neighbour(const std::string& socket, Priority priority)
    : client_({.socket = socket, .priority = priority}),
      memory_(client_.array(InitialValues(workload_))),
      graph_(
          client_.prepare(BuildGraph(workload_, memory_, LoadKernel(client_, workload_.kernel)))) {
  graph_.launch().wait();
}

std::vector<double> Neighbour::TimeDuring(const std::function<void()>& event,
                                          std::chrono::microseconds pause) {
  memory_.write(InitialValues(workload_));
  misses_ = 0;
  std::vector<double> times;
  times.reserve(1 << 20);
  RepeatDuring(event, [&] {
    const Clock::time_point start = Clock::now();
    misses_ += graph_.launch().wait().cache != CacheOutcome::kHit;
    times.push_back(Microseconds(Clock::now() - start));
    std::this_thread::sleep_for(pause);
  });
  CheckValues(workload_, times.size(), memory_.to_vector());
  return times;
}

LongRunner::LongRunner(const std::string& socket)
    : client_({.socket = socket}), x_(client_.zeros<uint32_t>({1})) {
  Graph graph("long");
  graph.map("uint32_t y = x; for (int64_t n = 0; n < rounds; ++n) y = y * y + 1; x = y;",
            {{"x", rw(x_)}, {"rounds", graph.param<int64_t>("rounds")}});
  graph_ = client_.prepare(graph);
  constexpr int64_t kTrialRounds = 1 << 21;
  const double trial = Median(TimeEach(3, [this] { Launch(kTrialRounds).wait(); }));
  rounds_ = static_cast<int64_t>(kTrialRounds * Microseconds(kLongKernel) / trial);
}

Future LongRunner::Launch(int64_t rounds) { return graph_.launch({Binding("rounds", rounds)}); }

void LongRunner::RunAround(const std::function<void()>& event) {
  Future kernel = Launch(rounds_);
  if (kernel.wait_for(kHeadStart)) throw std::runtime_error("the long kernel ended too early");
  event();
  kernel.wait();
}

}  // namespace stfd::bench

// The other processes of the benchmark. Each works until its standard input ends.
#include <cstdlib>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "bench/clients/owning_client.h"
#include "bench/clients/stfd_runner.h"
#include "bench/harness/remote.h"
#include "bench/peers/cuda_runners.h"
#include "bench/peers/echo.h"

namespace stfd::bench {
namespace {

// WORKLOAD/spin, /yield or /sleep: a hand-built graph whose process waits for it in that way.
class WaitingRunner final : public Contender {
 public:
  explicit WaitingRunner(const std::string& name)
      : flags_(name.ends_with("/yield")   ? cudaDeviceScheduleYield
               : name.ends_with("/sleep") ? cudaDeviceScheduleBlockingSync
                                          : cudaDeviceScheduleSpin),
        graph_(MakeGraphRunner(WorkloadNamed(name.substr(0, name.find('/'))))) {}

  std::vector<double> Sample(size_t count) override {
    static unsigned current = cudaDeviceScheduleAuto;
    if (std::exchange(current, flags_) != flags_)
      CheckCuda(cudaSetDeviceFlags(flags_), "cudaSetDeviceFlags");
    return graph_->Sample(count);
  }
  void Check() override { graph_->Check(); }

 private:
  const unsigned flags_;
  const std::unique_ptr<Runner> graph_;
};

int Main(const std::vector<std::string>& words) {
  if (words.size() == 1 && words[0] == "graph") {
    ServeRunners([](const std::string& name) { return std::make_unique<WaitingRunner>(name); });
  } else if (words.size() == 3 && words[0] == "owning") {
    ServeRunners([&](const std::string& name) {
      return std::make_unique<OwningClient>(WorkloadNamed(name), words[1], std::stoul(words[2]));
    });
  } else if (words.size() == 2 && words[0] == "stfd") {
    ServeRunners([&](const std::string& name) {
      return std::make_unique<StfdRunner>(WorkloadNamed(name), words[1], StfdRunner::Path::kRing);
    });
  } else if (words.size() == 2 && (words[0] == "sync-echo" || words[0] == "callback-echo")) {
    return ServeEcho(words[1], words[0] == "sync-echo" ? EchoStyle::kSync : EchoStyle::kCallback);
  } else {
    std::cerr << "usage: worker graph | stfd SOCKET | owning SOCKET DEPTH | "
                 "sync-echo SOCKET | callback-echo SOCKET\n";
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace stfd::bench

int main(int argc, char** argv) { return stfd::bench::Main({argv + 1, argv + argc}); }

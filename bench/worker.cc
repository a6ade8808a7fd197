// The other processes of the benchmark. Each works until its standard input ends.
#include <cstdlib>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "bench/cuda_runners.h"
#include "bench/echo.h"
#include "bench/remote.h"
#include "bench/stfd_runner.h"

namespace stfd::bench {
namespace {

int Main(const std::vector<std::string>& words) {
  if (words.size() == 1 && words[0] == "graph") {
    ServeRunners([](const std::string& name) { return MakeGraphRunner(WorkloadNamed(name)); });
  } else if (words.size() == 2 && words[0] == "stfd") {
    ServeRunners([&](const std::string& name) {
      return std::make_unique<StfdRunner>(WorkloadNamed(name), words[1], StfdRunner::Path::kRing);
    });
  } else if (words.size() == 2 && (words[0] == "sync-echo" || words[0] == "callback-echo")) {
    return ServeEcho(words[1], words[0] == "sync-echo" ? EchoStyle::kSync : EchoStyle::kCallback);
  } else {
    std::cerr << "usage: worker graph | stfd SOCKET | sync-echo SOCKET | callback-echo SOCKET\n";
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace stfd::bench

int main(int argc, char** argv) { return stfd::bench::Main({argv + 1, argv + argc}); }

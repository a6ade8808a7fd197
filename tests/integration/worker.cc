// A client process that clients_test.cc steers. It answers each line of its input with one line.
//
//   worker SOCKET ring|grpc MEMFD
#include <unistd.h>

#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

#include "stfd/stfd.h"

namespace {

class Worker {
 public:
  Worker(const std::string& socket, stfd::Transport transport, int memfd)
      : client_({.socket = socket, .name = "worker", .transport = transport}),
        gate_(client_.borrow(stfd::MemfdMemory{memfd}, 0, 8, stfd::Accessibility::kBoth)) {}

  // The cache's outcome, if the result is right.
  std::string Run() {
    const int32_t step = getpid() % 1000;
    stfd::Graph graph;
    graph.map("x += a;", {{"x", stfd::rw(on_device_)}, {"a", step}});
    graph.copy(on_device_, on_host_);
    const stfd::Report report = client_.submit(graph).wait();
    total_ += step;
    return on_host_.to_vector() == std::vector(kCount, total_) ? std::string(name_of(report.cache))
                                                               : "wrong";
  }

  // Sets the memfd's first word, and keeps running until someone sets the second.
  std::string Block() {
    stfd::Graph graph;
    graph.parallel_for({1},
                       "volatile int32_t* word = &gate(0); word[0] = 1; while (word[1] == 0) {}",
                       {{"gate", stfd::rw(gate_.view<int32_t>({2}))}});
    client_.submit(graph).wait();
    return "done";
  }

 private:
  static constexpr int64_t kCount = 100;

  stfd::Client client_;
  stfd::Buffer gate_;
  stfd::Array<int32_t> on_device_ = client_.zeros<int32_t>({kCount});
  stfd::Array<int32_t> on_host_ = client_.host_array<int32_t>({kCount});
  int32_t total_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  alarm(120);  // Turns a hang into a failure.
  const std::vector<std::string> words(argv, argv + argc);
  Worker worker(words.at(1),
                words.at(2) == "grpc" ? stfd::Transport::kGrpc : stfd::Transport::kAuto,
                std::stoi(words.at(3)));
  // Reading from std::cin flushes std::cout.
  for (std::string line; std::getline(std::cin, line);) {
    try {
      std::cout << (line == "block" ? worker.Block() : worker.Run()) << '\n';
    } catch (const stfd::Error& error) {
      std::cout << "error " << static_cast<int>(error.code()) << '\n';
    }
  }
}

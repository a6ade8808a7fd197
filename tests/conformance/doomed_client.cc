// A client that gets halfway through something, writes one line, and waits to be killed.
//
//   doomed_client SOCKET ring|grpc ACTION NAME
//
// NAME is that of a shared int32 on the host. The actions:
//   make          sets it to 1 and does not seal it
//   produce       sets it to 1 and signals a fence with 1; the line is the fence's token
//   loop          counts it up for ever
//   driven-loop   the same, with a task on the host
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "stfd/stfd.h"

int main(int argc, char** argv) {
  alarm(120);  // In case the test is gone.
  const std::vector<std::string> words(argv, argv + argc);
  const std::string& action = words.at(3);
  stfd::Client client(
      {.socket = words.at(1),
       .transport = words.at(2) == "grpc" ? stfd::Transport::kGrpc : stfd::Transport::kAuto});
  const auto x =
      client.named<int32_t>(words.at(4), {1}, {.accessibility = stfd::Accessibility::kBoth});
  const stfd::Fence fence = client.create_fence();

  stfd::Graph graph;
  graph.fill(x, 1);
  if (action.ends_with("loop")) {
    constexpr int64_t kForEver = int64_t{1} << 60;
    graph.repeat(kForEver, [&] {
      graph.while_(x.select(0, 0), kForEver, [&] {
        const stfd::TaskRef count = graph.map("x = x % 1000000 + 1;", {{"x", stfd::rw(x)}});
        if (action == "driven-loop") count.on(stfd::Place::host());
      });
    });
  }
  stfd::Future launch =
      client.submit(graph, {.cache = stfd::CachePolicy::kAlways, .signals = {fence.at(1)}});
  if (!action.ends_with("loop")) launch.wait();
  std::cout << fence.token() << '\n' << std::flush;
  std::cin.get();
  std::_Exit(EXIT_SUCCESS);  // The destructors would wait for the launch.
}

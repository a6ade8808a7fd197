// The smallest whole program: two tasks over arrays that the daemon owns. It needs no CUDA library.
#include <iostream>
#include <vector>

#include "stfd/stfd.h"

int main() {
  stfd::Client client;  // Connects to $STFD_SOCKET.
  const auto x = client.array(std::vector<double>{1, 2, 3, 4});
  const auto y = client.array(std::vector<double>{10, 20, 30, 40});
  const auto z = client.zeros<double>({3});

  stfd::Graph graph("axpy");
  graph.map("y += a * x;", {{"x", stfd::read(x)}, {"y", stfd::rw(y)}, {"a", 2.0}});
  graph.parallel_for({3}, "z(i) = y(i) + y(i + 1);", {{"y", stfd::read(y)}, {"z", stfd::write(z)}});

  for (int round = 0; round < 2; ++round) std::cout << client.submit(graph).wait().cache << ' ';
  for (const double value : z.to_vector()) std::cout << value << ' ';
  std::cout << '\n';
}

#include <iostream>

#include "stfd/stfd.h"

int main(int argc, char** /*argv*/) try {
  // With an argument, it shows when it has been loaded.
  if (argc > 1) std::cout << "loaded\n" << std::flush;
  stfd::Client client;
  const auto x = client.array(std::vector<uint32_t>(32, 1));
  stfd::Graph graph;
  graph.map("x = 1664525U * x + salt;", {{"x", rw(x)}, {"salt", 2U}});
  client.submit(graph);
  std::cout << x.to_vector().back() << '\n' << std::flush;
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}

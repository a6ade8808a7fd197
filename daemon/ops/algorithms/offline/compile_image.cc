// Compiles the source on standard input, and prints the record that precompiled.cc reads.
#include <cstdlib>
#include <iostream>
#include <iterator>
#include <string>

#include "daemon/ops/algorithms/offline/compiler.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: compile_image COMPUTE_CAPABILITY <SOURCE >RECORD\n";
    return EXIT_FAILURE;
  }
  const std::string source(std::istreambuf_iterator<char>(std::cin), {});
  const auto [cubin, log] = stfd::algorithms::CompileOffline(source, std::stoul(argv[1]));
  std::cerr << log;
  if (cubin.empty()) return EXIT_FAILURE;
  std::cout << argv[1] << '\n' << source.size() << '\n' << cubin.size() << '\n' << source << cubin;
  return std::cout.flush() ? EXIT_SUCCESS : EXIT_FAILURE;
}

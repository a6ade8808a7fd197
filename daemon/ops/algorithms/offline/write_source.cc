// Prints the source of a sum or a sort, for the build to compile.
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <string>
#include <string_view>

#include "daemon/ops/algorithms/generator.h"

namespace stfd::algorithms {
namespace {

DataType TypeNamed(std::string_view name) {
  if (name == "none") return DataType::kNone;
  for (int number = 1; DataTypeFrom(number) != DataType::kNone; ++number) {
    if (InfoOf(DataTypeFrom(number)).name == name) return DataTypeFrom(number);
  }
  throw std::invalid_argument("unknown type " + std::string(name));
}

Routine RoutineNamed(std::string_view name) {
  for (const Routine routine :
       {Routine::kReduce, Routine::kScan, Routine::kScanByKey, Routine::kSort}) {
    if (NameOf(routine) == name) return routine;
  }
  throw std::invalid_argument("unknown routine " + std::string(name));
}

}  // namespace
}  // namespace stfd::algorithms

int main(int argc, char** argv) {
  namespace algorithms = stfd::algorithms;
  if (argc != 5) {
    std::cerr << "usage: write_source COMPUTE_CAPABILITY ROUTINE KEY_TYPE|none VALUE_TYPE|none\n";
    return EXIT_FAILURE;
  }
  const algorithms::Variant variant{
      .routine = {.kind = algorithms::RoutineNamed(argv[2]), .reduction = stfd::Reduction::kSum},
      .keys = algorithms::TypeNamed(argv[3]),
      .values = algorithms::TypeNamed(argv[4]),
      .result = algorithms::TypeNamed(argv[4])};
  std::cout << algorithms::SourceOf(variant, std::stoul(argv[1]));
  return std::cout.flush() ? EXIT_SUCCESS : EXIT_FAILURE;
}

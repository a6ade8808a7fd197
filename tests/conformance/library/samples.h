// One case of each routine, for the tests of what all library tasks have in common. They share
// these types and options, because each other choice has to be compiled.
#pragma once

#include <cstdint>
#include <string>

#include "tests/conformance/library/case.h"

namespace stfd::test {

// `count` is about the number of elements. Other seeds give other values and numbers, and the same
// shapes.
Cases AlgorithmSamples(int64_t count, uint64_t seed = 0);
Cases Samples(int64_t count, uint64_t seed = 0);

// The sample whose task's name begins like this.
Case Sample(const std::string& name, int64_t count, uint64_t seed = 0);

// Another case of a sample's task.
inline Case Like(const Case& sample, int64_t count, uint64_t seed) {
  return LaidOut(Sample(sample.task.name, count, seed), sample.layouts);
}

}  // namespace stfd::test

// Library tasks, maps and copies over views that overlap, against the same steps one after another.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tests/conformance/library/dice.h"
#include "tests/conformance/library/fixture.h"
#include "tests/conformance/library/linear_algebra.h"
#include "tests/conformance/library/samples.h"

namespace stfd::test {
namespace {

// All values stay small integers, so every result is exact.
class RandomGraph {
 public:
  RandomGraph(Trial& trial, uint64_t seed) : trial_(trial), dice_(seed) {
    for (const DataType type : {kInt64, kInt64, kFloat64, kFloat64}) {
      pools_.push_back(
          trial.Upload(dice_.Integers(type, {kPool}, 0, 7), Layout::kDense,
                       dice_.OneIn(3) ? Accessibility::kHost : Accessibility::kDevice));
    }
    AddSteps(14, /*depth=*/0);
  }

 private:
  static constexpr int64_t kPool = 120;

  void AddSteps(int64_t count, int depth) {
    while (count-- > 0) {
      const int64_t choice = dice_.Between(0, 11);
      const auto body = [&] { AddSteps(dice_.Between(1, 3), depth + 1); };
      taken_.clear();
      if (choice == 0 && depth < 2) {
        const auto rounds = static_cast<int>(dice_.Between(0, 2));
        dice_.OneIn(2) ? trial_.AddRepeat(rounds, body) : trial_.AddWhile(rounds, body);
      } else if (choice <= 2) {
        const DataType type = dice_.OneIn(2) ? kInt64 : kFloat64;
        const Extents shape = {dice_.Between(1, 20)};
        const AnyView from = Take(type, shape);
        trial_.AddCopy(from, Take(type, shape));
      } else if (choice <= 7) {
        AddAlgorithm();
      } else {
        AddLinearAlgebra();
      }
    }
  }

  // From the pools, and apart from what the task has taken so far.
  AnyView Take(DataType type, const Extents& shape) {
    for (;;) {
      const AnyView& pool = pools_[(type == kFloat64 ? 2 : 0) + dice_.Between(0, 1)];
      Extents strides = shape;
      if (shape.size() > 0) strides[0] = dice_.OneIn(2) ? 1 : dice_.OneIn(3) ? -1 : 2;
      if (shape.size() == 2) strides[1] = 12;
      if (shape.size() == 2 && dice_.OneIn(2)) std::swap(strides[0], strides[1]);
      const int64_t first = dice_.Between(0, kPool - 1);
      const auto item = static_cast<int64_t>(size_of(type));
      const AnyView view(pool.buffer_id(), pool.offset_bytes() + first * item, type, shape,
                         strides);
      std::vector<std::pair<uint64_t, int64_t>> elements;
      for (int64_t i = 0; i < shape.count(); ++i) {
        const int64_t at =
            first + (shape.size() == 2   ? i / shape[1] * strides[0] + i % shape[1] * strides[1]
                     : shape.size() == 1 ? i * strides[0]
                                         : 0);
        if (at >= 0 && at < kPool && !taken_.contains({pool.buffer_id(), at}))
          elements.emplace_back(pool.buffer_id(), at);
      }
      if (std::ssize(elements) < shape.count()) continue;
      taken_.insert(elements.begin(), elements.end());
      return view;
    }
  }

  void AddAlgorithm() {
    const Cases samples = AlgorithmSamples(dice_.Between(0, 12), dice_.Between(0, 99));
    const Case& test = samples[dice_.Between(0, std::ssize(samples) - 1)];
    Views views;
    for (const Tensor& array : test.arrays) {
      // Offsets, columns and edges have to keep their values.
      const bool fixed =
          array.type == kInt32 || (test.task.name.ends_with("edges") && views.size() == 1);
      views.push_back(fixed ? trial_.Upload(array) : Take(array.type, array.shape));
    }
    const size_t output = test.task.modes.find_first_not_of('r');
    if (views[0].shape() == views[output].shape() && views[0].type() == views[output].type() &&
        dice_.OneIn(3))
      views[output] = views[0];
    AddAndStir(test.task, views);
  }

  void AddLinearAlgebra() {
    const int64_t m = dice_.Between(1, 4);
    const int64_t n = dice_.Between(1, 4);
    const Triangle triangle = dice_.OneIn(2) ? Triangle::kLower : Triangle::kUpper;
    const int64_t choice = dice_.Between(0, 3);
    const Case test =
        choice == 0   ? MatmulCase(dice_, kFloat64, {m, 3}, {3, n}, {.beta = 2, .bias = m > n})
        : choice == 1 ? SyrkCase(dice_, kFloat64, m, n, triangle, -1, 3)
        : choice == 2 ? TrsmCase(dice_, kFloat64, m, n, triangle, Side::kLeft, true, 2)
                      : PotrfCase(dice_, kFloat64, m, triangle);
    Views views;
    views.reserve(test.arrays.size());
    for (const Tensor& array : test.arrays) views.push_back(Take(kFloat64, array.shape));
    if (choice == 3) {
      // Each entry of its factor is 3.
      Tensor square = Filled(kFloat64, {m, m}, 0);
      for (int64_t i = 0; i < m * m; ++i) square.values[i] = 9 * (std::min(i / m, i % m) + 1);
      trial_.AddCopy(trial_.Upload(square), views[0]);
    }
    AddAndStir(test.task, views);
  }

  // Then maps make the results small again, and unlike what running the task again would give.
  void AddAndStir(const Task& task, const Views& views) {
    const TaskRef added = trial_.Add(task, views);
    if (dice_.OneIn(6)) added.on(Place::host());
    for (size_t i = task.modes.find_first_not_of('r'); i < views.size(); ++i) {
      const AnyView& view = views[i];
      for (int64_t row = 0; row < (view.rank() == 2 ? view.shape()[0] : 1); ++row)
        Stir(view.rank() == 2 ? view.select(0, row) : view.rank() == 0 ? view.reshaped({1}) : view);
    }
  }

  void Stir(const AnyView& vector) {
    const int64_t modulus = vector.type() == kInt64 ? 997 : 11;
    trial_.graph().map("x = (int64_t(fmod(rint(double(x)), 1e6)) * 3 + 1) % modulus;",
                       {{"x", rw(vector)}, {"modulus", modulus}});
    trial_.Expect([&trial = trial_, vector, modulus] {
      Reals values = trial.Read(vector).values;
      for (Real& value : values)
        value = std::fmod(std::fmod(std::rint(Convert(value, kFloat64)), 1e6) * 3 + 1, modulus);
      trial.Write(vector, values);
    });
  }

  Trial& trial_;
  Dice dice_;
  Views pools_;  // Two of integers, and then two of floating-point numbers.
  std::set<std::pair<uint64_t, int64_t>> taken_;  // Buffers and positions.
};

TEST_P(Library, RandomGraphsMatchTheirStepsInOrder) {
  const char* setting = std::getenv("STFD_SEEDS");
  Cases seeds(setting == nullptr ? 60 : std::stoul(setting), {.task = {.name = "random graph"}});
  for (size_t seed = 0; seed < seeds.size(); ++seed)
    seeds[seed].task.numbers = {Number(kInt64, seed)};
  ForEach(seeds, [](Trial& trial, const Case& seed) {
    const RandomGraph graph(trial, BitsOf(seed.task.numbers[0].values[0]));
    for (const CachePolicy policy : {CachePolicy::kAlways, CachePolicy::kNever, CachePolicy::kAuto})
      trial.Run(policy);
  });
}

}  // namespace
}  // namespace stfd::test

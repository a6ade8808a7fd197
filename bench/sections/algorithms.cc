// The other algorithms, for one type each, beside CUB called directly.
#include <algorithm>
#include <cstdint>
#include <format>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "bench/clients/common_array.h"
#include "bench/harness/cub_race.h"
#include "bench/harness/results.h"
#include "bench/peers/cub_calls.h"
#include "bench/sections/sections.h"
#include "bench/work/noise.h"
#include "stfd/stfd.h"

namespace stfd::bench {
namespace {

using Integers = std::vector<int32_t>;

class Algorithms {
 public:
  Algorithms(Client& client, int log_items) : client_(client), log_items_(log_items) {}

  // Small values, because the sums must not overflow.
  void Sums() {
    const Integers values = Load([](uint32_t noise) { return noise % 64; });
    Integers totals(items_);
    std::inclusive_scan(values.begin(), values.end(), totals.begin());
    Measure("reduce", CubSum(in_.address(), out_.address(), items_), {totals.back()},
            [&](Graph& g) { g.reduce(in_.array(), out_.array().select(0, 0), Reduction::kSum); });
    Measure("scan", CubInclusiveSum(in_.address(), out_.address(), items_), totals,
            [&](Graph& g) { g.scan(in_.array(), out_.array()); });
  }

  void Sort() {
    Integers keys = Load([](uint32_t noise) { return noise; });
    std::ranges::sort(keys);
    Measure("sort", CubSort(in_.address(), out_.address(), items_), keys,
            [&](Graph& g) { g.sort(in_.array(), out_.array()); });
  }

  void Select() {
    Integers values = Load([](uint32_t noise) { return noise; });
    std::vector<uint8_t> is_odd(items_);
    std::ranges::transform(values, is_odd.begin(), [](int32_t value) { return value & 1; });
    const CommonArray<uint8_t> flags(client_, {items_});
    flags.array().write(is_odd);
    std::erase_if(values, [](int32_t value) { return value % 2 == 0; });
    Measure(
        "select",
        CubSelect(in_.address(), flags.address(), out_.address(), count_.address(), items_), values,
        [&](Graph& g) { g.select(in_.array(), flags.array(), out_.array(), count_.array()); },
        /*counts=*/true);
  }

  void Histogram() {
    constexpr int kBins = 256;
    constexpr int32_t kUpper = 1 << 16;
    Integers counts(kBins);
    for (const int32_t sample : Load([](uint32_t noise) { return noise % kUpper; }))
      ++counts[sample / (kUpper / kBins)];
    Measure("histogram", CubHistogram(in_.address(), out_.address(), kBins, kUpper, items_), counts,
            [&](Graph& g) { g.histogram(in_.array(), out_.array().slice(0, kBins), 0, kUpper); });
  }

 private:
  // Fills the input, and returns a copy.
  Integers Load(uint32_t (*from_noise)(uint32_t)) {
    Integers values(items_);
    for (int64_t i = 0; i < items_; ++i) values[i] = static_cast<int32_t>(from_noise(Noise(i)));
    in_.array().write(values);
    return values;
  }

  // The output must start with `expected`. If the algorithm `counts`, that is the count.
  void Measure(const std::string& name, const CubCall& call, const Integers& expected,
               const std::function<void(Graph&)>& add_task, bool counts = false) {
    CubRace race{.title = std::format("{} of 2^{} int32", name, log_items_),
                 .items = items_,
                 .graph = Graph(name),
                 .call = call};
    race.spoil = [&] {
      Graph spoil("spoil");
      spoil.fill(out_.array(), -1);
      spoil.fill(count_.array(), -1);
      client_.submit(spoil).wait();
    };
    race.verify = [&] {
      Integers got(expected.size());
      out_.array().buffer().read(std::as_writable_bytes(std::span(got)));
      if (got != expected) {
        throw std::runtime_error(std::format(
            "element {} is wrong", std::ranges::mismatch(got, expected).in1 - got.begin()));
      }
      if (counts && count_.array().to_vector().front() != std::ssize(expected))
        throw std::runtime_error("the count is wrong");
    };
    Attempt(race.title, [&] {
      add_task(race.graph);
      RaceCub(client_, race);
    });
  }

  Client& client_;
  int log_items_;
  int64_t items_ = int64_t{1} << log_items_;
  CommonArray<int32_t> in_{client_, {items_}};
  CommonArray<int32_t> out_{client_, {items_}};
  CommonArray<int64_t> count_{client_, {}};
};

}  // namespace

void MeasureAlgorithms(const support::PrivateDaemon& daemon, const Settings& settings) {
  Client client({.socket = daemon.socket()});
  Algorithms algorithms(client, settings.small ? 14 : 24);
  algorithms.Sums();
  algorithms.Sort();
  algorithms.Select();
  algorithms.Histogram();
}

}  // namespace stfd::bench

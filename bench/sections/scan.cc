// Scan by key, with a sum and with an operator that is source text, beside CUB called directly.
#include <cstdint>
#include <format>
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

// The length of the runs changes every 2^16 items, from 3 to 6,144. Half of the values are zero.
constexpr char kScanInputSource[] = R"(
keys(i) = (i >> 16 << 16) + (i & 0xffff) / (3 << (i >> 16) % 12);
values(i) = noise % 2 == 0 ? 0 : noise >> 20;
)";

// If each result follows from the one before it then all are right, which needs no scan to check.
constexpr char kScanCheckSource[] = R"(
const bool goes_on = i > 0 && keys(i - 1) == keys(i);
const int64_t a = goes_on ? result(i - 1) : 0;
const int64_t b = values(i);
right += result(i) == (!goes_on ? b : sums ? a + b : b == 0 ? a : b);
)";

template <typename T>
void MeasureScansOf(Client& client, int log_items) {
  const int64_t items = int64_t{1} << log_items;
  const CommonArray<T> keys(client, {items});
  const CommonArray<T> values(client, {items});
  const CommonArray<T> result(client, {items});
  const Array<int64_t> right = client.zeros<int64_t>({});
  Graph inputs("inputs");
  inputs.parallel_for({items}, std::string(kNoiseSource) + kScanInputSource,
                      {{"keys", write(keys.array())}, {"values", write(values.array())}});
  client.submit(inputs).wait();

  for (const bool sums : {true, false}) {
    CubRace race{
        .title = std::format("scan by key, 2^{} x {} bytes, {}", log_items, sizeof(T),
                             sums ? "sum" : "own operator"),
        .items = items,
        .graph = Graph("scan by key"),
        .call = (sums ? CubSumByKey<T> : CubFillForwardByKey<T>)(keys.address(), values.address(),
                                                                 result.address(), items),
        .at_least = sums ? 0.97 : 0.95};
    race.graph.scan_by_key(keys.array(), values.array(), result.array(),
                           {.op = sums ? ScanOperator(Reduction::kSum) : kFillForwardSource});
    race.spoil = [&] {
      Graph spoil("spoil");
      spoil.fill(result.array(), -1);
      client.submit(spoil).wait();
    };
    race.verify = [&] {
      Graph check("check");
      check.parallel_for({items}, kScanCheckSource,
                         {{"keys", read(keys.array())},
                          {"values", read(values.array())},
                          {"result", read(result.array())},
                          {"sums", sums},
                          {"right", reduce(right, Reduction::kSum)}});
      client.submit(check).wait();
      if (const int64_t wrong = items - right.to_vector().front(); wrong != 0)
        throw std::runtime_error(std::format("{} results are wrong", wrong));
    };
    Attempt(race.title, [&] { RaceCub(client, race); });
  }
}

}  // namespace

void MeasureScansByKey(const support::PrivateDaemon& daemon, const Settings& settings) {
  Client client({.socket = daemon.socket()});
  for (const int log_items : settings.small ? std::vector{17} : std::vector{24, 28}) {
    MeasureScansOf<int32_t>(client, log_items);
    MeasureScansOf<int64_t>(client, log_items);
  }
}

}  // namespace stfd::bench

// More items than 32 bits can count. The device makes the inputs, and checks the results against
// formulas. On the host back end the same tests take a few million.
#include <cstdint>
#include <string>
#include <vector>

#include "tests/conformance/library/fixture.h"
#include "tests/support/work.h"

namespace stfd::test {
namespace {

// Element i is i / run % period + first.
struct Pattern {
  int64_t run = 1;
  int64_t period = 1;
  int64_t first = 0;
};

void AddPattern(Graph& graph, const View<uint8_t>& x, const Pattern& pattern) {
  graph.parallel_for({x.size()}, "x(i) = i / run % period + first;",
                     {{"x", write(x)},
                      {"run", pattern.run},
                      {"period", pattern.period},
                      {"first", pattern.first}});
}

// `formula` gives element i, from the numbers p and q.
void ExpectFormula(Client& client, const AnyView& x, const std::string& formula, int64_t p,
                   int64_t q) {
  const auto right = Single<int64_t>(client, 0);
  const auto first_wrong = Single<int64_t>(client, 0);
  Graph graph;
  graph.parallel_for({x.size()}, "if (x(i) == (" + formula + ")) right = 1; else wrong = i;",
                     {{"x", read(x)},
                      {"p", p},
                      {"q", q},
                      {"right", reduce(right, Reduction::kSum)},
                      {"wrong", reduce(first_wrong, Reduction::kMin)}});
  client.submit(graph).wait();
  EXPECT_EQ(ValueOf(right), x.size()) << "elements are " << formula << " with p = " << p
                                      << "; the first other one is " << ValueOf(first_wrong);
}

// What a test of this many bytes for each item can take: past 2^31, and past 2^32 if there is room.
std::vector<int64_t> HugeCounts(Client& client, uint64_t item_bytes) {
  // Multiples of 251, of which 250 in 251 still pass those limits.
  if (client.backend() != "cuda") return {251 * int64_t{8'400}};
  std::vector<int64_t> counts;
  for (const int64_t count : {251 * int64_t{8'600'000}, 251 * int64_t{17'200'000}}) {
    if (2 * count * item_bytes < client.devices()[0].memory_bytes) counts.push_back(count);
  }
  return counts;
}

TEST_P(Library, ScansTakeMoreThanTwoToTheThirtyOneItems) {
  const std::vector<int64_t> counts = HugeCounts(client(), 6);
  if (counts.empty()) GTEST_SKIP() << "too little memory";
  for (const int64_t count : counts) {
    SCOPED_TRACE(count);
    const auto keys = client().zeros<uint8_t>({count});
    const auto values = client().zeros<uint8_t>({count});
    const auto totals = client().zeros<uint32_t>({count});
    // The values are 1, 2, 1, 2, ..., so those before item i add up to i + i / 2.
    const std::string formula = "uint32_t(q + i + i / 2 - i / p * p - i / p * p / 2)";
    for (const int64_t run : {int64_t{1'000'003}, count - 5}) {
      Graph graph;
      AddPattern(graph, keys, {.run = run, .period = 2});
      AddPattern(graph, values, {.period = 2, .first = 1});
      graph.scan_by_key(keys, values, totals, {.inclusive = false, .initial = 7});
      Submit(graph);
      ExpectFormula(client(), totals, formula, run, 7);
    }
    Graph graph;
    graph.scan(values, totals, {.inclusive = false});
    Submit(graph);
    ExpectFormula(client(), totals, formula, count, 0);
  }
}

TEST_P(Library, OtherAlgorithmsTakeMoreThanTwoToTheThirtyOneItems) {
  const std::vector<int64_t> counts = HugeCounts(client(), 4);
  if (counts.empty()) GTEST_SKIP() << "too little memory";
  for (const int64_t count : counts) {
    SCOPED_TRACE(count);
    const int64_t each = count / 251;
    const auto values = client().zeros<uint8_t>({count});
    const auto sorted = client().zeros<uint8_t>({count});
    const auto chosen = client().zeros<uint8_t>({count});
    const auto numbers = client().zeros<int64_t>({3});
    const auto bins = client().zeros<uint64_t>({2});
    Graph graph;
    AddPattern(graph, values, {.period = 251});
    graph.sort(values, sorted);
    graph.select(values, values, chosen, numbers.select(0, 0));
    graph.reduce(values, numbers.select(0, 1), Reduction::kSum);
    graph.histogram(values, bins, 1, 501);
    graph.arg_max(sorted, numbers.select(0, 2));
    Submit(graph);
    const std::string formula = "q == 0 ? i / p : i < q ? i % p + 1 : 0";
    ExpectFormula(client(), sorted, formula, each, 0);
    ExpectFormula(client(), chosen, formula, 250, 250 * each);
    EXPECT_EQ(numbers.to_vector(), (std::vector{250 * each, 125 * count, 250 * each}));
    EXPECT_EQ(bins.to_vector(), (std::vector<uint64_t>{static_cast<uint64_t>(250 * each), 0}));
  }
}

}  // namespace
}  // namespace stfd::test

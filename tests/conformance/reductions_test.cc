// Reductions, and their results as scalars.
#include <bit>
#include <cmath>
#include <limits>
#include <memory>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "tests/conformance/conformance.h"
#include "tests/support/rendezvous.h"

namespace stfd::test {
namespace {

using enum Reduction;

// As std::vector, which has no bytes for bool.
template <Element T, typename Value>
Array<T> ArrayOf(Client& client, const std::vector<Value>& values) {
  const auto elements = std::make_unique<T[]>(values.size());
  for (size_t i = 0; i < values.size(); ++i) elements[i] = static_cast<T>(values[i]);
  return client.array(std::span(elements.get(), values.size()));
}

// All that a type allows, in the order of Reduction, from one task.
template <Element T>
std::vector<T> ReduceAll(Client& client, const View<T>& x) {
  const int first = std::is_same_v<T, bool> ? 3 : 1;
  const int last = std::is_integral_v<T> ? 7 : 4;
  const auto results = ArrayOf<T>(client, std::vector<float>(last - first + 1, 1));
  std::vector<NamedArgument> arguments = {{"x", read(x)}};
  std::string source;
  for (int op = first; op <= last; ++op) {
    arguments.push_back({"r" + std::to_string(op),
                         reduce(results.select(0, op - first), static_cast<Reduction>(op))});
    source += arguments.back().name + " = x;";
  }
  Graph graph;
  graph.map(source, arguments);
  client.submit(graph).wait();
  return results.to_vector();
}

template <typename T>
void CheckIntegers(Client& client) {
  SCOPED_TRACE(testing::Message() << "type " << static_cast<int>(type_of<T>()));
  using Limits = std::numeric_limits<T>;
  std::mt19937_64 random(sizeof(T));
  for (const int count : {0, 1, 3, 1025}) {
    std::vector<T> values;
    uint64_t sum = 0, product = 1, all = ~uint64_t{0}, any = 0, odd = 0;
    T least = Limits::max(), most = Limits::lowest();
    for (int i = 0; i < count; ++i) {
      // Odd, so that the product does not end up as 0. Small if signed, so that nothing overflows.
      const T value = std::is_unsigned_v<T> ? static_cast<T>((random() | 1) & ~uint64_t{4})
                      : i < 3               ? static_cast<T>(3 - 4 * i)
                                            : static_cast<T>(i % 2 == 0 ? 1 : -1);
      values.push_back(value);
      sum += value;
      product *= value;
      least = std::min(least, value);
      most = std::max(most, value);
      all &= value;
      any |= value;
      odd ^= value;
    }
    const std::vector<T> expected = {T(sum), T(product), least, most, T(all), T(any), T(odd)};
    EXPECT_EQ(ReduceAll<T>(client, client.array(values)), expected) << count;
  }
}

TEST_P(Conformance, EveryIntegerTypeTakesEveryReduction) {
  CheckIntegers<int8_t>(client());
  CheckIntegers<int16_t>(client());
  CheckIntegers<int32_t>(client());
  CheckIntegers<int64_t>(client());
  CheckIntegers<uint8_t>(client());
  CheckIntegers<uint16_t>(client());
  CheckIntegers<uint32_t>(client());
  CheckIntegers<uint64_t>(client());
}

TEST_P(Conformance, BoolsAreReducedToZeroOrOne) {
  using Bools = std::vector<bool>;
  const auto results = [&](const Ints& values) {  // Min, max, and, or, xor.
    return ReduceAll<bool>(client(), ArrayOf<bool>(client(), values));
  };
  EXPECT_EQ(results({}), (Bools{true, false, true, false, false}));
  EXPECT_EQ(results({0, 0}), (Bools{false, false, false, false, false}));
  EXPECT_EQ(results({1, 0, 1}), (Bools{false, true, false, true, false}));
  EXPECT_EQ(results(Ints(777, 1)), (Bools{true, true, true, true, true}));

  const auto all = client().zeros<bool>({});
  Graph graph;
  Reduce(graph, all.broadcast({0}), reduce(all, kAnd));
  Submit(graph);
  std::byte stored{};
  all.buffer().read(std::span(&stored, 1));
  EXPECT_EQ(stored, std::byte{1});
}

template <typename T>
void CheckReals(Client& client) {
  SCOPED_TRACE(testing::Message() << "type " << static_cast<int>(type_of<T>()));
  using Floats = std::vector<float>;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  const auto results = [&](const Floats& values) {  // Sum, product, min, max.
    Floats floats;
    for (const T result : ReduceAll<T>(client, ArrayOf<T>(client, values)))
      floats.push_back(static_cast<float>(result));
    return floats;
  };
  EXPECT_EQ(results({}), (Floats{0, 1, kInfinity, -kInfinity}));
  EXPECT_EQ(results({1.5, -4, 0.25}), (Floats{-2.25, -1.5, -4, 1.5}));
  EXPECT_EQ(results({-kInfinity, -2}), (Floats{-kInfinity, kInfinity, -kInfinity, -2}));
  // A running sum of 16 bits would stop growing long before.
  EXPECT_EQ(results(Floats(8192, 1)), (Floats{8192, 1, 1, 1}));

  for (const Floats& values : {Floats{kNan, 3, 2}, Floats{3, kNan, 2}, Floats{3, 2, kNan}}) {
    const Floats seen = results(values);
    EXPECT_TRUE(std::isnan(seen[0]) && std::isnan(seen[1]));
    EXPECT_EQ(Floats(seen.begin() + 2, seen.end()), (Floats{2, 3}));
  }
  const Floats seen = results(Floats(300, kNan));
  EXPECT_EQ(Floats(seen.begin() + 2, seen.end()), (Floats{kInfinity, -kInfinity}));
}

TEST_P(Conformance, EveryFloatingTypeIsReducedAndOnlyMinAndMaxSkipNan) {
  CheckReals<Half>(client());
  CheckReals<Bfloat16>(client());
  CheckReals<float>(client());
  CheckReals<double>(client());
}

TEST_P(Conformance, AReductionReachesEveryElementAtEverySize) {
  constexpr int kMost = 3'000'017;
  const auto x = client().array(Iota<uint32_t>(kMost + 1));
  const auto total = client().zeros<uint32_t>({});
  Graph graph;
  Reduce(graph, graph.data<uint32_t>("x", {graph.dim("n")}), reduce(total, kSum));
  const Prepared sum = client().prepare(graph);
  for (const int64_t count : {kMost, 1, 31, 32, 33, 0, 255, 256, 257, 4097, 262'145}) {
    for (const View<uint32_t>& view : {x.slice(1, count + 1), x.slice(count, 0, -1)}) {
      total.write(std::array{99U});
      sum.launch({{"x", view}}).wait();
      EXPECT_EQ(ValueOf(total), static_cast<uint32_t>(count * (count + 1) / 2)) << count;
    }
  }
}

TEST_P(Conformance, ASumHasTheSameBitsOnEveryRunAndAtEveryAddress) {
  constexpr int kCount = 500'003;
  std::mt19937 random(1);
  std::vector<float> values(kCount);
  double exact = 0;
  for (float& value : values) {  // Of many magnitudes, so that any other order would show.
    const int exponent = static_cast<int>(random() % 24) - 32;
    exact += value = std::ldexp(static_cast<float>(static_cast<int32_t>(random())), exponent);
  }
  const auto total = client().zeros<float>({});
  Graph graph;
  Reduce(graph, graph.data<float>("x", {kCount}), reduce(total, kSum));
  const Prepared sum = client().prepare(graph);

  std::vector<uint32_t> bits;
  for (const Accessibility kind :
       {Accessibility::kDevice, Accessibility::kHost, Accessibility::kBoth}) {
    const Array<float> x(client().allocate((kCount + 4) * sizeof(float), kind), {kCount + 4});
    for (int first = 0; first < 4; ++first) {
      x.write(values, first);
      for (const CachePolicy policy : kBothPaths) {
        sum.launch({{"x", x.slice(first, first + kCount)}}, {.cache = policy}).wait();
        bits.push_back(std::bit_cast<uint32_t>(ValueOf(total)));
      }
    }
  }
  EXPECT_EQ(bits, std::vector(bits.size(), bits[0]));
  EXPECT_NEAR(ValueOf(total), exact, 1e-4 * std::abs(exact));
}

TEST_P(Conformance, AReductionOverwritesUnlessItAccumulates) {
  const auto x = client().array(Ints{4, 7, 5});
  const auto results = client().array(Ints(6, 6));
  const auto into = [&](int index, Reduction op) { return reduce(results.select(0, index), op); };
  Graph graph;
  Reduce(graph, x, into(0, kSum));
  Reduce(graph, x, into(1, kSum).accumulate());
  Reduce(graph, x.slice(0, 0), into(2, kSum));
  Reduce(graph, x.slice(0, 0), into(3, kSum).accumulate());
  Reduce(graph, x, into(4, kSum).accumulate());
  Reduce(graph, x.slice(0, 2), into(4, kSum));
  // Combined in program order, although they do not commute.
  Reduce(graph, x, into(5, kProduct).accumulate());
  Reduce(graph, x, into(5, kSum).accumulate());
  const Prepared prepared = client().prepare(graph);
  prepared.launch().wait();
  EXPECT_EQ(results.to_vector(), (Ints{16, 22, 0, 6, 11, 856}));
  prepared.launch().wait();
  EXPECT_EQ(results.to_vector(), (Ints{16, 38, 0, 6, 11, 856 * 140 + 16}));
}

TEST_P(Conformance, AResultIsStoredAfterItsTaskSoItMayLieInAnArgument) {
  const auto x = HostOnly(client(), Ints(5000, 1));
  Graph graph;
  Reduce(graph, x, reduce(x.select(0, 0), kSum));
  graph.map("s = x; x = 0;", {{"x", rw(x)}, {"s", reduce(x.select(0, 1), kSum).accumulate()}});
  Submit(graph);
  Ints expected(5000);
  expected[1] = 9999;
  EXPECT_TRUE(x.to_vector() == expected);

  const auto total = Single(client(), 5);
  Graph twice;  // In the order of the arguments.
  twice.map("s = x; t = 1;",
            {{"x", read(x)}, {"s", reduce(total, kSum)}, {"t", reduce(total, kSum).accumulate()}});
  Submit(twice);
  EXPECT_EQ(ValueOf(total), 14'999);
}

TEST_P(Conformance, EachPointOfABoxContributesWhatItLeavesInTheVariable) {
  const auto count = Single(client(), -1);
  const auto most = Single<double>(client(), -1);
  Graph graph;
  graph.parallel_for({Range(-2, graph.dim("end")), 5},
                     "if (j == 4) return; count += 1; count *= 2; if (i < 0) most = i - 0.5 * j;",
                     {{"count", reduce(count, kSum)}, {"most", reduce(most, kMax)}});
  const Prepared prepared = client().prepare(graph);
  EXPECT_EQ(prepared.launch({{"end", 998}}).wait().transfers, 0U);
  EXPECT_EQ(ValueOf(count), 8000);
  EXPECT_EQ(ValueOf(most), -1);
  prepared.launch({{"end", -2}}).wait();
  EXPECT_EQ(ValueOf(count), 0);
  EXPECT_EQ(ValueOf(most), -std::numeric_limits<double>::infinity());
}

TEST_P(Conformance, ReductionsIntoOneDatumDoNotWaitForEachOther) {
  const auto x = client().array(Ints{1, 2});
  const auto y = client().array(Ints{10, 20});
  const auto total = Single(client(), 100);
  Rendezvous rendezvous;
  Graph graph;
  const auto add = [&](const AnyView& values) {
    graph.map("s = x; x = 0;", {{"x", rw(values)}, {"s", reduce(total, kSum).accumulate()}});
  };
  // The first cannot start until the second has run.
  rendezvous.Add(client(), graph, 0, 1, rw(x));
  add(x);
  add(y);
  rendezvous.Add(client(), graph, 1, 0, rw(y));
  EXPECT_EQ(Submit(graph, CachePolicy::kAlways).nodes, 6U);
  EXPECT_TRUE(rendezvous.Met(0));
  EXPECT_EQ(ValueOf(total), 133);
}

TEST_P(Conformance, AnIllFormedReductionIsRefusedByItsTask) {
  const auto x = client().array(Iota(4));
  const auto total = Single(client(), 5);
  const auto real = client().zeros<float>({});
  const auto flag = client().zeros<bool>({});
  const std::vector<std::function<void(Graph&)>> cases = {
      [&](Graph& g) { Reduce(g, x.slice(0, 2), reduce(x.slice(2, 4), kSum)); },
      [&](Graph& g) { Reduce(g, x, reduce(real, kXor)); },
      [&](Graph& g) { Reduce(g, x, reduce(flag, kSum)); },
      [&](Graph& g) { Reduce(g, x, reduce(flag, kProduct)); },
      [&](Graph& g) { Reduce(g, x, reduce(total, static_cast<Reduction>(8))); },
      [&](Graph& g) { g.map("", {{"x", rw(x).accumulate()}}); },
      [&](Graph& g) { g.map("", {{"x", rw(x)}, {"a", read(total).by_value()}}); },
      [&](Graph& g) { g.fill(x, read(real)); },
      [&](Graph& g) { g.fill(x.slice(0, 2), read(x.slice(2, 4))); },
  };
  for (size_t i = 0; i < cases.size(); ++i) {
    Graph graph;
    AddTo(graph, x, 1);
    EXPECT_TRUE(Refused({.task = 1},
                        [&] {
                          cases[i](graph);
                          Submit(graph);
                        }))
        << "case " << i;
  }
  EXPECT_EQ(x.to_vector(), Iota(4));
  EXPECT_EQ(ValueOf(total), 5);
}

TEST_P(Conformance, TheResultOfAReductionServesAsAScalar) {
  const auto x = client().array(Ints{1, 2, 3});
  const auto y = client().zeros<int32_t>({4});
  Graph graph;
  const Data total = graph.temp<int32_t>({});
  Reduce(graph, x, reduce(total, kSum));
  AddTo(graph, x, read(total));
  graph.fill(y.slice(0, 4, 3), read(total));
  for (const CachePolicy policy : kBothPaths) Submit(graph, policy);
  EXPECT_EQ(x.to_vector(), (Ints{31, 32, 33}));
  EXPECT_EQ(y.to_vector(), (Ints{24, 0, 0, 24}));
}

TEST_P(Conformance, AScalarBoundToAnArrayHasItsValueAtTheStartOfTheLaunch) {
  for (const Transport transport : kTransports) {
    for (const Accessibility kind : {Accessibility::kDevice, Accessibility::kHost}) {
      Client session = daemon().Connect({.transport = transport});
      const Array<int64_t> amount(session.allocate(sizeof(int64_t), kind), {});
      const auto x = session.zeros<int32_t>({2});
      Graph graph;
      graph.fill(amount, graph.param<int64_t>("next"));
      AddTo(graph, x, graph.param<int64_t>("a"));
      const Prepared step = session.prepare(graph, {{"a", amount}});
      for (const int next : {1, 20, 300}) step.launch({{"next", next}});  // Without waiting.
      step.launch({{"next", 4000}, {"a", 50'000}});
      step.launch({{"next", 0}});
      EXPECT_EQ(x.to_vector(), Ints(2, 54'021));

      for (const AnyView& wrong : {AnyView(x.select(0, 0)), AnyView(amount.reshaped({1}))})
        EXPECT_TRUE(Refused({}, [&] { step.launch({{"next", 0}, {"a", wrong}}).wait(); }));
    }
  }
}

}  // namespace
}  // namespace stfd::test

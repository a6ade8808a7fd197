#include <array>
#include <cmath>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "tests/conformance/conformance.h"

namespace stfd::test {
namespace {

// One value, as a scalar and as an element.
struct Sample {
  template <Element T>
  explicit Sample(T value)
      : scalar(Scalar::exact(value)), bytes(reinterpret_cast<const char*>(&value), sizeof(T)) {}

  Scalar scalar;
  std::string bytes;
};

// Of one type: low < middle <= high.
struct Samples {
  Sample low, middle, high;
};

template <typename T>
Samples Extremes() {
  return {Sample(std::numeric_limits<T>::lowest()), Sample(T{1}),
          Sample(std::numeric_limits<T>::max())};
}

template <typename T>
Samples Narrow() {
  return {Sample(T(-49152.0F)), Sample(T(0.375F)), Sample(T(49152.0F))};
}

std::string BytesOf(const Buffer& buffer) {
  std::string bytes(buffer.size(), '\0');
  buffer.read(std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void CheckType(Client& client, const Samples& samples) {
  const auto& [low, middle, high] = samples;
  const DataType type = low.scalar.type().value();
  SCOPED_TRACE(testing::Message() << "type " << static_cast<int>(type));
  const size_t item = size_of(type);
  const auto allocate = [&](size_t count) {
    return client.allocate(count * item, Accessibility::kDevice);
  };
  const Buffer input = allocate(3), filled = allocate(3), mapped = allocate(3),
               output = allocate(7);
  const std::string values = low.bytes + middle.bytes + high.bytes;
  input.write(std::as_bytes(std::span(values)));
  const auto view = [&](const Buffer& buffer, size_t first = 0, int64_t stride = 1) {
    return AnyView(buffer.id(), first * item, type, {3}, {stride});
  };

  Graph graph;
  const Data x = graph.data("x", type, {3});
  const Data t = graph.data("t", type, {3});
  graph.fill(t, graph.param("value", type));
  graph.map("y = x < floor ? t : x;", {{"x", read(x)},
                                       {"t", read(t)},
                                       {"y", write(view(mapped))},
                                       {"floor", graph.param("floor", type)}});
  graph.copy(view(mapped), graph.data("out", type, {3}));
  const Prepared prepared =
      client.prepare(graph, {{"x", view(input)}, {"t", view(filled)}, {"floor", middle.scalar}});

  const std::string zero(item, '\0');
  prepared.launch({{"value", high.scalar}, {"out", view(output, 1)}}).wait();
  EXPECT_EQ(BytesOf(output), zero + high.bytes + middle.bytes + high.bytes + zero + zero + zero);

  // The same nodes with other values and addresses.
  prepared.launch({{"value", middle.scalar}, {"floor", low.scalar}, {"out", view(output, 3)}})
      .wait();
  EXPECT_EQ(BytesOf(filled), middle.bytes + middle.bytes + middle.bytes);
  EXPECT_EQ(BytesOf(output), zero + high.bytes + middle.bytes + values + zero);

  // With strides, all three tasks become other nodes.
  prepared
      .launch({{"value", low.scalar},
               {"x", view(input, 2, -1)},
               {"t", view(filled, 2, -1)},
               {"out", view(output, 0, 3)}})
      .wait();
  EXPECT_EQ(BytesOf(filled), low.bytes + low.bytes + low.bytes);
  EXPECT_EQ(BytesOf(output), high.bytes + high.bytes + middle.bytes + middle.bytes + middle.bytes +
                                 high.bytes + low.bytes);
}

TEST_P(Conformance, EveryTypeIsFilledMappedCopiedAndRebound) {
  for (const Samples& samples :
       {Extremes<bool>(), Extremes<int8_t>(), Extremes<int16_t>(), Extremes<int32_t>(),
        Extremes<int64_t>(), Extremes<uint8_t>(), Extremes<uint16_t>(), Extremes<uint32_t>(),
        Extremes<uint64_t>(), Narrow<Half>(), Narrow<Bfloat16>(), Extremes<float>(),
        Extremes<double>()}) {
    CheckType(client(), samples);
  }
}

TEST_P(Conformance, SixteenBitFloatsRoundToNearestEven) {
  struct Case {
    float value;
    uint16_t half;
    uint16_t bfloat16;
  };
  constexpr Case kCases[] = {
      {1.0F, 0x3c00, 0x3f80},         {-0.0F, 0x8000, 0x8000},
      {1 + 0x1p-11F, 0x3c00, 0x3f80},  // Ties of fp16, down and up, and just past one.
      {1 + 0x3p-11F, 0x3c02, 0x3f80}, {1 + 0x1p-11F + 0x1p-23F, 0x3c01, 0x3f80},
      {1 + 0x1p-8F, 0x3c04, 0x3f80},  // The same of bf16.
      {1 + 0x3p-8F, 0x3c0c, 0x3f82},  {1 + 0x1p-8F + 0x1p-23F, 0x3c04, 0x3f81},
      {65519.0F, 0x7bff, 0x4780},                                  // Around the end of fp16.
      {-65520.0F, 0xfc00, 0xc780},    {0x1p-25F, 0x0000, 0x3300},  // Ties among its subnormals.
      {0x3p-25F, 0x0002, 0x33c0},     {std::numeric_limits<float>::max(), 0x7c00, 0x7f80},
  };
  std::vector<float> values;
  for (const Case& test : kCases) values.push_back(test.value);
  values.push_back(std::numeric_limits<float>::quiet_NaN());
  const auto x = client().array(values);
  const auto h = client().zeros<Half>(x.shape());
  const auto b = client().zeros<Bfloat16>(x.shape());
  Graph graph;
  graph.map("h = x; b = x;", {{"x", read(x)}, {"h", write(h)}, {"b", write(b)}});
  Submit(graph);

  const std::vector<Half> halves = h.to_vector();
  const std::vector<Bfloat16> bfloats = b.to_vector();
  for (size_t i = 0; i < std::size(kCases); ++i) {
    EXPECT_EQ(halves[i].bits, kCases[i].half) << "case " << i;
    EXPECT_EQ(bfloats[i].bits, kCases[i].bfloat16) << "case " << i;
  }
  EXPECT_GT(halves.back().bits & 0x7fff, 0x7c00) << "NaN stays NaN";
  EXPECT_GT(bfloats.back().bits & 0x7fff, 0x7f80) << "NaN stays NaN";
}

TEST_P(Conformance, AMapRoundsSixteenBitFloatsOnlyWhenItStores) {
  const auto x = client().array(std::array{Half(2048.0F)});  // 2049 is no fp16.
  Graph graph;
  graph.map("x += 1; x += 1;", {{"x", rw(x)}});
  Submit(graph);
  EXPECT_EQ(static_cast<float>(x.to_vector()[0]), 2050.0F);
}

TEST_P(Conformance, BareNumbersAreAsWideAsTheArraysNeed) {
  const auto narrow = client().zeros<float>({1});
  const auto wide = client().zeros<double>({1});
  constexpr char kSource[] = "x = 100 * sizeof(real) + 10 * sizeof(whole) + sizeof(exact);";
  Graph graph;
  for (const AnyView& x : {AnyView(narrow), AnyView(wide)}) {
    graph.map(kSource, {{"x", write(x)}, {"real", 0.1}, {"whole", 1}, {"exact", Scalar::exact(1)}});
  }
  Submit(graph);
  EXPECT_EQ(narrow.to_vector()[0], 484);
  EXPECT_EQ(wide.to_vector()[0], 884);
}

template <typename T>
void CheckMaths(Client& client, double tolerance) {
  constexpr double kX = 0.625;
  const std::vector<std::pair<std::string, double>> cases = {{"sin(x)", std::sin(kX)},
                                                             {"cos(x)", std::cos(kX)},
                                                             {"tan(x)", std::tan(kX)},
                                                             {"acos(x)", std::acos(kX)},
                                                             {"exp(x)", std::exp(kX)},
                                                             {"expm1(x)", std::expm1(kX)},
                                                             {"log(x)", std::log(kX)},
                                                             {"log2(x)", std::log2(kX)},
                                                             {"sqrt(x)", std::sqrt(kX)},
                                                             {"rsqrt(x)", 1 / std::sqrt(kX)},
                                                             {"cbrt(x)", std::cbrt(kX)},
                                                             {"tanh(x)", std::tanh(kX)},
                                                             {"erf(x)", std::erf(kX)},
                                                             {"tgamma(x)", std::tgamma(kX)},
                                                             {"pow(x, 3)", std::pow(kX, 3)},
                                                             {"atan2(x, -2)", std::atan2(kX, -2)},
                                                             {"hypot(x, 1)", std::hypot(kX, 1)},
                                                             {"fmod(2, x)", 0.125},
                                                             {"fma(x, 2, 1)", 2.25},
                                                             {"abs(-x)", kX},
                                                             {"floor(-x)", -1},
                                                             {"round(4 * x)", 3},
                                                             {"rint(4 * x)", 2},
                                                             {"min(x, 1)", kX},
                                                             {"max(x, 1)", 1},
                                                             {"isnan(sqrt(-x))", 1},
                                                             {"isinf(log(x - x))", 1},
                                                             {"isfinite(x)", 1},
                                                             {"M_PI * x", M_PI * kX}};
  std::string source;
  for (size_t i = 0; i < cases.size(); ++i)
    source += "y(" + std::to_string(i) + ") = " + cases[i].first + ";\n";
  const auto y = client.zeros<T>({std::ssize(cases)});
  Graph graph;
  graph.parallel_for({1}, source, {{"x", kX}, {"y", write(y)}});
  client.submit(graph).wait();

  const std::vector<T> results = y.to_vector();
  for (size_t i = 0; i < cases.size(); ++i)
    EXPECT_NEAR(results[i], cases[i].second, tolerance) << cases[i].first;
}

TEST_P(Conformance, MathsFunctionsHaveThePrecisionOfTheirArguments) {
  CheckMaths<float>(client(), 2e-6);
  CheckMaths<double>(client(), 1e-14);
}

}  // namespace
}  // namespace stfd::test

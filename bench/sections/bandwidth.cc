// Generated kernels that only move memory, beside the device's own copy.
#include <chrono>
#include <cstdint>
#include <format>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "bench/clients/prepared_contender.h"
#include "bench/harness/race.h"
#include "bench/harness/results.h"
#include "bench/peers/plain_copy.h"
#include "bench/sections/sections.h"
#include "bench/work/noise.h"
#include "stfd/stfd.h"

namespace stfd::bench {
namespace {

constexpr int64_t kElements = int64_t{1} << 28;

enum class Form : uint8_t { kMap, kParallelFor };

// Small integers that are zero on average. Partial sums of them stay far below 2^24, so floats add
// them exactly in any order.
int ValueOfB(int64_t index) { return static_cast<int>(Noise(index) % 17) - 8; }
int ValueOfC(int64_t index) { return static_cast<int>(Noise(index) >> 24); }

struct Inputs {
  explicit Inputs(Client& client)
      : b(client.zeros<float>({kElements})), c(client.zeros<float>({kElements})) {
    Graph graph("inputs");
    graph.parallel_for(
        {kElements}, std::string(kNoiseSource) + "b(i) = int(noise % 17) - 8; c(i) = noise >> 24;",
        {{"b", write(b)}, {"c", write(c)}});
    client.submit(graph).wait();
  }

  Array<float> b;
  Array<float> c;
};

PreparedContender Triad(Client& client, Form form, const Inputs& inputs, const Array<float>& a) {
  Graph graph("triad");
  const std::vector<NamedArgument> arguments = {
      {"a", write(a)}, {"b", read(inputs.b)}, {"c", read(inputs.c)}, {"s", 3.0}};
  if (form == Form::kMap) {
    graph.map("a = b + s * c;", arguments);
  } else {
    graph.parallel_for({kElements}, "a(i) = b(i) + s * c(i);", arguments);
  }
  return {client.prepare(graph), [&a](const PreparedContender&) {
            for (int64_t i = 0; const float value : a.to_vector()) {
              if (value != static_cast<float>(ValueOfB(i) + 3 * ValueOfC(i)))
                throw std::runtime_error(std::format("element {} is wrong: {}", i, value));
              ++i;
            }
          }};
}

PreparedContender Sum(Client& client, Form form, const Inputs& inputs, const Array<float>& total) {
  Graph graph("sum");
  const std::vector<NamedArgument> arguments = {{"b", read(inputs.b)},
                                                {"total", reduce(total, Reduction::kSum)}};
  if (form == Form::kMap) {
    graph.map("total += b;", arguments);
  } else {
    graph.parallel_for({kElements}, "total += b(i);", arguments);
  }
  return {client.prepare(graph), [&total](const PreparedContender&) {
            int64_t expected = 0;
            for (int64_t i = 0; i < kElements; ++i) expected += ValueOfB(i);
            if (const float sum = total.to_vector().front(); sum != static_cast<float>(expected))
              throw std::runtime_error(std::format("the sum is {}, not {}", sum, expected));
          }};
}

void MeasureForm(Client& client, Form form, const Inputs& inputs, PlainCopy& copy) {
  const std::string name = form == Form::kMap ? "map" : "parallel_for";
  const Array<float> a = client.zeros<float>({kElements});
  const Array<float> total = client.zeros<float>({});
  PreparedContender triad = Triad(client, form, inputs, a);
  PreparedContender sum = Sum(client, form, inputs, total);
  const auto times = Race(name, {{"triad", &triad}, {"sum", &sum}, {"copy", &copy}},
                          std::chrono::milliseconds(200));

  const auto emit = [&](const std::string& work, int arrays) {
    Emit({.name = std::format("{} of 2^28 floats, {}", work, name),
          .unit = "GB/s",
          .figure = GigabytesPerSecond(arrays * sizeof(float) * kElements, times.at(work)),
          .peer = "device-to-device copy",
          .peer_figure = GigabytesPerSecond(2 * PlainCopy::kBytes, times.at("copy")),
          .score = Score::kRatio,
          .at_least = form == Form::kMap ? std::optional(0.9) : std::nullopt,
          .note = std::format("{:.1f} us a launch", times.at(work))});
  };
  emit("triad", 3);
  emit("sum", 1);
}

}  // namespace

void MeasureBandwidth(const support::PrivateDaemon& daemon) {
  Client client({.socket = daemon.socket()});
  const Inputs inputs(client);
  PlainCopy copy(PlainCopy::From::kDevice);
  for (const Form form : {Form::kMap, Form::kParallelFor}) MeasureForm(client, form, inputs, copy);
}

}  // namespace stfd::bench

#include "bench/soak/checked_client.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <format>
#include <functional>
#include <numeric>
#include <span>
#include <stdexcept>
#include <thread>
#include <utility>

namespace stfd::soak {
namespace {

constexpr int64_t kElements = 256;
constexpr int64_t kLargeElements = 300'000;  // Over 1 MiB, so it gets an allocation of its own.
constexpr int kChainSteps = 4;
constexpr int kLoopRounds = 3;
constexpr int kLongestPassingChain = 64;

constexpr char kStepSource[] = "x = 1664525U * x + salt;";
uint32_t Step(uint32_t x, uint32_t salt) { return 1664525U * x + salt; }

ClientOptions OptionsOf(const std::string& socket, uint32_t number) {
  constexpr std::array kPriorities = {Priority::kNormal, Priority::kNormal, Priority::kNormal,
                                      Priority::kLow, Priority::kHigh};
  return {.socket = socket,
          .name = std::format("soak {}", number),
          .transport = number % 4 == 0 ? Transport::kGrpc : Transport::kAuto,
          .poll_time = std::chrono::nanoseconds(0),  // The daemon needs the cores.
          .priority = kPriorities[number % kPriorities.size()]};
}

Accessibility MemoryOf(uint32_t number) {
  if (number % 7 > 1) return Accessibility::kDevice;
  return number % 7 == 0 ? Accessibility::kHost : Accessibility::kBoth;
}

}  // namespace

CheckedClient::CheckedClient(const std::string& socket, uint32_t number)
    : random_(number),
      client_(OptionsOf(socket, number)),
      target_(NewBuffer(Accessibility::kDevice, kElements)),
      other_(NewBuffer(MemoryOf(number), kElements)) {
  for (int kind = 0; kind < kKinds; ++kind)
    graphs_.push_back(client_.prepare(Build(static_cast<Kind>(kind), kChainSteps)));
}

CheckedClient::Mirrored CheckedClient::NewBuffer(Accessibility accessibility, int64_t size) {
  Mirrored made{{client_.allocate(size * sizeof(uint32_t), accessibility), {size}},
                std::vector<uint32_t>(size)};
  // The rest must be zero, whoever had the memory before.
  const std::span start = std::span(made.expected).first(kElements / 2);
  std::ranges::generate(start, std::ref(random_));
  made.array.write(start);
  return made;
}

Graph CheckedClient::Build(Kind kind, int steps) {
  Graph graph("soak");
  const Size n = graph.dim("n");
  const Data x = graph.data<uint32_t>("x", {n});
  const Param salt = graph.param<uint32_t>("salt");
  const auto step = [&](const Data& data) {
    graph.map(kStepSource, {{"x", rw(data)}, {"salt", salt}});
  };
  step(x);
  switch (kind) {
    case Kind::kStep:
      break;
    case Kind::kChain:
      for (int done = 1; done < steps; ++done) step(x);
      break;
    case Kind::kMix:
      graph.map("y = 3U * y + x;", {{"x", read(x)}, {"y", rw(graph.data<uint32_t>("y", {n}))}});
      break;
    case Kind::kTemporary: {
      const Data temporary = graph.temp<uint32_t>({n});
      graph.copy(x, temporary);
      step(temporary);
      graph.copy(temporary, x);
      break;
    }
    case Kind::kSum:
      graph.map("y += x;",
                {{"x", read(x)},
                 {"y", reduce(graph.data<uint32_t>("y", {}), Reduction::kSum).accumulate()}});
      break;
    case Kind::kLoop:
      graph.repeat(kLoopRounds, [&] { step(x); });
      break;
  }
  return graph;
}

CheckedClient::Choice CheckedClient::Choose() {
  const int64_t size = 1 + Below(kElements / 4);
  return {size, Below(kElements - size + 1), Below(kElements - size + 1),
          static_cast<uint32_t>(random_())};
}

Future CheckedClient::LaunchOne(const Prepared& graph, Kind kind, int steps, const Choice& choice) {
  const auto [size, x_first, y_first, salt] = choice;
  const std::span x = std::span(target_.expected).subspan(x_first, size);
  const std::span y = std::span(other_.expected).subspan(y_first, size);
  std::vector<Binding> bindings = {{"x", target_.array.slice(x_first, x_first + size)},
                                   {"salt", salt}};

  const int steps_on_x = kind == Kind::kChain       ? steps
                         : kind == Kind::kTemporary ? 2
                         : kind == Kind::kLoop      ? 1 + kLoopRounds
                                                    : 1;
  for (uint32_t& value : x) {
    for (int done = 0; done < steps_on_x; ++done) value = Step(value, salt);
  }
  if (kind == Kind::kMix) {
    bindings.emplace_back("y", other_.array.slice(y_first, y_first + size));
    for (int64_t i = 0; i < size; ++i) y[i] = 3U * y[i] + x[i];
  } else if (kind == Kind::kSum) {
    bindings.emplace_back("y", other_.array.select(0, y_first));
    y[0] = std::accumulate(x.begin(), x.end(), y[0]);
  }
  return graph.launch(bindings,
                      {.cache = Below(50) == 0 ? CachePolicy::kNever : CachePolicy::kAuto});
}

// There are more of these than the cache holds.
void CheckedClient::LaunchPassingGraph() {
  const auto steps = static_cast<int>(1 + Below(kLongestPassingChain));
  unfinished_.push_back(
      LaunchOne(client_.prepare(Build(Kind::kChain, steps)), Kind::kChain, steps, Choose()));
}

void CheckedClient::FusePassingGraphs() {
  for (int steps = 2; steps <= kLongestPassingChain; ++steps) {
    const Prepared chain = client_.prepare(Build(Kind::kChain, steps));
    while (LaunchOne(chain, Kind::kChain, steps, Choose()).wait().fused_tasks == 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  Check();
}

void CheckedClient::LaunchOnPassingBuffer() {
  Mirrored large = NewBuffer(Accessibility::kDevice, kLargeElements);
  const Array<uint32_t> opened = client_.open<uint32_t>(large.array.share(), {kLargeElements});
  const Fence fence = client_.create_fence();
  const auto salt = static_cast<uint32_t>(random_());
  unfinished_.push_back(graphs_.front().launch({{"x", opened.slice(0, kElements)}, {"salt", salt}},
                                               {.signals = {fence.at(1)}}));
  client_.wait(fence.at(1)).wait();
  std::vector<uint32_t> start(kElements);
  large.array.buffer().read(std::as_writable_bytes(std::span(start)));
  for (int64_t i = 0; i < kElements; ++i) {
    if (start[i] != Step(large.expected[i], salt))
      throw std::runtime_error(std::format("client {} has a wrong large buffer", client_.id()));
  }
}

void CheckedClient::Launch(int count) {
  int64_t kind = 0;
  Choice choice = Choose();
  for (int launch = 0; launch < count; ++launch) {
    // The others repeat the launch before them, and so can be hits in the cache.
    if (Below(4) > 0) {
      kind = Below(kKinds);
      choice = Choose();
    }
    if (const int64_t lot = Below(1000); lot == 0) {
      LaunchOnPassingBuffer();
    } else if (lot < 5) {
      LaunchPassingGraph();
    } else {
      unfinished_.push_back(LaunchOne(graphs_[kind], static_cast<Kind>(kind), kChainSteps, choice));
    }
  }
}

void CheckedClient::Check() {
  for (Future& launch : std::exchange(unfinished_, {})) launch.wait();
  for (Mirrored* buffer : {&target_, &other_}) {
    if (buffer->array.to_vector() != buffer->expected)
      throw std::runtime_error(std::format("client {} has a wrong result", client_.id()));
    if (Below(10) == 0) *buffer = NewBuffer(buffer->array.buffer().accessibility(), kElements);
  }
  if (Below(10) == 0) {
    const int64_t kind = Below(kKinds);
    graphs_[kind] = client_.prepare(Build(static_cast<Kind>(kind), kChainSteps));
  }
}

}  // namespace stfd::soak

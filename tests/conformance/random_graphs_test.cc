#include <algorithm>
#include <array>
#include <random>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "client/cpp/admin.h"
#include "tests/conformance/conformance.h"
#include "tests/conformance/interpreter.h"
#include "tests/support/shared_memory.h"

namespace stfd::test {
namespace {

using model::Operation;

constexpr int kBufferWords = 64;
// Where each buffer lies in the model's memory: two on the device, and two in one memfd, which
// share half their words.
constexpr std::array kBufferStarts = {0, 64, 128, 160};
constexpr int kMemoryWords = 224;

constexpr int kSlotsPerShape = 4;
constexpr std::array<std::string_view, 8> kDataSlots = {"d0", "d1", "d2", "d3",
                                                        "d4", "d5", "d6", "d7"};
constexpr std::array<std::string_view, 3> kScalarSlots = {"s0", "s1", "s2"};

// Random graphs over one client's buffers, run by the daemon and by the interpreter.
class Trial {
 public:
  Trial(Client& client, uint32_t seed) : client_(client), random_(seed), memory_(kMemoryWords) {
    for (int i = 0; i < 2; ++i) buffers_.push_back(client.zeros<int32_t>({kBufferWords}));
    for (int i = 2; i < 4; ++i)
      buffers_.push_back(memfd_.Lend(client, kBufferStarts[i] - kBufferStarts[2], kBufferWords));
    for (int buffer = 0; buffer < 4; ++buffer) Overwrite(buffer);
    for (int i = 0; i < 3; ++i) graphs_.push_back(NewGraph());
  }

  // Launches several graphs without waiting, and then compares everything.
  void RunBatch(std::span<const CachePolicy> policies) {
    std::vector<std::pair<Future, uint32_t>> launches;
    for (int i = 0; i < 8; ++i) {
      if (Between(0, 11) == 0) Overwrite(Between(0, 3));
      const RandomGraph& graph = graphs_[Between(0, 2)];
      Assignment now = graph.defaults;
      for (int changes = Between(0, 3); changes > 0; --changes) Rebind(graph.tasks, now);
      if (Between(0, 1) == 0) now.model.scalars[Between(0, 2)] = random_();
      const CachePolicy policy = policies[random_() % policies.size()];
      launches.emplace_back(
          graph.prepared.launch(BindingsFor(now, &graph.defaults), {.cache = policy}),
          CountEdges(graph.tasks, now.model));
      Interpret(graph.tasks, now.model, memory_);
    }
    for (int buffer = 0; buffer < 4; ++buffer) {
      const std::span<const uint32_t> expected = WordsOf(buffer);
      EXPECT_EQ(buffers_[buffer].to_vector(), Ints(expected.begin(), expected.end()))
          << "buffer " << buffer;
    }
    // Tasks this small seldom race, so a missing edge might not show in the results.
    for (auto& [future, edges] : launches) EXPECT_EQ(future.wait().edges, edges);
  }

 private:
  // The same bindings, for the interpreter and for the daemon.
  struct Assignment {
    model::Bindings model;
    std::vector<AnyView> views;
  };

  struct RandomGraph {
    std::vector<model::Task> tasks;
    Assignment defaults;
    Prepared prepared;
  };

  // Not a standard distribution, whose results differ between libraries.
  int Between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }

  std::span<uint32_t> WordsOf(int buffer) {
    return std::span(memory_).subspan(kBufferStarts[buffer], kBufferWords);
  }

  void Overwrite(int buffer) {
    for (uint32_t& word : WordsOf(buffer)) word = random_();
    buffers_[buffer].buffer().write(std::as_bytes(WordsOf(buffer)));
  }

  AnyView ViewOf(int buffer, const model::Window& window) const {
    return buffers_[buffer].buffer().view<uint32_t>(
        {window.shape[0], window.shape[1]},
        (window.first - kBufferStarts[buffer]) * sizeof(uint32_t),
        {window.strides[0], window.strides[1]});
  }

  // Moves one slot, if it finds a place at which the graph still has a meaning.
  void Rebind(const std::vector<model::Task>& tasks, Assignment& assignment) {
    for (int attempt = 0; attempt < 20; ++attempt) {
      Assignment changed = assignment;
      const int slot = Between(0, kDataSlots.size() - 1);
      model::Window& window = changed.model.windows[slot];
      if (Between(0, 7) == 0) {
        const int twin = slot / kSlotsPerShape * kSlotsPerShape + Between(0, kSlotsPerShape - 1);
        window = assignment.model.windows[twin];
        changed.views[slot] = assignment.views[twin];
      } else {
        window.first = 0;
        window.strides = Between(0, 2) == 0 ? std::array{window.shape[1], 1}
                                            : std::array{Between(-9, 9), Between(-9, 9)};
        const auto [lowest, highest] = std::ranges::minmax(window.Words());
        const int buffer = Between(0, 3);
        window.first = kBufferStarts[buffer] + Between(-lowest, kBufferWords - 1 - highest);
        changed.views[slot] = ViewOf(buffer, window);
      }
      if (!IsWellDefined(tasks, changed.model)) continue;
      assignment = std::move(changed);
      return;
    }
  }

  // Without those that `defaults` already has.
  static std::vector<Binding> BindingsFor(const Assignment& now, const Assignment* defaults) {
    std::vector<Binding> bindings;
    for (size_t i = 0; i < kDataSlots.size(); ++i) {
      if (defaults == nullptr || now.views[i] != defaults->views[i])
        bindings.emplace_back(kDataSlots[i], now.views[i]);
    }
    for (size_t i = 0; i < kScalarSlots.size(); ++i) {
      if (defaults == nullptr || now.model.scalars[i] != defaults->model.scalars[i])
        bindings.emplace_back(kScalarSlots[i], now.model.scalars[i]);
    }
    return bindings;
  }

  RandomGraph NewGraph() {
    RandomGraph graph;
    model::Bindings& bindings = graph.defaults.model;
    for (size_t i = 0; i < kScalarSlots.size(); ++i) bindings.scalars.push_back(random_());
    for (int buffer = 0; buffer < 2; ++buffer) {  // Side by side at first.
      const std::array shape = {Between(2, 4), Between(1, 4)};
      for (int i = 0; i < kSlotsPerShape; ++i) {
        bindings.windows.push_back({kBufferStarts[buffer] + 16 * i, shape, {shape[1], 1}});
        graph.defaults.views.push_back(ViewOf(buffer, bindings.windows.back()));
      }
    }
    for (const int count = Between(2, 16); std::ssize(graph.tasks) < count;) {
      const int base = kSlotsPerShape * Between(0, 1);
      const auto slot = [&] { return base + Between(0, kSlotsPerShape - 1); };
      const model::Task task = {static_cast<Operation>(Between(0, 4)), slot(), slot(), slot(),
                                Between(0, 2)};
      if (IsWellDefined({task}, bindings)) graph.tasks.push_back(task);
    }
    for (int i = 0; i < 12; ++i) Rebind(graph.tasks, graph.defaults);
    graph.prepared =
        client_.prepare(Translate(graph.tasks, bindings), BindingsFor(graph.defaults, nullptr));
    return graph;
  }

  static Graph Translate(const std::vector<model::Task>& tasks, const model::Bindings& bindings) {
    Graph graph("random");
    std::vector<Data> data;
    std::vector<Param> scalars;
    for (size_t i = 0; i < kDataSlots.size(); ++i) {
      const auto [rows, columns] = bindings.windows[i].shape;
      data.push_back(graph.data<uint32_t>(std::string(kDataSlots[i]), {rows, columns}));
    }
    scalars.reserve(std::size(kScalarSlots));
    for (const std::string_view name : kScalarSlots)
      scalars.push_back(graph.param<uint32_t>(std::string(name)));
    for (const model::Task& task : tasks) {
      const Data out = data[task.out];
      const NamedArgument x = {"x", read(data[task.x])};
      const NamedArgument a = {"a", scalars[task.a]};
      switch (task.operation) {
        case Operation::kUpdate:
          graph.map("out = 31 * out + x + a;", {{"out", rw(out)}, x, a});
          break;
        case Operation::kCombine:
          graph.map("out = 7 * (x ^ a) + y;",
                    {x, {"out", write(out)}, {"y", read(data[task.y])}, a});
          break;
        case Operation::kShift:
          graph.parallel_for({Range(1, out.extent(0)), out.extent(1)},
                             "out(i, j) += 3 * x(i - 1, x.extent(1) - 1 - j) + a;",
                             {a, x, {"out", rw(out)}});
          break;
        case Operation::kCopy:
          graph.copy(data[task.x], out);
          break;
        case Operation::kFill:
          graph.fill(out, scalars[task.a]);
          break;
      }
    }
    return graph;
  }

  Client& client_;
  std::mt19937 random_;
  std::vector<uint32_t> memory_;
  SharedMemory memfd_{kMemoryWords - kBufferStarts[2]};
  std::vector<Array<int32_t>> buffers_;
  std::vector<RandomGraph> graphs_;
};

// Each policy alone, and then all mixed. Pins come late, because they fill a small cache for good.
void RunTrials(const TestDaemon& daemon, uint32_t seed, int seeds_per_policy) {
  using enum CachePolicy;
  const std::vector<std::vector<CachePolicy>> mixes = {
      {kAuto}, {kAlways}, {kNever}, {kAuto, kAlways, kNever, kPin}, {kPin}};
  for (const std::vector<CachePolicy>& policies : mixes) {
    for (int i = 0; i < seeds_per_policy && !testing::Test::HasFailure(); ++i, ++seed) {
      SCOPED_TRACE(testing::Message() << "seed " << seed);
      Client client =
          daemon.Connect({.transport = seed % 2 == 0 ? Transport::kAuto : Transport::kGrpc});
      Trial trial(client, seed);
      for (int batch = 0; batch < 4 && !testing::Test::HasFailure(); ++batch)
        trial.RunBatch(policies);
    }
  }
}

TEST_P(Conformance, RandomGraphsMatchTheInterpreter) {
  // A daemon of its own, because the pins would crowd the shared one's cache.
  const TestDaemon own(backend());
  RunTrials(own, 0, 8);
  const v1::CacheCounters counters = get_cache_stats(own.socket()).devices().at(0).counters();
  EXPECT_GT(counters.hits(), 0U);
  EXPECT_GT(counters.updates(), 0U);
}

TEST_P(Conformance, RandomGraphsMatchTheInterpreterInATinyCache) {
  const TestDaemon own(backend(), {"--cache-size", "2MiB"});
  RunTrials(own, 1000, 4);
  const v1::DeviceCacheStats cache = get_cache_stats(own.socket()).devices().at(0);
  EXPECT_GT(cache.counters().evictions(), 0U);
  EXPECT_LE(cache.bytes(), cache.budget_bytes());
}

}  // namespace
}  // namespace stfd::test

// Both back ends, through the interface that the engine uses.
#include <algorithm>
#include <cstring>
#include <functional>
#include <random>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "daemon/base/testing.h"
#include "daemon/device/cuda/backend.h"
#include "daemon/device/host/backend.h"
#include "daemon/device/profiler.h"
#include "daemon/device/selection.h"
#include "daemon/device/testing/backend_fixture.h"
#include "daemon/device/testing/nvtx_recorder.h"
#include "daemon/device/testing/test_machine.h"
#include "gtest/gtest.h"

namespace stfd::testing {
namespace {

using ::testing::ElementsAre;

constexpr uint64_t kMinusOne = ~uint64_t{0};
constexpr uint64_t kEndless = 2'000'000;  // Rounds that take a GPU ten seconds.
// Words that loops use.
constexpr uint64_t kCounters = 1000;
constexpr uint64_t kTallies = 1100;
constexpr uint64_t kCancel = 1200;

LoopNode MakeLoop(const TestMachine& m, Place device, uint64_t number, uint32_t body_nodes,
                  uint64_t max_rounds) {
  return {.body_nodes = body_nodes,
          .device = device,
          .max_rounds = max_rounds,
          .counter = m.At(device, kCounters + number).address,
          .tally = m.At(kHost, kTallies + 2 * number).address,
          .cancel = m.At(kHost, kCancel).address};
}

class BackendTest : public BackendFixture {
 protected:
  std::unique_ptr<Executable> Instantiate(const Sketch& sketch) {
    return ValueOrDie(m->machine().device(0).Instantiate(sketch.graph(), Priority::kNormal));
  }

  // Launches variant 0, patches it to 1 and to 2 and launches those, and issues 1 if it can. Memory
  // is cleared before each `sketch`.
  void RunVariants(const std::function<void(Sketch&, uint64_t)>& sketch,
                   const std::function<void(uint64_t)>& check) {
    std::unique_ptr<Executable> executable;
    for (const uint64_t run : {0, 1, 2, 3}) {
      const bool issued = run == 3;
      const uint64_t variant = issued ? 1 : run;
      SCOPED_TRACE(issued ? "issued" : absl::StrCat("variant ", variant));
      m->Clear();
      Sketch s;
      sketch(s, variant);
      if (issued && std::ranges::any_of(s.nodes, IsLoop)) return;
      if (run == 0) executable = Instantiate(s);
      for (uint32_t i = 0; run > 0 && i < s.nodes.size(); ++i) {
        ASSERT_TRUE(executable->Patch(i, s.nodes[i])) << "node " << i;
      }
      ASSERT_OK(issued ? m->queue().Issue(s.graph()) : m->queue().Launch(*executable));
      ASSERT_OK(m->queue().Wait());
      check(variant);
    }
  }

  static bool IsLoop(const Node& node) { return std::holds_alternative<LoopNode>(node); }
  LoopNode Loop(Place device, uint64_t number, uint32_t body_nodes, uint64_t max_rounds) {
    return MakeLoop(*m, device, number, body_nodes, max_rounds);
  }
  CopyNode Copy(Place from, uint64_t from_word, Place to, uint64_t to_word, uint64_t words = 1) {
    return {m->At(from, from_word), m->At(to, to_word), 8 * words};
  }
  uint64_t Word(Place place, uint64_t word) { return m->Read(place, word)[0]; }
  std::vector<uint64_t> Tally(uint64_t loop) { return m->Read(kHost, kTallies + 2 * loop, 2); }
};

TEST_P(BackendTest, AValueTravelsThroughAllPlaces) {
  if (!m->machine().ArePeers(0, 1)) GTEST_SKIP() << "the GPUs are not peers";
  RunVariants(
      [&](Sketch& s, uint64_t v) {
        uint16_t last = s.Add(m->Step(kHost, v, 1, 5 + v));
        for (const Node& node : std::vector<Node>{
                 Copy(kHost, v, 0, v), m->Step(0, v, 10, 1), Copy(0, v, 1, 10 + v, 1 + v),
                 EmptyNode(), m->Step(1, 10 + v, 10, 2), Copy(1, 10 + v, 1, 20), Copy(1, 20, 0, 20),
                 m->Step(0, 20, 10, 3), Copy(0, 20, 1, 30), Copy(1, 30, kHost, 30 + v),
                 m->Step(kHost, 30 + v, 10, v)}) {
          last = s.Add(node, {last});
        }
      },
      [&](uint64_t v) { EXPECT_EQ(Word(kHost, 30 + v), (5 + v) * 10'000 + 1230 + v); });
}

TEST_P(BackendTest, FillsEveryPlaceWithEverySize) {
  RunVariants(
      [&](Sketch& s, uint64_t v) {
        for (const Place place : {Place{0}, Place{1}, kHost}) {
          for (const uint32_t bytes : {1, 2, 4}) {
            s.Add(FillNode{m->At(place, 10 * bytes), 8 / bytes * (1 + v),
                           static_cast<uint32_t>(0x01010101 * (1 + v)), bytes});
          }
        }
      },
      [&](uint64_t v) {
        std::vector<uint64_t> expected(1 + v, 0x0101010101010101 * (1 + v));
        expected.push_back(0);
        for (const Place place : {Place{0}, Place{1}, kHost}) {
          for (const uint64_t word : {10, 20, 40}) EXPECT_EQ(m->Read(place, word, 2 + v), expected);
        }
      });
}

TEST_P(BackendTest, StridedCopiesMatchAnElementwiseOne) {
  constexpr uint64_t kWords = 8192;
  std::mt19937_64 random(1);
  std::vector<uint64_t> source(kWords);
  std::ranges::generate(source, std::ref(random));
  // Axes in any order, some backwards. Returns the offset of the first element.
  const auto scatter = [&](const StridedCopyNode& node, Extents& strides) {
    std::vector<size_t> axes;
    axes.reserve(node.rank);
    for (size_t axis = 0; axis < node.rank; ++axis) axes.push_back(axis);
    std::ranges::shuffle(axes, random);
    int64_t stride = 1 + random() % 2;
    int64_t first = 0;
    for (const size_t axis : axes) {
      strides[axis] = random() % 3 == 0 ? -stride : stride;
      if (strides[axis] < 0) first += stride * (node.shape[axis] - 1);
      stride *= node.shape[axis];
    }
    return first * node.element_bytes;
  };
  for (const auto& [from, device, to] : std::vector<std::array<Place, 3>>{
           {0, 0, 0}, {1, 1, 1}, {kHost, 0, 0}, {1, 1, kHost}, {kHost, 1, kHost}, {0, 0, kHost}}) {
    std::vector<uint64_t> expected;
    RunVariants(
        [&](Sketch& s, uint64_t /*variant*/) {
          StridedCopyNode node{.rank = static_cast<uint8_t>(1 + random() % 6),
                               .element_bytes = static_cast<uint8_t>(1 << random() % 4),
                               .device = device};
          int64_t count = 1;
          for (size_t axis = 0; axis < node.rank; ++axis) {
            count *= node.shape[axis] = 1 + random() % (node.rank < 3 ? 64 : 4);
          }
          const int64_t from_first = scatter(node, node.from_strides);
          const int64_t to_first = scatter(node, node.to_strides);
          node.from = m->At(from, 0).address + from_first;
          node.to = m->At(to, kWords).address + to_first;
          s.Add(node);
          m->Write(from, 0, source);

          expected.assign(kWords, 0);
          for (int64_t i = 0; i < count; ++i) {
            const char* in = reinterpret_cast<const char*>(source.data()) + from_first;
            char* out = reinterpret_cast<char*>(expected.data()) + to_first;
            for (int64_t axis = 0, rest = i; axis < node.rank; rest /= node.shape[axis++]) {
              in += rest % node.shape[axis] * node.from_strides[axis] * node.element_bytes;
              out += rest % node.shape[axis] * node.to_strides[axis] * node.element_bytes;
            }
            std::memcpy(out, in, node.element_bytes);
          }
        },
        [&](uint64_t /*variant*/) { EXPECT_EQ(m->Read(to, kWords, kWords), expected); });
  }
}

// Each waiter comes first, and sees a value only if the later nodes run beside it.
TEST_P(BackendTest, IndependentNodesOverlap) {
  RunVariants(
      [&](Sketch& s, uint64_t v) {
        m->Write(kHost, 10, {7 + v});
        s.Add(m->Await(kHost, 0));
        s.Add(m->Await(kHost, 2));
        s.Add(m->Await(0, 0));
        s.Add(m->Await(0, 2));
        s.Add(m->Step(kHost, 0, 0, 5 + v));
        s.Add(m->Step(0, 0, 0, 6 + v));
        s.Add(Copy(0, 2, kHost, 2), {s.Add(Copy(kHost, 10, 0, 2))});
      },
      [&](uint64_t v) {
        EXPECT_THAT(m->Read(kHost, 0, 4), ElementsAre(5 + v, 5 + v, 7 + v, 7 + v));
        EXPECT_THAT(m->Read(0, 0, 4), ElementsAre(6 + v, 6 + v, 7 + v, 7 + v));
      });
}

TEST_P(BackendTest, AJoinWaitsForMoreBranchesThanThereAreStreams) {
  constexpr uint64_t kWidth = 30;
  RunVariants(
      [&](Sketch& s, uint64_t v) {
        for (uint64_t i = 0; i < kWidth; ++i) {
          const Place place = i % 2;
          const uint16_t made = s.Add(m->Step(place, i, 0, i + v));
          s.Add(m->Step(kHost, i, 2, 0), {s.Add(Copy(place, i, kHost, i), {made})});
        }
        for (uint64_t i = kWidth; i > 0; --i) s.topology.AddEdgeFrom(3 * i - 1);
        s.Add(Copy(kHost, 0, 1, 100, kWidth), {s.Add(EmptyNode())});
      },
      [&](uint64_t v) {
        for (uint64_t i = 0; i < kWidth; ++i) EXPECT_EQ(Word(1, 100 + i), 2 * (i + v));
      });
}

TEST_P(BackendTest, APatchLeavesEarlierLaunchesAlone) {
  const auto sketch = [&](uint64_t digit) {
    Sketch s;
    const uint16_t gate = s.Add(m->Await(kHost, 10));
    s.Add(m->Step(kHost, 0, 10, digit), {gate});
    s.Add(m->Step(1, 0, 10, digit), {gate});
    s.Add(Loop(0, 0, 1, digit), {gate});
    s.Add(m->Step(0, 0, 10, digit));
    return s;
  };
  const std::unique_ptr<Executable> executable = Instantiate(sketch(9));
  for (const uint64_t digit : {1, 2, 3}) {
    const Sketch s = sketch(digit);
    for (uint32_t i = 0; i < s.nodes.size(); ++i) ASSERT_TRUE(executable->Patch(i, s.nodes[i]));
    ASSERT_OK(m->queue().Launch(*executable));
  }
  const uint64_t mark = ValueOrDie(m->queue().Mark());
  EXPECT_LT(m->queue().Reached(), mark);
  m->Write(kHost, 10, {1});
  ASSERT_OK(m->queue().Wait());
  EXPECT_EQ(m->queue().Reached(), mark);
  EXPECT_EQ(Word(kHost, 0), 123);
  EXPECT_EQ(Word(1, 0), 123);
  EXPECT_EQ(Word(0, 0), 122333);
}

// On a GPU such a graph is made of kernels, and the last of them marks its end.
TEST_P(BackendTest, ASmallGraphIsMarkedOnlyOnceItsResultsAreThere) {
  const auto sketch = [&](uint64_t words) {
    Sketch s;
    uint16_t last = s.Add(m->Await(0, 10));
    for (const Node& node :
         std::vector<Node>{Copy(kHost, 100, 0, 100, words), m->Step(0, 100, 10, 1),
                           FillNode{m->At(0, 101), 2, 0, 4}, Copy(0, 100, kHost, 100, words)}) {
      last = s.Add(node, {last});
    }
    return s;
  };
  // The second executable inherits what counted the launches of the first.
  for (const uint64_t words : {3, 100'000}) {
    m->Clear();
    m->Write(kHost, 100, std::vector<uint64_t>(words, 7));
    const std::unique_ptr<Executable> executable = Instantiate(sketch(3));
    const Sketch s = sketch(words);
    for (uint32_t i = 0; i < s.nodes.size(); ++i) ASSERT_TRUE(executable->Patch(i, s.nodes[i]));
    const uint64_t before = m->queue().Reached();
    for (uint64_t launch = 1; launch <= 3; ++launch) {
      ASSERT_OK(launch == 2 ? m->queue().Issue(s.graph()) : m->queue().Launch(*executable));
      ASSERT_EQ(ValueOrDie(m->queue().Mark()), before + launch);
    }
    EXPECT_EQ(m->queue().Reached(), before);
    m->Write(0, 10, {1});
    while (m->queue().Reached() < before + 3) ASSERT_OK(m->queue().CheckHealth());
    EXPECT_THAT(m->Read(kHost, 100, 3), ElementsAre(7111, 0, 7));
    EXPECT_EQ(Word(kHost, 99 + words), 7);
    EXPECT_EQ(Word(0, 99 + words), 7);
  }
}

// On a GPU a second thread then makes the launches that have not changed. No two steps commute.
TEST_P(BackendTest, AHurriedThreadsWorkKeepsItsOrder) {
  struct Stepper {
    uint64_t factor = 0;
    uint64_t term = 0;
    std::unique_ptr<Executable> executable;
  };
  const auto sketch = [&](const Stepper& stepper) {
    Sketch s;
    s.Add(m->Step(0, 0, stepper.factor, stepper.term));
    return s;
  };
  std::array<Stepper, 3> steppers{{{3, 1}, {5, 1}, {7, 1}}};
  for (Stepper& stepper : steppers) stepper.executable = Instantiate(sketch(stepper));
  m->machine().SetHurried(true);
  const absl::Cleanup calm = [&] {
    m->machine().SetHurried(false);
    m->machine().SetCongested(false);
  };
  Queue& queue = m->queue();
  std::mt19937_64 random(1);
  uint64_t expected = 0;
  for (int step = 0; step < 5000; ++step) {
    Stepper& stepper = steppers[random() % steppers.size()];
    const uint64_t dice = random() % 100;
    if (dice < 3) {
      stepper.term = random();
      ASSERT_TRUE(stepper.executable->Patch(0, sketch(stepper).nodes[0]));
    } else if (dice == 3) {
      m->machine().SetCongested(random() % 4 == 0);
    }
    if (dice == 4 || dice == 5) {
      ASSERT_OK(queue.Issue(sketch(stepper).graph()));
    } else if (dice == 6) {
      std::jthread([&] { ASSERT_OK(queue.Launch(*stepper.executable)); }).join();
    } else {
      ASSERT_OK(queue.Launch(*stepper.executable));
    }
    expected = stepper.factor * expected + stepper.term;
    if (dice == 7) {
      ASSERT_OK(queue.Wait());
    } else if (dice == 8) {
      const uint64_t mark = ValueOrDie(queue.Mark());
      while (queue.Reached() < mark) ASSERT_OK(queue.CheckHealth());
      stepper.executable = Instantiate(sketch(stepper));
    } else {
      continue;
    }
    ASSERT_EQ(Word(0, 0), expected) << "step " << step;
  }
  ASSERT_OK(queue.Wait());
  EXPECT_EQ(Word(0, 0), expected);
  EXPECT_EQ(m->machine().CoreOfLaunchThread() >= 0, GetParam() == &CudaBackend());
}

TEST_P(BackendTest, ALoopRunsAndPatchesEveryKindOfNode) {
  constexpr std::array<uint64_t, 3> kRounds = {3, 0, 600};
  for (const Place d : {0, 1}) {
    RunVariants(
        [&](Sketch& s, uint64_t v) {
          const uint16_t loop =
              s.Add(Loop(d, 0, 7, kRounds[v]), {s.Add(m->Step(kHost, 0, 0, 100))});
          KernelNode cooperative = m->Step(d, v, 1, 1 + v);
          cooperative.shape.cooperative = true;
          const uint16_t added = s.Add(cooperative, {s.Add(Copy(kHost, 0, d, v))});
          const uint16_t filled =
              s.Add(FillNode{m->At(d, 10), 1 + v, static_cast<uint32_t>(7 + v), 4});
          const uint16_t joined = s.Add(EmptyNode(), {filled, added});
          const uint16_t moved = s.Add(
              StridedCopyNode{m->At(d, v).address, m->At(d, 20).address, {1}, {1}, {1}, 1, 8, d},
              {joined});
          s.Add(Copy(d, 20, kHost, 0), {moved});
          s.Add(FillNode{m->At(kHost, 10), 1, static_cast<uint32_t>(1 + v), 1});
          s.Add(m->Step(kHost, 0, 2, 0), {loop});
        },
        [&](uint64_t v) {
          EXPECT_EQ(Word(kHost, 0), 2 * (100 + kRounds[v] * (1 + v)));
          EXPECT_EQ(Word(d, 10) & 0xff, kRounds[v] == 0 ? 0 : 7 + v);
          EXPECT_EQ(Word(kHost, 10), kRounds[v] == 0 ? 0 : 1 + v);
          EXPECT_THAT(Tally(0), ElementsAre(kRounds[v], 0));
        });
  }
}

TEST_P(BackendTest, CopiesAndFillsInALoopTakeAnyAlignment) {
  const auto at = [&](Place place, uint64_t word, uint64_t byte) {
    Location location = m->At(place, word);
    location.address += byte;
    return location;
  };
  RunVariants(
      [&](Sketch& s, uint64_t v) {
        m->Write(kHost, 0, {0x0807060504030201, 0x100f0e0d0c0b0a09});
        s.Add(Loop(1, 0, 3, 1));
        s.Add(CopyNode{at(kHost, 0, 1U << v), at(1, 0, 0), 4});
        s.Add(FillNode{at(1, 1, 2 * v), 2, 0xabcd, 2});
        s.Add(FillNode{at(1, 2, v), 8 - v, 0xef, 1});
      },
      [&](uint64_t v) {
        EXPECT_THAT(m->Read(1, 0, 4),
                    ElementsAre(0x0807060504030201 >> (8 << v) & 0xffffffff,
                                uint64_t{0xabcdabcd} << 16 * v, 0xefefefefefefefef << 8 * v, 0));
      });
}

TEST_P(BackendTest, ALoopEndsAtItsConditionOrItsBound) {
  struct Case {
    uint64_t start;  // Counted down by one a round.
    uint8_t condition_bytes;
    uint64_t max_rounds;
    uint64_t rounds;
    uint64_t reached_bound;
  };
  const std::vector<std::array<Case, 3>> cases = {
      {{{5, 8, 9, 5, 0}, {5, 8, 5, 5, 0}, {5, 8, 4, 4, 1}}},
      {{{0, 8, 9, 0, 0}, {5, 8, 0, 0, 1}, {2, 0, 4, 4, 0}}},
      {{{0x102, 1, 9, 2, 0}, {0x10101, 2, 999, 0x101, 0}, {0x100000003, 4, 9, 3, 0}}}};
  for (const Place place : {Place{0}, kHost}) {
    for (const std::array<Case, 3>& variants : cases) {
      RunVariants(
          [&](Sketch& s, uint64_t v) {
            m->Write(place, v, {variants[v].start});
            LoopNode loop = Loop(0, 0, 1, variants[v].max_rounds);
            loop.condition = m->At(place, v).address;
            loop.condition_bytes = variants[v].condition_bytes;
            s.Add(loop);
            KernelNode count_down = m->Step(0, 0, 1, kMinusOne);
            count_down.arguments[0] = loop.condition;
            s.Add(count_down);
          },
          [&](uint64_t v) {
            EXPECT_EQ(Word(place, v), variants[v].start - variants[v].rounds);
            EXPECT_THAT(Tally(0), ElementsAre(variants[v].rounds, variants[v].reached_bound));
          });
    }
  }
}

TEST_P(BackendTest, LoopsNestToTheLimitAndMayBeEmpty) {
  constexpr uint32_t kDepth = limits::kLoopDepth;
  RunVariants(
      [&](Sketch& s, uint64_t v) {
        for (uint32_t i = 0; i < kDepth; ++i) s.Add(Loop(0, i, kDepth - i, i % 5 == 0 ? 2 + v : 1));
        s.Add(m->Step(0, 0, 1, 1 + v));
        s.Add(Loop(1, kDepth, 0, 10 * v), {0});
      },
      [&](uint64_t v) {
        const uint64_t n = 2 + v;
        EXPECT_EQ(Word(0, 0), n * n * n * n * (1 + v));
        EXPECT_THAT(Tally(0), ElementsAre(n, 0));
        EXPECT_THAT(Tally(7), ElementsAre(n * n, 0));
        EXPECT_THAT(Tally(kDepth), ElementsAre(10 * v, 0));
      });
}

TEST_P(BackendTest, CancellingEndsALoopAndLeavesLaterOnesOneRound) {
  Sketch s;
  s.Add(Loop(0, 0, 3, kEndless));
  const uint16_t cancel = s.Add(FillNode{m->At(kHost, kCancel), 1, 1, 4});
  s.Add(Loop(0, 1, 1, kEndless), {cancel});
  s.Add(m->Step(0, 0, 1, 1));
  const std::unique_ptr<Executable> executable = Instantiate(s);
  ASSERT_OK(m->queue().Launch(*executable));
  ASSERT_OK(m->queue().Wait());
  EXPECT_THAT(Tally(0), ElementsAre(1, 0));
  EXPECT_THAT(Tally(1), ElementsAre(1, 0));
  EXPECT_EQ(Word(0, 0), 1);
}

TEST_P(BackendTest, TimeRunsANodeAfterEarlierWork) {
  for (const Place place : {Place{0}, Place{1}, kHost}) {
    Sketch s;
    s.Add(m->Step(place, 0, 0, 4));
    ASSERT_OK(m->queue().Issue(s.graph()));
    const Instant before = Clock::now();
    const Duration taken = ValueOrDie(m->queue().Time(m->Step(place, 0, 10, 2)));
    EXPECT_GT(taken, Duration::zero());
    EXPECT_LE(taken, Clock::now() - before);
    EXPECT_EQ(Word(place, 0), 42);
  }
  ASSERT_OK(m->queue().Time(Copy(1, 0, kHost, 1)).status());
  EXPECT_EQ(Word(kHost, 1), 42);
  ASSERT_OK(m->queue().Time(EmptyNode()).status());
}

TEST_P(BackendTest, RefusesLoopsOutsideGraphsAndPatchesThatMoveANode) {
  Sketch s;
  s.Add(m->Step(0, 0, 1, 1));
  s.Add(Copy(kHost, 0, 0, 1));
  s.Add(FillNode{m->At(0, 2), 1, 1, 4});
  s.Add(Loop(0, 0, 0, 1));
  EXPECT_THAT(m->queue().Issue(s.graph()), IsInvalid("only in an instantiated graph"));
  EXPECT_THAT(m->queue().Time(s.nodes[3]), IsInvalid("only in an instantiated graph"));
  const std::vector<std::pair<uint32_t, Node>> patches = {{0, m->Step(1, 0, 1, 1)},
                                                          {0, m->Step(kHost, 0, 1, 1)},
                                                          {0, EmptyNode()},
                                                          {1, Copy(kHost, 0, 1, 1)},
                                                          {1, Copy(0, 0, 0, 1)},
                                                          {2, FillNode{m->At(1, 2), 1, 1, 4}},
                                                          {2, FillNode{m->At(0, 2), 1, 1, 2}},
                                                          {3, Loop(1, 0, 0, 1)},
                                                          {3, Loop(0, 0, 1, 1)}};
  for (const auto& [index, node] : patches)
    EXPECT_FALSE(Instantiate(s)->Patch(index, node)) << index;
}

TEST_P(BackendTest, AProfilerSeesTheNamesOfNodes) {
  Sketch s;
  s.Add(Copy(0, 0, kHost, 0), {s.Add(m->Step(0, 0, 1, 1))});
  s.names = {"first", "second"};
  TakeNvtxCalls();
  const std::unique_ptr<Executable> executable = Instantiate(s);
  ASSERT_OK(m->queue().Launch(*executable));
  ASSERT_OK(m->queue().Wait());
  EXPECT_THAT(TakeNvtxCalls(), ElementsAre("push first", "pop", "push second", "pop"));
  ASSERT_OK(m->queue().Issue(s.graph()));
  ASSERT_OK(m->queue().Wait());
  EXPECT_THAT(TakeNvtxCalls(), ElementsAre("push first", "pop", "push second", "pop"));
}

INSTANTIATE_TEST_SUITE_P(, BackendTest, ::testing::Values(&HostBackend(), &CudaBackend()),
                         [](const auto& info) { return std::string(info.param->name); });

TEST(Profiler, ARangeEndsOnceWhereverItIsMoved) {
  ASSERT_TRUE(ProfilerListens());
  TakeNvtxCalls();
  ProfilerRange range("a");
  range = ProfilerRange("b");
  std::thread([](ProfilerRange /*ends_here*/) {}, std::move(range)).join();
  EXPECT_THAT(TakeNvtxCalls(), ElementsAre("start a", "start b", "end a", "end b"));
}

TEST(HostBackend, RefusesWhatGpusWould) {
  const std::unique_ptr<TestMachine> m = ValueOrDie(TestMachine::Open(HostBackend(), false));
  EXPECT_FALSE(m->machine().ArePeers(0, 1));
  const auto refusal = [&](const std::vector<Node>& nodes, bool edge = false) {
    Sketch s;
    for (const Node& node : nodes) {
      if (edge && !s.nodes.empty()) s.topology.AddEdgeFrom(0);
      s.Add(node);
    }
    return m->machine().device(0).Instantiate(s.graph(), Priority::kNormal).status();
  };
  const Location host = m->At(kHost, 0);
  const Location first = m->At(0, 0);
  const Location second = m->At(1, 0);
  uint64_t unpinned = 0;
  EXPECT_THAT(refusal({CopyNode{first, second, 8}}), IsInvalid("not peers"));
  EXPECT_THAT(refusal({CopyNode{host, m->At(kHost, 1), 8}}), IsInvalid("both ends"));
  EXPECT_THAT(refusal({CopyNode{host, {second.address, 0, 0}, 8}}), IsInvalid("of device 0"));
  EXPECT_THAT(refusal({CopyNode{first, {reinterpret_cast<uint64_t>(&unpinned), 0, kHost}, 8}}),
              IsInvalid("pinned"));
  EXPECT_THAT(refusal({FillNode{first, TestMachine::kBytes + 1, 0, 1}}), IsInvalid("of device 0"));
  EXPECT_THAT(refusal({FillNode{first, 0, 0, 1}}), IsInvalid("empty"));
  EXPECT_THAT(refusal({StridedCopyNode{host.address, first.address, {2}, {1}, {1}, 1, 8, 1}}),
              IsInvalid("of device 1"));
  EXPECT_THAT(refusal({StridedCopyNode{host.address, first.address, {2}, {1}, {-1}, 1, 8, 0}}),
              IsInvalid("of device 0"));

  const LoopNode loop = MakeLoop(*m, 0, 0, 1, 1);
  for (const Node& stray : std::vector<Node>{m->Step(1, 0, 1, 1), m->Step(kHost, 0, 1, 1),
                                             CopyNode{host, second, 8}, MakeLoop(*m, 1, 1, 0, 1)}) {
    EXPECT_THAT(refusal({loop, stray}), IsInvalid("leaves its loop's place"));
  }
  EXPECT_THAT(refusal({loop}), IsInvalid("cut short"));
  EXPECT_THAT(refusal({loop, EmptyNode()}, /*edge=*/true), IsInvalid("out of a loop"));
  LoopNode distant = loop;
  distant.condition = second.address;
  distant.condition_bytes = 8;
  EXPECT_THAT(refusal({distant, EmptyNode()}), IsInvalid("condition"));
}

TEST(HostBackend, EachDeviceCountsItsOwnMemory) {
  const std::unique_ptr<Machine> machine = ValueOrDie(HostBackend().open({{"0", "15"}}));
  Device& first = machine->device(0);
  EXPECT_NE(first.info().uuid, machine->device(1).info().uuid);
  constexpr uint64_t kUnit = Device::kAllocationGranularity;
  const std::unique_ptr<Memory> all =
      ValueOrDie(first.Allocate(first.info().memory_bytes / kUnit * kUnit));
  EXPECT_THAT(first.Allocate(kUnit), FailsWith(ErrorKind::kOutOfMemory, "no room"));
  ASSERT_OK(machine->device(1).Allocate(kUnit).status());
}

TEST(Selection, TakesIndicesAndUuidsOfOneComputeCapability) {
  const std::vector<DeviceInfo> gpus = {
      {"GPU-a", "", 0, 90}, {"GPU-b", "", 0, 80}, {"GPU-c", "", 0, 90}};
  const auto choose = [&](const std::vector<std::string>& names) {
    return ChooseDevices(names, gpus);
  };
  const auto uuids = [&](const std::vector<std::string>& names) {
    std::vector<std::string> chosen;
    for (const Choice& choice : ValueOrDie(choose(names))) chosen.push_back(choice.info.uuid);
    return chosen;
  };
  EXPECT_THAT(uuids({}), ElementsAre("GPU-a", "GPU-c"));
  EXPECT_THAT(uuids({"1"}), ElementsAre("GPU-b"));
  EXPECT_THAT(uuids({"2", "0", "GPU-C", "2"}), ElementsAre("GPU-c", "GPU-a", "GPU-c#2", "GPU-c#3"));
  EXPECT_THAT(choose({"0", "1"}), FailsWith(ErrorKind::kUnsupported, "0 is sm_90 and 1 is sm_80"));
  EXPECT_THAT(choose({"3"}), FailsWith(ErrorKind::kNotFound, "an index below 3"));
  EXPECT_THAT(choose({"GPU-d"}), FailsWith(ErrorKind::kNotFound, "GPU-d"));
  EXPECT_THAT(choose(std::vector<std::string>(17, "0")),
              FailsWith(ErrorKind::kLimitExceeded, "devices"));
}

}  // namespace
}  // namespace stfd::testing

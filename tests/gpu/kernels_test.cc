#include <utility>
#include <vector>

#include "tests/gpu/device_memory.h"
#include "tests/gpu/gpu.h"

namespace stfd::test {
namespace {

// As in kernels.cu.
struct Mixed {
  int8_t small;
  double large;
  int32_t several[3];
};

TEST_F(Gpu, StructsAndScalarsOfAllSizesReachAKernel) {
  const auto out = client().zeros<int64_t>({6});
  Graph graph;
  const Param mixed = graph.param("mixed", Scalar::bytes_of(Mixed{-2, 3e12, {0, 0, 4}}));
  graph.kernel(LoadKernel(client(), "unpack"), {}, {int16_t{-1}, mixed, true, 6.0F, write(out)});
  const Prepared unpack = client().prepare(graph);
  for (const CachePolicy policy : kBothPaths) {
    unpack.launch({}, {.cache = policy}).wait();
    EXPECT_EQ(out.to_vector(), (std::vector<int64_t>{-1, -2, 3'000'000'000'000, 4, 1, 6}));
    unpack.launch({{"mixed", Scalar::bytes_of(Mixed{-2, 3e12, {0, 0, 9}})}}, {.cache = policy})
        .wait();
    EXPECT_EQ(out.to_vector()[3], 9);
  }
  EXPECT_TRUE(Refused({.text = "32 bytes"},
                      [&] { unpack.launch({{"mixed", Scalar::bytes_of(1.0)}}).wait(); }));
}

TEST_F(Gpu, GridsAndArgumentsFollowTheBoundView) {
  const auto x = client().zeros<int32_t>({100});
  Graph graph;
  const Size n = graph.dim("n");
  const Data data = graph.data<int32_t>("x", {n});
  graph.kernel(LoadKernel(client(), "number"), {.grid = ceil_div(n, 32), .block = 32},
               {write(data).strided(), data.stride(0), n.as<int32_t>()});
  const Prepared number = client().prepare(graph);

  number.launch({{"x", x.slice(0, 3)}}).wait();
  EXPECT_EQ(number.launch({{"x", x}}).wait().cache, CacheOutcome::kUpdated);
  EXPECT_EQ(number.launch({{"x", x.slice(0, 0)}}).wait().nodes, 0U);
  number.launch({{"x", x.slice(99, 95, -2)}}).wait();
  Ints expected = Iota(100, 1);
  expected[99] = 1;
  expected[97] = 2;
  EXPECT_EQ(x.to_vector(), expected);
}

TEST_F(Gpu, ArgumentsMustFitTheKernelsParameters) {
  const Kernel number = LoadKernel(client(), "number");
  const auto x = client().zeros<int32_t>({4});
  constexpr int64_t kOne = 1;
  const std::vector<std::pair<std::vector<Argument>, std::string>> cases = {
      {{write(x), kOne}, "takes 3 arguments"},
      {{write(x), kOne, 4, 4}, "takes 3 arguments"},
      {{write(x), 1, 4}, "takes 8 bytes"},
      {{write(x), kOne, kOne}, "takes 4 bytes"},
      {{write(x), kOne, read(x)}, "takes 4 bytes"},
      {{write(x), Scalar::bytes_of(Mixed{}), 4}, "takes 8 bytes"},
      {{write(x.slice(0, 4, 2)), kOne, 2}, "not contiguous"},
  };
  for (const auto& [arguments, text] : cases) {
    Graph graph;
    graph.fill(x, 9);
    graph.kernel(number, {.block = 4}, arguments);
    EXPECT_TRUE(Refused({.task = 1, .text = text}, [&] { Submit(graph); }));
  }
  EXPECT_EQ(x.to_vector(), Ints(4, 0));
}

// Runs the kernel "describe".
class Describer {
 public:
  explicit Describer(Client& client)
      : client_(client),
        kernel_(LoadKernel(client, "describe")),
        seen_(client.zeros<int32_t>({5})) {}

  // Grid and block as the digits z, y and x; shared bytes; blocks of a cluster; and, of a
  // cooperative launch, whether its grid can synchronise. A plain launch is not asked that, because
  // the driver leaves it the answer of an earlier cooperative launch on its stream.
  Ints Run(const KernelConfig& config, CachePolicy policy = CachePolicy::kDefault) {
    seen_.write(Ints(5, -1));
    Graph graph;
    graph.kernel(kernel_, config, {write(seen_)});
    client_.submit(graph, {.cache = policy}).wait();
    Ints seen = seen_.to_vector();
    if (!config.cooperative) seen.pop_back();
    return seen;
  }

 private:
  Client& client_;
  Kernel kernel_;
  Array<int32_t> seen_;
};

TEST_F(Gpu, AKernelSeesItsGridAndSharedMemoryEveryTime) {
  Describer describer(client());
  for (const CachePolicy policy : kBothPaths) {
    EXPECT_EQ(describer.Run({.grid = {2, 3, 4}, .block = {5, 6, 7}}, policy),
              (Ints{432, 765, 0, 1}));
    for (const int bytes : {1024, 64 << 10, 0, 1024}) {  // More than 48 KiB needs opting in.
      EXPECT_EQ(describer.Run({.shared_bytes = bytes}, policy), (Ints{111, 111, bytes, 1}));
    }
  }
}

TEST_F(Gpu, AKernelSeesItsClusterSizeEveryTime) {
  if (device().compute_capability < 90) GTEST_SKIP() << "this GPU has no clusters";
  Describer describer(client());
  for (const CachePolicy policy : kBothPaths) {
    for (const uint32_t blocks : {1, 2, 4, 1, 2}) {
      EXPECT_EQ(describer.Run({.grid = 4, .cluster = {blocks}}, policy),
                (Ints{114, 111, 0, static_cast<int32_t>(blocks)}));
    }
    // Patches a node that has a cluster.
    EXPECT_EQ(describer.Run({.grid = 8, .cluster = {2}}, policy), (Ints{118, 111, 0, 2}));
    EXPECT_EQ(describer.Run({.grid = {2, 2}, .cluster = {2, 2}}, policy), (Ints{122, 111, 0, 4}));
    EXPECT_EQ(describer.Run({.grid = 4}, policy), (Ints{114, 111, 0, 1}));
  }
  EXPECT_TRUE(Refused({.task = 0, .text = "multiple"},
                      [&] { describer.Run({.grid = 3, .cluster = {2}}); }));
  EXPECT_TRUE(Refused({.task = 0, .text = "does not fit"},
                      [&] { describer.Run({.grid = 128, .cluster = {128}}); }));
}

// A plain launch shows itself by a grid that no cooperative launch could have.
TEST_F(Gpu, AKernelIsCooperativeOnlyWhenAskedToBe) {
  Describer describer(client());
  for (const CachePolicy policy : kBothPaths) {
    for (const int grid : {1, 2}) {
      EXPECT_EQ(describer.Run({.grid = grid, .cooperative = true}, policy),
                (Ints{110 + grid, 111, 0, 1, 1}));
      EXPECT_EQ(describer.Run({.grid = 100'000 + grid}, policy)[0], 100'110 + grid);
    }
  }
}

TEST_F(Gpu, ALaunchThatTheGpuCannotRunIsRefused) {
  constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;
  constexpr ErrorCode kLimit = ErrorCode::kLimitExceeded;
  const std::vector<std::pair<KernelConfig, Refusal>> cases = {
      {{.grid = -1}, {kInvalid, 0, "grid"}},
      {{.grid = int64_t{1} << 31}, {kInvalid, 0, "grid"}},
      {{.grid = {1, 65536}}, {kLimit, 0, "along y or z"}},
      {{.block = 0}, {kInvalid, 0, "no threads"}},
      {{.block = 1025}, {kLimit, 0, "threads"}},
      {{.block = {1, 1, 65}}, {kLimit, 0, "threads"}},
      {{.block = {64, 32}}, {kLimit, 0, "threads"}},
      {{.shared_bytes = -1}, {kInvalid, 0, "shared memory"}},
      {{.shared_bytes = 1 << 20}, {kLimit, 0, "shared memory"}},
      {{.grid = 1 << 20, .cooperative = true}, {kLimit, 0, "cooperative"}},
  };
  Describer describer(client());
  for (const auto& [config, refusal] : cases) {
    EXPECT_TRUE(Refused(refusal, [&] { describer.Run(config); }));
  }
  EXPECT_EQ(describer.Run({.grid = 0}), Ints(4, -1));
  EXPECT_EQ(describer.Run({}), (Ints{111, 111, 0, 1}));
}

TEST_F(Gpu, TheBlocksOfACooperativeKernelSynchronise) {
  constexpr int kBlocks = 32;
  const auto scratch = client().zeros<int32_t>({kBlocks});
  const auto out = client().zeros<int32_t>({kBlocks});
  Graph graph;
  graph.kernel(LoadKernel(client(), "reverse_blocks"),
               {.grid = kBlocks, .block = 64, .cooperative = true},
               {graph.param<int32_t>("first"), write(scratch), write(out)});
  const Prepared reverse = client().prepare(graph);
  int first = 0;
  for (const CachePolicy policy :
       {CachePolicy::kAlways, CachePolicy::kAlways, CachePolicy::kNever}) {
    first += 100;
    reverse.launch({{"first", first}}, {.cache = policy}).wait();
    const Ints forwards = Iota(kBlocks, first);
    EXPECT_EQ(out.to_vector(), Ints(forwards.rbegin(), forwards.rend()));
  }
}

TEST_F(Gpu, ACooperativeKernelSynchronisesInEachRoundOfALoop) {
  constexpr int kBlocks = 32;
  const Kernel reverse = LoadKernel(client(), "reverse_blocks");
  const KernelConfig config = {.grid = kBlocks, .block = 64, .cooperative = true};
  for (const CachePolicy policy : kBothPaths) {
    const auto total = client().zeros<int32_t>({kBlocks});
    Graph graph;
    const Data scratch = graph.temp<int32_t>({kBlocks});
    const Data out = graph.temp<int32_t>({kBlocks});
    graph.repeat(5, [&] {
      graph.fill(scratch, -1000);
      graph.kernel(reverse, config, {0, write(scratch), write(out)});
      AddEach(graph, out, total);
    });
    const LoopReport loop = Submit(graph, policy).loops.at(0);
    EXPECT_EQ(loop.rounds, 5U);
    EXPECT_EQ(loop.driven_by_engine, policy == CachePolicy::kNever);
    Ints expected;
    for (int block = kBlocks - 1; block >= 0; --block) expected.push_back(5 * block);
    EXPECT_EQ(total.to_vector(), expected);
  }
}

// x = x * factor + offset, on four elements.
TaskRef AddScale(Graph& graph, const Kernel& scale, const Use& x, int64_t stride,
                 const Argument& factor, const Argument& offset = 0.0) {
  return graph.kernel(scale, {.block = 4}, {x, stride, factor, offset});
}

TEST_F(Gpu, AnArgumentByValueIsReadAfterEarlierTasksInEachLaunchAndRound) {
  const Kernel scale = LoadKernel(client(), "scale");
  for (const Accessibility kind :
       {Accessibility::kDevice, Accessibility::kHost, Accessibility::kBoth}) {
    const auto x = client().zeros<int32_t>({4});
    const Array<int32_t> factor(client().allocate(sizeof(int32_t), kind), {});
    Graph graph;
    const Data offset = graph.temp<double>({});
    graph.fill(x, 1);
    graph.fill(offset, graph.param<double>("offset"));
    graph.repeat(3, [&] {
      AddTo(graph, factor, 1);
      AddScale(graph, scale, rw(x), 1, read(factor).by_value(), read(offset).by_value());
    });
    const Prepared prepared = client().prepare(graph);
    for (const CachePolicy policy : kBothPaths) {
      factor.write(Ints{1});
      const Report report = prepared.launch({{"offset", 0}}, {.cache = policy}).wait();
      EXPECT_TRUE(report.loops.at(0).driven_by_engine);
      EXPECT_EQ(x.to_vector(), Ints(4, 2 * 3 * 4));
      prepared.launch({{"offset", 1}}, {.cache = policy}).wait();
      EXPECT_EQ(x.to_vector(), Ints(4, ((5 + 1) * 6 + 1) * 7 + 1));
    }
  }
}

TEST_F(Gpu, AKernelsScalarMayBeBoundToAnArray) {
  const auto x = client().array(Ints(4, 1));
  const auto factor = Single(client(), 2);
  Graph graph;
  AddTo(graph, factor, 1);
  AddScale(graph, LoadKernel(client(), "scale"), rw(x), 1, graph.param<int32_t>("factor"));
  const Prepared prepared = client().prepare(graph, {{"factor", factor}});
  for (int launch = 0; launch < 3; ++launch) prepared.launch();
  EXPECT_EQ(x.to_vector(), Ints(4, 2 * 3 * 4));
}

TEST_F(Gpu, AKernelCannotReduceSplitRunOnTheHostOrTakeAnyArrayByValue) {
  const Kernel scale = LoadKernel(client(), "scale");
  const auto x = client().array(Ints(4, 1));
  const auto word = Single(client(), 2);
  const auto wide = Single<int64_t>(client(), 2);
  const std::vector<std::function<void(Graph&)>> cases = {
      [&](Graph& g) { AddScale(g, scale, reduce(word, Reduction::kSum), 0, 2); },
      [&](Graph& g) { AddScale(g, scale, rw(x), 1, 2).split({device(), device()}); },
      [&](Graph& g) { AddScale(g, scale, rw(x), 1, 2).on(Place::host()); },
      [&](Graph& g) { AddScale(g, scale, rw(x), 1, rw(word).by_value()); },
      [&](Graph& g) { AddScale(g, scale, rw(x), 1, read(word.reshaped({1})).by_value()); },
      [&](Graph& g) { AddScale(g, scale, rw(x), 1, read(wide).by_value()); },
  };
  for (size_t i = 0; i < cases.size(); ++i) {
    Graph graph;
    EXPECT_TRUE(Refused({.task = 0},
                        [&] {
                          cases[i](graph);
                          Submit(graph);
                        }))
        << "case " << i;
  }
  EXPECT_EQ(x.to_vector(), Ints(4, 1));
}

TEST_F(Gpu, ACopyOfAStridedArgumentHasItsStridesAndLeavesItsGapsAlone) {
  const Kernel scale = LoadKernel(client(), "scale");
  for (const CachePolicy policy : kBothPaths) {
    const auto x = HostOnly(client(), Iota(10));
    Graph graph;
    AddTo(graph, x.slice(0, 10, 3), 1);  // Its copy need not have them.
    AddScale(graph, scale, rw(x.slice(0, 10, 3)).strided(), 3, 10);
    AddScale(graph, scale, rw(x.slice(8, 0, -2)).strided(), -2, -1);
    AddScale(graph, scale, rw(x.slice(0, 4)), 1, 2);
    EXPECT_GT(Submit(graph, policy).transfers, 0U);
    EXPECT_EQ(x.to_vector(), (Ints{20, 2, -4, 80, -4, 5, -70, 7, -8, 100}));
  }
}

class GpuAsTwo : public Gpu {
 protected:
  std::vector<std::string> flags() const override { return {"--devices", "0,0"}; }
};

TEST_F(GpuAsTwo, KernelsRunOnEitherDeviceWithDataFromTheOther) {
  const Kernel scale = LoadKernel(client(), "scale");
  const Kernel reverse = LoadKernel(client(), "reverse_blocks");
  for (const CachePolicy policy : kBothPaths) {
    for (const int home : {0, 1}) {
      const auto x = client().zeros<int32_t>({8}, device(home));
      Graph graph;
      const Data scratch = graph.temp<int32_t>({8});
      graph.kernel(reverse, {.grid = 8, .cooperative = true}, {1, write(scratch), write(x)})
          .on(device(1 - home));
      AddScale(graph, scale, rw(x.slice(0, 4)), 1, 10).on(device(home));
      AddScale(graph, scale, rw(x.slice(7, 0, -2)).strided(), -2, read(x.select(0, 6)).by_value())
          .on(device(1 - home));
      EXPECT_EQ(Submit(graph, policy).device_mask, 3U);
      EXPECT_EQ(x.to_vector(), (Ints{80, 140, 60, 100, 4, 6, 2, 2}));

      Graph unplaced;
      AddScale(unplaced, scale, rw(x.slice(4, 8)), 1, 0);
      EXPECT_EQ(Submit(unplaced, policy).device_mask, 1U << home);
      EXPECT_EQ(x.to_vector(), (Ints{80, 140, 60, 100, 0, 0, 0, 0}));
    }
  }
}

TEST_F(GpuAsTwo, BorrowedMemoryServesTasksOnTheSecondDevice) {
  const MallocBlock block(Iota(6));
  const auto x = client().borrow(block.data() + 1, {4});
  Graph graph;
  AddTo(graph, x, 10).on(device(1));
  AddTo(graph, x.slice(0, 4, 3), 100).split({device(0), device(1)});
  Submit(graph);
  EXPECT_EQ(block.values(), (Ints{0, 111, 12, 13, 114, 5}));
}

TEST_F(Gpu, TwoClientsRunTheSameKernelAtTheSameTime) {
  const MallocBlock seats(Ints(4, 0));
  Client other = daemon().Connect();
  const auto mine = client().borrow(seats.data(), {2});
  const auto theirs = other.borrow(seats.data() + 2, {2});
  const auto prepare = [](Client& session, const AnyView& seat, int distance, int value) {
    Graph graph;
    graph.kernel(LoadKernel(session, "exchange"), {}, {rw(seat), distance, value});
    return session.prepare(graph);
  };
  const Prepared first = prepare(client(), mine, 2, 11);
  const Prepared second = prepare(other, theirs, -2, 22);
  Future started = first.launch();
  second.launch().wait();
  started.wait();
  EXPECT_EQ(seats.values(), (Ints{11, 22, 22, 11}));
}

}  // namespace
}  // namespace stfd::test

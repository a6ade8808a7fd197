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

// With a graph, and without one.
constexpr CachePolicy kBothPaths[] = {CachePolicy::kAlways, CachePolicy::kNever};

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

#include <future>
#include <string>
#include <vector>

#include "client/cpp/admin.h"
#include "tests/conformance/conformance.h"

namespace stfd::test {
namespace {

TEST_P(Conformance, ClientAndStatusNameTheBackEnd) {
  const v1::GetStatusResponse status = get_status(daemon().socket());
  EXPECT_EQ(client().backend(), backend());
  EXPECT_EQ(status.backend(), backend());
  ASSERT_EQ(status.devices_size(), 1);
  EXPECT_EQ(status.devices(0).uuid(), client().devices().at(0).uuid);
}

TEST_P(Conformance, LaunchesAndWritesKeepTheirOrderOnBothTransports) {
  constexpr int kLaunches = 600;  // More than either transport has in flight.
  for (const Transport transport : kTransports) {
    Client session = daemon().Connect({.transport = transport});
    const auto x = session.zeros<int32_t>({1});
    const auto history = session.zeros<int32_t>({kLaunches});
    Graph graph;
    AddTo(graph, x, 1);
    graph.copy(x, graph.data<int32_t>("to", {1}));
    const Prepared step = session.prepare(graph);
    Ints expected;
    for (int i = 0, value = 0; i < kLaunches; ++i) {
      if (i == 10 || i == 500) x.write(Ints{value = -i});
      step.launch({{"to", history.slice(i, i + 1)}});
      expected.push_back(++value);
    }
    EXPECT_EQ(history.to_vector(), expected);
    EXPECT_EQ(session.uses_ring(), transport == Transport::kAuto);
  }
}

TEST_P(Conformance, ThreadsShareAClient) {
  const auto x = client().zeros<int32_t>({2});
  const Prepared add = client().prepare(AddGraph(), {{"x", x}});
  std::vector<std::future<void>> threads;
  for (int amount = 1; amount <= 4; ++amount) {
    threads.push_back(std::async(std::launch::async, [&add, amount] {
      for (int i = 0; i < 50; ++i) add.launch({{"a", amount}}).wait();
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
  EXPECT_EQ(x.to_vector(), Ints(2, 500));
}

TEST_P(Conformance, ARefusedLaunchNamesItsTaskAndRunsNothing) {
  for (const Transport transport : kTransports) {
    Client session = daemon().Connect({.transport = transport});
    const auto x = session.zeros<int32_t>({2});
    const auto y = session.zeros<int32_t>({3});
    Graph graph;
    AddTo(graph, x, 1);
    AddTo(graph, x, 1);
    graph.copy(x, graph.data<int32_t>("to", {graph.dim("n")})).label("publish");
    const Prepared prepared = session.prepare(graph);

    Future before = prepared.launch({{"to", y.slice(0, 2)}});
    Future refused = prepared.launch({{"to", y}});
    Future after = prepared.launch({{"to", y.slice(1, 3)}});
    EXPECT_TRUE(Refused({.task = 2, .text = "publish"}, [&] { refused.wait(); }));
    before.wait();
    after.wait();
    EXPECT_EQ(y.to_vector(), (Ints{2, 4, 4}));
  }
}

TEST_P(Conformance, AnErrorThatNobodyLookedAtIsRaisedOnceByTheNextCall) {
  for (const Transport transport : kTransports) {
    Client session = daemon().Connect({.transport = transport});
    const auto x = session.zeros<int32_t>({2});
    const Prepared add = session.prepare(AddGraph());
    const AnyView repeated = x.slice(0, 1).broadcast({2});
    const Refusal refusal{.task = 0, .text = "overlaps itself"};

    ASSERT_TRUE(add.launch({{"x", repeated}}).wait_for(kPatience));
    EXPECT_TRUE(Refused(refusal, [&] { session.zeros<int32_t>({1}); }));
    add.launch({{"x", repeated}});
    EXPECT_TRUE(Refused(refusal, [&] { session.synchronize(); }));
    add.launch({{"x", x}}).wait();
    EXPECT_EQ(x.to_vector(), Ints(2, 1));
  }
}

TEST_P(Conformance, AnIllFormedTaskIsRefusedByItsIndex) {
  const auto x = client().zeros<int32_t>({4});
  const auto floats = client().zeros<float>({4});
  const std::vector<std::pair<std::string, std::function<void(Graph&)>>> cases = {
      {"must write", [&](Graph& g) { g.map("", {{"x", read(x)}}); }},
      {"identifier", [&](Graph& g) { g.map("", {{"x y", rw(x)}}); }},
      {"two arguments", [&](Graph& g) { g.map("", {{"x", rw(x)}, {"x", 1}}); }},
      {"rank", [&](Graph& g) { g.map("", {{"x", rw(x)}, {"y", read(floats.reshaped({2, 2}))}}); }},
      {"struct", [&](Graph& g) { g.map("", {{"x", rw(x)}, {"s", Scalar::bytes_of(Half())}}); }},
      {"index", [&](Graph& g) { g.parallel_for({4}, "", {{"i", rw(x)}}); }},
      {"convert", [&](Graph& g) { g.copy(x, floats); }},
      {"shape", [&](Graph& g) { g.copy(x.slice(0, 1), x.slice(1, 4)); }},
      {"overlaps", [&](Graph& g) { g.copy(x.slice(0, 3), x.slice(1, 4)); }},
  };
  for (const auto& [text, add_task] : cases) {
    Graph graph;
    AddTo(graph, x, 100);
    add_task(graph);
    EXPECT_TRUE(Refused({.task = 1, .text = text}, [&] { Submit(graph); }));
  }
  client().prepare(AddGraph()).launch({{"x", x}}).wait();
  EXPECT_EQ(x.to_vector(), Ints(4, 1));
}

TEST_P(Conformance, PassingALimitGivesItsFigures) {
  const auto x = client().zeros<int32_t>({1});
  std::vector<NamedArgument> arguments = {{"x", rw(x)}};
  while (arguments.size() < 33) arguments.push_back({"a" + std::to_string(arguments.size()), 1});
  Graph graph;
  graph.map("x = 1;", arguments);
  const Error error = ErrorOf([&] { client().prepare(graph); });
  EXPECT_EQ(error.code(), ErrorCode::kLimitExceeded);
  EXPECT_EQ(error.details().limit.value().size, 33U);
  EXPECT_EQ(error.details().limit.value().limit, 32U);
}

TEST_P(Conformance, SourceThatDoesNotCompileIsRefusedWithTheLog) {
  const auto x = client().zeros<int32_t>({1});
  Graph graph;
  AddTo(graph, x, 1);
  graph.map("x = 1;\nx = misspelt +;", {{"x", rw(x)}});
  const Error error = ErrorOf([&] { client().prepare(graph); });
  EXPECT_EQ(error.code(), ErrorCode::kCompileFailed);
  EXPECT_EQ(error.details().task, 1U);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "misspelt", error.details().compile_log);
  // Lines are counted from the start of the client's text.
  EXPECT_PRED_FORMAT2(testing::IsSubstring,
                      backend() == "cuda" ? "source(2)" : "source:2:", error.details().compile_log);
  EXPECT_EQ(x.to_vector(), Ints{0});
}

TEST_P(Conformance, SourceCannotAssignToWhatItOnlyReads) {
  const auto x = client().zeros<int32_t>({1});
  Graph graph;
  graph.parallel_for({1}, "x(i) = 1;", {{"x", read(x)}});
  EXPECT_TRUE(Refused({ErrorCode::kCompileFailed, 0}, [&] { client().prepare(graph); }));
}

TEST_P(Conformance, KernelsLoadOnlyOnAGpu) {
  constexpr char kSource[] = "extern \"C\" __global__ void nothing() {}";
  if (backend() == "cuda") {
    EXPECT_EQ(client().compile(kSource).symbols(), std::vector<std::string>{"nothing"});
  } else {
    EXPECT_TRUE(Refused({ErrorCode::kUnsupported, {}, "GPU"}, [&] { client().compile(kSource); }));
  }
}

}  // namespace
}  // namespace stfd::test

#include <chrono>
#include <functional>
#include <future>
#include <string>
#include <utility>
#include <vector>

#include "client/cpp/admin.h"
#include "tests/gpu/gpu.h"
#include "tests/support/rendezvous.h"

namespace stfd::test {
namespace {

TEST_F(Gpu, TheFirstLibraryCallOfAKindBesideALongKernelHoldsUpNobodyElse) {
  const TestDaemon own("cuda");  // Which has opened no library yet.
  const auto pending = [&] {
    return get_status(own.socket()).engines().at(0).maintenance_pending();
  };
  Client owner = own.Connect();
  Client newcomer = own.Connect();
  Client bystander = own.Connect();
  const auto x = bystander.zeros<int32_t>({1});
  const Prepared add = bystander.prepare(AddGraph(), {{"x", x}});
  add.launch().wait();
  int adds = 1;

  // It has to outlast the opening of a library, or a compilation.
  Rendezvous rendezvous(/*stretch=*/7);
  Graph slow;
  rendezvous.Add(owner, slow, 0, Rendezvous::kTest);
  const Prepared prepared = owner.prepare(slow);

  const auto halves = newcomer.array(std::vector(4, Half(3.0F)), Extents{2, 2});
  const auto product = newcomer.zeros<float>({2, 2});
  const auto matrix = newcomer.array(std::vector<double>{4, 0, 2, 10}, Extents{2, 2});
  const auto solution = newcomer.array(std::vector<double>{2, 7}, Extents{2, 1});
  const auto keys = newcomer.array(std::vector<int16_t>{3, 1, 2});
  const std::vector<std::pair<const char*, std::function<void(Graph&)>>> kinds = {
      {"matmul", [&](Graph& graph) { graph.matmul(halves, halves, product); }},
      {"potrf", [&](Graph& graph) { graph.potrf(matrix); }},
      {"trsm", [&](Graph& graph) { graph.trsm(matrix, solution); }},
      {"sort", [&](Graph& graph) { graph.sort(keys, keys); }}};
  for (const auto& [name, add_task] : kinds) {
    Graph graph;
    add_task(graph);
    ASSERT_TRUE(Eventually([&] { return pending() == 0; }));
    rendezvous.Reset();
    Future running = prepared.launch();
    ASSERT_TRUE(rendezvous.Arrives(0));

    auto call = std::async(std::launch::async, [&] { newcomer.submit(graph).wait(); });
    const auto step = [&] {
      add.launch().wait();
      ++adds;
    };
    // The bystander goes on while the library opens, and while the call waits for its turn.
    EXPECT_TRUE(Eventually([&] {
      step();
      return pending() > 0 || call.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    })) << name;
    for (int i = 0; i < 200; ++i) step();
    rendezvous.Open();
    running.wait();
    EXPECT_TRUE(rendezvous.Met(0)) << "the bystander waited for the long kernel, beside " << name;
    EXPECT_NO_THROW(call.get()) << name;
  }

  EXPECT_EQ(x.to_vector(), Ints{adds});
  EXPECT_EQ(product.to_vector(), std::vector<float>(4, 18));
  const std::vector<double> solved = solution.to_vector();
  EXPECT_NEAR(solved[0], 1, 1e-14);
  EXPECT_NEAR(solved[1], 2, 1e-14);
  EXPECT_EQ(keys.to_vector(), (std::vector<int16_t>{1, 2, 3}));
}

TEST_F(Gpu, MalformedOptionsOfAModuleAreRefusedBeforeTheCompilerRuns) {
  const auto refused = [&](ErrorCode code, const CompileOptions& options) {
    return Refused({code}, [&] { client().compile("// Nothing.", options); });
  };
  for (const char* text : {"", "A\nB", "A\\"}) {
    EXPECT_TRUE(refused(ErrorCode::kInvalidArgument, {.defines = {text}})) << text;
    EXPECT_TRUE(refused(ErrorCode::kInvalidArgument, {.headers = {{text, ""}}})) << text;
    EXPECT_TRUE(refused(ErrorCode::kInvalidArgument, {.name_expressions = {text}})) << text;
  }
  EXPECT_TRUE(refused(ErrorCode::kLimitExceeded, {.defines = std::vector<std::string>(5000, "A")}));
  EXPECT_TRUE(refused(ErrorCode::kLimitExceeded, {.source_name = std::string(1 << 17, 'a')}));
}

}  // namespace
}  // namespace stfd::test

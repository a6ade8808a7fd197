#include <random>
#include <thread>
#include <vector>

#include "tests/gpu/gpu.h"

namespace stfd::test {
namespace {

// Mostly the same launch again, without waiting. No two steps commute.
void StepQuickly(Client& client, uint32_t seed) {
  const Array<uint32_t> x = client.zeros<uint32_t>({1});
  const auto step = [&](const char* source) {
    Graph graph("step");
    graph.map(source, {{"x", rw(x)}, {"a", graph.param<uint32_t>("a")}});
    return client.prepare(graph);
  };
  const Prepared by_three = step("x = 3 * x + a;");
  const Prepared by_five = step("x = 5 * x + a;");
  std::mt19937 random(seed);
  uint32_t expected = 0;
  uint32_t a = 1;
  for (int launch = 1; launch <= 30'000; ++launch) {
    if (random() % 64 == 0) a = random();
    const bool three = random() % 2 == 0;
    (three ? by_three : by_five).launch({{"a", a}});
    expected = (three ? 3 : 5) * expected + a;
    if (launch % 5000 != 0) continue;
    ASSERT_EQ(x.to_vector()[0], expected) << "after launch " << launch;
  }
}

TEST_F(Gpu, ACrowdGetsItsLaunchesInOrderWithAndWithoutTheLaunchThread) {
  for (const auto& flags : std::vector<std::vector<std::string>>{{}, {"--no-launch-thread"}}) {
    const TestDaemon own(backend(), flags);
    std::vector<std::jthread> crowd(6);
    for (uint32_t seed = 0; std::jthread& member : crowd) {
      member = std::jthread([&own, seed = ++seed] {
        Client client = own.Connect();
        StepQuickly(client, seed);
      });
    }
  }
}

}  // namespace
}  // namespace stfd::test

#include <csignal>
#include <future>
#include <string>
#include <thread>

#include "client/cpp/admin.h"
#include "tests/gpu/gpu.h"
#include "tests/support/rendezvous.h"

namespace stfd::test {
namespace {

v1::EngineStatus EngineOf(const TestDaemon& daemon) {
  return get_status(daemon.socket()).engines().at(0);
}

// A module that no daemon has loaded yet.
std::string NewFatbin() {
  static size_t padding = 0;
  return Image("axpy.fatbin") + std::string(padding += 8, '\0');
}

TEST_F(Gpu, LoadingAModuleBesideALongKernelHoldsUpNobodyElse) {
  Client uploader = daemon().Connect();
  Client bystander = daemon().Connect();
  const auto x = bystander.zeros<int32_t>({1});
  const Prepared add = bystander.prepare(AddGraph(), {{"x", x}});
  add.launch().wait();
  Rendezvous rendezvous;
  Graph slow;
  rendezvous.Add(client(), slow, 0, Rendezvous::kTest);
  const Prepared prepared = client().prepare(slow);
  ASSERT_TRUE(Eventually([&] { return EngineOf(daemon()).maintenance_pending() == 0; }));

  Future running = prepared.launch();
  ASSERT_TRUE(rendezvous.Arrives(0));
  auto upload = std::async(std::launch::async, [&] { return uploader.load_fatbin(NewFatbin()); });
  EXPECT_TRUE(Eventually([&] { return EngineOf(daemon()).maintenance_pending() > 0; }));
  for (int i = 0; i < 200; ++i) add.launch().wait();
  rendezvous.Open();

  running.wait();
  EXPECT_TRUE(rendezvous.Met(0)) << "the bystander waited for the long kernel";
  EXPECT_EQ(upload.get().symbols().size(), 1U);
  EXPECT_EQ(x.to_vector(), Ints{201});
}

// A small graph tells of its end in one way beside such a neighbour, and in another without it.
TEST_F(Gpu, ASmallLaunchEndsAfterItsKernelWhileAWideNeighbourComesAndGoes) {
  Client neighbour = daemon().Connect();
  const auto large = neighbour.zeros<int32_t>({1 << 24});
  Graph wide;
  wide.map("x += 1;", {{"x", rw(large)}});
  const Prepared fill_the_chip = neighbour.prepare(wide);
  const auto x = client().host_array<int32_t>({1});
  Graph small;
  small.kernel(LoadKernel(client(), "slow_increment"), {}, {read(x), write(x)});
  const Prepared increment = client().prepare(small);

  int32_t launches = 0;
  for (int phase = 0; phase < 10; ++phase) {
    const std::jthread busy([&](const std::stop_token& stop) {
      while (phase % 2 == 1 && !stop.stop_requested()) fill_the_chip.launch().wait();
    });
    for (int i = 0; i < 100; ++i) {
      increment.launch();
      increment.launch().wait();
      ASSERT_EQ(x.span()[0], launches += 2);
    }
  }
}

TEST_F(Gpu, AClientWhoseStreamNeverSignalsHoldsUpNobodyElse) {
  const auto x = client().zeros<int32_t>({1});
  // Loading needs an idle device, and the fill has the structure of the stalled launch.
  const auto work = [&](int value) {
    client().load_fatbin(NewFatbin());
    EXPECT_NE(Submit(FillGraph(x, value)).reason, CacheReason::kAllBusy);
    EXPECT_EQ(x.to_vector(), Ints{value});
  };
  ASSERT_TRUE(Eventually([&] { return EngineOf(daemon()).borrowed_mappings() == 0; }));
  support::Child stalled({support::BuiltFile("tests/gpu/stalled_client")},
                         {.environment = {"STFD_SOCKET=" + daemon().socket()}});
  ASSERT_EQ(stalled.ReadLine(), "held");
  stalled.Signal(SIGSTOP);
  work(1);
  EXPECT_EQ(EngineOf(daemon()).borrowed_mappings(), 1U);

  stalled.Signal(SIGKILL);
  work(2);
  EXPECT_TRUE(Eventually([&] { return EngineOf(daemon()).borrowed_mappings() == 0; }));
}

}  // namespace
}  // namespace stfd::test

// Client processes on the C++ library, and what happens when they, the engine or the daemon die.
#include <atomic>
#include <csignal>
#include <list>

#include "posix/mapping.h"
#include "tests/integration/fixture.h"

namespace stfd::test {
namespace {

using testing::AnyOf;

std::string ErrorLine(v1::ErrorCode code) { return Substitute("error $0", static_cast<int>(code)); }

// See worker.cc.
class Worker {
 public:
  Worker(const HostDaemon& daemon, const std::string& transport)
      : process_({support::BuiltFile("tests/integration/worker"), daemon.socket(), transport,
                  std::to_string(inherited_.get())}) {
    inherited_.Close();
  }

  support::Child& process() { return process_; }
  std::string Answer() { return process_.ReadLine().value_or("no answer"); }
  std::string Run() {
    process_.WriteLine("run");
    return Answer();
  }

  // True once a launch is running that ends only with Unblock.
  bool Block() {
    process_.WriteLine("block");
    return Eventually([&] { return gate()[0] == 1; });
  }
  void Unblock() { gate()[1] = 1; }

 private:
  std::atomic<int32_t>* gate() { return reinterpret_cast<std::atomic<int32_t>*>(mapping_.data()); }

  posix::UniqueFd inherited_{dup(posix::CreateSealedMemfd("gate", 8).get())};
  posix::Mapping mapping_ = posix::Mapping::Shared(inherited_.get(), 8);
  support::Child process_;
};

// The parameter is the transport.
class ClientsTest : public testing::TestWithParam<const char*> {
 protected:
  bool HoldsNothing() const {
    const v1::EngineStatus engine = daemon_.engine();
    return engine.ready() && engine.clients() + engine.buffers() + engine.device_bytes() +
                                     engine.host_bytes() + engine.borrowed_mappings() ==
                                 0;
  }

  void ExpectErrorsAfter(int signal) {
    Worker idle(daemon_, GetParam());
    Worker busy(daemon_, GetParam());
    ASSERT_EQ(idle.Run(), "instantiated");
    ASSERT_TRUE(busy.Block());
    const auto engine = static_cast<pid_t>(daemon_.engine().pid());

    daemon_.process().Signal(signal);
    EXPECT_EQ(busy.Answer(), ErrorLine(v1::ERROR_CODE_UNAVAILABLE));
    EXPECT_EQ(daemon_.process().Wait(), signal == SIGTERM ? 0 : 128 + signal);
    EXPECT_TRUE(Eventually([&] { return HasEnded(engine); }));
    EXPECT_EQ(idle.Run(), ErrorLine(v1::ERROR_CODE_UNAVAILABLE));
    EXPECT_EQ(idle.process().Wait(), 0);
    EXPECT_EQ(busy.process().Wait(), 0);
  }

  // A fused graph would be another entry, at a moment that depends on the compiler.
  HostDaemon daemon_{std::vector<std::string>{"--drain-time", "200ms", "--no-fusion"}};
};

TEST_P(ClientsTest, ProcessesShareOneCachedGraph) {
  {
    Worker first(daemon_, GetParam());
    EXPECT_EQ(first.Run(), "instantiated");
    EXPECT_EQ(first.Run(), "hit");
    EXPECT_EQ(first.process().Wait(), 0);
  }
  std::list<Worker> workers;
  for (int i = 0; i < 3; ++i) EXPECT_EQ(workers.emplace_back(daemon_, GetParam()).Run(), "updated");
  for (int round = 0; round < 20; ++round) {
    for (Worker& worker : workers) worker.process().WriteLine("run");
    for (Worker& worker : workers)
      ASSERT_THAT(worker.Answer(), AnyOf("hit", "updated", "instantiated"));
  }
  const v1::GetCacheStatsResponse stats = daemon_.endpoint().CacheStats();
  const v1::CacheCounters& counters = stats.devices(0).counters();
  EXPECT_EQ(stats.devices(0).entries(), 1U);
  EXPECT_LE(counters.instantiations(), workers.size());
  EXPECT_EQ(counters.hits() + counters.updates() + counters.instantiations(), 65U);
  EXPECT_EQ(stats.clients_size(), 4);
  EXPECT_EQ(stats.call_sites_size(), 1);
}

TEST_P(ClientsTest, AKilledClientGivesEverythingBack) {
  Worker idle(daemon_, GetParam());
  ASSERT_EQ(idle.Run(), "instantiated");
  ASSERT_FALSE(HoldsNothing());
  idle.process().Signal(SIGKILL);
  EXPECT_TRUE(Eventually([&] { return HoldsNothing(); }));

  Worker busy(daemon_, GetParam());
  ASSERT_TRUE(busy.Block());
  busy.process().Signal(SIGKILL);
  ASSERT_TRUE(Eventually([&] { return daemon_.engine().clients() == 0; }));
  EXPECT_EQ(daemon_.engine().borrowed_mappings(), 1U) << "its launch still runs";
  busy.Unblock();
  EXPECT_TRUE(Eventually([&] { return HoldsNothing(); }));
  EXPECT_EQ(daemon_.engine().restarts(), 0U);
}

TEST_P(ClientsTest, AKilledEngineIsReplacedAndItsCountsSurvive) {
  Worker worker(daemon_, GetParam());
  ASSERT_EQ(worker.Run(), "instantiated");
  ASSERT_TRUE(worker.Block());
  const auto first = static_cast<pid_t>(daemon_.engine().pid());
  ASSERT_GT(first, 0);
  kill(first, SIGKILL);
  EXPECT_EQ(worker.Answer(), ErrorLine(v1::ERROR_CODE_ENGINE_LOST));
  EXPECT_EQ(worker.Run(), "instantiated");
  EXPECT_EQ(worker.process().Wait(), 0);

  ASSERT_TRUE(Eventually([&] { return HoldsNothing(); }));
  EXPECT_EQ(daemon_.engine().restarts(), 1U);
  EXPECT_EQ(Worker(daemon_, GetParam()).Run(), "updated");
  const v1::DeviceCacheStats cache = daemon_.endpoint().CacheStats().devices(0);
  EXPECT_EQ(cache.counters().instantiations(), 2U);
  EXPECT_EQ(cache.entries(), 1U);
}

TEST_P(ClientsTest, AKilledDaemonGivesErrorsAndTakesItsEngine) { ExpectErrorsAfter(SIGKILL); }

TEST_P(ClientsTest, AStoppedDaemonGivesErrorsAndTakesItsEngine) { ExpectErrorsAfter(SIGTERM); }

INSTANTIATE_TEST_SUITE_P(, ClientsTest, testing::Values("ring", "grpc"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace stfd::test

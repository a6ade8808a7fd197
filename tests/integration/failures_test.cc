// How the client library keeps and reports failures.
#include <csignal>
#include <future>

#include "tests/integration/ledger_fixture.h"
#include "tests/support/checks.h"
#include "tests/support/fixture.h"
#include "tests/support/rendezvous.h"
#include "tests/support/work.h"

namespace stfd::test {
namespace {

using FailuresTest = LedgerTest;

TEST_F(FailuresTest, OnlyTheFirstErrorsThatNobodyLookedAtAreKept) {
  Start();
  Client client = Connect();
  Graph graph;
  graph.fill(graph.data<int32_t>("x", {1}), 1);
  const Prepared unbound = client.prepare(graph);
  std::vector<Future> futures;
  while (futures.size() < 1000) futures.push_back(unbound.launch());
  client.synchronize();
  futures.clear();
  for (int call = 1; call < 64; ++call)
    EXPECT_FALSE(Contains(ErrorOf([&] { client.synchronize(); }).what(), "more after it"));
  EXPECT_TRUE(Refused({.text = "and 936 more after it"}, [&] { client.synchronize(); }));
  client.synchronize();
}

TEST_F(FailuresTest, ALargeWriteThatIsRefusedThrowsOnce) {
  Start();
  Client client = Connect();
  const auto x = client.zeros<int32_t>({12 * kWordsPerMiB});
  x.seal();
  EXPECT_TRUE(
      Refused({ErrorCode::kPermissionDenied, {}, "sealed"}, [&] { x.write(Ints(x.size(), 1)); }));
  client.synchronize();
  EXPECT_TRUE(x.to_vector() == Ints(x.size(), 0));
}

TEST_F(FailuresTest, ALargeReadOfUndefinedBytesThrowsOnceAndNamesTheCauseFirst) {
  Start();
  Client client = Connect();
  const auto x = client.zeros<int32_t>({12 * kWordsPerMiB});
  Rendezvous rendezvous;
  Graph graph;
  rendezvous.Add(client, graph, 0, Rendezvous::kTest, rw(x));
  client.submit(graph);
  ASSERT_TRUE(rendezvous.Arrives(0));
  auto reading = std::async(std::launch::async, [&] { return x.to_vector(); });
  EXPECT_TRUE(Eventually([&] { return Used("queued-commands") > 2; }));
  KillEngine();
  EXPECT_TRUE(Refused({ErrorCode::kEngineLost}, [&] { reading.get(); }));
  client.synchronize();
  EXPECT_TRUE(Refused({ErrorCode::kUndefinedInput}, [&] { x.to_vector(); }));
  client.synchronize();
  x.mark_defined();
  EXPECT_TRUE(x.to_vector() == Ints(x.size(), 0));
}

TEST_F(FailuresTest, ADeadlineOutOfRangeIsRefusedOnBothTransports) {
  using std::chrono::nanoseconds;
  Start({"--run-deadline", "30s", "--max-run-deadline", "100s"});
  constexpr nanoseconds kLongest = std::chrono::seconds(100);
  for (const Transport transport : kTransports) {
    Client client = Connect(geteuid(), {.transport = transport});
    const auto x = client.zeros<int32_t>({1});
    const auto run = [&](nanoseconds deadline) {
      client.submit(FillGraph(x, 1), {.deadline = deadline}).wait();
    };
    EXPECT_TRUE(Refused({.text = "negative"}, [&] { run(nanoseconds(-1)); }));
    EXPECT_TRUE(OneOver(kLongest.count(), [&] { run(kLongest + nanoseconds(1)); }));
    EXPECT_EQ(ValueOf(x), 0);
    run(kLongest);
    EXPECT_EQ(ValueOf(x), 1);
  }
}

TEST_F(FailuresTest, TheDaemonsDeathEndsEveryKindOfWait) {
  for (const Transport transport : kTransports) {
    support::PrivateDaemon doomed({"--backend", "host"});
    Client client({.socket = doomed.socket(), .transport = transport});
    Client keeper({.socket = doomed.socket()});
    const Fence gate = keeper.create_fence();
    const Fence awaited = client.open_fence(gate.token());
    const auto x = client.zeros<int32_t>({1});
    const Prepared fill = client.prepare(FillGraph(x, 1));
    const auto launch = [&] { return fill.launch({}, {.waits = {awaited.at(1)}}); };

    std::promise<ErrorCode> called_back;
    launch().then([&](const Report&, const Error* error) {
      called_back.set_value(error == nullptr ? ErrorCode::kInternal : error->code());
    });
    std::vector<Future> futures;
    while (futures.size() < 254) futures.push_back(launch());
    std::array threads = {std::async(std::launch::async, [&] { futures.front().wait(); }),
                          std::async(std::launch::async, [&] { x.to_vector(); }),
                          std::async(std::launch::async, [&] {
                            std::vector<Future> more;
                            while (true) more.push_back(launch());
                          })};
    for (const std::future<void>& thread : threads)
      EXPECT_EQ(thread.wait_for(kGlance), std::future_status::timeout);

    doomed.process().Signal(SIGKILL);
    const Refusal lost{ErrorCode::kUnavailable};
    for (std::future<void>& thread : threads) EXPECT_TRUE(Refused(lost, [&] { thread.get(); }));
    for (Future& future : futures) EXPECT_TRUE(Refused(lost, [&] { future.wait(); }));
    EXPECT_EQ(called_back.get_future().get(), ErrorCode::kUnavailable);
    EXPECT_FALSE(futures.back().cancel());
    EXPECT_TRUE(client.take_notices().empty());
  }
}

TEST_F(FailuresTest, ANewClientCanWaitForTheNextDaemon) {
  support::PrivateDaemon daemon({"--backend", "host"});
  const Client first({.socket = daemon.socket()});
  EXPECT_TRUE(first.connected());
  daemon.Stop();
  EXPECT_TRUE(Eventually([&] { return !first.connected(); }));
  EXPECT_TRUE(
      Refused({ErrorCode::kUnavailable}, [&] { return Client({.socket = daemon.socket()}); }));

  auto values = std::async(std::launch::async, [&] {
    Client next({.socket = daemon.socket(), .wait_for_daemon = std::chrono::minutes(1)});
    return next.array(std::vector<int32_t>{7}).to_vector();
  });
  ASSERT_EQ(values.wait_for(kGlance), std::future_status::timeout);
  daemon.Restart();
  EXPECT_EQ(values.get(), std::vector<int32_t>{7});
  EXPECT_FALSE(first.connected());
}

}  // namespace
}  // namespace stfd::test

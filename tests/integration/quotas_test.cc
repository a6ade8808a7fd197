// Quotas, headroom and running out of memory.
#include <array>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <ostream>
#include <tuple>

#include "tests/integration/ledger_fixture.h"
#include "tests/support/checks.h"
#include "tests/support/fixture.h"
#include "tests/support/shared_memory.h"
#include "tests/support/work.h"

namespace stfd::test {
namespace {

using std::to_string;

// Whether `action` is refused because it would bring `resource` to `size`, and says so.
testing::AssertionResult OverQuota(const std::string& resource, uint64_t size, uint64_t quota,
                                   const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    const Error::Limit figures = error.details().limit.value_or(Error::Limit());
    if (error.code() == ErrorCode::kQuotaExceeded && Contains(error.what(), resource) &&
        figures.size == size && figures.limit == quota) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << "code " << static_cast<int>(error.code()) << ", " << figures.size << " of "
           << figures.limit << ": " << error.what();
  }
  return testing::AssertionFailure() << "it was not refused";
}

// Graphs with different counts are different programs, and none needs compiling.
Graph Fills(const AnyView& to, int count, int32_t value = 1) {
  Graph graph("fills");
  for (int task = 0; task < count; ++task) graph.fill(to, value);
  return graph;
}

Graph WithArena(const Device& device, uint64_t bytes, const AnyView& to, int32_t value) {
  Graph graph("arena");
  graph.fill(graph.temp<uint8_t>({static_cast<int64_t>(bytes)}), 1).on(device);
  graph.fill(to, value).on(device);
  return graph;
}

// Something that counts in the ledger for as long as a client holds it.
struct Holding {
  std::string name;
  std::string resource;
  std::function<std::shared_ptr<void>(Client&)> take;
  uint64_t amount = 0;  // 0 if only the daemon knows.
};

void PrintTo(const Holding& holding, std::ostream* out) { *out << holding.name; }

std::shared_ptr<void> TakeGraph(Client& client) {
  Graph graph;
  graph.fill(graph.data<int32_t>("x", {1}), 1);
  return std::make_shared<Prepared>(client.prepare(graph));
}

std::vector<Holding> Holdings() {
  const auto buffer = [](Accessibility accessibility) {
    return [accessibility](Client& client) {
      return std::make_shared<Buffer>(client.allocate(8 * kMiB, accessibility));
    };
  };
  const auto memfd = [](Client& client) {
    const SharedMemory memory(kWordsPerMiB);
    return std::make_shared<Array<int32_t>>(memory.Lend(client, 0, kWordsPerMiB));
  };
  return {{"DeviceMemory", "device-memory", buffer(Accessibility::kDevice), 8 * kMiB},
          {"PinnedMemory", "pinned-memory", buffer(Accessibility::kBoth), 8 * kMiB},
          {"BorrowedMemory", "pinned-memory", memfd, kMiB},
          {"Programs", "programs", TakeGraph, 1},
          {"Code", "code", TakeGraph}};
}

// The parameters are the holding, and whether the quota is each client's rather than each user's.
class HoldingTest : public LedgerTest,
                    public testing::WithParamInterface<std::tuple<Holding, bool>> {
 protected:
  // Starts a daemon whose quota has room for two.
  void SetUp() override {
    LedgerTest::SetUp();
    if (amount_ == 0) {
      Start();
      Client client = Connect();
      const auto held = Take(client);
      amount_ = Used(resource_);
      ASSERT_GT(amount_, 0U);
    }
    Start({per_client_ ? "--client-quota" : "--quota", resource_ + "=" + to_string(2 * amount_)});
  }

  std::shared_ptr<void> Take(Client& client) const { return holding_.take(client); }
  testing::AssertionResult IsFull(Client& client) const {
    return OverQuota(resource_, 3 * amount_, 2 * amount_, [&] { Take(client); });
  }
  uint64_t UsedBy(const Client& client) const { return Used(resource_, geteuid(), client.id()); }

  const Holding holding_ = std::get<0>(GetParam());
  const bool per_client_ = std::get<1>(GetParam());
  const std::string resource_ = holding_.resource;
  uint64_t amount_ = holding_.amount;
};

TEST_P(HoldingTest, IsRefusedPastTheQuotaAndGivenBackOnReleaseAndOnLeaving) {
  std::optional<Client> client = Connect();
  Client sibling = Connect();
  EXPECT_EQ(QuotaOf(resource_, geteuid(), per_client_ ? client->id() : 0), 2 * amount_);
  std::array held = {Take(*client), Take(*client)};
  EXPECT_TRUE(IsFull(*client));
  EXPECT_EQ(UsedBy(*client), 2 * amount_);
  if (per_client_) {
    const auto own = Take(sibling);
    EXPECT_EQ(Used(resource_), 3 * amount_);
  } else {
    EXPECT_TRUE(IsFull(sibling));
  }

  held[0] = nullptr;
  ASSERT_TRUE(Eventually([&] { return Used(resource_) == amount_; }));
  held[0] = Take(*client);
  EXPECT_TRUE(IsFull(*client));

  const uint64_t id = client->id();
  client.reset();
  EXPECT_TRUE(Eventually([&] { return Used(resource_) == 0; }));
  EXPECT_TRUE(Eventually([&] { return AccountOf(geteuid(), id).client() == 0; }));
  held = {Take(sibling), Take(sibling)};
}

TEST_P(HoldingTest, StillCountsOnceTheEngineHasBeenKilled) {
  Client client = Connect();
  Take(client);
  ASSERT_TRUE(Eventually([&] { return Used(resource_) == 0; }));
  std::array held = {Take(client), Take(client)};
  ASSERT_NO_FATAL_FAILURE(KillEngine());
  EXPECT_TRUE(IsFull(client));
  EXPECT_EQ(UsedBy(client), 2 * amount_);
  EXPECT_EQ(Used(resource_), 2 * amount_);

  held = {};
  ASSERT_TRUE(Eventually([&] { return Used(resource_) == 0; }));
  held = {Take(client), Take(client)};
}

INSTANTIATE_TEST_SUITE_P(, HoldingTest,
                         testing::Combine(testing::ValuesIn(Holdings()), testing::Bool()),
                         [](const auto& instance) {
                           return std::get<0>(instance.param).name +
                                  (std::get<1>(instance.param) ? "OfAClient" : "OfAUser");
                         });

using QuotasTest = LedgerTest;

TEST_F(QuotasTest, TheDefaultsBoundOnlyCodeQueuesAndConnections) {
  Start();
  const Client client = Connect();
  EXPECT_EQ(QuotaOf("code"), uint64_t{4} << 30);
  EXPECT_EQ(QuotaOf("connections"), 1024U);
  EXPECT_EQ(QuotaOf("queued-commands", geteuid(), client.id()), 1024U);
  for (const char* resource : {"device-memory", "modules", "programs", "compile-time"})
    EXPECT_EQ(QuotaOf(resource), std::nullopt) << resource;
}

TEST_F(QuotasTest, MemoryCountsInWholeAllocations) {
  Start({"--quota", "device-memory=12MiB"});
  Client client = Connect();
  const std::array small = {client.zeros<int32_t>({1}), client.zeros<int32_t>({1000})};
  EXPECT_EQ(Used("device-memory"), 4 * kMiB);
  const Buffer odd = client.allocate(4 * kMiB + 1, Accessibility::kDevice);
  EXPECT_EQ(Used("device-memory"), 10 * kMiB);
  EXPECT_TRUE(OverQuota("device-memory", 14 * kMiB, 12 * kMiB,
                        [&] { client.allocate(2 * kMiB + 1, Accessibility::kDevice); }));
}

TEST_F(QuotasTest, AnAnsweredReleaseHasMadeRoom) {
  Start({"--quota", "device-memory=8MiB,pinned-memory=8MiB"});
  Client client = Connect();
  for (int round = 0; round < 10; ++round) {
    for (const Accessibility accessibility : {Accessibility::kDevice, Accessibility::kBoth})
      client.allocate(8 * kMiB, accessibility).release().wait();
  }
  EXPECT_EQ(Used("device-memory"), 0U);
  EXPECT_TRUE(Eventually([&] { return Used("pinned-memory") == 0; }));
}

TEST_F(QuotasTest, RequestsAtOnceCannotPassAQuotaTogether) {
  Start({"--quota", "device-memory=24MiB"});
  std::list<Client> clients;
  std::vector<std::future<Buffer>> requests;
  while (clients.size() < 8) clients.push_back(Connect());
  for (Client& client : clients) {
    requests.push_back(std::async(std::launch::async, [&client] {
      return client.allocate(8 * kMiB, Accessibility::kDevice);
    }));
  }
  std::vector<Buffer> granted;
  for (std::future<Buffer>& request : requests) {
    try {
      granted.push_back(request.get());
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::kQuotaExceeded) << error.what();
    }
  }
  EXPECT_EQ(granted.size(), 3U);
  EXPECT_EQ(Used("device-memory"), 24 * kMiB);
}

TEST_F(QuotasTest, AGraphThatOneQuotaRefusesTakesNothingOfAnother) {
  Start({"--quota", "code=16KiB", "--client-quota", "programs=1"});
  Client client = Connect();
  const auto x = client.zeros<int32_t>({1});
  EXPECT_TRUE(
      Refused({ErrorCode::kQuotaExceeded, {}, "code"}, [&] { client.prepare(Fills(x, 10'000)); }));
  EXPECT_EQ(Used("programs") + Used("code"), 0U);

  const Prepared small = client.prepare(Fills(x, 1));
  const uint64_t code = Used("code");
  EXPECT_TRUE(OverQuota("programs", 2, 1, [&] { client.prepare(Fills(x, 2)); }));
  EXPECT_EQ(Used("code"), code);
  small.launch().wait();
  EXPECT_EQ(ValueOf(x), 1);
}

TEST_F(QuotasTest, GraphsThatSubmitKeepsMakeWayForOthers) {
  Start({"--client-quota", "programs=2"});
  Client client = Connect();
  const auto x = client.zeros<int32_t>({1});
  for (int count = 1; count <= 6; ++count) client.submit(Fills(x, count, count));
  EXPECT_EQ(ValueOf(x), 6);
  const std::array prepared = {client.prepare(Fills(x, 7)), client.prepare(Fills(x, 8))};
  EXPECT_TRUE(OverQuota("programs", 3, 2, [&] { client.submit(Fills(x, 9)); }));
}

TEST_F(QuotasTest, AKeptBufferCountsForItsUserUntilItIsDropped) {
  Start({"--quota", "device-memory=8MiB"});
  Connect().named_buffer("weights", 8 * kMiB, {.keep = true});
  Client client = Connect();
  const auto allocate = [&] { client.allocate(8 * kMiB, Accessibility::kDevice); };
  EXPECT_TRUE(OverQuota("device-memory", 16 * kMiB, 8 * kMiB, allocate));
  ASSERT_NO_FATAL_FAILURE(KillEngine());
  EXPECT_TRUE(OverQuota("device-memory", 16 * kMiB, 8 * kMiB, allocate));
  EXPECT_FALSE(client.named_buffer("weights", 8 * kMiB).created());  // Opening takes nothing.

  client.drop_named("weights");
  ASSERT_TRUE(Eventually([&] { return Used("device-memory") == 0; }));
  allocate();
}

TEST_F(QuotasTest, TheArenaOfAnUncachedLaunchCountsAndThatOfACachedOneDoesNot) {
  Start({"--client-quota", "device-memory=20MiB"});
  for (const Transport transport : kTransports) {
    Client client = Connect(geteuid(), {.transport = transport});
    const auto x = client.zeros<int32_t>({1});
    const auto run = [&](uint64_t bytes, CachePolicy policy, int32_t value) {
      client.submit(WithArena(client.devices()[0], bytes, x, value), {.cache = policy}).wait();
    };
    EXPECT_TRUE(OverQuota("device-memory", 36 * kMiB, 20 * kMiB,
                          [&] { run(32 * kMiB, CachePolicy::kNever, 1); }));
    EXPECT_EQ(ValueOf(x), 0);
    for (const int32_t value : {2, 3, 4}) run(16 * kMiB, CachePolicy::kNever, value);
    EXPECT_EQ(ValueOf(x), 4);
    run(32 * kMiB, CachePolicy::kAlways, 5);
    EXPECT_EQ(ValueOf(x), 5);
    EXPECT_TRUE(
        Eventually([&] { return Used("device-memory", geteuid(), client.id()) == 4 * kMiB; }));
  }
}

TEST_F(QuotasTest, APinCountsOnceAndUntilItEnds) {
  for (const bool per_client : {false, true}) {
    Start({per_client ? "--client-quota" : "--quota", "pinned-entries=1"});
    Client client = Connect();
    const auto x = client.zeros<int32_t>({1});
    const auto pin = [&](Client& who, const AnyView& to, int count) {
      return who.submit(Fills(to, count, count), {.cache = CachePolicy::kPin}).wait();
    };
    pin(client, x, 1);
    EXPECT_EQ(pin(client, x, 1).cache, CacheOutcome::kHit);
    EXPECT_TRUE(OverQuota("pinned-entries", 2, 1, [&] { pin(client, x, 2); }));
    EXPECT_EQ(ValueOf(x), 1);
    client.submit(Fills(x, 2)).wait();
    EXPECT_TRUE(OverQuota("pinned-entries", 2, 1, [&] { pin(client, x, 2); }));
    EXPECT_EQ(get_cache_stats(socket()).devices(0).pinned_entries(), 1U);
    {
      Client sibling = Connect();
      const auto pin_another = [&] { pin(sibling, sibling.zeros<int32_t>({1}), 3); };
      if (per_client) {
        pin_another();
      } else {
        EXPECT_TRUE(OverQuota("pinned-entries", 2, 1, pin_another));
      }
    }
    EXPECT_EQ(Used("pinned-entries"), per_client ? 2U : 1U);  // A pin outlasts its client.

    v1::FlushCacheRequest everything;
    everything.set_include_pinned(true);
    flush_cache(socket(), everything);
    EXPECT_EQ(Used("pinned-entries"), 0U);
    pin(client, x, 2);
    if (!per_client) continue;
    ASSERT_NO_FATAL_FAILURE(KillEngine());
    pin(client, x, 1);
    EXPECT_EQ(Used("pinned-entries"), 1U);
  }
}

TEST_F(QuotasTest, AConnectionPastTheQuotaIsRefusedUntilOneLeaves) {
  Start({"--quota", "connections=2"});
  Client first = Connect();
  std::optional<Client> second = Connect();
  EXPECT_TRUE(OverQuota("connections", 3, 2, [&] { Connect(); }));
  ASSERT_NO_FATAL_FAILURE(KillEngine());
  EXPECT_TRUE(OverQuota("connections", 3, 2, [&] { Connect(); }));
  EXPECT_EQ(Used("connections"), 2U);
  EXPECT_EQ(ValueOf(Single(first, 7)), 7);
  second.reset();
  for (int round = 0; round < 10; ++round) Connect();
}

TEST_F(QuotasTest, AGraphThatOneClientHadNoQuotaToFuseIsFusedForAnother) {
  Start({"--client-quota", "compile-time=1ms", "--fuse-after", "0"});
  const auto fused_tasks = [](Client& client) {
    const auto x = client.zeros<int32_t>({1});
    Graph graph;
    for (int task = 0; task < 2; ++task) graph.map("x += 271828;", {{"x", rw(x)}});
    const uint32_t fused = client.submit(graph).wait().fused_tasks;
    EXPECT_EQ(ValueOf(x), 2 * 271828);
    return fused;
  };
  Client spent = Connect();
  EXPECT_EQ(fused_tasks(spent), 0U);
  Client fresh = Connect();
  EXPECT_TRUE(Eventually([&] { return fused_tasks(fresh) == 2; }));
}

TEST_F(QuotasTest, OnceCompileTimeIsUsedUpOnlyCompilingIsRefused) {
  for (const bool per_client : {false, true}) {
    Start({per_client ? "--client-quota" : "--quota", "compile-time=1ms"});
    Client client = Connect();
    const auto x = client.zeros<int32_t>({1});
    const auto assign = [](Client& who, const AnyView& to, int value) {
      Graph graph;
      graph.map("x = " + to_string(value) + ";", {{"x", write(to)}});
      who.submit(graph).wait();
    };
    const int value = per_client ? 10 : 20;  // The daemons share their compiled code.
    assign(client, x, value);
    EXPECT_GT(Used("compile-time", geteuid(), client.id()), 1U);
    const Refusal refusal{ErrorCode::kQuotaExceeded, {}, "compile-time"};
    EXPECT_TRUE(Refused(refusal, [&] { assign(client, x, value + 1); }));
    client.submit(Fills(x, 1)).wait();
    assign(client, x, value);
    EXPECT_EQ(ValueOf(x), value);

    Client sibling = Connect();
    const auto y = sibling.zeros<int32_t>({1});
    if (per_client) {
      assign(sibling, y, value + 2);
    } else {
      EXPECT_TRUE(Refused(refusal, [&] { assign(sibling, y, value + 2); }));
    }
  }
}

TEST_F(QuotasTest, ABadValueIsNamed) {
  Start();
  for (const char* flag : {"--quota", "--client-quota"}) {
    for (const auto& [value, culprit] : std::vector<std::pair<std::string, std::string>>{
             {"memory=1GiB", "device-memory"},  // It lists the names that there are.
             {"programs", "programs"},
             {"programs=1.5GiB", "1.5GiB"},
             {"programs=-1", "-1"},
             {"programs=1,code=lots", "lots"},
             {"compile-time=1GiB", "1GiB"},
             {"queued-commands=0", "queued-commands"},
             {"alice:programs=1", "alice"}}) {
      const std::string complaint = Complaint({flag, value});
      EXPECT_TRUE(Contains(complaint, flag) && Contains(complaint, culprit)) << complaint;
    }
  }
  EXPECT_TRUE(Contains(Complaint({"--headroom", "some"}), "--headroom"));
}

using UsersQuotasTest = LedgerUsersTest;

TEST_F(UsersQuotasTest, UsersNeitherUseUpNorSeeEachOthers) {
  for (const bool one_domain : {false, true}) {
    std::vector<std::string> flags = {"--quota", "device-memory=8MiB,programs=1,connections=1"};
    if (one_domain)
      flags.insert(flags.end(), {"--trust-domain", to_string(kAlice) + "," + to_string(kBob)});
    Start(flags);
    std::list<Client> clients;
    std::vector<Buffer> buffers;
    std::vector<std::shared_ptr<void>> graphs;
    for (const uid_t user : {kAlice, kBob}) {
      Client& client = clients.emplace_back(Connect(user, {.name = "of " + to_string(user)}));
      const auto allocate = [&] { return client.allocate(8 * kMiB, Accessibility::kDevice); };
      buffers.push_back(allocate());
      graphs.push_back(TakeGraph(client));
      EXPECT_TRUE(OverQuota("device-memory", 16 * kMiB, 8 * kMiB, allocate));
      EXPECT_TRUE(OverQuota("programs", 2, 1, [&] { TakeGraph(client); }));
      EXPECT_TRUE(OverQuota("connections", 2, 1, [&] { Connect(user); }));
    }
    const auto seen_by = [&](uid_t user) {
      const ActingAs acting(user);
      std::vector<std::pair<uid_t, std::string>> rows;
      for (const v1::GetQuotasResponse ledger = get_quotas(socket()); auto& one : ledger.accounts())
        rows.emplace_back(one.uid(), one.client_name());
      return rows;
    };
    const std::pair<uid_t, std::string> alices = {kAlice, "of " + to_string(kAlice)};
    const std::pair<uid_t, std::string> bobs = {kBob, "of " + to_string(kBob)};
    EXPECT_EQ(seen_by(kBob), (std::vector{{kBob, ""}, bobs}));
    std::vector all = seen_by(geteuid());
    std::erase_if(all, [](const auto& row) { return row.first == geteuid(); });
    EXPECT_EQ(all, (std::vector{{kAlice, ""}, alices, {kBob, ""}, bobs}));
    for (const uid_t user : {kAlice, kBob}) EXPECT_EQ(Used("device-memory", user), 8 * kMiB);
  }
}

TEST_F(UsersQuotasTest, AUsersOwnQuotaReplacesTheCommonOneInEitherOrder) {
  Start({"--quota", to_string(kAlice) + ":programs=2,code=none", "--quota", "programs=1,modules=5",
         "--quota", to_string(kBob) + ":programs=none", "--client-quota",
         to_string(kBob) + ":programs=3"});
  Client alice = Connect(kAlice);
  Client bob = Connect(kBob);
  const Client own = Connect();
  EXPECT_EQ(QuotaOf("programs"), 1U);
  EXPECT_EQ(QuotaOf("programs", kBob), std::nullopt);
  EXPECT_EQ(QuotaOf("code", kAlice), std::nullopt);
  EXPECT_EQ(QuotaOf("modules", kAlice), 5U);
  EXPECT_EQ(QuotaOf("programs", kAlice, alice.id()), std::nullopt);
  const std::array held = {TakeGraph(alice), TakeGraph(alice), TakeGraph(bob), TakeGraph(bob),
                           TakeGraph(bob)};
  EXPECT_TRUE(OverQuota("programs", 3, 2, [&] { TakeGraph(alice); }));
  EXPECT_TRUE(OverQuota("programs", 4, 3, [&] { TakeGraph(bob); }));
}

// Only a GPU loads modules.
class ModuleQuotaTest : public DaemonTest {
 protected:
  std::string backend() const override { return "cuda"; }
  std::vector<std::string> flags() const override {
    return {"--quota", "modules=3", "--client-quota", "modules=2"};
  }
};

TEST_F(ModuleQuotaTest, BothQuotasHoldAndAReleaseMakesRoom) {
  constexpr char kSource[] = "extern \"C\" __global__ void nothing() {}";
  const Module first = client().compile(kSource);
  std::optional<Module> second = client().compile(kSource);
  EXPECT_TRUE(OverQuota("modules", 3, 2, [&] { client().compile(kSource); }));
  Client sibling = daemon().Connect();
  const Module third = sibling.compile(kSource);
  EXPECT_TRUE(OverQuota("modules", 4, 3, [&] { sibling.compile(kSource); }));
  second.reset();
  client().synchronize();
  EXPECT_EQ(sibling.compile(kSource).symbols(), first.symbols());
}

// Fills a device, which the host back end makes small by sharing its memory among sixteen.
class FullDeviceTest : public LedgerTest {
 protected:
  // Returns the bytes that whole allocations can take of the first device.
  uint64_t StartWithHeadroom(uint64_t bytes) {
    Start({"--devices", "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15", "--headroom", to_string(bytes)});
    return get_status(socket()).devices(0).memory_bytes() / (2 * kMiB) * (2 * kMiB);
  }
  static bool CanFill(uint64_t bytes) { return bytes >= 128 * kMiB && bytes <= 4096 * kMiB; }

  static testing::AssertionResult HasNoRoom(Client& client, uint64_t bytes) {
    return Refused({ErrorCode::kOutOfMemory},
                   [&] { client.allocate(bytes, Accessibility::kDevice); });
  }
};

TEST_F(FullDeviceTest, HeadroomStaysFreeAndAFullDeviceOutlivesItsEngine) {
  const uint64_t memory = StartWithHeadroom(8 * kMiB);
  if (!CanFill(memory)) GTEST_SKIP() << "this machine's devices have " << memory << " bytes";
  Client client = Connect();
  EXPECT_TRUE(HasNoRoom(client, memory - 6 * kMiB));
  const auto most = client.zeros<uint8_t>({static_cast<int64_t>(memory - 8 * kMiB)});
  most.write(std::vector<uint8_t>{7}, most.size() - 1);
  EXPECT_TRUE(HasNoRoom(client, 2 * kMiB));

  ASSERT_NO_FATAL_FAILURE(KillEngine());
  std::array<std::byte, 1> last{};
  most.buffer().read(last, most.size() - 1);
  EXPECT_EQ(last[0], std::byte{7});
  EXPECT_TRUE(HasNoRoom(client, 2 * kMiB));
  EXPECT_EQ(Used("device-memory"), memory - 8 * kMiB);
}

TEST_F(FullDeviceTest, CachedGraphsGoFirstAndThenOnlyTheRequestIsRefused) {
  const uint64_t memory = StartWithHeadroom(0);
  if (!CanFill(memory)) GTEST_SKIP() << "this machine's devices have " << memory << " bytes";
  Client neighbour = Connect();
  const Device device = neighbour.devices()[0];
  const auto x = neighbour.zeros<int32_t>({1});
  const Prepared pinned = neighbour.prepare(WithArena(device, 16 * kMiB, x, 1));
  const Prepared cached = neighbour.prepare(WithArena(device, 32 * kMiB, x, 2));
  ASSERT_EQ(pinned.launch({}, {.cache = CachePolicy::kPin}).wait().arena_bytes, 16 * kMiB);
  ASSERT_EQ(cached.launch().wait().cache, CacheOutcome::kInstantiated);
  ASSERT_EQ(cached.launch().wait().cache, CacheOutcome::kHit);

  Client greedy = Connect();
  Buffer most = greedy.allocate(memory - 32 * kMiB, Accessibility::kDevice);
  EXPECT_EQ(get_cache_stats(socket()).devices(0).entries(), 1U);
  EXPECT_TRUE(HasNoRoom(greedy, 16 * kMiB));  // It would fit in place of the pinned graph.
  EXPECT_EQ(ValueOf(Single(greedy, 7)), 7);
  EXPECT_EQ(pinned.launch().wait().cache, CacheOutcome::kHit);
  EXPECT_TRUE(Refused({ErrorCode::kOutOfMemory}, [&] { cached.launch().wait(); }));
  EXPECT_EQ(ValueOf(x), 1);

  most.release().wait();
  EXPECT_EQ(cached.launch().wait().cache, CacheOutcome::kInstantiated);
  EXPECT_EQ(ValueOf(x), 2);
}

TEST_F(FullDeviceTest, ALaunchEvictsOtherGraphsForItsArena) {
  const uint64_t memory = StartWithHeadroom(0);
  if (!CanFill(memory)) GTEST_SKIP() << "this machine's devices have " << memory << " bytes";
  Client client = Connect();
  const auto x = client.zeros<int32_t>({1});
  const Buffer most = client.allocate(memory - 44 * kMiB, Accessibility::kDevice);
  int32_t value = 0;
  for (const CachePolicy policy : kBothPaths) {
    client.submit(WithArena(client.devices()[0], 24 * kMiB, x, 0), {.cache = CachePolicy::kAlways})
        .wait();
    client.submit(WithArena(client.devices()[0], 32 * kMiB, x, ++value), {.cache = policy}).wait();
    EXPECT_EQ(ValueOf(x), value);
  }
}

}  // namespace
}  // namespace stfd::test

// Buffers and fences that several clients hold.
#include <future>
#include <latch>
#include <optional>
#include <string>
#include <vector>

#include "tests/conformance/conformance.h"
#include "tests/conformance/doomed.h"
#include "tests/support/rendezvous.h"
#include "tests/support/shared_memory.h"

namespace stfd::test {
namespace {

const Refusal kDenied = {ErrorCode::kPermissionDenied};
const Refusal kGone = {ErrorCode::kNotFound};
const Refusal kBroken = {ErrorCode::kFenceBroken};

// Earlier tests' clients may still be leaving.
bool IsAlone(const TestDaemon& daemon) {
  return Eventually([&] {
    const EngineFigures engine = daemon.engine();
    return engine.clients == 1 && engine.shared_buffers == 0 && engine.device_bytes == 0;
  });
}

TEST_P(Conformance, ASharedBufferLastsWhileAnyClientHoldsIt) {
  for (const Accessibility kind :
       {Accessibility::kDevice, Accessibility::kHost, Accessibility::kBoth}) {
    std::string token;
    Array<int32_t> mine;
    {
      Client maker = daemon().Connect();
      const auto neighbour = maker.array(Ints(3, -1));
      const Array<int32_t> x(maker.allocate(3 * sizeof(int32_t), kind), {3});
      x.write(Iota(3));
      token = x.share();
      EXPECT_EQ(x.share(), token);
      EXPECT_NE(neighbour.share(), token);
      mine = client().open<int32_t>(token, {3});
      EXPECT_FALSE(mine.buffer().created());
      EXPECT_EQ(mine.buffer().accessibility(), kind);
      client().prepare(AddGraph()).launch({{"x", mine}}).wait();
      EXPECT_EQ(x.to_vector(), Iota(3, 1));
    }
    Client third = daemon().Connect();
    const Array<int32_t> newcomer(third.allocate(3 * sizeof(int32_t), kind), {3});
    EXPECT_EQ(mine.to_vector(), Iota(3, 1));
    EXPECT_TRUE(kind == Accessibility::kDevice || mine.span()[2] == 3);
    third.open_buffer(token).release().wait();

    mine.release().wait();
    EXPECT_TRUE(Eventually([&] { return daemon().engine().shared_buffers == 0; }));
    EXPECT_TRUE(Refused(kGone, [&] { third.open_buffer(token); }));
  }
}

TEST_P(Conformance, OnlyOwnedBuffersAreSharedAndOnlyRealKeysOpenThem) {
  const SharedMemory memory(4);
  const Array<int32_t> borrowed = memory.Lend(client(), 0, 4);
  EXPECT_TRUE(Refused({}, [&] { borrowed.share(); }));
  EXPECT_TRUE(Refused({}, [&] { borrowed.seal(); }));

  const std::string name = NewName();
  const auto x = client().named<int32_t>(name, {4});
  const std::string token = x.share();
  const Fence fence = client().create_fence();
  for (const std::string& wrong : {name, token + "0", token.substr(1), fence.token()})
    EXPECT_TRUE(Refused(kGone, [&] { client().open_buffer(wrong); })) << wrong;
  EXPECT_TRUE(Refused(kGone, [&] { client().open_fence(token); }));
  EXPECT_TRUE(Refused(kGone, [&] { client().drop_named(token); }));
  EXPECT_TRUE(Refused({}, [&] { client().open<int32_t>(token, {5}); }));
  EXPECT_TRUE(Refused({}, [&] { client().named<int32_t>(name, {5}); }));
  EXPECT_TRUE(Refused(
      {}, [&] { client().named<int32_t>(name, {4}, {.accessibility = Accessibility::kBoth}); }));
  EXPECT_TRUE(OneOver(256, [&] { client().named_buffer(std::string(257, 'n'), 4); }));

  const auto empty = client().zeros<int32_t>({0});
  EXPECT_EQ(client().open_buffer(empty.share()).size(), 0U);
}

TEST_P(SeveralDevices, ANamedBufferIsOnTheDeviceOfItsMaker) {
  const std::string name = NewName();
  const auto made = client().named<int32_t>(name, {2}, {.device = device(1)});
  Client other = daemon().Connect();
  EXPECT_TRUE(Refused({}, [&] { other.named<int32_t>(name, {2}, {.device = device(0)}); }));
  const auto opened = other.named<int32_t>(name, {2});
  EXPECT_EQ(other.submit(FillGraph(opened, 3)).wait().device_mask, 2U);
  EXPECT_EQ(made.to_vector(), Ints(2, 3));
}

TEST_P(Conformance, SixteenWorkersHoldOneCopyOfTheWeights) {
  constexpr int kWorkers = 16;
  constexpr int64_t kCount = 8 * kWordsPerMiB;
  ASSERT_TRUE(IsAlone(daemon()));
  const std::string name = NewName();
  std::latch ready(kWorkers), done(kWorkers), measured(1);
  const auto work = [&](int worker) {
    Client session = daemon().Connect({.transport = kTransports[worker % 2]});
    ready.arrive_and_wait();
    const auto weights = session.named<int32_t>(name, {kCount}, {.wait_for_seal = true});
    if (weights.buffer().created()) {
      weights.write(Iota(kCount));
      weights.seal();
    }
    EXPECT_TRUE(weights.buffer().sealed());
    const auto mine = session.host_array<int32_t>({1});
    session.submit(CopyGraph(weights.slice(kCount - 1 - worker, kCount - worker), mine)).wait();
    EXPECT_EQ(ValueOf(mine), kCount - 1 - worker);
    done.count_down();
    measured.wait();
    return weights.buffer().created();
  };
  std::vector<std::future<bool>> workers;
  workers.reserve(kWorkers);
  for (int i = 0; i < kWorkers; ++i) workers.push_back(std::async(std::launch::async, work, i));
  done.wait();
  const EngineFigures engine = daemon().engine();
  measured.count_down();
  int makers = 0;
  for (std::future<bool>& worker : workers) makers += worker.get();
  EXPECT_EQ(makers, 1);
  EXPECT_EQ(engine.shared_buffers, 1U);
  EXPECT_EQ(engine.device_bytes, 8 * kMiB);
  EXPECT_TRUE(IsAlone(daemon()));
}

TEST_P(Conformance, NobodyWritesASealedBufferInAnyWay) {
  for (const Transport transport : kTransports) {
    const auto x = client().array(Ints{1, 2});
    Client other = daemon().Connect({.transport = transport});
    const auto theirs = other.open<int32_t>(x.share(), {2});
    const auto y = other.zeros<int32_t>({2});
    const Prepared add = other.prepare(AddGraph(), {{"x", theirs}});
    add.launch().wait();
    add.launch().wait();  // All about it is cached now.
    Future earlier = client().submit(FillGraph(x.slice(0, 1), 9));
    x.seal();
    x.seal();
    earlier.wait();

    EXPECT_TRUE(Refused(kDenied, [&] { add.launch().wait(); }));
    EXPECT_TRUE(Refused(kDenied, [&] { add.draw({}, Drawing::kTimed); }));
    EXPECT_TRUE(Refused(kDenied, [&] { x.write(Ints{0}); }));
    EXPECT_TRUE(Refused(kDenied, [&] { theirs.write(Ints{0}); }));
    EXPECT_TRUE(Refused(kDenied, [&] { Submit(FillGraph(x, 0)); }));
    EXPECT_TRUE(Refused(kDenied, [&] { other.submit(CopyGraph(y, theirs)).wait(); }));
    Graph reduction;
    Reduce(reduction, y, reduce(theirs.select(0, 0), Reduction::kSum));
    EXPECT_TRUE(Refused(kDenied, [&] { other.submit(reduction).wait(); }));

    other.submit(CopyGraph(theirs, y)).wait();
    add.launch({{"x", y}}).wait();
    EXPECT_EQ(y.to_vector(), (Ints{10, 5}));
    EXPECT_TRUE(other.open_buffer(x.share()).sealed());
    EXPECT_EQ(x.to_vector(), (Ints{9, 4}));
  }
}

TEST_P(Conformance, SealingOneBufferLeavesItsNeighboursAndItsSuccessorWritable) {
  for (const Accessibility kind : {Accessibility::kDevice, Accessibility::kBoth}) {
    const auto allocate = [&] { return Array<int32_t>(client().allocate(8, kind), {2}); };
    const Array<int32_t> before = allocate();
    Array<int32_t> sealed = allocate();
    const Array<int32_t> behind = allocate();
    sealed.seal();
    for (const Array<int32_t>* x : {&before, &behind}) {
      Submit(FillGraph(*x, 1));
      if (kind == Accessibility::kBoth) x->span()[0] = 1;
      EXPECT_EQ(x->to_vector(), Ints(2, 1));
    }
    sealed.release().wait();
    const Array<int32_t> successor = allocate();
    Submit(FillGraph(successor, 2));
    EXPECT_EQ(successor.to_vector(), Ints(2, 2));
  }
}

TEST_P(Conformance, AWriteThatWasHeldBackIsRefusedIfASealOvertookIt) {
  for (const Transport transport : kTransports) {
    const auto x = client().array(Ints{1});
    const Fence fence = client().create_fence();
    Client other = daemon().Connect({.transport = transport});
    const auto theirs = other.open<int32_t>(x.share(), {1});
    const Fence opened = other.open_fence(fence.token());
    Future held = other.submit(FillGraph(theirs, 2), {.waits = {opened.at(1)}});
    EXPECT_FALSE(held.wait_for(kGlance));
    x.seal();
    client().signal(fence.at(1));
    EXPECT_TRUE(Refused(kDenied, [&] { held.wait(); }));
    EXPECT_EQ(x.to_vector(), Ints{1});
  }
}

TEST_P(Conformance, AKeptBufferOutlivesAllClientsUntilItIsDropped) {
  ASSERT_TRUE(IsAlone(daemon()));
  const std::string name = NewName();
  std::string token;
  {
    Client maker = daemon().Connect();
    maker.named<int32_t>(name, {1}, {.keep = true}).write(Ints{1});
    token = maker.array(Ints{2}).share({.keep = true});
  }
  ASSERT_TRUE(Eventually([&] { return daemon().engine().clients == 1; }));
  EXPECT_EQ(daemon().engine().kept_buffers, 2U);
  {
    Client heir = daemon().Connect();
    EXPECT_EQ(heir.open<int32_t>(token, {1}).to_vector(), Ints{2});
    heir.drop_shared(token);
    EXPECT_TRUE(Refused(kGone, [&] { heir.open_buffer(token); }));
    EXPECT_TRUE(Refused(kGone, [&] { heir.drop_shared(token); }));

    const auto old = heir.named<int32_t>(name, {1});
    EXPECT_FALSE(old.buffer().created());
    heir.drop_named(name);
    const auto fresh = heir.named<int32_t>(name, {2});
    EXPECT_TRUE(fresh.buffer().created());
    EXPECT_EQ(old.to_vector(), Ints{1});
    EXPECT_EQ(fresh.to_vector(), Ints(2, 0));
  }
  EXPECT_TRUE(IsAlone(daemon()));
}

TEST_P(Conformance, IfAMakerDiesBeforeSealingOneWaiterStartsAfresh) {
  const std::string name = NewName();
  Doomed maker(daemon(), Transport::kAuto, "make", name);
  std::latch done(2);
  const auto wait = [&] {
    Client session = daemon().Connect();
    const auto x = session.named<int32_t>(
        name, {1}, {.accessibility = Accessibility::kBoth, .wait_for_seal = true});
    if (x.buffer().created()) {
      x.span()[0] += 20;
      x.seal();
    }
    EXPECT_EQ(ValueOf(x), 20);
    done.arrive_and_wait();
    return static_cast<int>(x.buffer().created());
  };
  auto first = std::async(std::launch::async, wait);
  auto second = std::async(std::launch::async, wait);
  ASSERT_TRUE(Eventually([&] { return daemon().engine().clients == 4; }));
  EXPECT_EQ(first.wait_for(kGlance), std::future_status::timeout);
  maker.Kill();
  EXPECT_EQ(first.get() + second.get(), 1);
}

TEST_P(Conformance, HazardsHoldAcrossClientsButOnlyWhereBytesAreShared) {
  const auto x = client().array(Ints{1, 2, 3});
  Client other = daemon().Connect();
  const auto theirs = other.open<int32_t>(x.share(), {3});
  const Prepared add = other.prepare(AddGraph(), {{"a", 10}});
  Rendezvous rendezvous;
  Graph slow;
  rendezvous.Add(client(), slow, 0, Rendezvous::kTest, rw(x.slice(0, 2)));
  slow.fill(x.slice(0, 2), 5);
  Future held = client().submit(slow);
  ASSERT_TRUE(rendezvous.Arrives(0));

  EXPECT_TRUE(add.launch({{"x", theirs.slice(2, 3)}}).wait_for(kPatience));
  const Future conflicting = add.launch({{"x", theirs.slice(1, 2)}});
  auto reading = std::async(std::launch::async, [&] { return theirs.to_vector(); });
  EXPECT_FALSE(conflicting.wait_for(kGlance));
  rendezvous.Open();
  EXPECT_EQ(reading.get(), (Ints{5, 15, 13}));
  held.wait();
  EXPECT_TRUE(rendezvous.Met(0));
}

TEST_P(Conformance, ClientsThatUpdateOneBufferLoseNoUpdate) {
  const auto x = HostOnly(client(), Ints(100, 0));  // Each launch copies it in and back.
  const std::string token = x.share();
  std::vector<std::future<void>> clients;
  for (const Transport transport : {Transport::kAuto, Transport::kAuto, Transport::kGrpc}) {
    clients.push_back(std::async(std::launch::async, [&, transport] {
      Client session = daemon().Connect({.transport = transport});
      const auto mine = session.open<int32_t>(token, {100});
      const Prepared add = session.prepare(AddGraph(), {{"x", mine}});
      for (int i = 0; i < 100; ++i) add.launch();
      session.synchronize();
    }));
  }
  for (std::future<void>& each : clients) each.get();
  EXPECT_EQ(x.to_vector(), Ints(100, 300));
}

TEST_P(Conformance, FencesTakeAProducerAndAConsumerThroughOneBuffer) {
  constexpr int kItems = 50;
  for (const Transport producing : kTransports) {
    for (const Transport consuming : kTransports) {
      Client producer = daemon().Connect({.transport = producing});
      Client consumer = daemon().Connect({.transport = consuming});
      const auto outbox = producer.zeros<int32_t>({1});
      const auto inbox = consumer.open<int32_t>(outbox.share(), {1});
      const auto received = consumer.zeros<int32_t>({kItems});
      const Fence full = producer.create_fence();
      const Fence empty = consumer.create_fence();
      const Fence awaited_full = consumer.open_fence(full.token());
      const Fence awaited_empty = producer.open_fence(empty.token());
      const Prepared produce = producer.prepare(AddGraph(), {{"x", outbox}});
      Graph graph;
      graph.copy(inbox, graph.data<int32_t>("to", {1}));
      const Prepared consume = consumer.prepare(graph);

      // The consumer comes first, so a daemon that ordered by arrival would never finish.
      for (int i = 0; i < kItems; ++i) {
        consume.launch({{"to", received.slice(i, i + 1)}},
                       {.waits = {awaited_full.at(i + 1)}, .signals = {empty.at(i + 1)}});
      }
      for (int i = 0; i < kItems; ++i)
        produce.launch({}, {.waits = {awaited_empty.at(i)}, .signals = {full.at(i + 1)}});
      EXPECT_EQ(received.to_vector(), Iota(kItems, 1));
    }
  }
}

TEST_P(Conformance, ASignalComesAfterAllEarlierCommandsAndAWaitNeedsAllItsFences) {
  for (const Transport transport : kTransports) {
    Client producer = daemon().Connect({.transport = transport});
    const Fence first = producer.create_fence();
    const Fence second = producer.create_fence();
    const Fence one = client().open_fence(first.token());
    const Fence two = client().open_fence(second.token());
    const Prepared nothing = client().prepare(Graph());
    client().wait(one.at(0)).wait();
    producer.signal(first.at(7)).wait();
    producer.signal(first.at(2)).wait();  // A fence never falls.
    client().wait(one.at(7)).wait();

    Rendezvous rendezvous;
    Graph slow;
    rendezvous.Add(producer, slow, 0, Rendezvous::kTest);
    producer.submit(slow);
    producer.signal(second.at(~uint64_t{0}));
    Future both = nothing.launch({}, {.waits = {one.at(5), two.at(uint64_t{1} << 40)}});
    ASSERT_TRUE(rendezvous.Arrives(0));
    EXPECT_FALSE(both.wait_for(kGlance));
    rendezvous.Open();
    both.wait();
    EXPECT_TRUE(rendezvous.Met(0));
  }
}

TEST_P(Conformance, OnlyItsMakerRaisesAFence) {
  for (const Transport transport : kTransports) {
    const Fence fence = client().create_fence();
    Client other = daemon().Connect({.transport = transport});
    const Fence opened = other.open_fence(fence.token());
    const auto x = other.zeros<int32_t>({1});
    const Prepared fill = other.prepare(FillGraph(x, 1));
    EXPECT_TRUE(Refused(kDenied, [&] { fill.launch({}, {.signals = {opened.at(1)}}).wait(); }));
    EXPECT_TRUE(Refused(kGone, [&] { fill.launch({}, {.waits = {fence.at(0)}}).wait(); }));
    EXPECT_TRUE(
        OneOver(64, [&] { fill.launch({}, {.waits = std::vector(65, opened.at(0))}).wait(); }));
    EXPECT_EQ(x.to_vector(), Ints{0});

    Future waiting = other.wait(opened.at(1));
    EXPECT_FALSE(waiting.wait_for(kGlance)) << "neither raised nor broken";
    client().signal(fence.at(1));
    waiting.wait();
  }
}

TEST_P(Conformance, AFenceBreaksIfItIsReleasedOrItsSignallerFailsAndPassesThatOn) {
  for (const Transport transport : kTransports) {
    for (const bool by_release : {true, false}) {
      Client producer = daemon().Connect({.transport = transport});
      Client relay = daemon().Connect({.transport = transport});
      std::optional<Fence> source = producer.create_fence();
      const Fence upstream = relay.open_fence(source->token());
      const Fence relayed = relay.create_fence();
      const Fence downstream = client().open_fence(relayed.token());
      const auto x = relay.zeros<int32_t>({1});
      Future middle =
          relay.submit(FillGraph(x, 1), {.waits = {upstream.at(2)}, .signals = {relayed.at(1)}});
      Future last = client().wait(downstream.at(1));

      producer.signal(source->at(1));
      if (by_release) {
        source.reset();
      } else {
        const auto y = producer.zeros<int32_t>({1});
        EXPECT_TRUE(Refused({}, [&] {
          producer.submit(FillGraph(y.broadcast({2}), 1), {.signals = {source->at(2)}}).wait();
        }));
      }
      EXPECT_TRUE(Refused(kBroken, [&] { middle.wait(); }));
      EXPECT_TRUE(Refused(kBroken, [&] { last.wait(); }));
      relay.wait(upstream.at(1)).wait();
      EXPECT_EQ(x.to_vector(), Ints{0});
    }
  }
}

TEST_P(Conformance, AKilledProducerFailsOnlyTheWaitsThatItHadNotMet) {
  for (const Transport transport : kTransports) {
    const std::string name = NewName();
    Doomed producer(daemon(), transport, "produce", name);
    Client consumer = daemon().Connect({.transport = transport});
    const auto inbox = consumer.named<int32_t>(name, {1}, {.accessibility = Accessibility::kBoth});
    const Fence fence = consumer.open_fence(producer.fence_token());
    const auto received = consumer.zeros<int32_t>({3});
    const auto receive = [&](int slot, int value) {
      return consumer.submit(CopyGraph(inbox, received.slice(slot, slot + 1)),
                             {.waits = {fence.at(value)}});
    };
    receive(0, 1).wait();
    Future starved = receive(1, 2);
    EXPECT_FALSE(starved.wait_for(kGlance));
    producer.Kill();
    EXPECT_TRUE(Refused(kBroken, [&] { starved.wait(); }));
    EXPECT_TRUE(Refused(kBroken, [&] { receive(1, 3).wait(); }));
    receive(2, 1).wait();
    EXPECT_EQ(received.to_vector(), (Ints{1, 0, 1}));
  }
}

}  // namespace
}  // namespace stfd::test

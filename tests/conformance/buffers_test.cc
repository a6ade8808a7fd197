#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <vector>

#include "tests/conformance/conformance.h"
#include "tests/support/shared_memory.h"

namespace stfd::test {
namespace {

constexpr Accessibility kAccessibilities[] = {Accessibility::kHost, Accessibility::kDevice,
                                              Accessibility::kBoth};

Array<int32_t> Allocate(Client& client, int64_t count, Accessibility accessibility) {
  return {client.allocate(count * sizeof(int32_t), accessibility), {count}};
}

TEST_P(Conformance, NewBuffersAreZeroAlsoWhereOthersHaveBeen) {
  for (const Accessibility accessibility : kAccessibilities) {
    for (const int64_t count : {1, 1000, 300'000}) {  // The last is too large to share a slab.
      for (int round = 0; round < 2; ++round) {
        Array<int32_t> x = Allocate(client(), count, accessibility);
        ASSERT_EQ(x.to_vector(), Ints(count, 0)) << "round " << round;
        x.write(Ints(count, -1));
        x.release().wait();
      }
    }
  }
}

TEST_P(Conformance, SmallBuffersDoNotShareBytes) {
  std::vector<Array<int32_t>> arrays;
  arrays.reserve(40);
  for (int i = 0; i < 40; ++i) arrays.push_back(client().array(Ints(50 + i, i)));
  for (int i = 0; i < 40; ++i) EXPECT_EQ(arrays[i].to_vector(), Ints(50 + i, i));
}

TEST_P(Conformance, TasksWorkOnAMappedHostArrayInPlace) {
  const auto x = client().host_array<int32_t>({4});
  std::ranges::copy(Iota(4), x.span().begin());
  client().prepare(AddGraph()).launch({{"x", x}, {"a", 10}}).wait();
  EXPECT_EQ(Ints(x.span().begin(), x.span().end()), Iota(4, 10));
  x.write(Ints{-1}, 2);
  EXPECT_EQ(x.span()[2], -1);
}

TEST_P(Conformance, TasksWorkOnAPartOfABorrowedMemfdInPlace) {
  const SharedMemory memory(6);
  std::ranges::copy(Iota(6), memory.words().begin());
  const Array<int32_t> x = memory.Lend(client(), 1, 3);
  client().prepare(AddGraph()).launch({{"x", x}, {"a", 10}}).wait();
  EXPECT_EQ(Ints(memory.words().begin(), memory.words().end()), (Ints{0, 11, 12, 13, 4, 5}));
}

TEST_P(Conformance, ReadsAndWritesMayBeLargerThanAChunk) {
  constexpr int64_t kCount = 2'400'001;  // Two chunks and an odd rest.
  Ints expected = Iota(kCount, -3);
  std::fill_n(expected.begin(), 3, 0);
  for (const Accessibility accessibility : {Accessibility::kDevice, Accessibility::kHost}) {
    const Array<int32_t> x = Allocate(client(), kCount, accessibility);
    x.write(std::span(expected).subspan(3), 3);
    EXPECT_TRUE(x.to_vector() == expected);
    Ints tail(kCount - 5);
    x.buffer().read(std::as_writable_bytes(std::span(tail)), 5 * sizeof(int32_t));
    EXPECT_TRUE(tail == Iota(kCount - 5, 2));
  }
}

TEST_P(Conformance, ReadsAndWritesStayInsideTheBuffer) {
  const auto x = client().array(Iota(4));
  Ints two(2);
  EXPECT_TRUE(Refused({}, [&] { x.write(two, 3); }));
  EXPECT_TRUE(Refused({}, [&] { x.buffer().read(std::as_writable_bytes(std::span(two)), 12); }));
  EXPECT_EQ(x.to_vector(), Iota(4));
}

TEST_P(Conformance, CopiesGoBetweenAllKindsOfMemory) {
  for (const Accessibility from_kind : kAccessibilities) {
    for (const Accessibility to_kind : kAccessibilities) {
      SCOPED_TRACE(testing::Message()
                   << static_cast<int>(from_kind) << " to " << static_cast<int>(to_kind));
      const Array<int32_t> from = Allocate(client(), 6, from_kind);
      const Array<int32_t> to = Allocate(client(), 6, to_kind);
      from.write(Iota(6, 1));
      Submit(CopyGraph(from.slice(0, 3), to.slice(2, 5)));
      EXPECT_EQ(to.to_vector(), (Ints{0, 0, 1, 2, 3, 0}));
      Submit(CopyGraph(from.slice(4, 6), to.slice(0, 2)));  // Patches the first copy's node.
      EXPECT_EQ(to.to_vector(), (Ints{5, 6, 1, 2, 3, 0}));
    }
  }
}

TEST_P(Conformance, OneSlotTakesDeviceAndHostMemoryInTurn) {
  Graph graph;
  const Data from = graph.data<int32_t>("from", {2});
  graph.fill(from, graph.param<int32_t>("value"));
  graph.copy(from, graph.data<int32_t>("to", {2}));
  const Prepared prepared = client().prepare(graph);
  const auto device = client().zeros<int32_t>({2});
  const auto host = client().host_array<int32_t>({2});
  for (int value = 1; value <= 4; ++value) {
    const Array<int32_t>& to = value % 2 == 0 ? device : host;
    prepared.launch({{"from", value % 2 == 0 ? host : device}, {"to", to}, {"value", value}})
        .wait();
    EXPECT_EQ(to.to_vector(), Ints(2, value));
  }
}

TEST_P(Conformance, HostOnlyMemoryServesEveryKindOfTask) {
  const auto host = client().host_array<int32_t>({4}, Accessibility::kHost);
  const auto device = client().zeros<int32_t>({2});
  Submit(FillGraph(host, 1));
  client().prepare(AddGraph()).launch({{"x", host.slice(1, 3)}}).wait();
  Submit(CopyGraph(host.slice(0, 4, 2), device));
  EXPECT_EQ(host.to_vector(), (Ints{1, 2, 2, 1}));
  EXPECT_EQ(device.to_vector(), (Ints{1, 2}));
}

TEST_P(Conformance, AccessibilityMustBeSetAndTrue) {
  const SharedMemory memory(4);
  EXPECT_TRUE(Refused({.text = "not set"}, [&] { client().allocate(16, Accessibility{}); }));
  EXPECT_TRUE(Refused({.text = "not set"},
                      [&] { client().borrow(memory.memfd(), 0, 16, Accessibility{}); }));
  EXPECT_TRUE(Refused({.text = "on the host"},
                      [&] { client().borrow(memory.memfd(), 0, 16, Accessibility::kDevice); }));
}

TEST_P(Conformance, AMemfdMustBeSealedAndLargeEnough) {
  const posix::UniqueFd unsealed(memfd_create("unsealed", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(unsealed.get(), 4096), 0);
  EXPECT_TRUE(Refused({.text = "F_SEAL_SHRINK"}, [&] {
    client().borrow(MemfdMemory{unsealed.get()}, 0, 16, Accessibility::kBoth);
  }));
  const SharedMemory memory(1024);
  EXPECT_TRUE(Refused({.text = "past the end"}, [&] { memory.Lend(client(), 1, 1024); }));
}

TEST_P(Conformance, ABufferLargerThanTheDeviceIsOutOfMemory) {
  const uint64_t size = client().devices().at(0).memory_bytes + 1;
  EXPECT_TRUE(
      Refused({ErrorCode::kOutOfMemory}, [&] { client().allocate(size, Accessibility::kDevice); }));
  EXPECT_EQ(client().array(Iota(3)).to_vector(), Iota(3));
}

TEST_P(Conformance, AReleasedIdNeverNamesTheNextBuffer) {
  const Prepared add = client().prepare(AddGraph());
  auto first = client().array(Ints{10, 20});
  const View<int32_t> stale = first.view();
  add.launch({{"x", stale}}).wait();
  first.release().wait();

  const auto second = client().array(Ints{30, 40});
  add.launch({{"x", second}}).wait();
  EXPECT_TRUE(Refused({ErrorCode::kNotFound}, [&] { add.launch({{"x", stale}}).wait(); }));
  EXPECT_EQ(second.to_vector(), (Ints{31, 41}));
}

TEST_P(Conformance, ADefaultBindingEndsWithItsBuffer) {
  auto x = client().zeros<int32_t>({2});
  const Prepared add = client().prepare(AddGraph(), {{"x", x}});
  add.launch().wait();
  x.release().wait();
  EXPECT_TRUE(Refused({ErrorCode::kNotFound}, [&] { add.launch().wait(); }));
}

TEST_P(Conformance, AClientCannotNameAnothersBuffer) {
  const auto x = client().zeros<int32_t>({2});
  Client other = daemon().Connect();
  EXPECT_TRUE(Refused({ErrorCode::kNotFound}, [&] { other.submit(FillGraph(x, 1)).wait(); }));
  EXPECT_EQ(x.to_vector(), Ints(2, 0));
}

}  // namespace
}  // namespace stfd::test

#include <string>
#include <vector>

#include "client/cpp/admin.h"
#include "tests/gpu/device_memory.h"
#include "tests/gpu/gpu.h"
#include "tests/support/rendezvous.h"
#include "tests/support/shared_memory.h"

namespace stfd::test {
namespace {

constexpr Accessibility kDevice = Accessibility::kDevice;

uint64_t MappingsOf(const TestDaemon& daemon) {
  return get_status(daemon.socket()).engines().at(0).borrowed_mappings();
}

TEST_F(Gpu, BorrowedPartsOfABlockChangeAndTheGuardsBetweenThemDoNot) {
  const MallocBlock block(Ints(16, -7));
  const auto first = client().borrow(block.data() + 1, {2});
  const auto second = client().borrow(block.data() + 4, {5});
  const auto third = client().borrow(block.data() + 13, {2});
  Graph graph;
  AddTo(graph, first, 1);
  AddTo(graph, second.slice(3, 5), 2);
  AddTo(graph, third, 3);
  EXPECT_EQ(Submit(graph).edges, 0U);
  EXPECT_EQ(block.values(), (Ints{-7, -6, -6, -7, -7, -7, -7, -5, -5, -7, -7, -7, -7, -4, -4, -7}));
}

TEST_F(Gpu, NeighbouringSmallAllocationsAreToldApart) {
  // The allocator cuts these from one larger block.
  const MallocBlock before(Ints(3, 1));
  const MallocBlock middle(Ints(3, 2));
  const MallocBlock after(Ints(3, 3));
  const auto x = client().borrow(middle.data(), {3});
  const auto y = client().borrow(after.data() + 1, {2});
  Graph graph;
  AddTo(graph, x, 10);
  AddTo(graph, y, 20);
  Submit(graph);
  EXPECT_EQ(before.values(), Ints(3, 1));
  EXPECT_EQ(middle.values(), Ints(3, 12));
  EXPECT_EQ(after.values(), (Ints{3, 23, 23}));
}

TEST_F(Gpu, ABorrowedRangeMustEndWithinItsAllocation) {
  constexpr int64_t kCount = 1 << 20;  // Whole pages, so that nothing is rounded up.
  const MallocBlock block(Iota(kCount));
  EXPECT_TRUE(Refused({}, [&] { client().borrow(block.data() + kCount - 1, {2}); }));
  EXPECT_TRUE(Refused({.text = "past the end"},
                      [&] { client().borrow(block.Export(), 4, 4 * kCount, kDevice); }));
  EXPECT_EQ(client().borrow(block.data() + kCount - 1, {1}).to_vector(), Ints{kCount - 1});

  VmmBlock vmm(Iota(1));
  const VmmMemory memory = vmm.Export();
  EXPECT_TRUE(Refused({.text = "past the end"},
                      [&] { client().borrow(memory, 4, memory.allocation_bytes, kDevice); }));
}

TEST_F(Gpu, ViewsOfABlockShareOneMappingUntilTheLastIsReleased) {
  ASSERT_TRUE(Eventually([&] { return MappingsOf(daemon()) == 0; }));
  const MallocBlock block(Iota(4));
  auto idle = client().borrow(block.data(), {2});
  auto used = client().borrow(block.data() + 2, {2});
  EXPECT_EQ(MappingsOf(daemon()), 1U);
  {
    Rendezvous rendezvous;
    Graph graph;
    rendezvous.Add(client(), graph, 0, Rendezvous::kTest, rw(used));
    AddTo(graph, used, 10);
    Future launch = client().submit(graph);
    ASSERT_TRUE(rendezvous.Arrives(0));
    idle.release().wait();
    Future last = used.release();
    EXPECT_FALSE(last.wait_for(kGlance));
    EXPECT_EQ(MappingsOf(daemon()), 2U);  // The other is that of the rendezvous.
    rendezvous.Open();
    last.wait();
    EXPECT_EQ(MappingsOf(daemon()), 1U);
    launch.wait();
    EXPECT_TRUE(rendezvous.Met(0));
  }
  EXPECT_EQ(block.values(), (Ints{0, 1, 12, 13}));
}

template <typename Block>
void CheckReallocation(Client& client) {
  const Prepared add = client.prepare(AddGraph());
  View<int32_t> stale;
  for (int round = 0; round < 4; ++round) {
    const Block block(Ints(1000, 100 * round));  // The driver gives out the address just freed.
    const auto x = client.borrow(block.data(), {1000});
    add.launch({{"x", x}}).wait();
    if (round > 0) {
      EXPECT_TRUE(Refused({ErrorCode::kNotFound}, [&] { add.launch({{"x", stale}}).wait(); }));
    }
    EXPECT_EQ(block.values(), Ints(1000, 100 * round + 1));
    stale = x.view();
  }
}

TEST_F(Gpu, MemoryAllocatedAgainAtOneAddressIsNewMemory) {
  CheckReallocation<MallocBlock>(client());
  CheckReallocation<VmmBlock>(client());
}

TEST_F(Gpu, CopiesAndFillsAreReboundBetweenAllKindsOfDeviceMemory) {
  const MallocBlock ipc(Ints(2, 0));
  const VmmBlock vmm(Ints(2, 0));
  std::vector<Array<int32_t>> arrays;
  arrays.push_back(client().borrow(ipc.data(), {2}));
  arrays.push_back(client().borrow(vmm.data(), {2}));
  arrays.push_back(client().zeros<int32_t>({2}));
  Graph graph;
  const Data from = graph.data<int32_t>("from", {1});
  graph.fill(from, graph.param<int32_t>("value"));
  graph.copy(from, graph.data<int32_t>("to", {1}));
  const Prepared prepared = client().prepare(graph);
  int value = 0;
  for (const Array<int32_t>& source : arrays) {
    for (const Array<int32_t>& target : arrays) {
      prepared
          .launch({{"from", source.slice(0, 1)}, {"to", target.slice(1, 2)}, {"value", ++value}})
          .wait();
      EXPECT_EQ(target.to_vector()[1], value);
    }
  }
  EXPECT_EQ(ipc.values(), (Ints{3, 7}));
  EXPECT_EQ(vmm.values(), (Ints{6, 8}));
}

// `low` is words 0 to 2 of some memory, and `high` words 2 and 3.
void CheckOrdered(Client& client, const AnyView& low, const AnyView& high) {
  Graph graph;
  graph.fill(low, 5);
  AddTo(graph, high, 1);
  EXPECT_EQ(client.submit(graph).wait().edges, 1U);
}

TEST_F(Gpu, TwoImportsOfOneAllocationConflict) {
  const MallocBlock ipc(Ints(4, 0));
  CheckOrdered(client(), client().borrow(ipc.data(), {3}), client().borrow(ipc.data() + 2, {2}));
  EXPECT_EQ(ipc.values(), (Ints{5, 5, 6, 1}));

  const VmmBlock by_pointer(Ints(4, 0));
  CheckOrdered(client(), client().borrow(by_pointer.data(), {3}),
               client().borrow(by_pointer.data() + 2, {2}));
  EXPECT_EQ(by_pointer.values(), (Ints{5, 5, 6, 1}));

  VmmBlock by_descriptor(Ints(4, 0));
  const Array<int32_t> low(client().borrow(by_descriptor.Export(), 0, 12, kDevice), {3});
  const Array<int32_t> high(client().borrow(by_descriptor.Export(), 8, 8, kDevice), {2});
  CheckOrdered(client(), low, high);
  EXPECT_EQ(by_descriptor.values(), (Ints{5, 5, 6, 1}));
}

TEST_F(Gpu, DifferentVmmAllocationsOfOneSizeDoNotConflict) {
  const VmmBlock one(Ints{1});
  const VmmBlock other(Ints{2});
  const auto x = client().borrow(one.data(), {1});
  const auto y = client().borrow(other.data(), {1});
  Graph graph;
  AddTo(graph, x, 10);
  AddTo(graph, y, 20);
  EXPECT_EQ(Submit(graph).edges, 0U);
  EXPECT_EQ(one.values(), Ints{11});
  EXPECT_EQ(other.values(), Ints{22});
}

TEST_F(Gpu, DeviceMemoryIsAccessibleOnlyToTheDevice) {
  const MallocBlock ipc(Iota(4));
  VmmBlock vmm(Iota(4));
  for (const Accessibility claim : {Accessibility{}, Accessibility::kHost, Accessibility::kBoth}) {
    EXPECT_TRUE(
        Refused({.text = "accessibility"}, [&] { client().borrow(ipc.Export(), 0, 16, claim); }));
    EXPECT_TRUE(
        Refused({.text = "accessibility"}, [&] { client().borrow(vmm.Export(), 0, 16, claim); }));
  }
}

TEST_F(Gpu, WhatIsNotDeviceMemoryCannotBeBorrowedAsSuch) {
  const SharedMemory host(4);
  const VmmMemory disguised{
      .fd = host.memfd().fd, .allocation_bytes = 2 << 20, .device = DeviceUuid()};
  EXPECT_TRUE(Refused({}, [&] { client().borrow(host.words().data(), {4}); }));
  EXPECT_TRUE(Refused({.text = "descriptor"}, [&] { client().borrow(disguised, 0, 16, kDevice); }));
  EXPECT_TRUE(Refused({.text = "handle"},
                      [&] { client().borrow(IpcMemory{.device = DeviceUuid()}, 0, 16, kDevice); }));
  EXPECT_EQ(client().array(Iota(2)).to_vector(), Iota(2));
}

TEST_F(Gpu, DevicesAreMatchedByUuid) {
  // It numbers the devices in its own way.
  const TestDaemon own("cuda", {}, {"CUDA_VISIBLE_DEVICES=" + DeviceUuid()});
  Client session = own.Connect();
  EXPECT_EQ(session.devices().at(0).uuid, DeviceUuid());
  const MallocBlock block(Iota(2));
  EXPECT_EQ(session.borrow(block.data(), {2}).to_vector(), Iota(2));

  IpcMemory elsewhere = block.Export();
  elsewhere.device = "GPU-01234567-89ab-cdef-0123-456789abcdef";
  const Error error = ErrorOf([&] { session.borrow(elsewhere, 0, 8, kDevice); });
  EXPECT_EQ(error.code(), ErrorCode::kNotFound);
  EXPECT_EQ(error.details().known_devices, std::vector<std::string>{DeviceUuid()});
}

}  // namespace
}  // namespace stfd::test

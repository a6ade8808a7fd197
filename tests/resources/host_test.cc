#include <algorithm>
#include <cstring>
#include <cuda/buffer>
#include <limits>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "stfd/memory_resource.h"
#include "tests/support/checks.h"
#include "tests/support/fixture.h"
#include "tests/support/work.h"

namespace stfd::test {
namespace {

class Resources : public DaemonTest {
 protected:
  std::string backend() const override { return "host"; }

  // Through the daemon, and not through a mapping.
  Ints Fetch(const View<int32_t>& view) {
    const auto copy = client().zeros<int32_t>(view.shape());
    Submit(CopyGraph(view, copy));
    return copy.to_vector();
  }
};

TEST_F(Resources, AVectorGoesIntoAGraphWithoutACopy) {
  const host_device_resource resource(client());
  std::vector<int32_t, allocator<int32_t>> values(resource);
  for (int32_t value = 0; value < 100; ++value) values.push_back(value);
  Graph graph;
  AddTo(graph, resource.view(values), 5);
  EXPECT_EQ(Submit(graph).transfers, 0);
  EXPECT_EQ(Ints(values.begin(), values.end()), Iota(100, 5));
}

TEST_F(Resources, HostMemoryIsCopiedForATaskOnADevice) {
  buffer<int32_t, host_accessible> values(host_resource(client()), 3);
  values[1] = 4;
  Graph graph;
  AddTo(graph, values.view(), 5).on(device());
  EXPECT_GT(Submit(graph).transfers, 0);
  EXPECT_EQ(Ints(values.begin(), values.end()), (Ints{5, 9, 5}));
}

TEST_F(Resources, ACudaBufferGoesIntoAGraph) {
  const host_device_resource resource(client());
  auto values = ::cuda::make_buffer<int32_t>(cudaStream_t{}, resource, 4, ::cuda::no_init);
  Submit(FillGraph(resource.view(values), 7));
  EXPECT_EQ(Ints(values.data(), values.data() + 4), Ints(4, 7));
}

TEST_F(Resources, ThoseOfOneClientAreEqualAlsoBehindAReference) {
  Client other = daemon().Connect();
  host_resource first(client()), second(client()), foreign(other);
  EXPECT_TRUE(first == second);
  EXPECT_FALSE(first == foreign);
  ::cuda::mr::resource_ref<host_accessible> a(first), b(second), c(foreign);
  EXPECT_TRUE(a == b);
  EXPECT_FALSE(a == c);

  auto* word = static_cast<int32_t*>(a.allocate_sync(4, 4));
  *word = 3;
  EXPECT_EQ(Fetch(second.view(word, {1})), Ints{3});
  EXPECT_TRUE(Refused({.text = "not into memory"}, [&] { foreign.view(word, {1}); }));
  b.deallocate_sync(word, 4, 4);
  EXPECT_TRUE(Refused({.text = "not into memory"}, [&] { first.view(word, {1}); }));
}

TEST_F(Resources, AViewLiesAnywhereInsideOneAllocation) {
  const host_resource resource(client());
  buffer<int32_t, host_accessible> values(resource, 10);
  std::ranges::copy(Iota(10), values.begin());
  EXPECT_EQ(Fetch(resource.view(std::span(values).last(2))), (Ints{8, 9}));
  EXPECT_EQ(Fetch(resource.view(values.data() + 1, {2, 3}).select(1, 2)), (Ints{3, 6}));
  EXPECT_TRUE(Refused({.text = "past the end"}, [&] { resource.view(values.data() + 1, {10}); }));
  EXPECT_TRUE(Refused({.text = "not into memory"}, [&] { resource.view(values.end(), {1}); }));
  EXPECT_TRUE(Refused({.text = "not into memory"}, [&] { resource.view(Ints(3)); }));

  const buffer<int32_t, host_accessible> none(resource, 0);
  EXPECT_EQ(none.data(), nullptr);
  EXPECT_EQ(Fetch(none.view()), Ints());
}

TEST_F(Resources, EveryPowerOfTwoIsAnAlignment) {
  host_resource resource(client());
  const buffer<int32_t, host_accessible> neighbour(resource, 1);
  for (size_t alignment = 4; alignment <= 4 * kMiB; alignment *= 4) {
    auto* words = static_cast<int32_t*>(resource.allocate_sync(8, alignment));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(words) % alignment, 0);
    words[1] = 6;
    EXPECT_EQ(Fetch(resource.view(words, {2})), (Ints{0, 6})) << alignment;
    resource.deallocate_sync(words, 8, alignment);
  }
}

TEST_F(Resources, WhatCannotBeAllocatedIsRefused) {
  host_resource resource(client());
  const auto refused = [&](const Refusal& refusal, size_t bytes, size_t alignment) {
    return Refused(refusal, [&] { (void)resource.allocate_sync(bytes, alignment); });
  };
  constexpr size_t kMost = std::numeric_limits<size_t>::max();
  EXPECT_TRUE(refused({.text = "power of two"}, 8, 0));
  EXPECT_TRUE(refused({.text = "power of two"}, 8, 24));
  EXPECT_TRUE(refused({ErrorCode::kOutOfMemory}, kMost, 8));
  EXPECT_TRUE(refused({ErrorCode::kOutOfMemory}, kMost, 4096));
  EXPECT_TRUE(refused({ErrorCode::kOutOfMemory}, 8, kMost / 2 + 1));
  EXPECT_TRUE(Refused({ErrorCode::kOutOfMemory}, [&] {
    const buffer<double, host_accessible> wraps(resource, kMost / 8 + 2);
  }));
  EXPECT_TRUE(Refused({.code = ErrorCode::kUnsupported, .text = "map_device"},
                      [&] { const device_resource on_gpu(client()); }));
}

TEST_F(Resources, TheNextCallReportsADeallocationOfAForeignPointer) {
  int local = 0;
  host_resource(client()).deallocate_sync(&local, sizeof(local));
  EXPECT_TRUE(Refused({.text = "not from a memory resource"}, [&] { client().synchronize(); }));
}

TEST_F(Resources, DeallocatedMemoryLastsForEarlierLaunches) {
  Client other = daemon().Connect();
  const Fence gate = other.create_fence();
  const Fence opened = client().open_fence(gate.token());
  host_device_resource resource(client());
  const auto result = client().zeros<int32_t>({1});
  std::optional<buffer<int32_t, host_accessible>> source(std::in_place, resource, 1);
  (*source)[0] = 8;
  const int32_t* address = source->data();
  Future copied = client().submit(CopyGraph(source->view(), result), {.waits = {opened.at(1)}});
  source.reset();

  const buffer<int32_t, host_accessible> meanwhile(resource, 1);
  EXPECT_NE(meanwhile.data(), address);
  other.signal(gate.at(1));
  copied.wait();
  EXPECT_EQ(result.to_vector(), Ints{8});

  resource.trim();
  const buffer<int32_t, host_accessible> afterwards(resource, 1);
  EXPECT_EQ(afterwards.data(), address);
  EXPECT_EQ(afterwards[0], 0);
}

TEST_F(Resources, ABufferKeepsItsMemoryThroughConversionsAndThenReturnsIt) {
  const auto held_mib = [&] { return daemon().engine().host_bytes / kMiB; };
  ASSERT_TRUE(Eventually([&] { return held_mib() == 0; }));
  const host_device_resource resource(client());
  buffer<int32_t, host_accessible, device_accessible> both(resource, 2 * kWordsPerMiB);
  both[0] = 9;
  {
    buffer<int32_t, device_accessible> narrow(resource, 3 * kWordsPerMiB);
    EXPECT_EQ(held_mib(), 5);
    narrow = std::move(both);
    EXPECT_TRUE(Eventually([&] { return held_mib() == 2; }));
    EXPECT_EQ(Fetch(narrow.view().slice(0, 1)), Ints{9});
  }
  EXPECT_TRUE(Eventually([&] { return held_mib() == 0; }));
}

TEST_F(Resources, AContainerMayOutliveItsClient) {
  std::optional<Client> brief = daemon().Connect();
  std::vector<int32_t, allocator<int32_t>> values(3, 4, host_resource(*brief));
  brief.reset();
  values[0] = 5;
  EXPECT_TRUE(Refused({ErrorCode::kUnavailable}, [&] { values.resize(100); }));
  EXPECT_EQ(Ints(values.begin(), values.end()), (Ints{5, 4, 4}));
}

TEST_F(Resources, ThreadsShareOne) {
  const host_device_resource resource(client());
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int32_t thread = 1; thread <= 4; ++thread) {
    threads.emplace_back([&, thread] {
      // In all, more than the tickets that a client may leave unused.
      for (int round = 0; round < 70; ++round) {
        buffer<int32_t, host_accessible> values(resource, 1 + round * 9);
        EXPECT_EQ(std::ranges::count(values, 0), values.size());
        Submit(FillGraph(values.view(), thread));
        EXPECT_EQ(std::ranges::count(values, thread), values.size());
      }
    });
  }
}

}  // namespace
}  // namespace stfd::test

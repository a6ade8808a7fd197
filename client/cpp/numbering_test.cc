#include "client/cpp/numbering.h"

#include <memory>
#include <thread>
#include <vector>

#include "client/cpp/completion_table.h"
#include "gtest/gtest.h"

namespace stfd::detail {
namespace {

TEST(Numbering, PublishesOnceAllWritersHaveLeft) {
  const auto control = std::make_unique<ring::Control>();
  Numbering numbering;
  numbering.UseRing(*control, -1);
  EXPECT_EQ(numbering.TakeNumber(), 1U);
  {
    Numbering::Writer slow(numbering);
    EXPECT_EQ(slow.Reserve(48).value().sequence, 2U);
    EXPECT_EQ(Numbering::Writer(numbering).Reserve(64).value().offset, 48U);
    EXPECT_FALSE(slow.Reserve(ring::kRecordAreaBytes - 104));
    EXPECT_EQ(control->tail, 0U);
  }
  EXPECT_EQ(control->tail, 112U);
  EXPECT_EQ(numbering.TakeNumber(), 4U);
}

TEST(Numbering, CountsPastTheBitsThatItPacks) {
  constexpr uint32_t kBytes = 8192;
  const auto control = std::make_unique<ring::Control>();
  Numbering numbering;
  numbering.UseRing(*control, -1);
  for (uint64_t sequence = 1; sequence < (1 << 20) + 10; ++sequence) {
    ASSERT_EQ(Numbering::Writer(numbering).Reserve(kBytes).value().sequence, sequence);
    ASSERT_EQ(control->head = control->tail.load(), sequence * kBytes);
  }
}

// The test's own thread is the engine. Under TSan this also checks who may touch what.
TEST(Numbering, ThreadsLeaveNoGapsAndEachLaunchIsSettledOnce) {
  constexpr uint64_t kThreads = 4;
  constexpr uint64_t kEach = 5000;
  constexpr uint32_t kBytes = 4096;
  const auto control = std::make_unique<ring::Control>();
  Numbering numbering;
  numbering.UseRing(*control, -1);
  CompletionTable table;
  std::vector<Pending*> records(ring::kRecordAreaBytes / kBytes);
  const auto launch = [&] {
    Numbering::Writer writer(numbering);
    std::shared_ptr<Pending> pending = table.Take();
    const auto place = writer.Reserve(kBytes);
    pending->sequence = place.value().sequence;
    records[place->offset / kBytes % records.size()] = pending.get();
    table.Hold(*pending);
    return pending;
  };
  std::atomic<uint64_t> settled = 0;
  const auto settle = [&](uint16_t index, uint64_t sequence) {
    table.Settle(index, sequence, [&](Pending& /*pending*/) { ++settled; });
  };
  std::vector<std::jthread> threads;
  while (threads.size() < kThreads) {
    threads.emplace_back([&] {
      for (uint64_t i = 0; i < kEach; ++i) {
        const std::shared_ptr<Pending> pending = launch();
        while (control->head < pending->sequence * kBytes) std::this_thread::yield();
        settle(*pending->completion, pending->sequence);
      }
    });
  }
  for (uint64_t sequence = 1; sequence <= kThreads * kEach; ++sequence) {
    while (control->tail < sequence * kBytes) std::this_thread::yield();
    const Pending& pending = *records[(sequence - 1) % records.size()];
    EXPECT_EQ(pending.sequence, sequence);
    const uint16_t index = *pending.completion;
    control->head = sequence * kBytes;
    settle(index, sequence);
  }
  threads.clear();
  EXPECT_EQ(settled, kThreads * kEach);
}

}  // namespace
}  // namespace stfd::detail

#include "daemon/stf/hazards.h"

#include <array>
#include <list>
#include <memory>
#include <random>
#include <set>
#include <vector>

#include "daemon/stf/test_views.h"
#include "gtest/gtest.h"

namespace stfd {
namespace {

using Backings = std::array<Backing, 2>;

// A footprint, and its bytes by backing.
struct Touched {
  Footprint footprint;
  std::array<decltype(TestView::bytes), 2> used, written;
};

Touched RandomFootprint(std::mt19937& random, Backings& backings) {
  Touched touched;
  std::vector<Footprint::Entry> entries(Between(random, 0, 6));
  for (Footprint::Entry& entry : entries) {
    const size_t backing = random() % backings.size();
    const TestView view = RandomView(random, 200);
    entry = {&backings[backing], {view.region, random() % 2 == 0}};
    touched.used[backing] |= view.bytes;
    if (entry.used.written) touched.written[backing] |= view.bytes;
  }
  touched.footprint = Footprint(std::move(entries));
  return touched;
}

bool BytesConflict(const Touched& a, const Touched& b) {
  for (size_t i = 0; i < a.used.size(); ++i) {
    if (((a.written[i] & b.used[i]) | (a.used[i] & b.written[i])).any()) return true;
  }
  return false;
}

}  // namespace

// Stands in for the engine's, which hazards only point to.
struct Command {
  size_t footprint = 0;
  std::set<const Command*> waits_for;  // Directly or not.
};

namespace {

TEST(Footprint, ConflictsAgreeWithTheBytes) {
  std::mt19937 random(5);
  Backings backings;
  for (int round = 0; round < 5000; ++round) {
    const Touched a = RandomFootprint(random, backings);
    const Touched b = RandomFootprint(random, backings);
    ASSERT_EQ(a.footprint.ConflictsWith(b.footprint), BytesConflict(a, b)) << "round " << round;
    ASSERT_EQ(a.footprint.ConflictsWith(a.footprint), BytesConflict(a, a)) << "round " << round;
  }
}

TEST(Footprint, InterleavedRowsDoNotConflict) {
  Backing backing;
  const auto rows_from = [&](int first) {
    std::vector<Footprint::Entry> entries;
    for (int row = first; row < 20'000; row += 2)
      entries.push_back({&backing, {Tile(64, row, 0, 1, 64), true}});
    return Footprint(std::move(entries));
  };
  EXPECT_FALSE(rows_from(0).ConflictsWith(rows_from(1)));
  EXPECT_TRUE(rows_from(0).ConflictsWith(rows_from(19'998)));
}

TEST(Backing, ACommandWaitsForAllConflictsAndForNothingElse) {
  std::mt19937 random(6);
  Backings backings;
  // Few, so that commands often share one, as launches with the same bindings do.
  std::vector<Touched> footprints(12);
  for (Touched& touched : footprints) touched = RandomFootprint(random, backings);

  std::list<Command> unfinished;
  for (int round = 0; round < 2000; ++round) {
    Command command{random() % footprints.size()};
    const Touched& touched = footprints[command.footprint];
    std::vector<Command*> hazards;
    for (const auto& part : touched.footprint.parts()) part.backing->FindHazards(part, hazards);
    for (const Command* earlier : hazards) {
      ASSERT_TRUE(BytesConflict(touched, footprints[earlier->footprint])) << "round " << round;
      command.waits_for.insert(earlier);
      command.waits_for.insert(earlier->waits_for.begin(), earlier->waits_for.end());
    }
    for (const Command& earlier : unfinished) {
      if (!BytesConflict(touched, footprints[earlier.footprint])) continue;
      ASSERT_TRUE(command.waits_for.contains(&earlier)) << "round " << round;
    }
    unfinished.push_back(std::move(command));
    for (const auto& part : touched.footprint.parts()) part.backing->Add(&unfinished.back(), part);

    if (unfinished.size() < 10) continue;
    auto done = std::next(unfinished.begin(), Between(random, 0, 9));
    if (!done->waits_for.empty()) done = unfinished.begin();
    for (const auto& part : footprints[done->footprint].footprint.parts())
      part.backing->Remove(&*done);
    for (Command& later : unfinished) later.waits_for.erase(&*done);
    unfinished.erase(done);
  }
}

}  // namespace
}  // namespace stfd

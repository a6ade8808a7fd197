// Library tasks in cached graphs.
#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tests/conformance/library/fixture.h"
#include "tests/conformance/library/samples.h"
#include "tests/conformance/library/slotted.h"
#include "tests/support/work.h"

namespace stfd::test {
namespace {

TEST_P(Library, EveryRoutineIsRightAfterRebindingAndKeepsItsExecutable) {
  ForEach(Samples(1000), [&](Trial& trial, const Case& sample) {
    using enum CacheOutcome;
    const Slotted slotted(sample);
    const Prepared prepared = trial.client().prepare(slotted.graph());
    const auto launch = [&](const std::string& when, const Task& task, const Views& views,
                            std::optional<CacheOutcome> outcome,
                            CachePolicy policy = CachePolicy::kAlways) {
      const Report report = prepared.launch(slotted.Bind(task, views), {.cache = policy}).wait();
      trial.Apply(task, views);
      trial.Verify(when);
      EXPECT_EQ(report.cache, outcome.value_or(report.cache)) << when << ": " << report.reason;
    };
    const auto launch_like = [&](const std::string& when, int64_t count, uint64_t seed,
                                 std::optional<CacheOutcome> outcome,
                                 Layout layout = Layout::kDense) {
      const Case test = LaidOut(Like(sample, count, seed), {layout});
      launch(when, test.task, trial.Upload(test), outcome);
    };

    const Views views = trial.Upload(sample);
    launch("at first", sample.task, views, std::nullopt);
    const auto refill = [&](uint64_t seed) {
      const Case other = Like(sample, 1000, seed);
      for (size_t i = 0; i < views.size(); ++i) trial.Overwrite(views[i], other.arrays[i].values);
    };
    refill(5);
    launch("with other values", sample.task, views, kHit);
    refill(10);
    launch("with other numbers", Like(sample, 0, 1).task, views,
           sample.task.numbers.empty() ? kHit : kUpdated);
    launch_like("with other buffers", 1000, 1, kUpdated);
    launch_like("with one item less", 999, 2, kUpdated);
    launch_like("with many items", 8 * some(), 3, std::nullopt);
    launch_like("with as many in other buffers", 8 * some(), 12, kUpdated);
    launch_like("with no items", 0, 4, std::nullopt);
    launch_like("with few items", 30, 6, std::nullopt);
    launch_like("with strides", 1000, 7, std::nullopt, Layout::kStrided);
    launch_like("with strides and other buffers", 1000, 8, kUpdated, Layout::kStrided);
    launch_like("misaligned", 1000, 9, std::nullopt, Layout::kMisaligned);
    launch_like("with the first size again", 1000, 11, kUpdated);
    refill(15);
    launch("without the cache", sample.task, views, kBypassed, CachePolicy::kNever);
  });
}

TEST_P(Library, ClientsLaunchOneGraphAtOnceAndWithoutWaiting) {
  Cases cases;
  for (const Case& sample : Samples(0)) cases.insert(cases.end(), 3, sample);
  ForEach(cases, [&](Trial& trial, const Case& sample) {
    const Slotted slotted(sample);
    const Prepared prepared = trial.client().prepare(slotted.graph());
    std::vector<std::vector<Binding>> launches;
    for (uint64_t i = 0; i < 6; ++i) {
      const Case test = Like(sample, some(), 6 * trial.client().id() + i);
      const Views views = trial.Upload(test);
      trial.Apply(test.task, views);
      launches.push_back(slotted.Bind(test.task, views));
    }
    for (size_t i = 0; i < launches.size(); ++i)
      prepared.launch(launches[i], {.cache = kBothPaths[i % 3 == 2]});
    trial.client().synchronize();
    trial.Verify();
  });
}

TEST_P(Library, NoWorkspaceIsSharedWithALargerCallOrFreedWithIt) {
  ForEach(Samples(0), [](Trial& trial, const Case& sample) {  // Compiles them side by side.
    trial.client().prepare(Slotted(sample).graph());
  });
  // The fills set these graphs apart from each other, and from those of other tests.
  const auto marker = client().zeros<int32_t>({1});
  const auto trials = [&](int64_t count, int fills) {
    std::deque<Trial> result;
    for (const Case& test : Samples(count)) {
      Trial& trial = result.emplace_back(client());
      const Views views = trial.Upload(test);
      const Views fresh = trial.Upload(test);
      for (size_t i = 0; i < views.size(); ++i) trial.AddCopy(fresh[i], views[i]);
      trial.Add(test.task, views);
      for (int i = 0; i < fills; ++i) trial.graph().fill(marker, 1);
    }
    return result;
  };
  std::deque<Trial> small = trials(some(), 1);
  std::deque<Trial> large = trials(8 * some(), 2);
  for (Trial& trial : small) trial.Run(CachePolicy::kPin);

  std::vector<Array<int32_t>> guards;
  std::vector<int64_t> guard_words;
  const auto add_guards = [&] {
    for (const int64_t words : guard_words) guards.push_back(client().array(Ints(words, 77)));
  };
  for (Trial& trial : large) guard_words.push_back(1 + trial.Run().arena_bytes / sizeof(int32_t));
  add_guards();

  // Each takes three quarters of the cache, so the second evicts the first and all that is older.
  for (const int fills : {1, 2}) {
    Graph crowd;
    crowd.parallel_for({1}, "large(i) = 7;",
                       {{"large", write(crowd.temp<int32_t>({384 * kWordsPerMiB}))}});
    for (int i = 0; i < fills; ++i) crowd.fill(marker, 1);
    ASSERT_EQ(Submit(crowd, CachePolicy::kAlways).cache, CacheOutcome::kInstantiated);
  }
  add_guards();

  for (size_t i = 0; i < small.size(); ++i) {
    SCOPED_TRACE(Samples(0)[i].task.name);
    EXPECT_NO_THROW(EXPECT_EQ(small[i].Run().cache, CacheOutcome::kHit));
  }
  for (const Array<int32_t>& guard : guards)
    EXPECT_TRUE(guard.to_vector() == Ints(guard.size(), 77));
  for (Trial& trial : large) EXPECT_EQ(trial.Run().reason, CacheReason::kEvicted);
}

}  // namespace
}  // namespace stfd::test

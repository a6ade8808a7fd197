#include "tests/conformance/library/fixture.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <thread>

#include "gtest/gtest.h"
#include "tests/support/fixture.h"

namespace stfd::test {
namespace {

// The cases of one ForEach.
class Batch {
 public:
  Batch(const TestDaemon& daemon, const Check& check) : daemon_(daemon), check_(check) {}

  void Run(const Cases& cases) {
    std::atomic<size_t> next = 0;
    std::vector<std::jthread> threads(std::clamp(std::thread::hardware_concurrency(), 3U, 16U));
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        std::optional<Client> client;
        for (size_t i = next++; i < cases.size(); i = next++) RunBesideOthers(client, cases[i]);
      });
    }
    threads.clear();

    std::optional<Client> client;
    std::set<std::string> culprits;
    for (const Case* test : put_off_) {
      if (culprits.contains(test->task.name) || Survives(client, *test)) continue;
      culprits.insert(test->task.name);
      ADD_FAILURE() << Describe(*test) << " ends the engine; its like are left out";
    }
    for (const auto& [name, count] : failures_)
      EXPECT_LE(count, kShownFailures) << "more cases of " << name << " failed than are shown";
  }

 private:
  static constexpr int kShownFailures = 4;

  // If the engine ends, nobody knows whose fault it was. Those cases run again, alone.
  void RunBesideOthers(std::optional<Client>& client, const Case& test) {
    std::unique_lock lock(mutex_);
    if (!suspects_.contains(test.task.name)) {
      lock.unlock();
      if (Survives(client, test)) return;
      lock.lock();
    }
    suspects_.insert(test.task.name);
    put_off_.push_back(&test);
  }

  bool Survives(std::optional<Client>& client, const Case& test) {
    RestartWatchdog();
    SCOPED_TRACE(Describe(test));
    try {
      if (!client) client.emplace(daemon_.Connect({.poll_time = {}}));
      Trial trial(*client);
      check_(trial, test);
    } catch (const std::exception& failure) {
      client.reset();
      const auto* error = dynamic_cast<const Error*>(&failure);
      if (error != nullptr && error->code() == ErrorCode::kEngineLost) return false;
      const std::scoped_lock lock(mutex_);
      if (++failures_[test.task.name] <= kShownFailures) ADD_FAILURE() << failure.what();
    }
    return true;
  }

  const TestDaemon& daemon_;
  const Check& check_;
  std::mutex mutex_;
  std::map<std::string, int> failures_;
  std::set<std::string> suspects_;
  std::vector<const Case*> put_off_;
};

}  // namespace

void ForEach(const TestDaemon& daemon, const Cases& cases, const Check& check) {
  ASSERT_FALSE(cases.empty());
  Batch(daemon, check).Run(cases);
}

void RequireRefusal(const Refusal& expected, const std::function<void()>& action) {
  const testing::AssertionResult refused = Refused(expected, action);
  if (!refused) throw std::runtime_error(refused.message());
}

void Library::RunEach(const Cases& cases) const {
  ForEach(cases, [](Trial& trial, const Case& test) {
    trial.Add(test.task, trial.Upload(test));
    trial.Run();
  });
}

void Library::ExpectFailures(const Case& good, const Cases& bad, ErrorCode code) const {
  ForEach(bad, [&](Trial& trial, const Case& test) {
    const AnyView other = trial.Upload(Number(kInt32, 1));
    for (const bool in_loop : {false, true}) {
      const auto build = [&](Graph& graph, const Views& views) {
        if (in_loop) {
          graph.repeat(1, [&] { AddTask(graph, test.task, views).label("at fault"); });
        } else {
          graph.fill(other, 1);
          AddTask(graph, test.task, views).label("at fault");
        }
      };
      for (const CachePolicy policy : kBothPaths) {
        Mirror spoiled(trial.client());  // What a failed launch wrote is undefined.
        Graph failing;
        build(failing, spoiled.Upload(test));
        RequireRefusal({code, 1, "at fault"},
                       [&] { trial.client().submit(failing, {.cache = policy}).wait(); });
        Trial next(trial.client());
        const Views views = next.Upload(LaidOut(good, test.layouts));
        build(next.graph(), views);
        next.Expect(test.task, views);
        next.Run(policy);
      }
    }
  });
}

INSTANTIATE_TEST_SUITE_P(, Library, testing::Values("host", "cuda"),
                         [](const auto& instance) { return instance.param; });

INSTANTIATE_TEST_SUITE_P(, LibraryOnSeveralDevices,
                         testing::Combine(testing::Values("host", "cuda"), testing::Bool()),
                         [](const auto& instance) {
                           return (std::get<1>(instance.param) ? "peers_" : "no_peers_") +
                                  std::get<0>(instance.param);
                         });

}  // namespace stfd::test

#include <fcntl.h>

#include <array>
#include <functional>

#include "client/cpp/admin.h"
#include "posix/mapping.h"
#include "posix/unique_fd.h"
#include "tests/launch_path/call_counter.h"
#include "tests/support/fixture.h"
#include "tests/support/work.h"

namespace stfd::test {
namespace {

using Calls = std::array<uint64_t, 3>;  // Allocations, locks and system calls.

Calls Read(const CallCounts& counts) {
  return {counts.allocations, counts.locks, counts.system_calls};
}

// The fewest of each kind in a round. Timers, and waits that are preempted, add to some rounds.
Calls FewestIn(const CallCounts& counts, const std::function<void()>& round) {
  Calls fewest;
  fewest.fill(~uint64_t{0});
  for (int attempt = 0; attempt < 100; ++attempt) {
    const Calls before = Read(counts);
    round();
    const Calls after = Read(counts);
    for (size_t kind = 0; kind < fewest.size(); ++kind)
      fewest[kind] = std::min(fewest[kind], after[kind] - before[kind]);
  }
  return fewest;
}

class LaunchPath : public DaemonTest, public testing::WithParamInterface<std::string> {
 protected:
  std::string backend() const override { return GetParam(); }

  void SetUp() override {
#ifdef __SANITIZE_ADDRESS__
    GTEST_SKIP() << "the sanitizer needs the counted functions for itself";
#endif
    DaemonTest::SetUp();
  }

  // With new scalars, other arrays, and launches that queue or are not waited for.
  static void ExpectNoCalls(Client& client, const CallCounts& counts) {
    const std::array arrays = {client.zeros<int32_t>({4}), client.zeros<int32_t>({5})};
    const Prepared add = client.prepare(AddGraph());
    const Calls warm = FewestIn(counts, [&] {
      for (int64_t a = 0; a < 36; ++a) {
        Future launch = add.launch({{"x", arrays[a / 4 % 2]}, {"a", a}});
        if (a % 4 == 0) launch.wait();
        add.launch({{"x", arrays[a / 4 % 2]}}).wait();
      }
    });
    EXPECT_EQ(warm, Calls{});
    EXPECT_EQ(arrays[0].to_vector()[0] + arrays[1].to_vector()[0], 100 * (630 + 36));
    // The counter does count.
    const Calls cold = FewestIn(counts, [&] { client.prepare(AddGraph()); });
    EXPECT_GT(cold[0], 0U);
    EXPECT_GT(cold[1], 0U);
  }
};

INSTANTIATE_TEST_SUITE_P(, LaunchPath, testing::Values("host", "cuda"),
                         [](const auto& instance) { return instance.param; });

TEST_P(LaunchPath, OfAClientHasNoAllocationLockOrSystemCall) {
  ExpectNoCalls(client(), OwnCallCounts());
}

// The queues of the host back end are threads, so it has its share of all three.
class GpuLaunchPath : public LaunchPath {};

INSTANTIATE_TEST_SUITE_P(, GpuLaunchPath, testing::Values("cuda"),
                         [](const auto& instance) { return instance.param; });

TEST_P(GpuLaunchPath, OfTheEngineHasNoneOutsideTheDriver) {
  const std::string folder = testing::TempDir();
  const TestDaemon own(
      backend(), {},
      {"LD_PRELOAD=" + support::BuiltFile("tests/launch_path/call_counter.so").string(),
       std::string(kCountsFolderVariable) + "=" + folder});
  Client client = own.Connect();
  client.zeros<int32_t>({1});
  const std::string path =
      folder + "/" + std::to_string(get_status(own.socket()).engines().at(0).pid());
  const posix::UniqueFd file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  const posix::Mapping mapping = posix::Mapping::Shared(file.get(), sizeof(CallCounts));
  ASSERT_TRUE(mapping);
  ExpectNoCalls(client, *reinterpret_cast<const CallCounts*>(mapping.data()));
}

}  // namespace
}  // namespace stfd::test

#include "client/cpp/make_way.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <cstdlib>
#include <thread>

#include "gtest/gtest.h"

namespace stfd::detail {
namespace {

cpu_set_t Affinity() {
  cpu_set_t set;
  sched_getaffinity(0, sizeof(set), &set);
  return set;
}

void StayOnThisCore() {
  cpu_set_t set{};
  CPU_SET(sched_getcpu(), &set);
  sched_setaffinity(0, sizeof(set), &set);
}

TEST(MakeWay, LeavesTheEnginesCoreAndKeepsTheAffinity) {
  const cpu_set_t before = Affinity();
  if (CPU_COUNT(&before) < 2 || prctl(PR_GET_SECCOMP) != 0)
    GTEST_SKIP() << "it needs two cores, and no filter on system calls";
  // The kernel may move it back at any time.
  int moves = 0;
  for (int round = 0; round < 100; ++round) {
    ring::Control control{};
    const int core = sched_getcpu();
    control.engine_cores[round % 2] = core + 1;
    EXPECT_TRUE(MakeWay(control));
    moves += sched_getcpu() != core;
  }
  EXPECT_GT(moves, 80);
  const cpu_set_t after = Affinity();
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

TEST(MakeWay, LeavesAPinnedThreadWhereItIs) {
  std::jthread([] {
    StayOnThisCore();
    ring::Control control{};
    const int core = sched_getcpu();
    EXPECT_TRUE(MakeWay(control));
    control.engine_cores[0] = core + 1;
    EXPECT_FALSE(MakeWay(control));
    const cpu_set_t after = Affinity();
    EXPECT_TRUE(CPU_COUNT(&after) == 1 && CPU_ISSET(core, &after));
  }).join();
}

// A pinned thread would never get as far as setting its affinity, so reading it kills too.
void MakeWayWhereAffinityCallsKill() {
  StayOnThisCore();
  std::array<sock_filter, 5> filter{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                     BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_sched_getaffinity, 1, 0),
                                     BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_sched_setaffinity, 0, 1),
                                     BPF_STMT(BPF_RET, SECCOMP_RET_TRAP),
                                     BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{filter.size(), filter.data()};
  const bool confined = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
  ring::Control control{};
  control.engine_cores[0] = sched_getcpu() + 1;
  std::_Exit(confined && !MakeWay(control) ? 0 : 1);
}

TEST(MakeWayDeathTest, RisksNoCallThatAFilterMayForbid) {
  EXPECT_EXIT(MakeWayWhereAffinityCallsKill(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace stfd::detail

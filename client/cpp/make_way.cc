#include "client/cpp/make_way.h"

#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

namespace stfd::detail {
namespace {

bool SetAffinity(const cpu_set_t& cores) {
  return sched_setaffinity(0, sizeof(cores), &cores) == 0;
}

// The kernel remembers what was asked for. A thread that had its whole cpuset must grow with that.
bool RestoreAffinity(const cpu_set_t& before) {
  cpu_set_t all;
  std::memset(&all, 0xff, sizeof(all));
  const bool had_all =
      SetAffinity(all) && sched_getaffinity(0, sizeof(all), &all) == 0 && CPU_EQUAL(&all, &before);
  return had_all || SetAffinity(before);
}

}  // namespace

bool MakeWay(const ring::Control& control) {
  const std::array<uint32_t, 2> cores = {control.engine_cores[0], control.engine_cores[1]};
  if (cores[0] == 0 && cores[1] == 0) return true;
  const auto here = static_cast<uint32_t>(sched_getcpu() + 1);
  if (here == 0 || std::ranges::count(cores, here) == 0) return true;
  // A filter may kill a process for setting its affinity.
  cpu_set_t allowed;
  if (prctl(PR_GET_SECCOMP) != 0 || sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
    return false;
  cpu_set_t others = allowed;
  for (const uint32_t core : cores) {
    if (core != 0) CPU_CLR(core - 1, &others);
  }
  return CPU_COUNT(&others) > 0 && SetAffinity(others) && RestoreAffinity(allowed);
}

}  // namespace stfd::detail

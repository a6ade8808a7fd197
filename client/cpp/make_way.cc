#include "client/cpp/make_way.h"

#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace stfd::detail {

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
  return sched_setaffinity(0, sizeof(others), &others) == 0 &&
         sched_setaffinity(0, sizeof(allowed), &allowed) == 0;
}

}  // namespace stfd::detail

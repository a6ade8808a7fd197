// What a process uses, from /proc. These throw if it is gone.
#pragma once

#include <sys/types.h>

#include <string>

namespace stfd::bench {

inline constexpr double kMebibyte = 1 << 20;

// Of all its threads, in steps of a clock tick.
double CpuSeconds(pid_t process);
double ResidentBytes(pid_t process);

// The only engine of the daemon at `socket`.
pid_t EnginePid(const std::string& socket);

}  // namespace stfd::bench

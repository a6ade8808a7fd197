// The limits that only the front applies. docs/protocol.md lists these.
#pragma once

#include <cstdint>

#include "daemon/ir/limits.h"

namespace stfd::limits {

// Of one request. The first is above a million tasks that each have an operation of their own.
inline constexpr uint64_t kParsedBytes = uint64_t{1536} << 20;
inline constexpr uint64_t kListEntries = kArguments;
inline constexpr uint64_t kListNumbers = 2 * uint64_t{kArguments};  // Of tasks, and of calls.
inline constexpr uint64_t kUnknownFields = 4'000'000;
inline constexpr uint32_t kMessageDepth = 100;  // As Protobuf's parser allows.

inline constexpr uint64_t kAdminRequestBytes = 64 << 10;
inline constexpr uint32_t kAdminCallsInFlight = 256;  // Of one user.
inline constexpr int kCallsOfConnection = 2048;

// Of one client, and of all of a user's.
inline constexpr uint64_t kUnansweredBytes = 256 << 20;
inline constexpr uint64_t kUnansweredBytesOfUser = uint64_t{2} << 30;

}  // namespace stfd::limits

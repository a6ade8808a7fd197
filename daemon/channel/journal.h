// The journal: memory that the front owns and an engine writes as it works, so that the next engine
// can go on from whatever instruction that one died at. No client and no GPU can address it.
//
// Only one engine has it at a time. So a store needs no fence beyond the compiler's: the word that
// makes others count is stored after them, with release order. Tasks on the host can overwrite it,
// so the front checks each index that it reads.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "daemon/base/clock.h"
#include "daemon/base/errors.h"
#include "daemon/ir/counters.h"
#include "daemon/ir/limits.h"
#include "daemon/ir/types.h"
#include "posix/mapping.h"
#include "stfd/v1/ring.h"

namespace stfd::journal {

enum class Stage : uint8_t {
  kFree,
  kAdmitted,  // It has had no effect.
  kBegun,     // It may have had some, and doing it again from the start is harmless.
  kBuilding,  // Likewise, and its graph is with the driver.
  kStarted,   // Its graph may have run in part. It must never run again.
  kDone,      // Its outcome is fixed. Its answer, its signals or its stream may still be due.
};

struct Signal {
  uint64_t value;
  uint32_t fence;  // Into Domain::fences.
  uint32_t breaks;
};

// One command, from its admission until nothing of it is due.
struct alignas(128) Entry {
  std::atomic<Stage> stage;
  // An ErrorKind, or 0. Of one that is done, its outcome. Of one that had started, the front's
  // verdict, once it has passed one.
  uint8_t error;
  bool has_stream;
  uint16_t completion;
  uint32_t stream_pair;
  uint32_t stream_value;
  uint32_t record_bytes;
  uint32_t own_signals;  // Once it is done.
  std::atomic<uint32_t> later_signals;
  uint64_t order;  // Among all of the domain's commands.
  uint64_t sequence;
  uint64_t request;  // Request.serial; 0 if it came through the ring.
  uint64_t program;  // Of a launch: the start of its digest.
  // As in Client, just after it.
  uint64_t next_sequence;
  uint64_t ring_head;
};

// What most commands need little of. Only the pages that are used exist.
struct Annex {
  std::array<char, ring::kMaxRecordBytes> record;
  std::array<Signal, limits::kFencePoints + 1> own_signals;
  std::array<Signal, limits::kFences> later_signals;  // Of commands that ended before it.
};

inline constexpr uint32_t kEntries = limits::kUnfinishedCommands + limits::kRequestsInFlight;

struct Client {
  uint64_t next_sequence;  // 0 before the first command.
  uint64_t ring_head;
  uint32_t entries_used;  // Those after them have always been free.
  uint32_t attempts;      // To admit the next command. More than one means that engines died.
  std::array<Entry, kEntries> entries;
  std::array<Annex, kEntries> annexes;
};

inline int64_t Ticks(Instant instant) { return instant.time_since_epoch().count(); }
inline Instant InstantOf(int64_t ticks) { return Instant(Duration(ticks)); }

// The launch that one queue is running. The front reads it meanwhile, and takes what it has read
// only if `began` is the same afterwards.
struct alignas(64) Lane {
  std::atomic<int64_t> began;  // 0 if there is none.
  std::atomic<int64_t> deadline_ns;
  std::atomic<uint64_t> client;
  std::atomic<uint64_t> sequence;
  // The rest is written only for a launch that lasts, and then this becomes `began`.
  std::atomic<int64_t> named;
  uint32_t line;
  std::array<char, 64> graph;  // Padded with zeros.
  std::array<char, 128> file;
};

// How an engine and the front share one device with other engines.
struct Turn {
  // The front's: no launch may start.
  alignas(64) std::atomic<bool> paused;
  // The engine's.
  alignas(64) std::atomic<bool> busy;  // It runs launches, or is about to.
  std::atomic<bool> running;
  std::atomic<uint32_t> weight;
};

enum class Breakage : uint8_t { kNone, kReleased, kOwnerLeft, kSignalFailed };

struct Fence {
  uint64_t value;
  uint64_t promised;  // The highest value that its owner has sent a command for.
  Breakage broken;    // Why it will rise no further.
};

inline constexpr uint32_t kLanesOfDevice = 48;
inline constexpr uint32_t kRecentKeys = 4096;

struct Domain {
  // Counters that no engine starts again.
  uint64_t commands;
  uint64_t serials;
  // The hashes of the structures that were last instantiated, in a circle.
  uint64_t keys_noted;
  std::array<uint64_t, kRecentKeys> keys;
  // Of this engine, by device. The front reads them once it has exited, and zeroes them.
  std::array<Counters, kMaxDevices> counters;
  // The front's. It grows whenever that has written to the channel, which saves the engine asking.
  alignas(64) std::atomic<uint64_t> sends;
  std::array<Turn, kMaxDevices> turns;
  std::array<std::array<Lane, kLanesOfDevice>, kMaxDevices> lanes;
  std::array<Fence, limits::kFencesOfDomain> fences;
};

// A journal's file, mapped. It starts as zeros.
template <typename Layout>
class Mapped {
 public:
  static absl::StatusOr<posix::UniqueFd> CreateFile() {
    posix::UniqueFd file = posix::CreateSealedMemfd("stfd-journal", sizeof(Layout));
    if (!file) return SystemError("creating a journal");
    return file;
  }

  static absl::StatusOr<Mapped> Open(const posix::UniqueFd& file) {
    Mapped mapped;
    mapped.mapping_ = posix::Mapping::Shared(file.get(), sizeof(Layout));
    if (!mapped.mapping_) return SystemError("mapping a journal");
    return mapped;
  }

  explicit operator bool() const { return static_cast<bool>(mapping_); }
  Layout& operator*() const { return *reinterpret_cast<Layout*>(mapping_.data()); }
  Layout* operator->() const { return &**this; }

 private:
  posix::Mapping mapping_;
};

}  // namespace stfd::journal

// The launch ring: memory that one client shares with its engine.
//
// Compatibility. Offsets and sizes here never change within a layout version. Reserved bytes are
// written as zero. A later release may give them meaning, lengthen LaunchRecord (`header_bytes`)
// or add kinds of record; a client uses those only if Welcome.features names them.
//
// Trust. The engine believes nothing in this memory. It copies a record out and then checks the
// copy. A record with a bad length or completion index ends the session; any other mistake fails
// that one launch.
//
//        0 +---------------------+
//          | Control             |  one cache line per writer and purpose
//     4096 +---------------------+
//          | StreamWords[64]     |  the client registers these pages with CUDA
//    12288 +---------------------+
//          | Completion[256]     |  engine to client; the client picks a free one per launch
//   143360 +---------------------+
//          | records, 512 KiB    |  client to engine; a record may wrap around the end
//   667648 +---------------------+
//
// To launch: copy a record to `records[tail % size]`, store the new `tail`, and then, if
// `engine_sleeping` is set, write 1 to the doorbell (an eventfd).
// A record must be there before any command with a higher number is sent over gRPC. One that skips
// a number waits for gRPC to bring that number.
// To wait: poll Completion::sequence. To sleep: add 1 to `sleepers`, read `completions`, look at
// the completion again, FUTEX_WAIT on `completions`, and take 1 from `sleepers`.
// The thread that raises `sleepers` from 0 may then store its launch's number in `awaited`, if it
// stores 0 there before it lowers `sleepers`.
// Several records may be copied before `tail` is stored once.
// The ring outlives an engine: the next one goes on where that one ended.
// A store and the load after it are sequentially consistent in both. All is little-endian.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace stfd::ring {

inline constexpr uint32_t kLayoutVersion = 1;
inline constexpr uint32_t kStreamPairs = 64;
inline constexpr uint32_t kCompletions = 256;
inline constexpr uint32_t kRecordAreaBytes = 512 * 1024;
inline constexpr uint32_t kMaxRecordBytes = kRecordAreaBytes / 2;
inline constexpr uint32_t kRecordAlignment = 8;

constexpr size_t Padded(size_t bytes) {
  return (bytes + kRecordAlignment - 1) / kRecordAlignment * kRecordAlignment;
}

// Whether a word that only advances has reached `value`, across wrap-around.
constexpr bool Reached(uint32_t word, uint32_t value) {
  return static_cast<int32_t>(word - value) >= 0;
}

// A wait that has spun for this long should yield.
inline constexpr std::chrono::microseconds kSpinTime{500};
// With Waiting::kSpin, both poll this many times as long for a launch's end. Waking two sleepers
// would add up to a tenth to a launch of 2 ms.
inline constexpr int kPollFactorWithFreeCores = 5;

// How a client should wait, in view of how many are busy. One that ignores it only wastes CPU time.
enum class Waiting : uint32_t {
  kSpin,   // There is a core for each.
  kYield,  // Poll, and offer the core to others meanwhile.
  kSleep,
};

struct alignas(4096) Control {
  // Client. Bytes of records ever written.
  alignas(64) std::atomic<uint64_t> tail;
  // Client. How many of its threads are, or are about to be, asleep on `completions`.
  alignas(64) std::atomic<uint32_t> sleepers;
  // Client. Unless it is 0, a single sleeper is woken only for the launch with this number.
  std::atomic<uint64_t> awaited;
  // Engine. Bytes of records ever consumed.
  alignas(64) std::atomic<uint64_t> head;
  // Engine. 1 while it does not poll `tail`.
  alignas(64) std::atomic<uint32_t> engine_sleeping;
  // Engine.
  std::atomic<Waiting> waiting;
  // Engine. Each is 0, or one more than the number of a core that it needs to itself. A client that
  // polls on one of them serves all by moving to another.
  std::array<std::atomic<uint32_t>, 2> engine_cores;
  // Both. Changes after each completion; the futex on which clients sleep.
  alignas(64) std::atomic<uint32_t> completions;
  // Engine. Changes after each failed completion, so that a client need not scan for errors.
  alignas(64) std::atomic<uint32_t> failures;
};

// Orders launches with one stream of the client. Successive launches use successive values.
struct StreamWords {
  // The client's stream stores the launch's value when it reaches the launch.
  alignas(64) std::atomic<uint32_t> ready;
  // The engine stores the value once `ready` has it and the launch has an outcome, good or bad.
  // The client's stream waits for that. If the session ends, the client stores it instead.
  alignas(64) std::atomic<uint32_t> done;
};

// The outcome of one launch. Fields are as in Error and LaunchReport.
struct Outcome {
  uint16_t error;  // An ErrorCode; 0 for success.
  uint8_t outcome;
  uint8_t reason;
  uint32_t nodes;
  uint32_t edges;
  uint32_t nodes_patched;
  uint64_t queued_ns;
  uint64_t building_ns;
  uint64_t running_ns;
  uint32_t error_task;  // One more than the task's index; 0 for none.
  uint32_t message_bytes;
  uint32_t transfers;
  uint32_t loops;  // Of the graph. A completion has room for the first kLoopRecords.
};

// As LoopReport.
struct LoopRecord {
  uint32_t task;
  uint8_t reached_bound;
  uint8_t driven_by_engine;
  uint16_t reserved;
  uint64_t rounds;
};

inline constexpr uint32_t kLoopRecords = 24;

struct alignas(64) Completion {
  // The launch's sequence number, stored after everything else.
  std::atomic<uint64_t> sequence;
  Outcome outcome;
  uint64_t limit_size;  // These two only with LIMIT_EXCEEDED and QUOTA_EXCEEDED.
  uint64_t limit;
  uint64_t transferred_bytes;
  uint64_t arena_bytes;
  uint32_t device_mask;
  uint32_t fused_tasks;
  uint32_t pruned_tasks;
  std::array<std::byte, 20> reserved;
  // After a failure UTF-8, cut to fit, not terminated. After a success LoopRecords.
  std::array<char, 384> message;
};

struct Memory {
  Control control;
  std::array<StreamWords, kStreamPairs> streams;
  std::array<Completion, kCompletions> completions;
  std::array<std::byte, kRecordAreaBytes> records;
};

inline constexpr uint16_t kLaunchRecord = 1;

// Followed by the call site's file name (UTF-8, padded), then by `bindings` BindingRecords.
struct LaunchRecord {
  uint32_t bytes;  // Of the whole record; a multiple of kRecordAlignment.
  uint16_t kind;   // kLaunchRecord.
  uint16_t header_bytes;
  uint64_t sequence;
  uint64_t prepared;
  uint16_t completion;  // Not to be used again until this launch has completed.
  uint8_t cache_policy;
  uint8_t has_stream;
  uint16_t stream_pair;
  uint16_t file_bytes;
  uint32_t stream_value;
  uint32_t line;
  uint32_t bindings;
  uint32_t reserved;
};

// What follows a BindingRecord.
enum class BindingKind : uint8_t {
  kView = 1,      // u64 buffer, u64 offset_bytes, i64 shape[count], i64 strides[count]
  kReal = 2,      // f64
  kInteger = 3,   // i64
  kUnsigned = 4,  // u64
  kRaw = 5,       // `count` bytes, padded
  // With the feature "fences". These bind no slot; see Command.waits and Command.signals.
  kWait = 6,    // u64 fence, u64 value
  kSignal = 7,  // u64 fence, u64 value
  // With the feature "neighbours". It binds no slot; see Launch.deadline_ns.
  kDeadline = 8,  // u64 nanoseconds
};

struct BindingRecord {
  uint32_t slot;
  BindingKind kind;
  uint8_t type;  // A DataType, for a view.
  uint16_t count;
};

static_assert(offsetof(Control, sleepers) == 64 && offsetof(Control, head) == 128);
static_assert(offsetof(Control, engine_sleeping) == 192 && offsetof(Control, completions) == 256);
static_assert(offsetof(Control, failures) == 320 && offsetof(Control, engine_cores) == 200);
static_assert(offsetof(Control, awaited) == 72 && offsetof(Control, waiting) == 196);
static_assert(sizeof(StreamWords) == 128 && offsetof(StreamWords, done) == 64);
static_assert(sizeof(Outcome) == 56 && offsetof(Outcome, queued_ns) == 16);
static_assert(sizeof(Completion) == 512 && offsetof(Completion, message) == 128);
static_assert(offsetof(Memory, streams) == 4096 && offsetof(Memory, completions) == 12288);
static_assert(offsetof(Memory, records) == 143360 && sizeof(Memory) == 667648);
static_assert(sizeof(LaunchRecord) == 48 && offsetof(LaunchRecord, completion) == 24);
static_assert(sizeof(BindingRecord) == 8);
static_assert(kLoopRecords * sizeof(LoopRecord) == sizeof(Completion::message));
static_assert(offsetof(Completion, transferred_bytes) == 80 &&
              offsetof(Completion, fused_tasks) == 100);

}  // namespace stfd::ring

// What a graph means: its tasks one after another, element by element. It shares no code with the
// daemon or the client.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

namespace stfd::test::model {

inline constexpr int kNone = -1;  // No slot.
inline constexpr int kHost = -1;  // A place. The others are devices.

// A matrix in one flat memory of words.
struct Window {
  int first = 0;
  std::array<int, 2> shape{};
  std::array<int, 2> strides{};
  int buffer = 0;  // Through which the daemon is told of it.

  bool operator==(const Window&) const = default;
  int At(int row, int column) const { return first + row * strides[0] + column * strides[1]; }
  // The words that it covers, row by row.
  std::vector<int> Words() const;
};

// A program has arrays of rank 0, and matrices of two shapes that its bindings give.
inline constexpr int kSingle = 0;
inline constexpr int kShapes = 3;

struct Slot {
  enum class Kind : uint8_t { kData, kTemporary, kScalar };

  Kind kind{};
  int shape = kSingle;
};

enum class Operation : uint8_t {
  kUpdate,   // out = 31 * out + x + a
  kCombine,  // out = 7 * (x ^ a) + y
  kShift,    // out(i, j) += 3 * x(i - 1, last column - j) + a, from the second row on
  kCopy,     // out = x
  kFill,     // out = a
  kFold,     // total is reduced from x | a
  kMirror,   // out(i, j) = x(last row - i, j) + a, and total is reduced from out(i, j) ^ i
  kToss,     // out = (x + a) % 5, on rank 0: a condition that is false now and then
  kRepeat,
  kWhile,  // Its condition is x.
  kCall,   // Its body is sent as a graph of its own.
};

enum class Fold : uint8_t { kSum, kProduct, kMin, kMax, kAnd, kOr, kXor };

struct Task {
  struct Token {
    int index = 0;
    bool writes = false;
  };

  Operation operation{};
  int out = kNone;  // These five are slots.
  int x = kNone;
  int y = kNone;
  int a = kNone;  // A scalar, or an array of rank 0.
  int total = kNone;
  Fold fold{};
  bool accumulate = false;

  std::optional<int> rounds;  // A loop's count or bound. If empty, Bindings::rounds.
  std::vector<Task> body;

  // These do not change the result.
  std::vector<int> places;
  bool cyclic = false;
  bool checked = false;
  bool slow = false;  // It dawdles, so that a node which fails to wait for it gets ahead.
  bool pure = false;  // Its source has no code for that, and so can be fused.
  std::optional<Token> token;
  std::vector<int> locals;  // Temporaries that belong to a call.

  bool IsLoop() const { return operation == Operation::kRepeat || operation == Operation::kWhile; }
};

struct Program {
  std::vector<Slot> slots;
  std::vector<Task> tasks;
};

struct Bindings {
  std::vector<Window> windows;  // By slot. Those of temporaries lie past all buffers.
  // By slot. A scalar without one is bound to its window.
  std::vector<std::optional<uint32_t>> numbers;
  int rounds = 0;
};

struct LoopCount {
  uint32_t task = 0;
  uint64_t rounds = 0;
  bool reached_bound = false;

  bool operator==(const LoopCount&) const = default;
};

// Whether no task's result depends on the order in which it visits elements.
bool IsWellDefined(const std::vector<Task>& tasks, const Bindings& bindings);

// Returns one entry per loop, in program order.
std::vector<LoopCount> Interpret(const Program& program, const Bindings& bindings,
                                 std::vector<uint32_t>& memory);

// Pairs of tasks that conflict, and that no path through other tasks orders. For tasks without
// bodies and reductions.
uint32_t CountEdges(const std::vector<Task>& tasks, const Bindings& bindings);

}  // namespace stfd::test::model

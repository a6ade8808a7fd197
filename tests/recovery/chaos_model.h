// What a client may see, given the outcomes that it has been told.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>

#include "stfd/error.h"

namespace stfd::test {

// The daemon did what the model does not allow.
struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void Require(bool holds, const std::string& otherwise);

// One int32 of a buffer.
struct Cell {
  bool undefined = false;
  // A quarantined launch was to write it. If that one was queued when the engine died, it is
  // undefined, and the error does not tell.
  bool in_doubt = false;
  std::optional<uint32_t> value = 0;  // Empty if it was marked as defined, and not read since.
};
using Cells = std::span<Cell>;

// Empty for success.
using Outcome = std::optional<ErrorCode>;

// Apply these in the order of the commands. The caller judges the failures that have no effect.
// They throw Violation.
void ApplyStep(Outcome outcome, Cells x, Cells y, int32_t digit);
void ApplyFill(Outcome outcome, Cells y, int32_t value);
void ApplyCopy(Outcome outcome, Cells from, Cells to);
void ApplyRead(Outcome outcome, Cells cells, std::span<const int32_t> seen);
void ApplyWrite(Cells cells, std::span<const int32_t> values);
void ApplyMarkDefined(Cells cells);

}  // namespace stfd::test

#include "tests/recovery/chaos_model.h"

#include <algorithm>
#include <initializer_list>

namespace stfd::test {
namespace {

bool AnyUndefined(Cells cells) { return std::ranges::any_of(cells, &Cell::undefined); }

bool MayBeUndefined(Cells cells) {
  return AnyUndefined(cells) || std::ranges::any_of(cells, &Cell::in_doubt);
}

void SetDoubt(Cells cells, bool in_doubt) {
  for (Cell& cell : cells) cell.in_doubt = in_doubt;
}

// True if it ran.
bool ApplyLaunch(Outcome outcome, std::initializer_list<Cells> inputs, Cells outputs) {
  if (!outcome) {
    Require(std::ranges::none_of(inputs, AnyUndefined),
            "a launch that reads undefined bytes succeeded");
    for (const Cells input : inputs) SetDoubt(input, false);
    return true;
  }
  if (outcome == ErrorCode::kQuarantined) SetDoubt(outputs, true);
  if (outcome == ErrorCode::kUndefinedInput) {
    Require(std::ranges::any_of(inputs, MayBeUndefined),
            "a launch was refused although all that it reads is defined");
  }
  if (outcome == ErrorCode::kUndefinedInput || outcome == ErrorCode::kEngineLost ||
      outcome == ErrorCode::kDeadlineExceeded) {
    std::ranges::fill(outputs, Cell{.undefined = true, .value = std::nullopt});
  }
  return false;
}

}  // namespace

void Require(bool holds, const std::string& otherwise) {
  if (!holds) throw Violation(otherwise);
}

void ApplyStep(Outcome outcome, Cells x, Cells y, int32_t digit) {
  if (!ApplyLaunch(outcome, {x, y}, y)) return;
  std::optional<uint32_t> sum = digit;
  for (const Cell& cell : x)
    sum = sum && cell.value ? std::optional(*sum + *cell.value) : std::nullopt;
  for (Cell& cell : y)
    cell.value = sum && cell.value ? std::optional(10 * *cell.value + *sum) : std::nullopt;
}

void ApplyFill(Outcome outcome, Cells y, int32_t value) {
  if (ApplyLaunch(outcome, {}, y)) std::ranges::fill(y, Cell{.value = value});
}

void ApplyCopy(Outcome outcome, Cells from, Cells to) {
  if (ApplyLaunch(outcome, {from}, to)) std::ranges::copy(from, to.begin());
}

void ApplyRead(Outcome outcome, Cells cells, std::span<const int32_t> seen) {
  if (outcome == ErrorCode::kUndefinedInput)
    Require(MayBeUndefined(cells), "a read of defined bytes was refused");
  if (outcome) return;
  Require(!AnyUndefined(cells), "undefined bytes were read");
  SetDoubt(cells, false);
  for (size_t i = 0; i < cells.size(); ++i) {
    const auto value = static_cast<uint32_t>(seen[i]);
    const uint32_t expected = cells[i].value.value_or(value);
    Require(value == expected, "element " + std::to_string(i) + " of a read is " +
                                   std::to_string(value) + ", not " + std::to_string(expected));
    cells[i].value = value;
  }
}

void ApplyWrite(Cells cells, std::span<const int32_t> values) {
  for (size_t i = 0; i < cells.size(); ++i) cells[i] = {.value = values[i]};
}

void ApplyMarkDefined(Cells cells) {
  for (Cell& cell : cells) cell.undefined = cell.in_doubt = false;
}

}  // namespace stfd::test

#include "client/cpp/library_task.h"

#include "absl/strings/str_cat.h"
#include "client/cpp/wire.h"

namespace stfd::detail {

DataType LibraryTask::AddArray(const Operand& operand) {
  return builder_.TypeOf(slots_.emplace_back(builder_.SlotOf(operand.array)));
}

void LibraryTask::AddNumber(const char* name, const Argument& number, DataType type) {
  const auto* use = std::get_if<Use>(&number.value);
  if (use != nullptr && use->mode != Use::Mode::kRead)
    ThrowInvalid(absl::StrCat("\"", name, "\" is a number, so the task can only read it"));
  const auto* scalar = std::get_if<Scalar>(&number.value);
  if (scalar != nullptr && !scalar->type())
    ThrowInvalid(absl::StrCat("\"", name, "\" is a number, but is given a struct"));

  const auto* size = std::get_if<Size>(&number.value);
  if (size != nullptr && size->expression() == nullptr) {
    slots_.push_back(builder_.SlotOf(Scalar(size->constant()), type));
  } else if (size != nullptr && (type < DataType::kInt8 || type > DataType::kUint64)) {
    slots_.push_back(builder_.SlotOf(number, std::nullopt));
  } else {
    slots_.push_back(builder_.SlotOf(number, type));
  }
}

bool LibraryTask::AddOptional(const std::optional<Operand>& operand) {
  if (operand) AddArray(*operand);
  return operand.has_value();
}

bool LibraryTask::AddOptional(const char* name, const std::optional<Argument>& number,
                              DataType type) {
  if (number) AddNumber(name, *number, type);
  return number.has_value();
}

}  // namespace stfd::detail

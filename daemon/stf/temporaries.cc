#include "daemon/stf/temporaries.h"

#include <vector>

#include "daemon/base/errors.h"

namespace stfd {
namespace {

class WriteTracker {
 public:
  // With no frame, every task is taken to have work, and every repeat a round.
  WriteTracker(const Program& program, const Frame* frame, std::span<const Form> forms)
      : program_(program), frame_(frame), forms_(forms), states_(program.data_slots.size()) {}

  absl::Status Check(uint32_t first, uint32_t end) {
    for (uint32_t index = first; index < end; index += 1 + program_.tasks[index].body) {
      RETURN_IF_ERROR(CheckTask(index));
      const Operation& operation = program_.OperationOf(index);
      if (!operation.IsLoop()) continue;
      const size_t before = written_.size();
      RETURN_IF_ERROR(Check(index + 1, index + 1 + program_.tasks[index].body));
      if (operation.kind == OpKind::kRepeat &&
          (frame_ == nullptr || frame_->ValueOf(program_, operation.sizes[0]) > 0)) {
        continue;
      }
      for (; written_.size() > before; written_.pop_back())
        states_[written_.back()] = State::kPerhaps;
    }
    return absl::OkStatus();
  }

 private:
  enum class State : uint8_t { kUnwritten, kPerhaps, kWritten };

  absl::Status CheckTask(uint32_t index) {
    const Operation& operation = program_.OperationOf(index);
    const std::span<const uint32_t> arguments = program_.ArgumentsOf(program_.tasks[index]);
    const auto concerns = [&](size_t i) {
      const Slot& slot = program_.slots[arguments[i]];
      if (slot.storage != Storage::kTemporary || states_[slot.at] == State::kWritten) return false;
      return frame_ == nullptr ||
             (!frame_->views[slot.at].geometry.Empty() &&
              (forms_[index] != Form::kNothing || operation.parameters[i].Reduces()));
    };
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (!Reads(operation.parameters[i].access) || !concerns(i)) continue;
      const bool perhaps = states_[program_.slots[arguments[i]].at] == State::kPerhaps;
      return InTask(index, Invalid(DescribeParameter(operation, i), " reads a temporary (",
                                   program_.DescribeSlot(arguments[i]), ") ",
                                   perhaps ? "that is written only in a loop that may have no round"
                                           : "before any task has written it"));
    }
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (!concerns(i)) continue;
      written_.push_back(program_.slots[arguments[i]].at);
      states_[written_.back()] = State::kWritten;
    }
    return absl::OkStatus();
  }

  const Program& program_;
  const Frame* frame_;
  std::span<const Form> forms_;
  std::vector<State> states_;      // By Slot::at.
  std::vector<uint32_t> written_;  // In order, so that a loop's writes can be taken back.
};

}  // namespace

absl::Status CheckTemporaries(const Program& program) {
  return WriteTracker(program, nullptr, {}).Check(0, program.tasks.size());
}

absl::Status CheckTemporaries(const Program& program, const Frame& frame,
                              std::span<const Form> forms) {
  return WriteTracker(program, &frame, forms).Check(0, program.tasks.size());
}

}  // namespace stfd

#include "tests/conformance/generator.h"

#include <algorithm>
#include <utility>

namespace stfd::test::model {
namespace {

using enum Operation;

// Every program starts with these arrays and scalars.
constexpr std::array kShapesOfData = {1, 1, 1, 1, 2, 2, 2, kSingle, kSingle, kSingle};
constexpr int kScalars = 2;
constexpr int kBoundSlots = kShapesOfData.size() + kScalars;
constexpr int kMaxExtent = 4;

}  // namespace

Generator::Generator(uint32_t seed, const Recipe& recipe) : random_(seed), recipe_(recipe) {
  buffers_.push_back({.home = 0});
  for (int device = 0; device < recipe.devices; ++device) buffers_.push_back({.home = device});
  if (!recipe.flat && (!recipe.fusable || OneIn(4))) {
    buffers_.insert(buffers_.end(), {{}, {.host_only = true}, {.host_only = true}});
    if (OneIn(2)) favourites_.push_back(buffers_.size() - 1);
  }
  buffers_.push_back({.borrowed = true});
  for (int first = 0; BufferLayout& buffer : buffers_)
    buffer.first = std::exchange(first, first + kBufferWords);
  buffers_.push_back({.first = buffers_.back().first + kBufferWords / 2,
                      .host_only = !recipe.flat && !recipe.fusable,
                      .borrowed = true});

  for (int count = Between(1, 4); count > 0; --count) {
    favourites_.push_back(Between(0, buffers_.size() - 2));
    if (buffers_[favourites_.back()].borrowed) favourites_.push_back(buffers_.size() - 1);
  }
}

Program Generator::NewProgram() {
  program_ = {};
  Scope scope;
  for (const int shape : kShapesOfData) {
    scope.visible.push_back(program_.slots.size());
    program_.slots.push_back({Slot::Kind::kData, shape});
  }
  program_.slots.resize(kBoundSlots, {Slot::Kind::kScalar});
  if (!recipe_.flat) {
    for (int count = Between(0, 5); count > 0; --count) AddTemporary(Between(0, 2), scope);
    ChooseSpread(scope);
    reduces_ = !OneIn(3);
    blocks_left_ = Between(0, 5);
  }
  // Small ones too, because their failures are easy to read, and a few of several segments.
  const int tasks =
      !recipe_.flat && !recipe_.fusable && OneIn(90) ? 700 : Between(1, OneIn(3) ? 4 : 16);
  AddTasks(tasks, scope, program_.tasks);
  return std::move(program_);
}

int Generator::AddTemporary(int shape, Scope& scope) {
  const int slot = program_.slots.size();
  program_.slots.push_back({Slot::Kind::kTemporary, shape});
  scope.visible.push_back(slot);
  scope.unwritten.insert(slot);
  return slot;
}

void Generator::ChooseSpread(Scope& scope) {
  scope.spread = OneIn(2) ? Spread::kAnywhere : static_cast<Spread>(Between(0, 1));
  scope.device = Between(0, recipe_.devices - 1);
}

void Generator::AddTasks(int count, Scope& scope, std::vector<Task>& tasks) {
  for (; count > 0; --count) {
    if (blocks_left_ > 0 && scope.depth < 3 && OneIn(4)) {
      AddBlock(scope, tasks);
    } else {
      AddWork(scope, tasks);
    }
  }
}

void Generator::AddBlock(Scope& scope, std::vector<Task>& tasks) {
  --blocks_left_;
  Task block{.operation = Pick<Operation>({kRepeat, kWhile, kWhile, kCall})};
  if (block.IsLoop()) {
    if (!OneIn(3)) block.rounds = OneIn(8) ? 0 : Between(1, 4);
    if (OneIn(6)) block.token = {Between(0, kTokens - 1), OneIn(2)};
  }
  if (block.operation == kWhile) {
    block.x = PickArray(kSingle, /*is_read=*/false, scope);
    if (scope.unwritten.contains(block.x) || OneIn(2)) AddToss(block.x, scope, tasks);
  }

  Scope inner = scope;
  ++inner.depth;
  if (scope.spread == Spread::kAnywhere || OneIn(3)) ChooseSpread(inner);
  if (block.operation == kCall) {
    for (int count = Between(0, 2); count > 0; --count)
      block.locals.push_back(AddTemporary(Between(0, 2), inner));
  }
  AddTasks(Between(1, 4), inner, block.body);
  if (block.operation == kWhile && !OneIn(5)) {
    if (OneIn(4)) ChooseSpread(inner);
    AddToss(block.x, inner, block.body);
    if (OneIn(3)) AddWork(inner, block.body);
  }

  if (block.operation == kCall || (block.operation == kRepeat && block.rounds > 0))
    std::erase_if(scope.unwritten, [&](int slot) { return !inner.unwritten.contains(slot); });
  tasks.push_back(std::move(block));
}

void Generator::AddToss(int out, Scope& scope, std::vector<Task>& tasks) {
  const int x = !scope.unwritten.contains(out) && OneIn(2)
                    ? out
                    : PickArray(kSingle, /*is_read=*/true, scope);
  Append({.operation = kToss, .out = out, .x = x, .a = PickScalar()}, scope, tasks);
}

// Few combinations of operation and argument kinds, because each has to be compiled.
void Generator::AddWork(Scope& scope, std::vector<Task>& tasks) {
  const Bindings apart = SideBySide(program_);
  while (true) {
    Task task{.operation = static_cast<Operation>(Between(0, reduces_ ? 6 : 4))};
    if (recipe_.fusable && (task.operation == kShift || task.operation == kMirror) && !OneIn(4))
      continue;
    const Operation operation = task.operation;
    const bool moves_bits = operation == kCopy || operation == kFill;
    const int shape = !recipe_.flat && moves_bits && OneIn(3) ? kSingle : Pick<int>({1, 1, 2});
    if (operation != kFold)
      task.out = PickArray(shape, operation == kUpdate || operation == kShift, scope);
    if (operation != kFill) task.x = PickArray(shape, /*is_read=*/true, scope);
    if (operation == kCombine) task.y = PickArray(shape, /*is_read=*/true, scope);
    if (!recipe_.flat && (operation == kUpdate || operation == kFill) && OneIn(2)) {
      task.a = PickArray(kSingle, /*is_read=*/true, scope);
    } else if (operation != kCopy) {
      task.a = PickScalar();
    }
    if (operation == kFold || operation == kMirror) {
      task.accumulate = OneIn(2);
      task.total = PickArray(kSingle, task.accumulate, scope);
      if (operation == kFold && !OneIn(4)) task.fold = static_cast<Fold>(Between(0, 6));
    }
    task.checked = !recipe_.flat && (operation == kShift || operation == kMirror) && OneIn(3);
    if (IsWellDefined({task}, apart)) return Append(std::move(task), scope, tasks);
  }
}

void Generator::Append(Task task, Scope& scope, std::vector<Task>& tasks) {
  if (recipe_.fusable && !OneIn(6)) {
    task.pure = true;
    if (scope.spread == Spread::kOneDevice) task.places = {scope.device};
  } else {
    Complicate(task, scope);
  }
  scope.unwritten.erase(task.out);
  scope.unwritten.erase(task.total);
  tasks.push_back(std::move(task));
}

void Generator::Complicate(Task& task, const Scope& scope) {
  if (scope.spread == Spread::kOneDevice) task.places = {scope.device};
  if (scope.spread == Spread::kAnywhere && !OneIn(5)) {
    const bool splits =
        task.operation != kCopy && task.operation != kFill && task.operation != kToss && OneIn(3);
    for (int pieces = splits ? Between(2, 3) : 1; pieces > 0; --pieces)
      task.places.push_back(OneIn(5) ? kHost : Between(0, recipe_.devices - 1));
    task.cyclic = splits && OneIn(2);
  }
  task.slow = task.operation != kCopy && task.operation != kFill && OneIn(3);
  if (OneIn(5)) task.token = {Between(0, kTokens - 1), OneIn(2)};
}

int Generator::PickArray(int shape, bool is_read, const Scope& scope) {
  std::vector<int> choices;
  for (const int slot : scope.visible) {
    if (program_.slots[slot].shape != shape || (is_read && scope.unwritten.contains(slot)))
      continue;
    choices.insert(choices.end(), slot < kBoundSlots ? 1 : 2, slot);
  }
  return Pick(choices);
}

int Generator::PickScalar() { return kBoundSlots - Between(1, kScalars); }

Bindings Generator::SideBySide(const Program& program) {
  std::array<std::array<int, 2>, kShapes> shapes = {{{1, 1}}};
  for (int shape = 1; shape < kShapes; ++shape)
    shapes[shape] = {Between(2, kMaxExtent), Between(1, kMaxExtent)};
  if (OneIn(2)) shapes[2][1] = shapes[1][1];  // Then one can be some rows of the other.

  Bindings bindings{.rounds = Between(0, 3)};
  int offset = 0;
  int past_buffers = buffers_.back().first + kBufferWords;
  for (const Slot& slot : program.slots) {
    const std::array<int, 2> shape = shapes[slot.shape];
    Window window{.shape = shape, .strides = {shape[1], 1}};
    if (slot.kind == Slot::Kind::kTemporary) {
      window.first = std::exchange(past_buffers, past_buffers + shape[0] * shape[1]);
    } else {
      window.buffer = std::min<int>(Pick(favourites_), buffers_.size() - 2);
      window.first =
          buffers_[window.buffer].first + std::exchange(offset, offset + shape[0] * shape[1]);
    }
    bindings.windows.push_back(window);
    bindings.numbers.push_back(slot.kind == Slot::Kind::kScalar ? std::optional(Word())
                                                                : std::nullopt);
  }
  return bindings;
}

Bindings Generator::NewBindings(const Program& program) {
  Bindings bindings = SideBySide(program);
  for (int shape = 1; shape < kShapes; ++shape) {
    if (recipe_.flat || !OneIn(6)) continue;
    const int rows = Between(0, 1);
    for (size_t slot = 0; slot < program.slots.size(); ++slot) {
      if (program.slots[slot].shape == shape) bindings.windows[slot].shape[0] = rows;
    }
  }
  for (int changes = OneIn(4) ? 0 : Between(1, 16); changes > 0; --changes)
    Change(program, bindings);
  return bindings;
}

void Generator::Change(const Program& program, Bindings& bindings) {
  if (OneIn(6)) bindings.rounds = Between(0, 3);
  for (int attempt = 0; attempt < 20; ++attempt) {
    Bindings changed = bindings;
    const int slot = Between(0, kBoundSlots - 1);
    if (program.slots[slot].kind == Slot::Kind::kScalar && (recipe_.flat || !OneIn(3))) {
      changed.numbers[slot] = Word();
    } else {
      changed.numbers[slot].reset();
      changed.windows[slot] = NewWindow(bindings, slot);
    }
    if (!IsWellDefined(program.tasks, changed)) continue;
    bindings = std::move(changed);
    return;
  }
}

Window Generator::NewWindow(const Bindings& bindings, int slot) {
  const Window& other = bindings.windows[Between(0, kShapesOfData.size() - 1)];
  Window window{.shape = bindings.windows[slot].shape};
  const auto [rows, columns] = window.shape;
  const auto [down, across] = other.strides;
  window.strides = Pick<std::array<int, 2>>({
      {columns, 1},
      {columns, 1},
      {down, across},
      {down, across},
      {across, down},
      {-down, across},
      {1, rows},  // Transposed.
      {8, 1},     // A tile.
      {-columns, -1},
      {0, 1},  // Broadcast.
      {Between(-9, 9), Between(-9, 9)},
      {Between(-9, 9), Between(-9, 9)},
  });
  std::vector<int> offsets = window.Words();
  offsets.push_back(0);
  const auto [lowest, highest] = std::ranges::minmax(offsets);

  const bool is_near = OneIn(2);
  window.buffer = is_near ? other.buffer : Pick(favourites_);
  const int start = buffers_[window.buffer].first;
  if (!is_near) {
    window.first = start + Between(0, kBufferWords - 1);
  } else if (OneIn(2)) {
    window.first = other.first;
  } else {
    const int row = Between(-1, 3);
    window.first = other.At(row, Between(0, 1));
  }
  window.first = std::clamp(window.first, start - lowest, start + kBufferWords - 1 - highest);
  return window;
}

}  // namespace stfd::test::model

#include "tests/conformance/translator.h"

#include <map>
#include <set>
#include <string>
#include <utility>

#include "tests/conformance/generator.h"
#include "tests/conformance/listing.h"

namespace stfd::test {
namespace {

using model::Operation;
using Kind = model::Slot::Kind;

constexpr const char* kDims[model::kShapes][2] = {{}, {"rows1", "columns1"}, {"rows2", "columns2"}};

// The slots that a task takes from outside itself.
std::set<int> SlotsOf(const model::Task& task) {
  std::set<int> slots = {task.out, task.x, task.y, task.a, task.total};
  for (const model::Task& inner : task.body) slots.merge(SlotsOf(inner));
  for (const int local : task.locals) slots.erase(local);
  slots.erase(model::kNone);
  return slots;
}

// Builds one graph: the outermost, or one that is called.
class Translator {
 public:
  Translator(const model::Program& program, const std::vector<Device>& devices, std::string name,
             const std::set<int>& bound)
      : program_(program),
        devices_(devices),
        graph_(std::move(name)),
        rounds_(graph_.dim("rounds")) {
    for (int shape = 1; shape < model::kShapes; ++shape) {
      for (const char* dim : kDims[shape]) shapes_[shape].push_back(graph_.dim(dim));
    }
    for (int i = 0; i < model::kTokens; ++i) tokens_.push_back(graph_.token());
    for (const int slot : bound) {
      if (program.slots[slot].kind == Kind::kScalar) {
        scalars_.emplace(slot, graph_.param<uint32_t>(NameOf(program, slot)));
      } else {
        arrays_.emplace(
            slot, graph_.data<uint32_t>(NameOf(program, slot), shapes_[program.slots[slot].shape]));
      }
    }
  }

  Graph Build(const std::vector<model::Task>& tasks) && {
    Add(tasks);
    return std::move(graph_);
  }

 private:
  // Whatever is not bound is a temporary.
  Data ArrayOf(int slot) {
    if (!arrays_.contains(slot))
      arrays_.emplace(slot, graph_.temp<uint32_t>(shapes_[program_.slots[slot].shape]));
    return arrays_.at(slot);
  }

  Argument ValueOf(int slot) {
    return scalars_.contains(slot) ? Argument(scalars_.at(slot)) : Argument(read(ArrayOf(slot)));
  }

  void Add(const std::vector<model::Task>& tasks) {
    for (const model::Task& task : tasks) {
      if (task.operation == Operation::kCall) {
        AddCall(task);
        continue;
      }
      const TaskRef added = task.IsLoop() ? AddLoop(task) : AddWork(task);
      std::vector<Place> places;
      places.reserve(task.places.size());
      for (const int place : task.places)
        places.push_back(place == model::kHost ? Place::host() : Place(devices_.at(place)));
      if (places.size() == 1) added.on(places[0]);
      if (places.size() > 1)
        added.split(places, task.cyclic ? Partition::kCyclic : Partition::kBlocked);
      if (task.checked) added.check_bounds();
      if (task.token) {
        const Token token = tokens_[task.token->index];
        added.uses(task.token->writes ? rw(token) : read(token));
      }
    }
  }

  void AddCall(const model::Task& call) {
    const std::set<int> slots = SlotsOf(call);
    std::vector<CallArgument> arguments = {{"rounds", rounds_}};
    std::set<int> shapes_given;
    for (const int slot : slots) {
      shapes_given.insert(program_.slots[slot].shape);
      if (scalars_.contains(slot)) {
        arguments.emplace_back(NameOf(program_, slot), scalars_.at(slot));
      } else {
        arguments.emplace_back(NameOf(program_, slot), ArrayOf(slot));
      }
    }
    for (int shape = 1; shape < model::kShapes; ++shape) {
      for (int axis = 0; axis < 2 && !shapes_given.contains(shape); ++axis)
        arguments.emplace_back(kDims[shape][axis], shapes_[shape][axis]);
    }
    graph_.call(Translator(program_, devices_, "callee", slots).Build(call.body), arguments);
  }

  TaskRef AddLoop(const model::Task& loop) {
    const Size rounds = loop.rounds ? Size(*loop.rounds) : rounds_;
    const auto body = [&] { Add(loop.body); };
    return loop.operation == Operation::kWhile ? graph_.while_(ArrayOf(loop.x), rounds, body)
                                               : graph_.repeat(rounds, body);
  }

  TaskRef AddWork(const model::Task& task) {
    if (task.operation == Operation::kCopy) return graph_.copy(ArrayOf(task.x), ArrayOf(task.out));
    if (task.operation == Operation::kFill) return graph_.fill(ArrayOf(task.out), ValueOf(task.a));
    std::vector<NamedArgument> arguments = {
        {"x", read(ArrayOf(task.x))}, {"a", ValueOf(task.a)}, {"delay", task.slow ? 10'000 : 0}};
    if (task.y != model::kNone) arguments.push_back({"y", read(ArrayOf(task.y))});
    if (task.total != model::kNone) arguments.push_back(TotalOf(task));
    const std::string dawdle = task.pure ? "" : "for (volatile int n = 0; n < delay;) n = n + 1;";
    if (task.operation == Operation::kFold) return graph_.map(dawdle + "s = x | a;", arguments);

    const Data out = ArrayOf(task.out);
    const bool reads_out =
        task.operation == Operation::kUpdate || task.operation == Operation::kShift;
    arguments.insert(arguments.begin() + (reads_out ? 0 : 1),
                     {"out", reads_out ? rw(out) : write(out)});
    switch (task.operation) {
      case Operation::kUpdate:
        return graph_.map(dawdle + "out = 31 * out + x + a;", arguments);
      case Operation::kCombine:
        return graph_.map(dawdle + "out = 7 * (x ^ a) + y;", arguments);
      case Operation::kShift:
        return graph_.parallel_for({Range(1, out.extent(0)), out.extent(1)},
                                   dawdle + "out(i, j) += 3 * x(i - 1, x.extent(1) - 1 - j) + a;",
                                   arguments);
      case Operation::kMirror:
        return graph_.parallel_for(
            {out.extent(0), out.extent(1)},
            dawdle + "out(i, j) = x(out.extent(0) - 1 - i, j) + a; s = out(i, j) ^ i;", arguments);
      default:
        return graph_.map(dawdle + "out = (x + a) % 5;", arguments);
    }
  }

  NamedArgument TotalOf(const model::Task& task) {
    using enum Reduction;
    constexpr Reduction kReductions[] = {kSum, kProduct, kMin, kMax, kAnd, kOr, kXor};
    const Use use = reduce(ArrayOf(task.total), kReductions[static_cast<int>(task.fold)]);
    return {"s", task.accumulate ? use.accumulate() : use};
  }

  const model::Program& program_;
  const std::vector<Device>& devices_;
  Graph graph_;
  Size rounds_;
  std::array<std::vector<Size>, model::kShapes> shapes_;
  std::vector<Token> tokens_;
  std::map<int, Data> arrays_;
  std::map<int, Param> scalars_;
};

}  // namespace

Graph Translate(const model::Program& program, const std::vector<Device>& devices) {
  std::set<int> bound;
  for (int slot = 0; slot < std::ssize(program.slots); ++slot) {
    if (program.slots[slot].kind != Kind::kTemporary) bound.insert(slot);
  }
  return Translator(program, devices, "random", bound).Build(program.tasks);
}

}  // namespace stfd::test

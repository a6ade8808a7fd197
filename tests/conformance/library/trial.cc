#include "tests/conformance/library/trial.h"

#include <string>

#include "tests/support/work.h"

namespace stfd::test {

Arguments LiteralsOf(const Task& task) {
  Arguments literals;
  literals.reserve(task.numbers.size());
  for (const Tensor& number : task.numbers) literals.emplace_back(ScalarOf(number));
  return literals;
}

TaskRef AddTask(Graph& graph, const Task& task, const Views& views) {
  return task.add(graph, Operands(views.begin(), views.end()), LiteralsOf(task));
}

void Trial::Expect(const Task& task, const Views& views) {
  Expect([this, task, views] { Apply(task, views); });
}

TaskRef Trial::Add(const Task& task, const Views& views) {
  Expect(task, views);
  return AddTask(graph_, task, views);
}

void Trial::AddCopy(const AnyView& from, const AnyView& to) {
  Expect([this, from, to] { Copy(from, to); });
  graph_.copy(from, to);
}

void Trial::AddRepeat(int rounds, const Step& body) {
  graph_.repeat(rounds, [&] { ExpectRounds(rounds, body); });
}

void Trial::AddWhile(int rounds, const Step& body) {
  const AnyView left = Upload(Number(kInt32, 0));
  graph_.fill(left, rounds);
  graph_.while_(left, rounds + 5, [&] {
    ExpectRounds(rounds, body);
    AddTo(graph_, left, -1);
  });
}

void Trial::ExpectRounds(int rounds, const Step& body) {
  std::vector<Step> steps = std::exchange(steps_, {});
  body();
  std::swap(steps, steps_);
  Expect([rounds, steps = std::move(steps)] {
    for (int round = 0; round < rounds; ++round) {
      for (const Step& step : steps) step();
    }
  });
}

void Trial::Interpret() {
  for (const Step& step : steps_) step();
}

Report Trial::Run(CachePolicy policy, const std::string& when) {
  Report report = session_.submit(graph_, {.cache = policy}).wait();
  Interpret();
  Verify(when + " (" + std::string(name_of(report.cache)) + ")");
  return report;
}

}  // namespace stfd::test

#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "stfd/stfd.h"
#include "tests/conformance/library/case.h"
#include "tests/conformance/library/mirror.h"

namespace stfd::test {

Arguments LiteralsOf(const Task& task);
// With its numbers as literals.
TaskRef AddTask(Graph& graph, const Task& task, const Views& views);

// A graph, and the same steps for the mirror to take one after another.
class Trial : public Mirror {
 public:
  using Step = std::function<void()>;

  explicit Trial(Client& client) : Mirror(client), session_(client) {}

  Client& client() { return session_; }
  Graph& graph() { return graph_; }

  // For what the caller adds to the graph itself.
  void Expect(Step step) { steps_.push_back(std::move(step)); }
  void Expect(const Task& task, const Views& views);

  TaskRef Add(const Task& task, const Views& views);
  void AddCopy(const AnyView& from, const AnyView& to);
  void AddRepeat(int rounds, const Step& body);
  // Counts down on the device.
  void AddWhile(int rounds, const Step& body);

  // Takes the steps in the mirror.
  void Interpret();
  // Launches, interprets and verifies.
  Report Run(CachePolicy policy = CachePolicy::kAlways, const std::string& when = "");

 private:
  // Replaces the steps that `body` adds by one that takes them `rounds` times.
  void ExpectRounds(int rounds, const Step& body);

  Client& session_;
  Graph graph_;
  std::vector<Step> steps_;
};

}  // namespace stfd::test

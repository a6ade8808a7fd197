#pragma once

#include <string>
#include <vector>

#include "stfd/stfd.h"
#include "tests/conformance/library/case.h"
#include "tests/conformance/library/mirror.h"

namespace stfd::test {

// A graph of one task, with a named slot for each array, extent and number.
class Slotted {
 public:
  explicit Slotted(const Case& test) : graph_("slotted") {
    const auto name = [&] { return names_.emplace_back("slot" + std::to_string(names_.size())); };
    Operands arrays;
    for (const Tensor& array : test.arrays) {
      const std::string slot = name();
      std::vector<Size> shape;
      while (shape.size() < array.shape.size())
        shape.push_back(graph_.dim(slot + "_" + std::to_string(shape.size())));
      arrays.emplace_back(graph_.data(slot, array.type, shape));
    }
    Arguments numbers;
    numbers.reserve(test.task.numbers.size());
    for (const Tensor& number : test.task.numbers)
      numbers.emplace_back(graph_.param(name(), number.type));
    test.task.add(graph_, arrays, numbers);
  }

  const Graph& graph() const { return graph_; }

  // `Given` is Binding or CallArgument.
  template <typename Given = Binding>
  std::vector<Given> Bind(const Task& task, const Views& views) const {
    std::vector<Given> given;
    given.reserve(views.size() + task.numbers.size());
    for (const AnyView& view : views) given.emplace_back(names_.at(given.size()), view);
    for (const Tensor& number : task.numbers)
      given.emplace_back(names_.at(given.size()), ScalarOf(number));
    return given;
  }

 private:
  Graph graph_;
  std::vector<std::string> names_;
};

}  // namespace stfd::test

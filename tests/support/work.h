// Small pieces of work. Tests share them, because each new source text has to be compiled.
#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <type_traits>
#include <vector>

#include "stfd/stfd.h"

namespace stfd::test {

using Ints = std::vector<int32_t>;

template <typename T = int32_t>
std::vector<T> Iota(size_t count, std::type_identity_t<T> first = 0) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

inline TaskRef AddTo(Graph& graph, const Operand& x, const Argument& amount) {
  return graph.map("x += a;", {{"x", rw(x)}, {"a", amount}});
}

// Adds the slot "a", which is 1 by default, to the int32 vector in the slot "x".
inline Graph AddGraph() {
  Graph graph("add");
  const Data x = graph.data<int32_t>("x", {graph.dim("n")});
  AddTo(graph, x, graph.param<int64_t>("a", 1));
  return graph;
}

inline Graph FillGraph(const AnyView& to, const Argument& value) {
  Graph graph("fill");
  graph.fill(to, value);
  return graph;
}

inline Graph CopyGraph(const AnyView& from, const AnyView& to) {
  Graph graph("copy");
  graph.copy(from, to);
  return graph;
}

}  // namespace stfd::test

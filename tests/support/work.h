// Small pieces of work. Tests share them, because each new source text has to be compiled.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <type_traits>
#include <vector>

#include "stfd/stfd.h"

namespace stfd::test {

using Ints = std::vector<int32_t>;

inline constexpr uint64_t kMiB = 1 << 20;
inline constexpr int64_t kWordsPerMiB = kMiB / sizeof(int32_t);

template <typename T = int32_t>
std::vector<T> Iota(size_t count, std::type_identity_t<T> first = 0) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

inline TaskRef AddTo(Graph& graph, const Operand& x, const Argument& amount) {
  return graph.map("x += a;", {{"x", rw(x)}, {"a", amount}});
}

inline TaskRef AddEach(Graph& graph, const Operand& from, const Operand& to) {
  return graph.map("y += x;", {{"x", read(from)}, {"y", rw(to)}});
}

// `total` is from reduce().
inline TaskRef Reduce(Graph& graph, const Operand& x, const Use& total) {
  return graph.map("s = x;", {{"x", read(x)}, {"s", total}});
}

// In host memory that devices cannot address.
inline Array<int32_t> HostOnly(Client& client, const Ints& values) {
  Array<int32_t> array = client.host_array<int32_t>({std::ssize(values)}, Accessibility::kHost);
  array.write(values);
  return array;
}

// Of rank 0, on the first device.
template <Element T = int32_t>
Array<T> Single(Client& client, std::type_identity_t<T> value) {
  return client.array(std::array{value}, Extents{});
}

template <Element T>
T ValueOf(const Array<T>& single) {
  return single.to_vector().at(0);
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

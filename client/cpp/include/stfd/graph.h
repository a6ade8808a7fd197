#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stfd/library.h"
#include "stfd/module.h"
#include "stfd/place.h"
#include "stfd/slots.h"

namespace stfd {

namespace detail {
class GraphBuilder;
}  // namespace detail

// The indices from `begin` up to, but without, `end`.
struct Range {
  Range(Size first, Size past) : begin(std::move(first)), end(std::move(past)) {}
  Range(Size count) : Range(0, std::move(count)) {}
  template <std::integral T>
  Range(T count) : Range(0, count) {}

  Size begin;
  Size end;
};

// A grid or a block.
struct Dim3 {
  Dim3(Size width, Size height = 1, Size depth = 1)
      : x(std::move(width)), y(std::move(height)), z(std::move(depth)) {}
  template <std::integral T>
  Dim3(T width) : Dim3(Size(width)) {}

  Size x, y, z;
};

struct KernelConfig {
  Dim3 grid = 1;
  Dim3 block = 1;
  Size shared_bytes = 0;
  std::vector<uint32_t> cluster = {};  // Blocks along x, y and z; empty for no clusters.
  bool cooperative = false;
};

// A task that has been added. It must not outlive its graph.
class TaskRef {
 public:
  TaskRef(detail::GraphBuilder& graph, uint32_t index) : graph_(&graph), index_(index) {}

  // Names it in error messages, drawings and profiles.
  TaskRef label(std::string text) const;
  // Adds ordering that its arguments do not show.
  TaskRef uses(const TokenUse& use) const;
  // Its data is copied there and back as needed. This and `split` replace an earlier choice.
  TaskRef on(const Place& place) const;
  // Cuts a map or parallel_for along its first axis, into one piece for each entry.
  TaskRef split(const std::vector<Place>& places, Partition partition = Partition::kBlocked) const;
  // In a parallel_for, an index outside its array then fails the launch with kOutOfBounds.
  TaskRef check_bounds() const;

  // From 0 in program order. A loop counts as one before its body, and a call as the callee's
  // tasks.
  uint32_t index() const { return index_; }

 private:
  detail::GraphBuilder* graph_;
  uint32_t index_;
};

// Tasks in program order. A launch gives the result of running them one after another, and runs
// at the same time those that touch different memory. Building one talks to no daemon.
class Graph {
 public:
  explicit Graph(std::string name = "");
  Graph(Graph&&) noexcept;
  Graph& operator=(Graph&&) noexcept;
  ~Graph();

  // Named slots, which launches bind. A size that is not bound is taken from the first array that
  // has it in its shape.
  Size dim(std::string name);
  template <Element T>
  Data data(std::string name, const std::vector<Size>& shape) {
    return data(std::move(name), type_of<T>(), shape);
  }
  Data data(std::string name, DataType type, const std::vector<Size>& shape);
  template <Element T>
  Param param(std::string name) {
    return param(std::move(name), type_of<T>());
  }
  template <Element T>
  Param param(std::string name, T fallback) {
    return param(std::move(name), Scalar(fallback));
  }
  Param param(std::string name, DataType type);
  // Of the fallback's type, which may be a struct.
  Param param(std::string name, const Scalar& fallback);

  // An array that lives for one launch. A task must write it before one reads it.
  template <Element T>
  Data temp(const std::vector<Size>& shape) {
    return temp(type_of<T>(), shape);
  }
  Data temp(DataType type, const std::vector<Size>& shape);
  // With a name, a graph that calls this one can pass a token of its own for it.
  Token token(std::string name = "");

  // Runs `source` once per element, in which each array's name stands for one of its elements:
  //   g.map("y += a * x;", {{"x", read(x)}, {"y", rw(y)}, {"a", 3.14}});
  TaskRef map(std::string_view source, const std::vector<NamedArgument>& arguments);

  // Runs `source` once per point of the box, whose indices are i, j, k, and also i0 to i5:
  //   g.parallel_for({Range(1, n - 1)}, "y(i) = x(i - 1) + x(i + 1);", {{"x", read(x)}, {"y",
  //   rw(y)}});
  // The box is a list of ranges, so {4, 8} has two axes.
  TaskRef parallel_for(std::initializer_list<Range> box, std::string_view source,
                       const std::vector<NamedArgument>& arguments) {
    return parallel_for(std::span(box.begin(), box.size()), source, arguments);
  }
  TaskRef parallel_for(std::span<const Range> box, std::string_view source,
                       const std::vector<NamedArgument>& arguments);

  TaskRef kernel(const Kernel& kernel, const KernelConfig& config,
                 const std::vector<Argument>& arguments);

  TaskRef copy(const Operand& from, const Operand& to);
  // A number is converted to the array's type. `read` of an array of rank 0 must have that type.
  TaskRef fill(const Operand& to, const Argument& value);

  // Library tasks take inputs, then outputs, then options. docs/library.md gives their types and
  // shapes. An Argument is a number: a literal, a Param, a Size, or `read` of an array of rank 0.

  // All of `values` into a result of rank 0, or one axis into a result without that axis.
  TaskRef reduce(const Operand& values, const Operand& result, Reduction reduction,
                 std::optional<uint32_t> axis = std::nullopt);
  // Result i combines the values from offsets[i] up to offsets[i + 1].
  TaskRef segmented_reduce(const Operand& values, const Operand& offsets, const Operand& result,
                           Reduction reduction);
  // `index` is of int64_t. Of equal elements the first counts; with none but NaN it is -1.
  TaskRef arg_min(const Operand& values, const Operand& index, const ArgOptions& options = {});
  TaskRef arg_max(const Operand& values, const Operand& index, const ArgOptions& options = {});
  TaskRef scan(const Operand& values, const Operand& result, const ScanOptions& options = {});
  // Each run of equal neighbouring keys is scanned by itself.
  TaskRef scan_by_key(const Operand& keys, const Operand& values, const Operand& result,
                      const ScanByKeyOptions& options = {});
  // Both are stable.
  TaskRef sort(const Operand& keys, const Operand& sorted_keys, const SortOptions& options = {});
  TaskRef sort_pairs(const Operand& keys, const Operand& values, const Operand& sorted_keys,
                     const Operand& sorted_values, const SortOptions& options = {});
  // The result has the chosen values, then zeros. `count` is an int64_t of rank 0. `predicate` is
  // C++ that says whether to choose the value `x`.
  TaskRef select(const Operand& values, const Operand& flags, const Operand& result,
                 const Operand& count);
  TaskRef select_if(const Operand& values, const Operand& result, const Operand& count,
                    std::string_view predicate);
  // Bins of equal width, or between `edges`. A bin has its lower edge, and not its upper one.
  TaskRef histogram(const Operand& samples, const Operand& counts, const Argument& lower,
                    const Argument& upper);
  TaskRef histogram(const Operand& samples, const Operand& edges, const Operand& counts);
  // y = alpha * A x + beta * y, for A in CSR form.
  TaskRef spmv(const Operand& row_offsets, const Operand& columns, const Operand& values,
               const Operand& x, const Operand& y, const SpmvOptions& options = {});
  // result = activation(alpha * a b + beta * result + bias). With rank 3 the first axis is a batch.
  TaskRef matmul(const Operand& a, const Operand& b, const Operand& result,
                 const MatmulOptions& options = {});
  // c = alpha * a a^T + beta * c, in one triangle of c.
  TaskRef syrk(const Operand& a, const Operand& c, const SyrkOptions& options = {});
  // Overwrites b with the x for which a x = alpha * b, or x a = alpha * b.
  TaskRef trsm(const Operand& a, const Operand& b, const TrsmOptions& options = {});
  // Overwrites one triangle with the L of a = L L^T, or the U of a = U^T U. The launch fails with
  // kNotPositiveDefinite if there is none.
  TaskRef potrf(const Operand& a, Triangle triangle = Triangle::kLower);

  // `body` is called once, at once, and adds tasks to this graph. If it throws, the loop or section
  // ends after the tasks that it has added.
  TaskRef repeat(const Size& count, const std::function<void()>& body);
  // Tests `flag`, a bool or integer array of rank 0, before each round.
  TaskRef while_(const Operand& flag, const Size& max_rounds, const std::function<void()>& body);
  // Names the tasks together in drawings and profiles.
  void section(std::string name, const std::function<void()>& body);

  // Adds the tasks that `callee` has now, as a section with its name. `arguments` are for its named
  // slots; a size may be left to the shapes, and a param to its fallback. Throws kLimitExceeded if
  // this graph would then have over a million tasks.
  void call(const Graph& callee, const std::vector<CallArgument>& arguments = {});

  // TaskRef::check_bounds for every parallel_for: earlier, later and called ones.
  void check_bounds();
  // The most memory that a launch may take on each device for temporaries and copies. Past it, data
  // is streamed through. The daemon's quota applies if it is lower, or if this is 0.
  void set_device_quota(uint64_t bytes);

  // As TaskRef::index counts them.
  size_t tasks() const;

 private:
  friend class Client;
  std::unique_ptr<detail::GraphBuilder> builder_;
};

}  // namespace stfd

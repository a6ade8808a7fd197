#include "tests/conformance/library/algorithms.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace stfd::test {
namespace {

std::string NameOf(Reduction reduction) {
  constexpr const char* kNames[] = {"", "sum", "product", "min", "max", "and", "or", "xor"};
  return kNames[static_cast<int>(reduction)];
}

std::string NameOf(Axis axis) { return axis ? " along " + std::to_string(*axis) : ""; }

Real StartOf(Reduction reduction, DataType type) {
  if (reduction == Reduction::kMin) return Highest(type);
  if (reduction == Reduction::kMax) return Lowest(type);
  if (reduction == Reduction::kAnd) return Convert(-1, type);
  return reduction == Reduction::kProduct ? 1 : 0;
}

// Floating-point totals keep all their digits.
Real Combine(Reduction reduction, DataType type, Real total, Real value) {
  value = Convert(value, type);
  switch (reduction) {
    case Reduction::kSum:
      return IsFloat(type) ? total + value : FromBits(BitsOf(total) + BitsOf(value), type);
    case Reduction::kProduct:
      return IsFloat(type) ? total * value : FromBits(BitsOf(total) * BitsOf(value), type);
    case Reduction::kMin:
      return value < total ? value : total;
    case Reduction::kMax:
      return value > total ? value : total;
    case Reduction::kAnd:
      return FromBits(BitsOf(total) & BitsOf(value), type);
    case Reduction::kOr:
      return FromBits(BitsOf(total) | BitsOf(value), type);
    case Reduction::kXor:
      break;
  }
  return FromBits(BitsOf(total) ^ BitsOf(value), type);
}

Extents Without(const Extents& shape, Axis axis) {
  std::vector<int64_t> rest;
  for (size_t i = 0; axis && i < shape.size(); ++i) {
    if (i != *axis) rest.push_back(shape[i]);
  }
  return Extents(rest);
}

// The elements that go into one result.
Reals LineOf(const Tensor& tensor, Axis axis, int64_t result) {
  if (!axis) return tensor.values;
  int64_t inner = 1;
  for (size_t i = *axis + 1; i < tensor.shape.size(); ++i) inner *= tensor.shape[i];
  const int64_t length = tensor.shape[*axis];
  Reals line(length);
  for (int64_t i = 0; i < length; ++i)
    line[i] = tensor.values[(result / inner * length + i) * inner + result % inner];
  return line;
}

Real Total(std::span<const Real> values, Reduction reduction, DataType type) {
  Real total = StartOf(reduction, type);
  for (const Real value : values) total = Combine(reduction, type, total, value);
  return total;
}

void ScanRuns(const ScanKind& kind, const Tensor* keys, const Tensor& values, Tensor& result,
              const Reals& numbers) {
  std::optional<Real> start;
  if (!kind.op) start = StartOf(kind.reduction, result.type);
  const auto join = [&](std::optional<Real> total, Real value) {
    if (!kind.op) return Combine(kind.reduction, result.type, *total, value);
    value = Convert(value, result.type);
    return total ? Convert(kind.op->meaning(*total, value), result.type) : value;
  };
  if (kind.initial) start = numbers.at(0);
  std::optional<Real> total = start;
  for (size_t i = 0; i < values.values.size(); ++i) {
    if (keys != nullptr && i > 0) {
      const Real a = keys->values[i - 1];
      const Real b = keys->values[i];
      if (kind.equal ? kind.equal->meaning(a, b) == 0 : a != b) total = start;
    }
    const Real next = join(total, values.values[i]);
    result.values[i] = kind.inclusive ? next : total.value();
    total = next;
  }
}

Task ScanTask(const std::string& routine, const ScanKind& kind, DataType result) {
  Task task{.name = (kind.inclusive ? "inclusive " : "exclusive ") + routine + " with " +
                    (kind.op ? '"' + kind.op->source + '"' : NameOf(kind.reduction)),
            .tolerance = 0};
  if (kind.equal) task.name += " where \"" + kind.equal->source + '"';
  if (kind.initial) task.numbers = {Number(result, *kind.initial)};
  return task;
}

ScanOperator OperatorOf(const ScanKind& kind) {
  return kind.op ? ScanOperator(kind.op->source) : ScanOperator(kind.reduction);
}

// Where each element of the sorted keys comes from.
std::vector<size_t> SortedOrder(const Reals& keys, bool descending) {
  const auto less = [](Real a, Real b) {
    if (!std::isunordered(a, b)) return a < b;
    const auto tier = [](Real key) { return !std::isnan(key) ? 0 : std::signbit(key) ? -1 : 1; };
    return tier(a) < tier(b);
  };
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.data(), order.data() + order.size(),
                   [&, key = keys.data()](size_t a, size_t b) {
                     return descending ? less(key[b], key[a]) : less(key[a], key[b]);
                   });
  return order;
}

Task SortTask(const std::string& routine, bool descending) {
  return {.name = (descending ? "descending " : "") + routine,
          .reference = [=](Tensors& arrays, const Reals&) {
            const std::vector<size_t> order = SortedOrder(arrays[0].values, descending);
            const size_t inputs = arrays.size() / 2;
            for (size_t array = 0; array < inputs; ++array) {
              for (size_t i = 0; i < order.size(); ++i)
                arrays[inputs + array].values[i] = arrays[array].values[order[i]];
            }
          }};
}

// The result and the count are the last two arrays.
void Choose(Tensors& arrays, const std::function<bool(size_t)>& chosen) {
  Reals& result = arrays[arrays.size() - 2].values;
  std::ranges::fill(result, 0);
  size_t count = 0;
  for (size_t i = 0; i < result.size(); ++i) {
    if (chosen(i)) result[count++] = arrays[0].values[i];
  }
  arrays.back().values = {static_cast<Real>(count)};
}

int64_t BinOf(Real sample, Real lower, Real upper, int64_t bins, bool whole) {
  if (!whole) return static_cast<int64_t>((sample - lower) * bins / (upper - lower));
  using Wide = unsigned __int128;
  return static_cast<int64_t>(Wide{BitsOf(sample - lower)} * bins / BitsOf(upper - lower));
}

}  // namespace

Text LastValid() {
  return {"b % 3 == 0 ? a : b", [](Real a, Real b) { return std::fmod(b, 3) == 0 ? a : b; }};
}

Case ReduceCase(Tensor values, DataType result, Reduction reduction, Axis axis) {
  Task task{
      .name = "reduce with " + NameOf(reduction) + NameOf(axis), .modes = "rw", .tolerance = 0};
  task.add = [=](Graph& graph, const Operands& arrays, const Arguments&) {
    return graph.reduce(arrays[0], arrays[1], reduction, axis);
  };
  task.reference = [=](Tensors& arrays, const Reals&) {
    for (int64_t i = 0; i < std::ssize(arrays[1].values); ++i)
      arrays[1].values[i] = Total(LineOf(arrays[0], axis, i), reduction, result);
  };
  Tensor totals = Blank(result, Without(values.shape, axis));
  return {task, {std::move(values), std::move(totals)}};
}

Case SegmentedReduceCase(Tensor values, Tensor offsets, DataType result, Reduction reduction) {
  Task task{.name = "segmented_reduce with " + NameOf(reduction), .modes = "rrw", .tolerance = 0};
  task.add = [=](Graph& graph, const Operands& arrays, const Arguments&) {
    return graph.segmented_reduce(arrays[0], arrays[1], arrays[2], reduction);
  };
  task.reference = [=](Tensors& arrays, const Reals&) {
    const auto at = [&](size_t i) { return arrays[0].values.data() + BitsOf(arrays[1].values[i]); };
    for (size_t i = 0; i < arrays[2].values.size(); ++i)
      arrays[2].values[i] = Total({at(i), at(i + 1)}, reduction, result);
  };
  Tensor totals = Blank(result, {offsets.shape[0] - 1});
  return {task, {std::move(values), std::move(offsets), std::move(totals)}};
}

Case ArgReduceCase(Tensor values, Reduction reduction, bool with_value, Axis axis) {
  const bool smallest = reduction == Reduction::kMin;
  Task task{.name = "arg_" + NameOf(reduction) + NameOf(axis), .modes = with_value ? "rww" : "rw"};
  task.add = [=](Graph& graph, const Operands& arrays, const Arguments&) {
    ArgOptions options{.axis = axis};
    if (with_value) options.value = arrays[2];
    return smallest ? graph.arg_min(arrays[0], arrays[1], options)
                    : graph.arg_max(arrays[0], arrays[1], options);
  };
  task.reference = [=](Tensors& arrays, const Reals&) {
    for (int64_t result = 0; result < std::ssize(arrays[1].values); ++result) {
      int64_t index = 0;
      int64_t found = -1;
      Real best = StartOf(reduction, arrays[0].type);
      for (const Real value : LineOf(arrays[0], axis, result)) {
        if (!std::isnan(value) && (found < 0 || (smallest ? value < best : value > best))) {
          found = index;
          best = value;
        }
        ++index;
      }
      arrays[1].values[result] = found;
      if (with_value) arrays[2].values[result] = best;
    }
  };
  const Extents shape = Without(values.shape, axis);
  Case test{task, {std::move(values), Blank(kInt64, shape)}};
  if (with_value) test.arrays.push_back(Blank(test.arrays[0].type, shape));
  return test;
}

Case ScanCase(Tensor values, DataType result, const ScanKind& kind) {
  Task task = ScanTask("scan", kind, result);
  task.modes = "rw";
  task.add = [=](Graph& graph, const Operands& arrays, const Arguments& numbers) {
    return graph.scan(arrays[0], arrays[1], {OperatorOf(kind), kind.inclusive, At(numbers, 0)});
  };
  task.reference = [=](Tensors& arrays, const Reals& numbers) {
    ScanRuns(kind, nullptr, arrays[0], arrays[1], numbers);
  };
  Tensor totals = Blank(result, values.shape);
  return {task, {std::move(values), std::move(totals)}};
}

Case ScanByKeyCase(Tensor keys, Tensor values, DataType result, const ScanKind& kind) {
  Task task = ScanTask("scan_by_key", kind, result);
  task.modes = "rrw";
  task.add = [=](Graph& graph, const Operands& arrays, const Arguments& numbers) {
    return graph.scan_by_key(
        arrays[0], arrays[1], arrays[2],
        {OperatorOf(kind), kind.inclusive, At(numbers, 0), kind.equal ? kind.equal->source : ""});
  };
  task.reference = [=](Tensors& arrays, const Reals& numbers) {
    ScanRuns(kind, arrays.data(), arrays[1], arrays[2], numbers);
  };
  Tensor totals = Blank(result, values.shape);
  return {task, {std::move(keys), std::move(values), std::move(totals)}};
}

Case SortCase(Tensor keys, bool descending) {
  Task task = SortTask("sort", descending);
  task.modes = "rw";
  task.add = [=](Graph& graph, const Operands& arrays, const Arguments&) {
    return graph.sort(arrays[0], arrays[1], {.descending = descending});
  };
  Tensor sorted = Blank(keys.type, keys.shape);
  return {task, {std::move(keys), std::move(sorted)}};
}

Case SortPairsCase(Tensor keys, Tensor values, bool descending) {
  Task task = SortTask("sort_pairs", descending);
  task.modes = "rrww";
  task.add = [=](Graph& graph, const Operands& arrays, const Arguments&) {
    return graph.sort_pairs(arrays[0], arrays[1], arrays[2], arrays[3], {.descending = descending});
  };
  Tensor sorted_keys = Blank(keys.type, keys.shape);
  Tensor sorted_values = Blank(values.type, values.shape);
  return {task,
          {std::move(keys), std::move(values), std::move(sorted_keys), std::move(sorted_values)}};
}

Case SelectCase(Tensor values, Tensor flags) {
  Task task{.name = "select", .modes = "rrww"};
  task.add = [](Graph& graph, const Operands& arrays, const Arguments&) {
    return graph.select(arrays[0], arrays[1], arrays[2], arrays[3]);
  };
  task.reference = [](Tensors& arrays, const Reals&) {
    Choose(arrays, [&](size_t i) { return arrays[1].values[i] != 0; });
  };
  Tensor result = Blank(values.type, values.shape);
  return {task, {std::move(values), std::move(flags), std::move(result), Blank(kInt64, {})}};
}

Case SelectIfCase(Tensor values, const Text& predicate) {
  Task task{.name = "select_if \"" + predicate.source + '"', .modes = "rww"};
  task.add = [=](Graph& graph, const Operands& arrays, const Arguments&) {
    return graph.select_if(arrays[0], arrays[1], arrays[2], predicate.source);
  };
  task.reference = [=](Tensors& arrays, const Reals&) {
    Choose(arrays, [&](size_t i) { return predicate.meaning(arrays[0].values[i], 0) != 0; });
  };
  Tensor result = Blank(values.type, values.shape);
  return {task, {std::move(values), std::move(result), Blank(kInt64, {})}};
}

Case HistogramCase(Tensor samples, DataType counts, int64_t bins, Real lower, Real upper) {
  const DataType bound = IsFloat(samples.type) ? kFloat64 : kInt64;
  Task task{
      .name = "histogram", .modes = "rw", .numbers = {Number(bound, lower), Number(bound, upper)}};
  task.add = [](Graph& graph, const Operands& arrays, const Arguments& numbers) {
    return graph.histogram(arrays[0], arrays[1], numbers[0], numbers[1]);
  };
  task.reference = [=](Tensors& arrays, const Reals& range) {
    Reals& tally = arrays[1].values;
    std::ranges::fill(tally, 0);
    for (const Real sample : arrays[0].values) {
      if (sample >= range[0] && sample < range[1] && !tally.empty())
        ++tally.at(BinOf(sample, range[0], range[1], std::ssize(tally), bound == kInt64));
    }
  };
  return {task, {std::move(samples), Blank(counts, {bins})}};
}

Case HistogramCase(Tensor samples, DataType counts, Tensor edges) {
  Task task{.name = "histogram with edges", .modes = "rrw"};
  task.add = [](Graph& graph, const Operands& arrays, const Arguments&) {
    return graph.histogram(arrays[0], arrays[1], arrays[2]);
  };
  task.reference = [](Tensors& arrays, const Reals&) {
    const Real* const first = arrays[1].values.data();
    const Real* const last = &arrays[1].values.back();
    std::ranges::fill(arrays[2].values, 0);
    for (const Real sample : arrays[0].values) {
      if (sample >= *first && sample < *last)
        ++arrays[2].values.at(std::upper_bound(first, last, sample) - first - 1);
    }
  };
  Tensor tally = Blank(counts, {edges.shape[0] - 1});
  return {task, {std::move(samples), std::move(edges), std::move(tally)}};
}

Case SpmvCase(Tensor row_offsets, Tensor columns, Tensor values, Tensor x, Tensor y, Real alpha,
              std::optional<Real> beta) {
  Task task{.name = "spmv",
            .modes = beta ? "rrrru" : "rrrrw",
            .numbers = Factors(alpha, beta),
            .tolerance = 0};
  task.add = [](Graph& graph, const Operands& arrays, const Arguments& numbers) {
    return graph.spmv(arrays[0], arrays[1], arrays[2], arrays[3], arrays[4],
                      {numbers[0], At(numbers, 1)});
  };
  task.reference = [](Tensors& arrays, const Reals& factors) {
    for (size_t row = 0; row < arrays[4].values.size(); ++row) {
      Real sum = 0;
      for (size_t i = BitsOf(arrays[0].values[row]); i < arrays[0].values[row + 1]; ++i)
        sum += arrays[2].values.at(i) * arrays[3].values.at(BitsOf(arrays[1].values.at(i)));
      arrays[4].values[row] = Scaled(factors, sum, arrays[4].values[row]);
    }
  };
  return {
      task,
      {std::move(row_offsets), std::move(columns), std::move(values), std::move(x), std::move(y)}};
}

}  // namespace stfd::test

// Graph's parallel algorithms.
#include "client/cpp/library_task.h"
#include "client/cpp/wire.h"
#include "stfd/graph.h"

namespace stfd {
namespace {

using detail::LibraryTask;

TaskRef AddArgReduce(LibraryTask task, v1::Reduction reduction, const Operand& values,
                     const Operand& index, const ArgOptions& options) {
  v1::ArgReduce& routine = *task.library().mutable_arg_reduce();
  routine.set_reduction(reduction);
  if (options.axis) routine.set_axis(*options.axis);
  task.AddArray(values);
  task.AddArray(index);
  routine.set_with_value(task.AddOptional(options.value));
  return task.Finish();
}

void AddScanArguments(LibraryTask& task, v1::Scan& routine, const Operand& values,
                      const Operand& result, const ScanOptions& options) {
  if (const auto* source = std::get_if<std::string>(&options.op.value)) {
    routine.set_source(detail::Utf8(*source, "the operator"));
  } else {
    routine.set_reduction(static_cast<v1::Reduction>(std::get<Reduction>(options.op.value)));
  }
  routine.set_exclusive(!options.inclusive);
  task.AddArray(values);
  const DataType type = task.AddArray(result);
  routine.set_with_initial(task.AddOptional("initial", options.initial, type));
}

}  // namespace

TaskRef Graph::reduce(const Operand& values, const Operand& result, Reduction reduction,
                      std::optional<uint32_t> axis) {
  LibraryTask task(*builder_);
  v1::Reduce& routine = *task.library().mutable_reduce();
  routine.set_reduction(static_cast<v1::Reduction>(reduction));
  if (axis) routine.set_axis(*axis);
  task.AddArray(values);
  task.AddArray(result);
  return task.Finish();
}

TaskRef Graph::segmented_reduce(const Operand& values, const Operand& offsets,
                                const Operand& result, Reduction reduction) {
  LibraryTask task(*builder_);
  task.library().mutable_segmented_reduce()->set_reduction(static_cast<v1::Reduction>(reduction));
  for (const Operand* array : {&values, &offsets, &result}) task.AddArray(*array);
  return task.Finish();
}

TaskRef Graph::arg_min(const Operand& values, const Operand& index, const ArgOptions& options) {
  return AddArgReduce(LibraryTask(*builder_), v1::REDUCTION_MIN, values, index, options);
}

TaskRef Graph::arg_max(const Operand& values, const Operand& index, const ArgOptions& options) {
  return AddArgReduce(LibraryTask(*builder_), v1::REDUCTION_MAX, values, index, options);
}

TaskRef Graph::scan(const Operand& values, const Operand& result, const ScanOptions& options) {
  LibraryTask task(*builder_);
  AddScanArguments(task, *task.library().mutable_scan(), values, result, options);
  return task.Finish();
}

TaskRef Graph::scan_by_key(const Operand& keys, const Operand& values, const Operand& result,
                           const ScanByKeyOptions& options) {
  LibraryTask task(*builder_);
  v1::ScanByKey& routine = *task.library().mutable_scan_by_key();
  routine.set_equal_source(detail::Utf8(options.equal, "the equality"));
  task.AddArray(keys);
  AddScanArguments(task, *routine.mutable_scan(), values, result,
                   {options.op, options.inclusive, options.initial});
  return task.Finish();
}

TaskRef Graph::sort(const Operand& keys, const Operand& sorted_keys, const SortOptions& options) {
  LibraryTask task(*builder_);
  task.library().mutable_sort()->set_descending(options.descending);
  task.AddArray(keys);
  task.AddArray(sorted_keys);
  return task.Finish();
}

TaskRef Graph::sort_pairs(const Operand& keys, const Operand& values, const Operand& sorted_keys,
                          const Operand& sorted_values, const SortOptions& options) {
  LibraryTask task(*builder_);
  task.library().mutable_sort()->set_descending(options.descending);
  task.library().mutable_sort()->set_with_values(true);
  for (const Operand* array : {&keys, &values, &sorted_keys, &sorted_values}) task.AddArray(*array);
  return task.Finish();
}

TaskRef Graph::select(const Operand& values, const Operand& flags, const Operand& result,
                      const Operand& count) {
  LibraryTask task(*builder_);
  task.library().mutable_select();
  for (const Operand* array : {&values, &flags, &result, &count}) task.AddArray(*array);
  return task.Finish();
}

TaskRef Graph::select_if(const Operand& values, const Operand& result, const Operand& count,
                         std::string_view predicate) {
  // The daemon would take it for a select by flags.
  if (predicate.empty()) detail::ThrowInvalid("select_if needs a predicate");
  LibraryTask task(*builder_);
  task.library().mutable_select()->set_source(detail::Utf8(predicate, "the predicate"));
  for (const Operand* array : {&values, &result, &count}) task.AddArray(*array);
  return task.Finish();
}

TaskRef Graph::histogram(const Operand& samples, const Operand& counts, const Argument& lower,
                         const Argument& upper) {
  LibraryTask task(*builder_);
  task.library().mutable_histogram();
  const bool floating = task.AddArray(samples) >= DataType::kFloat16;
  const DataType bounds = floating ? DataType::kFloat64 : DataType::kInt64;
  task.AddArray(counts);
  task.AddNumber("lower", lower, bounds);
  task.AddNumber("upper", upper, bounds);
  return task.Finish();
}

TaskRef Graph::histogram(const Operand& samples, const Operand& edges, const Operand& counts) {
  LibraryTask task(*builder_);
  task.library().mutable_histogram()->set_with_edges(true);
  for (const Operand* array : {&samples, &edges, &counts}) task.AddArray(*array);
  return task.Finish();
}

}  // namespace stfd

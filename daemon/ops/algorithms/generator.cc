#include "daemon/ops/algorithms/generator.h"

#include <array>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "daemon/ops/algorithms/client_function.h"
#include "daemon/ops/algorithms/kernel_text.h"
#include "daemon/ops/prelude.h"

namespace stfd::algorithms {
namespace {

using absl::StrAppend;
using absl::StrCat;

// The unsigned integer of the same size; one byte for no type.
DataType BitsOf(DataType type) {
  switch (BytesOf(type)) {
    case 8:
      return DataType::kUint64;
    case 4:
      return DataType::kUint32;
    case 2:
      return DataType::kUint16;
    default:
      return DataType::kUint8;
  }
}

bool IsInteger(DataType type) { return !InfoOf(type).floating && type != DataType::kBool; }

// What the client's text sees of an element.
std::string ComputedType(DataType type) {
  return StrCat("stfd::value<", InfoOf(type).spelling, ">");
}

class SourceWriter {
 public:
  SourceWriter(const Variant& variant, bool for_host) : variant_(variant), for_host_(for_host) {}

  std::string Reduce() {
    ValuesAndResult();
    BuiltInOperator();
    Constant("int kResultArgument", 1);
    return Finish({"common/value_reducer.cuh"}, "reduce.cuh");
  }

  std::string SegmentedReduce() {
    ValuesAndResult();
    BuiltInOperator();
    Type("Offset", variant_.offsets);
    Constant("int kResultArgument", 2);
    return Finish({"common/segment_values.cuh"}, "segments.cuh");
  }

  std::string ArgReduce() {
    Type("Value", variant_.values);
    BuiltInOperator();
    Constant("bool kWithValue", variant_.with_value);
    return Finish({"common/index_reducer.cuh"}, "reduce.cuh");
  }

  std::string Scan(const std::optional<ScanTuning>& tuning) {
    ValuesAndResult();
    if (variant_.source.empty()) {
      BuiltInOperator();
    } else {
      const std::string total = ComputedType(variant_.result);
      Client("Operator", {"operator", total, StrCat(total, " a, ", total, " b"), variant_.source});
    }
    Constant("bool kByKey", variant_.keys != DataType::kNone);
    if (variant_.equal_source.empty()) {
      Type("Key", InfoOf(variant_.keys).floating ? variant_.keys : BitsOf(variant_.keys));
      Alias("Equality", "Equal");
    } else {
      const std::string key = ComputedType(variant_.keys);
      Type("Key", variant_.keys);
      Client("Equality", {"equal", "bool", StrCat(key, " a, ", key, " b"), variant_.equal_source});
    }
    if (tuning) {
      Constant("int kThreads", tuning->threads);
      Constant("int kItems", tuning->items);
      Constant("LoadAlgorithm kLoadAlgorithm", static_cast<int>(tuning->load));
    }
    return Finish({}, "scan.cuh");
  }

  std::string Sort() {
    Type("Key", BitsOf(variant_.keys));
    Type("Value", BitsOf(variant_.values));
    Constant("bool kFloatingKeys", InfoOf(variant_.keys).floating);
    Constant("bool kWithValues", variant_.values != DataType::kNone);
    return Finish({}, "sort.cuh");
  }

  std::string Select() {
    const bool with_flags = variant_.source.empty();
    Constant("bool kWithFlags", with_flags);
    Type("Value", with_flags ? BitsOf(variant_.values) : variant_.values);
    Type("Tested", with_flags ? BitsOf(variant_.flags) : variant_.values);
    if (with_flags) {
      Alias("Predicate", "NotZero");
    } else {
      Client("Predicate",
             {"predicate", "bool", StrCat(ComputedType(variant_.values), " x"), variant_.source});
    }
    return Finish({}, "select.cuh");
  }

  std::string Histogram() {
    shared_files_.emplace_back("common/bins.cuh");
    Type("Value", variant_.values);
    Type("Count", BitsOf(variant_.result));
    Alias("Bins", variant_.with_edges                ? "BinsBetweenEdges<Value>"
                  : InfoOf(variant_.values).floating ? "EvenRealBins<Value>"
                                                     : "EvenIntegerBins<Value>");
    return Finish({}, "histogram.cuh");
  }

  std::string Spmv() {
    Type("Value", variant_.values);
    Type("Offset", variant_.offsets);
    Type("Column", variant_.columns);
    Constant("bool kAccumulate", variant_.with_beta);
    return Finish({"common/sparse_products.cuh"}, "segments.cuh");
  }

 private:
  void Alias(std::string_view name, std::string_view meaning) {
    StrAppend(&definitions_, "using ", name, " = ", meaning, ";\n");
  }
  void Type(std::string_view name, DataType type) { Alias(name, InfoOf(type).spelling); }
  void Constant(std::string_view type_and_name, int value) {
    StrAppend(&definitions_, "constexpr ", type_and_name, "{", value, "};\n");
  }
  void Client(std::string_view name, ClientFunction function) {
    Alias(name, StrCat("Client<", function.Name(), ">"));
    client_functions_.push_back(std::move(function));
  }
  void BuiltInOperator() {
    constexpr std::array kNames = {"", "Sum", "Product", "Min", "Max", "And", "Or", "Xor"};
    Alias("Operator", kNames[static_cast<size_t>(variant_.routine.reduction)]);
  }

  // To the operators that wrap, a sign matters only where a value is widened.
  void ValuesAndResult() {
    const DataType values = variant_.values, result = variant_.result;
    const Reduction reduction = variant_.routine.reduction;
    const bool wraps = IsInteger(values) && IsInteger(result) && variant_.source.empty() &&
                       reduction != Reduction::kMin && reduction != Reduction::kMax;
    Type("Value", wraps && BytesOf(values) >= BytesOf(result) ? BitsOf(values) : values);
    Type("Result", wraps ? BitsOf(result) : result);
  }

  // `entries` is the file of that name for the back end.
  std::string Finish(std::initializer_list<std::string_view> helpers, std::string_view entries) {
    KernelText text;
    text.Append(Prelude());
    for (const std::string_view file : shared_files_) text.Include(file);
    for (const ClientFunction& function : client_functions_) text.Append(function.Declaration());
    text.Append(StrCat("namespace stfd::algorithms {\n", definitions_, "}\n"));
    for (const std::string_view file : helpers) text.Include(file);
    text.Include(StrCat(for_host_ ? "host/" : "gpu/", entries));
    for (const ClientFunction& function : client_functions_) text.Append(function.Definition());
    return text.Take();
  }

  const Variant& variant_;
  const bool for_host_;
  // What the definitions may name.
  std::vector<std::string_view> shared_files_ = {"common/pass.cuh", "common/operators.cuh"};
  std::string definitions_;
  std::vector<ClientFunction> client_functions_;
};

}  // namespace

std::string SourceOf(const Variant& variant, uint32_t compute_capability) {
  const bool for_host = compute_capability == 0;
  SourceWriter writer(variant, for_host);
  switch (variant.routine.kind) {
    case Routine::kReduce:
      return writer.Reduce();
    case Routine::kSegmentedReduce:
      return writer.SegmentedReduce();
    case Routine::kArgReduce:
      return writer.ArgReduce();
    case Routine::kScan:
    case Routine::kScanByKey:
      return for_host ? writer.Scan(std::nullopt)
                      : writer.Scan(TuningOf(variant, compute_capability));
    case Routine::kSort:
      return writer.Sort();
    case Routine::kSelect:
      return writer.Select();
    case Routine::kHistogram:
      return writer.Histogram();
    default:
      return writer.Spmv();
  }
}

std::string SourceOf(const Variant& scan, const ScanTuning& tuning) {
  return SourceWriter(scan, /*for_host=*/false).Scan(tuning);
}

}  // namespace stfd::algorithms

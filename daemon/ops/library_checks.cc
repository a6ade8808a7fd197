#include "daemon/ops/library_checks.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "absl/strings/str_join.h"
#include "daemon/base/errors.h"
#include "daemon/base/text.h"

namespace stfd {
namespace {

// Keeps the first error. Checks of an optional parameter pass if it is absent.
class TypeChecker {
 public:
  TypeChecker(const Program& program, const Operation& operation)
      : program_(program), operation_(operation), options_(operation.routine) {}

  absl::Status Check() && {
    for (size_t i = 0; i < operation_.parameters.size(); ++i) {
      if (program_.ParameterSlot(operation_, i).type == kNone)
        return Invalid(DescribeParameter(operation_, i), " is a struct, not a number");
    }
    for (const char* factor : {"alpha", "beta"}) {
      Expect(factor, "a number other than a 16-bit float",
             [](DataType type) { return type != kFloat16 && type != kBfloat16; });
    }
    if (operation_.kind == OpKind::kAlgorithm) {
      CheckAlgorithm();
    } else if (options_.kind == Routine::kMatmul) {
      CheckMatmul();
    } else {
      Type("a", {kFloat32, kFloat64});
      SameType({"b", "c"}, "a");
      Rank({"a", "b", "c"}, 2);
    }
    return status_;
  }

 private:
  using enum DataType;
  using Names = std::initializer_list<std::string_view>;

  void CheckAlgorithm() {
    switch (options_.kind) {
      case Routine::kReduce:
        Rank({"result"}, RankWithoutAxis());
        return status_.Update(CheckReducible(options_.reduction, SlotOf("result").type));
      case Routine::kSegmentedReduce:
        Rank({"values", "offsets", "result"}, 1);
        Type("offsets", {kInt32, kInt64});
        return status_.Update(CheckReducible(options_.reduction, SlotOf("result").type));
      case Routine::kArgReduce:
        if (options_.reduction != Reduction::kMin && options_.reduction != Reduction::kMax)
          Refuse("only a minimum or a maximum has an index");
        Rank({"index", "value"}, RankWithoutAxis());
        Type("index", {kInt64});
        return SameType({"value"}, "values");
      case Routine::kScan:
      case Routine::kScanByKey:
        Rank({"keys", "values", "result"}, 1);
        SameType({"initial"}, "result");
        if (options_.reduction == Reduction::kNone) return;
        return status_.Update(CheckReducible(options_.reduction, SlotOf("result").type));
      case Routine::kSort:
        Rank({"keys", "values", "sorted_keys", "sorted_values"}, 1);
        SameType({"sorted_keys"}, "keys");
        return SameType({"sorted_values"}, "values");
      case Routine::kSelect:
        Rank({"values", "flags", "result"}, 1);
        Rank({"count"}, 0);
        Expect("flags", "bool or an integer", [](DataType type) { return !InfoOf(type).floating; });
        Type("count", {kInt64});
        return SameType({"result"}, "values");
      case Routine::kHistogram:
        Rank({"edges", "counts"}, 1);
        Type("counts", {kInt32, kInt64, kUint32, kUint64});
        Type("lower", {InfoOf(SlotOf("samples").type).floating ? kFloat64 : kInt64});
        SameType({"upper"}, "lower");
        return SameType({"edges"}, "samples");
      default:
        Rank({"row_offsets", "columns", "values", "x", "y"}, 1);
        Type("row_offsets", {kInt32, kInt64});
        Type("columns", {kInt32, kInt64});
        Type("values", {kFloat16, kBfloat16, kFloat32, kFloat64});
        return SameType({"x", "y"}, "values");
    }
  }

  void CheckMatmul() {
    Type("a", {kFloat16, kBfloat16, kFloat32, kFloat64});
    SameType({"b"}, "a");
    if (SlotOf("a").bytes == 2) {
      Type("result", {SlotOf("a").type, kFloat32});
    } else {
      SameType({"result"}, "a");
    }
    SameType({"bias"}, "result");
    const auto [lowest, highest] = std::minmax({+SlotOf("a").rank, +SlotOf("b").rank});
    if (lowest == 0 || highest > 3 || highest - lowest == 2) {
      return Refuse("it multiplies rank ", SlotOf("a").rank, " by rank ", SlotOf("b").rank,
                    "; factors have rank 1 or 2, or in a batch 2 or 3");
    }
    Rank({"result"}, highest == 3 ? 3 : lowest + highest - 2);
    Rank({"bias"}, 1);
    if (highest == 1 && operation_.Has("bias")) Refuse("a product of two vectors has no bias");
  }

  int RankWithoutAxis() {
    const int rank = SlotOf("values").rank;
    if (!options_.axis) return 0;
    if (*options_.axis >= rank) Refuse("values of rank ", rank, " have no axis ", *options_.axis);
    return rank - 1;
  }

  const Slot& SlotOf(std::string_view name) const {
    return program_.ParameterSlot(operation_, operation_.IndexOf(name));
  }

  void Refuse(const auto&... pieces) {
    if (status_.ok()) status_ = Invalid(pieces...);
  }

  void Rank(Names names, int rank) {
    for (const std::string_view name : names) {
      if (operation_.Has(name) && SlotOf(name).rank != rank)
        Refuse("argument ", Quoted(name), " has rank ", SlotOf(name).rank, ", not ", rank);
    }
  }

  void Expect(std::string_view name, std::string_view wanted, const auto& accepts) {
    if (operation_.Has(name) && !accepts(SlotOf(name).type))
      Refuse("argument ", Quoted(name), " is ", InfoOf(SlotOf(name).type).name, ", not ", wanted);
  }

  void Type(std::string_view name, std::initializer_list<DataType> types) {
    const auto spell = [](std::string* out, DataType type) { out->append(InfoOf(type).name); };
    Expect(name, absl::StrJoin(types, " or ", spell),
           [&](DataType type) { return std::ranges::count(types, type) > 0; });
  }

  void SameType(Names names, std::string_view model) {
    for (const std::string_view name : names) {
      if (operation_.Has(name) && SlotOf(name).type != SlotOf(model).type) {
        Refuse("argument ", Quoted(name), " is ", InfoOf(SlotOf(name).type).name, ", but argument ",
               Quoted(model), " is ", InfoOf(SlotOf(model).type).name);
      }
    }
  }

  const Program& program_;
  const Operation& operation_;
  const RoutineOptions& options_;
  absl::Status status_;
};

}  // namespace

absl::Status CheckReducible(Reduction reduction, DataType type) {
  if (reduction >= Reduction::kAnd ? InfoOf(type).floating
                                   : reduction < Reduction::kMin && type == DataType::kBool) {
    return Invalid("there is no ", Quoted(NameOf(reduction)), " reduction of ", InfoOf(type).name);
  }
  return absl::OkStatus();
}

absl::Status CheckLibraryTypes(const Program& program, const Operation& operation) {
  return InContext(NameOf(operation.routine.kind), TypeChecker(program, operation).Check());
}

}  // namespace stfd

#include "daemon/channel/library_decoder.h"

#include <string>

#include "daemon/base/errors.h"
#include "daemon/ir/limits.h"

namespace stfd {
namespace {

static_assert(static_cast<int>(Routine::kPotrf) == v1::Library::kPotrf);
static_assert(static_cast<int>(Activation::kGelu) == v1::Activation_MAX);

class LibraryDecoder {
 public:
  explicit LibraryDecoder(Operation& operation)
      : operation_(operation), options_(operation.routine) {}

  absl::Status Decode(const v1::Library& given) {
    options_.kind = static_cast<Routine>(given.routine_case());
    operation_.kind =
        options_.kind >= Routine::kMatmul ? OpKind::kLinearAlgebra : OpKind::kAlgorithm;
    switch (given.routine_case()) {
      case v1::Library::kReduce:
        Read("values").Write("result");
        return SetReductionAndAxis(given.reduce());
      case v1::Library::kSegmentedReduce:
        Read("values").Read("offsets").Write("result");
        return SetReduction(given.segmented_reduce().reduction());
      case v1::Library::kArgReduce:
        Read("values").Write("index").Write("value", given.arg_reduce().with_value());
        return SetReductionAndAxis(given.arg_reduce());
      case v1::Library::kScan:
        return Decode(given.scan());
      case v1::Library::kScanByKey:
        Read("keys");
        RETURN_IF_ERROR(SetText(given.scan_by_key().equal_source(), operation_.equal_source));
        return Decode(given.scan_by_key().scan());
      case v1::Library::kSort:
        options_.descending = given.sort().descending();
        Read("keys").Read("values", given.sort().with_values());
        Write("sorted_keys").Write("sorted_values", given.sort().with_values());
        break;
      case v1::Library::kSelect:
        Read("values").Read("flags", given.select().source().empty());
        Write("result").Write("count");
        return SetText(given.select().source(), operation_.source);
      case v1::Library::kHistogram: {
        const bool edges = given.histogram().with_edges();
        Read("samples").Read("edges", edges).Write("counts");
        Number("lower", !edges).Number("upper", !edges);
        break;
      }
      case v1::Library::kSpmv:
        Read("row_offsets").Read("columns").Read("values").Read("x");
        ScaledResult("y", given.spmv().accumulate());
        break;
      case v1::Library::kMatmul:
        return Decode(given.matmul());
      case v1::Library::kSyrk:
        options_.upper = given.syrk().upper();
        Read("a").ScaledResult("c", /*accumulate=*/true);
        break;
      case v1::Library::kTrsm:
        options_.upper = given.trsm().upper();
        options_.right = given.trsm().right();
        options_.unit_diagonal = given.trsm().unit_diagonal();
        Read("a").Add("b", Access::kReadWrite).Number("alpha");
        break;
      case v1::Library::kPotrf:
        options_.upper = given.potrf().upper();
        Add("a", Access::kReadWrite);
        break;
      case v1::Library::ROUTINE_NOT_SET:
        return Invalid("its library routine is of no known kind");
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Decode(const v1::Scan& scan) {
    options_.exclusive = scan.exclusive();
    Read("values").Write("result").Number("initial", scan.with_initial());
    if (!scan.has_source()) return SetReduction(scan.reduction());
    if (scan.source().empty()) return Invalid("the source of its operator is empty");
    if (scan.exclusive() && !scan.with_initial())
      return Invalid("an exclusive scan with an operator of your own needs an initial value");
    return SetText(scan.source(), operation_.source);
  }

  absl::Status Decode(const v1::Matmul& matmul) {
    if (!v1::Activation_IsValid(matmul.activation()))
      return Invalid("there is no activation ", matmul.activation());
    options_.activation = static_cast<Activation>(matmul.activation());
    Read("a").Read("b").Read("bias", matmul.with_bias());
    ScaledResult("result", matmul.accumulate());
    return absl::OkStatus();
  }

  absl::Status SetReduction(v1::Reduction reduction) {
    if (reduction == v1::REDUCTION_UNSPECIFIED || !v1::Reduction_IsValid(reduction))
      return Invalid("it names no known reduction");
    options_.reduction = static_cast<Reduction>(reduction);
    return absl::OkStatus();
  }

  absl::Status SetReductionAndAxis(const auto& given) {
    if (given.axis() >= limits::kRank) return Invalid("no array has an axis ", given.axis());
    if (given.has_axis()) options_.axis = given.axis();
    return SetReduction(given.reduction());
  }

  static absl::Status SetText(const std::string& given, std::string& text) {
    RETURN_IF_ERROR(CheckLimit("bytes of source", given.size(), limits::kSourceBytes));
    text = given;
    return absl::OkStatus();
  }

  LibraryDecoder& Add(const char* name, Access access, bool present = true) {
    if (present) operation_.parameters.push_back({name, access});
    return *this;
  }
  LibraryDecoder& Read(const char* name, bool present = true) {
    return Add(name, Access::kRead, present);
  }
  LibraryDecoder& Write(const char* name, bool present = true) {
    return Add(name, Access::kWrite, present);
  }
  LibraryDecoder& Number(const char* name, bool present = true) {
    return Add(name, Access::kNone, present);
  }
  void ScaledResult(const char* name, bool accumulate) {
    Add(name, accumulate ? Access::kReadWrite : Access::kWrite);
    Number("alpha").Number("beta", accumulate);
  }

  Operation& operation_;
  RoutineOptions& options_;
};

}  // namespace

absl::Status DecodeLibrary(const v1::Library& given, Operation& operation) {
  return LibraryDecoder(operation).Decode(given);
}

}  // namespace stfd

#include "daemon/stf/library_shapes.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/ir/limits.h"

namespace stfd {
namespace {

// Keeps the first error. Checks of an optional parameter pass if it is absent.
class ShapeChecker {
 public:
  ShapeChecker(const Operation& operation, std::span<const Geometry> arrays)
      : operation_(operation), options_(operation.routine), arrays_(arrays) {}

  absl::Status Check() && {
    switch (options_.kind) {
      case Routine::kReduce:
      case Routine::kArgReduce:
        for (const char* name : {"result", "index", "value"}) Expect(name, Reduced(), "values");
        break;
      case Routine::kSegmentedReduce:
        Expect("offsets", {Of("result")[0] + 1}, "result");
        break;
      case Routine::kScan:
      case Routine::kScanByKey:
      case Routine::kSelect:
        for (const char* name : {"keys", "flags", "result"}) Expect(name, Of("values"), "values");
        break;
      case Routine::kSort:
        for (const char* name : {"values", "sorted_keys", "sorted_values"})
          Expect(name, Of("keys"), "keys");
        break;
      case Routine::kHistogram:
        RETURN_IF_ERROR(CheckLimit("bins", Of("counts")[0], limits::kHistogramBins));
        Expect("edges", {Of("counts")[0] + 1}, "counts");
        break;
      case Routine::kSpmv:
        Expect("row_offsets", {Of("y")[0] + 1}, "y");
        Expect("columns", Of("values"), "values");
        break;
      case Routine::kMatmul:
        CheckMatmul();
        break;
      case Routine::kSyrk:
        Expect("c", {Of("a")[0], Of("a")[0]}, "a");
        break;
      case Routine::kTrsm: {
        const int64_t order = Of("b")[options_.right ? 1 : 0];
        Expect("a", {order, order}, "b");
        break;
      }
      case Routine::kPotrf:
      case Routine::kNone:
        if (Of("a")[0] != Of("a")[1])
          return Invalid("argument \"a\" has shape ", Array("a").ShapeText(),
                         ", and is not square");
    }
    return status_;
  }

 private:
  const Geometry& Array(std::string_view name) const { return arrays_[operation_.IndexOf(name)]; }
  const Extents& Of(std::string_view name) const { return Array(name).shape; }

  Extents Reduced() const {
    Extents shape{};
    if (!options_.axis) return shape;
    const Extents& whole = Of("values");
    std::copy(whole.begin() + *options_.axis + 1, whole.end(),
              std::copy_n(whole.begin(), *options_.axis, shape.begin()));
    return shape;
  }

  void CheckMatmul() {
    const Geometry& a = Array("a");
    const Geometry& b = Array("b");
    Extents b_shape = b.shape;
    b_shape[b.rank == 3 ? 1 : 0] = a.shape[a.rank - 1];
    // One entry serves a batch of any length.
    if (a.rank == 3 && b.rank == 3 && a.shape[0] != 1 && b.shape[0] != 1) b_shape[0] = a.shape[0];
    Expect("b", b_shape, "a");

    Extents result{};
    size_t rank = 0;
    if (a.rank == 3 || b.rank == 3) {
      result[rank++] = a.rank == 3 && (b.rank < 3 || a.shape[0] != 1) ? a.shape[0] : b.shape[0];
    }
    if (a.rank > 1) result[rank++] = a.shape[a.rank - 2];
    if (b.rank > 1) result[rank++] = b.shape[b.rank - 1];
    Expect("result", result, a.rank > 1 ? "a" : "b");
    if (rank > 0) Expect("bias", {result[rank - 1]}, "result");
  }

  void Expect(std::string_view name, const Extents& shape, std::string_view because) {
    if (!status_.ok() || !operation_.Has(name) || Of(name) == shape) return;
    Geometry wanted = Array(name);
    wanted.shape = shape;
    status_ = Invalid("argument ", Quoted(name), " has shape ", Array(name).ShapeText(),
                      ", but must have ", wanted.ShapeText(), " to go with ", Quoted(because),
                      " of shape ", Array(because).ShapeText());
  }

  const Operation& operation_;
  const RoutineOptions& options_;
  std::span<const Geometry> arrays_;
  absl::Status status_;
};

// A stride of 0 makes a huge array of a small buffer, and an empty one may have any other extents.
absl::Status CheckExtents(const Operation& operation, const Geometry& array) {
  const uint64_t longest = std::ranges::max(array.shape);
  if (operation.kind == OpKind::kLinearAlgebra)
    RETURN_IF_ERROR(CheckLimit("elements along an axis", longest, limits::kMatrixExtent));
  uint64_t elements = 1;
  for (const int64_t extent : array.shape) {
    if (extent > 0 && __builtin_mul_overflow(elements, extent, &elements)) elements = ~uint64_t{0};
  }
  return CheckLimit("elements in an array of a library task", elements,
                    limits::kTemporaryBytes / 8);
}

}  // namespace

Geometries GeometriesOf(const Program& program, const Frame& frame, const Task& task) {
  Geometries arrays;
  for (const uint32_t index : program.ArgumentsOf(task)) {
    const Slot& slot = program.slots[index];
    arrays.push_back(slot.kind == SlotKind::kData ? frame.views[slot.at].geometry
                                                  : Geometry{slot.type});
  }
  return arrays;
}

absl::StatusOr<bool> CheckLibraryShapes(const Operation& operation,
                                        std::span<const Geometry> arrays) {
  bool has_work = false;
  absl::Status status;
  for (size_t i = 0; i < arrays.size(); ++i) {
    status.Update(CheckExtents(operation, arrays[i]));
    has_work |= Writes(operation.parameters[i].access) && !arrays[i].Empty();
  }
  if (status.ok()) status = ShapeChecker(operation, arrays).Check();
  if (!status.ok()) return InContext(NameOf(operation.routine.kind), status);
  return has_work;
}

}  // namespace stfd

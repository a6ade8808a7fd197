#include "tests/conformance/library/mirror.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace stfd::test {
namespace {

constexpr int64_t kGuardBytes = 256;

// Far from all results. It is no NaN, which many routines would skip.
Real GuardValue(DataType type) { return Convert(IsFloat(type) ? 28672 : 0x5b5b5b5b5b, type); }

// In elements from the buffer's start, in row-major order.
std::vector<int64_t> PositionsOf(const AnyView& view) {
  std::vector<int64_t> positions(view.size());
  if (positions.empty()) return positions;
  int64_t* const at = positions.data();
  at[0] = view.offset_bytes() / size_of(view.type());
  int64_t known = 1;
  for (size_t axis = view.rank(); axis-- > 0;) {
    const int64_t stride = view.strides()[axis];
    const int64_t total = known * view.shape()[axis];
    for (int64_t i = known; i < total; ++i) at[i] = at[i - known] + stride;
    known = total;
  }
  return positions;
}

struct Arrangement {
  Extents strides;
  int64_t first = 0;  // The position of element 0, after the guard.
  int64_t elements = 1;
};

Arrangement Arrange(const Extents& shape, Layout layout) {
  using enum Layout;
  const bool tile = layout == kTile || layout == kTransposedTile;
  std::vector<size_t> axes(shape.size());  // The fastest first.
  std::iota(axes.rbegin(), axes.rend(), 0);
  if ((layout == kTransposed || layout == kTransposedTile) && axes.size() >= 2)
    std::swap(axes[0], axes[1]);
  Arrangement result{shape, tile ? 3 : layout == kMisaligned, layout == kStrided ? 2 : 1};
  for (const size_t axis : axes) {
    const int64_t extent = std::max<int64_t>(shape[axis], 1);
    result.strides[axis] = layout == kReversed ? -result.elements : result.elements;
    if (layout == kReversed) result.first += (extent - 1) * result.elements;
    result.elements *= extent + (tile ? 3 : 0);
  }
  return result;
}

bool Matches(Real actual, Real expected, const std::optional<Real>& tolerance) {
  if (!tolerance && std::signbit(actual) != std::signbit(expected)) return false;
  if (actual == expected) return true;
  if (!std::isfinite(expected)) return std::isnan(expected) && std::isnan(actual);
  return std::abs(actual - expected) <=
         tolerance.value_or(0) * std::max<Real>(1, std::abs(expected));
}

}  // namespace

std::string Describe(const Case& test) {
  constexpr const char* kNames[kLayouts] = {
      "", " misaligned", " strided", " reversed", " transposed", " tile", " transposed tile"};
  std::ostringstream text;
  text << test.task.name;
  for (size_t i = 0; i < test.arrays.size(); ++i) {
    text << (i == 0 ? ": " : ", ") << Describe(test.arrays[i].type, test.arrays[i].shape)
         << kNames[static_cast<int>(test.layouts[i % test.layouts.size()])];
  }
  for (const Tensor& number : test.task.numbers) text << ", " << number.values.at(0);
  return text.str();
}

AnyView Mirror::Upload(const Tensor& tensor, Layout layout, const Home& home) {
  const auto item = static_cast<int64_t>(size_of(tensor.type));
  const Arrangement place = Arrange(tensor.shape, layout);
  const int64_t guard = kGuardBytes / item;
  const int64_t count = guard + place.elements + guard;
  Buffer buffer =
      std::visit([&](const auto& where) { return client_.allocate(count * item, where); }, home);
  const AnyView view(buffer.id(), (guard + place.first) * item, tensor.type, tensor.shape,
                     place.strides);
  const size_t number = memories_.size();
  memories_[view.buffer_id()] = {std::move(buffer), view, number,
                                 Reals(count, GuardValue(tensor.type))};
  Overwrite(view, tensor.values);
  return view;
}

void Mirror::Overwrite(const AnyView& view, const Reals& values) {
  Write(view, values);
  const Memory& memory = memories_.at(view.buffer_id());
  memory.buffer.write(Encode(memory.expected, view.type()));
}

Views Mirror::Upload(const Case& test, const Home& home) {
  Views views;
  views.reserve(test.arrays.size());
  for (const Tensor& array : test.arrays)
    views.push_back(Upload(array, test.layouts[views.size() % test.layouts.size()], home));
  return views;
}

Tensor Mirror::Read(const AnyView& view) const {
  const Real* const from = memories_.at(view.buffer_id()).expected.data();
  const std::vector<int64_t> positions = PositionsOf(view);
  Tensor tensor{view.type(), view.shape(), Reals(positions.size())};
  Real* to = tensor.values.data();
  for (const int64_t *at = positions.data(), *end = at + positions.size(); at != end; ++at)
    *to++ = from[*at];
  return tensor;
}

void Mirror::Write(const AnyView& view, const Reals& values) {
  Real* const to = memories_.at(view.buffer_id()).expected.data();
  const std::vector<int64_t> positions = PositionsOf(view);
  if (values.size() != positions.size()) throw std::logic_error("the reference has another size");
  const Real* from = values.data();
  const DataType type = view.type();
  for (const int64_t *at = positions.data(), *end = at + positions.size(); at != end; ++at)
    to[*at] = Convert(*from++, type);
}

void Mirror::Copy(const AnyView& from, const AnyView& to) {
  Write(to, Read(from).values);
  std::optional<Real>& tolerance = memories_.at(to.buffer_id()).tolerance;
  tolerance = std::max(tolerance, memories_.at(from.buffer_id()).tolerance);
}

void Mirror::Apply(const Task& task, const Views& views) {
  Tensors arrays;
  arrays.reserve(views.size());
  for (const AnyView& view : views) arrays.push_back(Read(view));
  Reals numbers;
  numbers.reserve(task.numbers.size());
  for (const Tensor& number : task.numbers) numbers.push_back(number.values.at(0));
  task.reference(arrays, numbers);
  for (size_t i = 0; i < views.size(); ++i) {
    if (task.modes.at(i) == 'r') continue;
    Write(views[i], arrays[i].values);
    std::optional<Real>& tolerance = memories_.at(views[i].buffer_id()).tolerance;
    tolerance = std::max(tolerance, task.tolerance);
  }
}

void Mirror::Verify(const std::string& when) const {
  std::string differences;
  for (const auto& [id, memory] : memories_) differences += Difference(memory);
  if (!differences.empty()) throw std::runtime_error(when + differences);
}

std::string Mirror::Difference(const Memory& memory) {
  std::vector<std::byte> bytes(memory.buffer.size());
  memory.buffer.read(bytes);
  if (bytes == Encode(memory.expected, memory.view.type())) return "";
  const Reals actual = Decode(bytes, memory.view.type());
  std::vector<int64_t> wrong;
  for (int64_t i = 0; i < std::ssize(actual); ++i) {
    if (!Matches(actual[i], memory.expected[i], memory.tolerance)) wrong.push_back(i);
  }
  if (wrong.empty()) return "";

  const std::vector<int64_t> positions = PositionsOf(memory.view);
  const auto name = [&](int64_t position) {
    const auto found = std::ranges::find(positions, position);
    return found == positions.end() ? "the guard at " + std::to_string(position)
                                    : "element " + std::to_string(found - positions.begin());
  };
  std::ostringstream text;
  text.precision(20);
  text << "\n  array " << memory.number << ", " << Describe(memory.view.type(), memory.view.shape())
       << ": " << name(wrong.front()) << " is " << actual[wrong.front()] << ", not "
       << memory.expected[wrong.front()] << "; " << wrong.size() << " are wrong, up to "
       << name(wrong.back());
  return text.str();
}

}  // namespace stfd::test

#include "daemon/device/testing/algebra_case.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>

#include "absl/strings/str_cat.h"

namespace stfd::testing {
namespace {

template <typename T>
T LoadValue(const char* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

double Decode(const char* from, DataType type) {
  if (type == DataType::kFloat64) return LoadValue<double>(from);
  if (type == DataType::kFloat32) return LoadValue<float>(from);
  if (type == DataType::kFloat16) return LoadValue<_Float16>(from);
  return std::bit_cast<float>(uint32_t{LoadValue<uint16_t>(from)} << 16);
}

// In its low bytes. Values of 16 bits need no rounding here.
uint64_t Encode(double value, DataType type) {
  if (type == DataType::kFloat64) return std::bit_cast<uint64_t>(value);
  if (type == DataType::kFloat16) return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  return std::bit_cast<uint32_t>(static_cast<float>(value)) >> (32 - 8 * InfoOf(type).bytes);
}

double ToleranceOf(DataType type) {
  if (type == DataType::kFloat64) return 1e-13;
  if (type == DataType::kFloat32) return 1e-5;
  return type == DataType::kFloat16 ? 2e-3 : 1e-2;
}

double Activated(double x, Activation activation) {
  if (activation == Activation::kNone) return x;
  if (activation == Activation::kRelu) return std::max(x, 0.0);
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

}  // namespace

LibraryCall Vary(LibraryCall call, std::mt19937& random) {
  const auto coin = [&] { return random() % 2 == 0; };
  const bool aligned = coin();  // Or libraries would seldom use their fastest kernels.
  const auto alignment = [&](DataType type) -> uint8_t {
    return aligned || coin() ? 16 : InfoOf(type).bytes;
  };
  const auto layout = [&](DataType type, int32_t rows, int32_t columns, bool shared) {
    MatrixLayout result{.column_major = coin(), .alignment = alignment(type)};
    const int32_t dense = std::max(result.column_major ? rows : columns, 1);
    result.leading = aligned ? (dense + 7) / 8 * 8 : dense + random() % 3;
    if (call.batch > 1 && !shared) {
      result.batch_stride = result.leading * (result.column_major ? columns : rows);
    }
    return result;
  };
  call.c = layout(call.result_type, call.m, call.n, false);
  if (call.routine == Routine::kMatmul) {
    call.a = layout(call.type, call.m, call.k, random() % 3 == 0);
    call.b = layout(call.type, call.k, call.n, random() % 3 == 0);
    call.activation = static_cast<Activation>(random() % 3);
    call.bias_alignment = coin() ? alignment(call.result_type) : 0;
    call.accumulates = coin();
    return call;
  }
  call.upper = coin();
  if (call.routine == Routine::kSyrk) {
    call.a = layout(call.type, call.n, call.k, false);
    call.accumulates = true;
  } else if (call.routine == Routine::kTrsm) {
    const int32_t order = call.right ? call.n : call.m;
    call.a = layout(call.type, order, order, false);
    call.unit_diagonal = coin();
  }
  return call;
}

std::string Describe(const LibraryCall& call) {
  std::string text = absl::StrCat(
      NameOf(call.routine), " on ", DescribePlace(call.place), ", ", InfoOf(call.type).name, " to ",
      InfoOf(call.result_type).name, ", batch ", call.batch, ", m ", call.m, ", n ", call.n, ", k ",
      call.k, ", activation ", static_cast<int>(call.activation), ", bias alignment ",
      int{call.bias_alignment}, call.accumulates ? ", accumulates" : "",
      call.upper ? ", upper" : "", call.right ? ", right" : "", call.unit_diagonal ? ", unit" : "");
  for (const MatrixLayout& layout : {call.a, call.b, call.c}) {
    absl::StrAppend(&text, "; ", layout.column_major ? "columns " : "rows ", layout.leading,
                    " apart, entries ", layout.batch_stride, ", alignment ", int{layout.alignment});
  }
  return text;
}

AlgebraCase::AlgebraCase(const LibraryCall& call, uint64_t address, double alpha, double beta,
                         std::mt19937& random)
    : call_(call), address_(address), random_(random) {
  if (!call.accumulates) beta = 0;
  node_ = {
      .call = call, .alpha = std::bit_cast<uint64_t>(alpha), .beta = std::bit_cast<uint64_t>(beta)};
  if (call.routine == Routine::kMatmul) MakeMatmul(alpha, beta);
  if (call.routine == Routine::kSyrk) MakeSyrk(alpha, beta);
  if (call.routine == Routine::kTrsm) MakeTrsm(alpha);
  if (call.routine == Routine::kPotrf) MakePotrf();
}

std::string AlgebraCase::Judge(std::vector<uint64_t> words) const {
  const DataType type = call_.result_type;
  auto* bytes = reinterpret_cast<char*>(words.data());
  for (const auto& [offset, value] : expected_) {
    const double found = Decode(bytes + offset, type);
    if (!(std::abs(found - value) <= ToleranceOf(type) * (1 + std::abs(value)))) {
      return absl::StrCat("element ", (address_ + offset - node_.c) / InfoOf(type).bytes, " is ",
                          found, ", not ", value, ": off by ", found - value);
    }
    std::memcpy(bytes + offset, reinterpret_cast<const char*>(words_.data()) + offset,
                InfoOf(type).bytes);
  }
  return words == words_ ? "" : "something beside the result has changed";
}

uint64_t AlgebraCase::Array::OffsetOf(int64_t entry, int64_t row, int64_t column) const {
  const int64_t inside =
      layout.column_major ? column * layout.leading + row : row * layout.leading + column;
  return offset + (entry * layout.batch_stride + inside) * InfoOf(type).bytes;
}

double& AlgebraCase::Array::operator()(int64_t entry, int64_t row, int64_t column) {
  return values[((layout.batch_stride == 0 ? 0 : entry) * rows + row) * columns + column];
}

// Its values are quarters from -1 to 1, and not yet in memory.
AlgebraCase::Array AlgebraCase::Reserve(const MatrixLayout& layout, DataType type, int64_t rows,
                                        int64_t columns) {
  Array array{layout, type, rows, columns, words_.size() * 8 + layout.alignment};
  array.values.resize((layout.batch_stride == 0 ? 1 : call_.batch) * rows * columns);
  for (double& value : array.values) value = static_cast<int>(random_() % 9) / 4.0 - 1;
  const uint64_t end = array.OffsetOf(call_.batch - 1, rows, columns);
  words_.resize(end / 16 * 2 + 2, ~uint64_t{0});
  return array;
}

// Its diagonal dominates, so that solving loses no digits.
AlgebraCase::Array AlgebraCase::Triangle(const MatrixLayout& layout, int64_t order) {
  Array array = Reserve(layout, call_.type, order, order);
  const double scale = std::bit_ceil<uint64_t>(order);
  for (int64_t i = 0; i < order; ++i) {
    for (int64_t j = 0; j < order; ++j) {
      double& value = array(0, i, j);
      value = i == j ? (call_.unit_diagonal ? 1 : 3 + value) : InTriangle(i, j) ? value / scale : 0;
    }
  }
  return array;
}

void AlgebraCase::Put(const Array& array, int64_t entry, int64_t row, int64_t column,
                      double value) {
  const uint64_t bits = Encode(value, array.type);
  std::memcpy(reinterpret_cast<char*>(words_.data()) + array.OffsetOf(entry, row, column), &bits,
              InfoOf(array.type).bytes);
}

void AlgebraCase::PutAll(Array& array) {
  const int64_t count = array.rows * array.columns;
  for (int64_t i = 0; i < std::ssize(array.values); ++i) {
    Put(array, i / count, i % count / array.columns, i % array.columns, array.values[i]);
  }
}

bool AlgebraCase::InTriangle(int64_t row, int64_t column) const {
  return call_.upper ? column >= row : column <= row;
}

void AlgebraCase::MakeMatmul(double alpha, double beta) {
  Array a = Reserve(call_.a, call_.type, call_.m, call_.k);
  Array b = Reserve(call_.b, call_.type, call_.k, call_.n);
  Array c = Reserve(call_.c, call_.result_type, call_.m, call_.n);
  Array bias = Reserve({.alignment = call_.bias_alignment}, call_.result_type, 1, call_.n);
  const bool has_bias = call_.bias_alignment != 0;
  for (Array* array : {&a, &b, &bias}) PutAll(*array);
  if (beta != 0) PutAll(c);
  node_.a = call_.k == 0 ? 0 : address_ + a.offset;
  node_.b = call_.k == 0 ? 0 : address_ + b.offset;
  node_.c = address_ + c.offset;
  node_.bias = has_bias ? address_ + bias.offset : 0;
  for (int64_t e = 0; e < call_.batch; ++e) {
    for (int64_t i = 0; i < call_.m; ++i) {
      for (int64_t j = 0; j < call_.n; ++j) {
        double x = beta * c(e, i, j) + (has_bias ? bias(0, 0, j) : 0);
        for (int64_t k = 0; k < call_.k; ++k) x += alpha * a(e, i, k) * b(e, k, j);
        expected_.push_back({c.OffsetOf(e, i, j), Activated(x, call_.activation)});
      }
    }
  }
}

void AlgebraCase::MakeSyrk(double alpha, double beta) {
  Array a = Reserve(call_.a, call_.type, call_.n, call_.k);
  Array c = Reserve(call_.c, call_.type, call_.n, call_.n);
  PutAll(a);
  if (beta != 0) PutAll(c);
  node_.a = call_.k == 0 ? 0 : address_ + a.offset;
  node_.c = address_ + c.offset;
  for (int64_t i = 0; i < call_.n; ++i) {
    for (int64_t j = 0; j < call_.n; ++j) {
      if (!InTriangle(i, j)) continue;
      double x = beta * c(0, i, j);
      for (int64_t k = 0; k < call_.k; ++k) x += alpha * a(0, i, k) * a(0, j, k);
      expected_.push_back({c.OffsetOf(0, i, j), x});
    }
  }
}

// The problem is made from its solution.
void AlgebraCase::MakeTrsm(double alpha) {
  const int64_t order = call_.right ? call_.n : call_.m;
  Array a = Triangle(call_.a, order);
  Array x = Reserve(call_.c, call_.type, call_.m, call_.n);
  node_.a = address_ + a.offset;
  node_.c = address_ + x.offset;
  for (int64_t i = 0; i < order; ++i) {
    for (int64_t j = 0; j < order; ++j) {
      if (i == j ? !call_.unit_diagonal : InTriangle(i, j)) Put(a, 0, i, j, a(0, i, j));
    }
  }
  const double* left = (call_.right ? x : a).values.data();
  const double* right = (call_.right ? a : x).values.data();
  for (int64_t i = 0; i < call_.m; ++i) {
    for (int64_t j = 0; j < call_.n; ++j) {
      double sum = 0;
      for (int64_t k = 0; k < order; ++k) sum += left[i * order + k] * right[k * call_.n + j];
      Put(x, 0, i, j, sum);
      expected_.push_back({x.OffsetOf(0, i, j), alpha * x(0, i, j)});
    }
  }
}

// Likewise.
void AlgebraCase::MakePotrf() {
  Array factor = Triangle(call_.c, call_.n);
  node_.c = address_ + factor.offset;
  for (int64_t i = 0; i < call_.n; ++i) {
    for (int64_t j = 0; j < call_.n; ++j) {
      if (!InTriangle(i, j)) continue;
      double sum = 0;
      for (int64_t k = 0; k <= std::min(i, j); ++k) {
        sum += call_.upper ? factor(0, k, i) * factor(0, k, j) : factor(0, i, k) * factor(0, j, k);
      }
      Put(factor, 0, i, j, sum);
      expected_.push_back({factor.OffsetOf(0, i, j), factor(0, i, j)});
    }
  }
}

}  // namespace stfd::testing

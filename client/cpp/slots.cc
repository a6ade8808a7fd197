#include "stfd/slots.h"

#include "client/cpp/graph_builder.h"

namespace stfd {
namespace {

using Expression = Size::Expression;

Size Make(Expression expression) {
  return Size(std::make_shared<const Expression>(std::move(expression)));
}

Size Combine(v1::Operator op, const Size& left, const Size& right) {
  return Make({.op = op, .left = left, .right = right});
}

}  // namespace

Size Size::as(DataType type) const {
  return Make({.op = v1::OPERATOR_ADD, .left = *this, .type = type});
}

Size operator+(const Size& left, const Size& right) {
  return Combine(v1::OPERATOR_ADD, left, right);
}
Size operator-(const Size& left, const Size& right) {
  return Combine(v1::OPERATOR_SUBTRACT, left, right);
}
Size operator*(const Size& left, const Size& right) {
  return Combine(v1::OPERATOR_MULTIPLY, left, right);
}
Size floor_div(const Size& left, const Size& right) {
  return Combine(v1::OPERATOR_FLOOR_DIVIDE, left, right);
}
Size ceil_div(const Size& left, const Size& right) {
  return Combine(v1::OPERATOR_CEIL_DIVIDE, left, right);
}
Size min(const Size& left, const Size& right) { return Combine(v1::OPERATOR_MIN, left, right); }
Size max(const Size& left, const Size& right) { return Combine(v1::OPERATOR_MAX, left, right); }

Size Data::extent(uint32_t axis) const {
  return Make({.kind = Expression::Kind::kExtent, .slot = slot, .axis = axis});
}
Size Data::stride(uint32_t axis) const {
  return Make({.kind = Expression::Kind::kStride, .slot = slot, .axis = axis});
}

}  // namespace stfd

// Graph's linear algebra.
#include "client/cpp/library_task.h"
#include "stfd/graph.h"

namespace stfd {

TaskRef Graph::spmv(const Operand& row_offsets, const Operand& columns, const Operand& values,
                    const Operand& x, const Operand& y, const SpmvOptions& options) {
  detail::LibraryTask task(*builder_);
  v1::Spmv& routine = *task.library().mutable_spmv();
  for (const Operand* array : {&row_offsets, &columns, &values, &x, &y}) task.AddArray(*array);
  task.AddNumber("alpha", options.alpha, DataType::kFloat64);
  routine.set_accumulate(task.AddOptional("beta", options.beta, DataType::kFloat64));
  return task.Finish();
}

TaskRef Graph::matmul(const Operand& a, const Operand& b, const Operand& result,
                      const MatmulOptions& options) {
  detail::LibraryTask task(*builder_);
  v1::Matmul& routine = *task.library().mutable_matmul();
  routine.set_activation(static_cast<v1::Activation>(options.activation));
  task.AddArray(a);
  task.AddArray(b);
  routine.set_with_bias(task.AddOptional(options.bias));
  task.AddArray(result);
  task.AddNumber("alpha", options.alpha, DataType::kFloat64);
  routine.set_accumulate(task.AddOptional("beta", options.beta, DataType::kFloat64));
  return task.Finish();
}

TaskRef Graph::syrk(const Operand& a, const Operand& c, const SyrkOptions& options) {
  detail::LibraryTask task(*builder_);
  task.library().mutable_syrk()->set_upper(options.triangle == Triangle::kUpper);
  task.AddArray(a);
  task.AddArray(c);
  task.AddNumber("alpha", options.alpha, DataType::kFloat64);
  task.AddNumber("beta", options.beta, DataType::kFloat64);
  return task.Finish();
}

TaskRef Graph::trsm(const Operand& a, const Operand& b, const TrsmOptions& options) {
  detail::LibraryTask task(*builder_);
  v1::Trsm& routine = *task.library().mutable_trsm();
  routine.set_upper(options.triangle == Triangle::kUpper);
  routine.set_right(options.side == Side::kRight);
  routine.set_unit_diagonal(options.unit_diagonal);
  task.AddArray(a);
  task.AddArray(b);
  task.AddNumber("alpha", options.alpha, DataType::kFloat64);
  return task.Finish();
}

TaskRef Graph::potrf(const Operand& a, Triangle triangle) {
  detail::LibraryTask task(*builder_);
  task.library().mutable_potrf()->set_upper(triangle == Triangle::kUpper);
  task.AddArray(a);
  return task.Finish();
}

}  // namespace stfd

#include "bench/clients/stfd_factorization.h"

#include <algorithm>
#include <string>

#include "bench/work/test_matrix.h"

namespace stfd::bench {

StfdFactorization::StfdFactorization(Client& client, const View<double>& storage, int64_t tile,
                                     Layout layout)
    : Factorization(storage.shape()[0]),
      client_(client),
      storage_(storage),
      a_(layout == Layout::kByRows ? storage : storage.transposed()),
      n_(storage.shape()[0]),
      tile_(tile) {}

Graph StfdFactorization::BuildTiles() const {
  const auto at = [this](int64_t row, int64_t column) {
    return a_.slice_axis(0, row, std::min(row + tile_, n_))
        .slice_axis(1, column, std::min(column + tile_, n_));
  };
  Graph g("cholesky");
  for (const auto& [routine, i, j, k] : TileTasks({n_, tile_})) {
    if (routine == TileTask::Routine::kPotrf) {
      g.potrf(at(k, k));
    } else if (routine == TileTask::Routine::kTrsm) {
      g.trsm(at(k, k).transposed(), at(i, k), {.triangle = Triangle::kUpper, .side = Side::kRight});
    } else if (routine == TileTask::Routine::kSyrk) {
      g.syrk(at(i, k), at(i, i), {.alpha = -1.0});
    } else {
      g.matmul(at(i, k), at(j, k).transposed(), at(i, j), {.alpha = -1.0, .beta = 1.0});
    }
  }
  return g;
}

void StfdFactorization::Restore() {
  Graph g("restore");
  g.parallel_for({n_, n_}, TestMatrixSource(), {{"a", write(storage_)}});
  client_.submit(g).wait();
}

void StfdFactorization::Factor() {
  if (!graph_) graph_ = client_.prepare(BuildTiles());
  report_ = graph_->launch().wait();
}

std::vector<double> StfdFactorization::Multiply(const char* term, const std::vector<double>& x) {
  const Array<double> in = client_.array(x);
  const Array<double> out = client_.zeros<double>({n_});
  Graph g("multiply");
  g.parallel_for({n_},
                 "double sum = 0; for (int64_t at = 0; at < x.size(); ++at) sum += " +
                     std::string(term) + "; y(i) = sum;",
                 {{"a", read(a_)}, {"x", read(in)}, {"y", write(out)}});
  client_.submit(g).wait();
  return out.to_vector();
}

std::vector<double> StfdFactorization::MatrixTimes(const std::vector<double>& x) {
  return Multiply("a(i, at) * x(at)", x);
}

std::vector<double> StfdFactorization::FactorsTimes(const std::vector<double>& x) {
  return Multiply("at <= i ? a(i, at) * x(at) : 0", Multiply("at >= i ? a(at, i) * x(at) : 0", x));
}

}  // namespace stfd::bench

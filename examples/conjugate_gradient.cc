// Solves A x = b by conjugate gradient, for a sparse matrix in CSR form. The whole solve is one
// launch: the device tests for convergence and loops by itself.
//
// With --dot it prints the graph for Graphviz instead, and with --dot-timed the tasks' times too.
#include <cmath>
#include <cstdint>
#include <iostream>
#include <string_view>
#include <vector>

#include "stfd/stfd.h"

namespace {

using stfd::read;
using stfd::rw;
using stfd::write;

// The unknowns are the points of a square grid, each coupled to its neighbours.
constexpr int kSide = 24;
constexpr int kUnknowns = kSide * kSide;
constexpr int kMaxRounds = 500;

double diagonal(int point) { return 4.1 + 0.05 * (point % 7); }

std::vector<int> neighbours(int point) {
  std::vector<int> found;
  if (point >= kSide) found.push_back(point - kSide);
  if (point % kSide > 0) found.push_back(point - 1);
  if (point % kSide < kSide - 1) found.push_back(point + 1);
  if (point < kUnknowns - kSide) found.push_back(point + kSide);
  return found;
}

struct Csr {
  std::vector<int32_t> starts = {0};
  std::vector<int32_t> columns;
  std::vector<double> values;
};

Csr make_matrix() {
  Csr matrix;
  for (int row = 0; row < kUnknowns; ++row) {
    matrix.columns.push_back(row);
    matrix.values.push_back(diagonal(row));
    for (const int column : neighbours(row)) {
      matrix.columns.push_back(column);
      matrix.values.push_back(-1);
    }
    matrix.starts.push_back(static_cast<int32_t>(matrix.columns.size()));
  }
  return matrix;
}

// For any symmetric positive definite matrix. It stops when |b - A x| is at most "tolerance".
stfd::Graph make_solver() {
  stfd::Graph g("conjugate gradient");
  const stfd::Size n = g.dim("n");
  const stfd::Size entries = g.dim("entries");
  const stfd::Data b = g.data<double>("b", {n});
  const stfd::Data x = g.data<double>("x", {n});
  const stfd::Data starts = g.data<int32_t>("starts", {n + 1});
  const stfd::Data columns = g.data<int32_t>("columns", {entries});
  const stfd::Data values = g.data<double>("values", {entries});
  const stfd::Param tolerance = g.param<double>("tolerance", 1e-10);

  const stfd::Data r = g.temp<double>({n});  // The residual.
  const stfd::Data p = g.temp<double>({n});  // The direction of the next step.
  const stfd::Data q = g.temp<double>({n});  // A p
  const stfd::Data pq = g.temp<double>({});
  const stfd::Data rr = g.temp<double>({});
  const stfd::Data old_rr = g.temp<double>({});
  const stfd::Data more = g.temp<bool>({});

  const auto sum = [](stfd::Data into) { return stfd::reduce(into, stfd::Reduction::kSum); };
  const auto add_test = [&] {
    g.map("more = rr > tolerance * tolerance;",
          {{"rr", read(rr)}, {"tolerance", tolerance}, {"more", write(more)}})
        .label("test");
  };

  g.section("start", [&] {
    g.fill(x, 0).label("x = 0");
    g.map("r = b; p = b; rr += b * b;",
          {{"b", read(b)}, {"r", write(r)}, {"p", write(p)}, {"rr", sum(rr)}})
        .label("r = p = b");
    add_test();
  });
  const auto add_round = [&] {
    g.section("step", [&] {
      g.parallel_for({n}, R"(
            double row = 0;
            for (int e = starts(i); e < starts(i + 1); ++e) row += values(e) * p(columns(e));
            q(i) = row;
            pq += p(i) * row;)",
                     {{"starts", read(starts)},
                      {"columns", read(columns)},
                      {"values", read(values)},
                      {"p", read(p)},
                      {"q", write(q)},
                      {"pq", sum(pq)}})
          .label("q = A p");
      g.map("old_rr = rr;", {{"rr", read(rr)}, {"old_rr", write(old_rr)}}).label("keep rr");
      g.map("x += old_rr / pq * p;",
            {{"old_rr", read(old_rr)}, {"pq", read(pq)}, {"p", read(p)}, {"x", rw(x)}})
          .label("move x");
      g.map("r -= old_rr / pq * q; rr += r * r;", {{"old_rr", read(old_rr)},
                                                   {"pq", read(pq)},
                                                   {"q", read(q)},
                                                   {"r", rw(r)},
                                                   {"rr", sum(rr)}})
          .label("update r");
    });
    g.section("turn", [&] {
      g.map("p = r + rr / old_rr * p;",
            {{"rr", read(rr)}, {"old_rr", read(old_rr)}, {"r", read(r)}, {"p", rw(p)}})
          .label("update p");
      add_test();
    });
  };
  g.while_(more, kMaxRounds, add_round).label("until converged");
  return g;
}

// Another method, Gauss-Seidel, which needs no CSR.
std::vector<double> solve_on_cpu(const std::vector<double>& b) {
  std::vector<double> x(kUnknowns);
  for (int sweep = 0; sweep < 300; ++sweep) {
    for (int point = 0; point < kUnknowns; ++point) {
      double pull = b[point];
      for (const int other : neighbours(point)) pull += x[other];
      x[point] = pull / diagonal(point);
    }
  }
  return x;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view option = argc > 1 ? argv[1] : "";
  if (argc > 2 || (argc == 2 && option != "--dot" && option != "--dot-timed")) {
    std::cerr << "usage: conjugate_gradient [--dot | --dot-timed]\n";
    return 2;
  }
  const Csr matrix = make_matrix();
  std::vector<double> load(kUnknowns);
  for (int point = 0; point < kUnknowns; ++point) load[point] = std::sin(0.1 * point);

  stfd::Client client;
  const auto starts = client.array(matrix.starts);
  const auto columns = client.array(matrix.columns);
  const auto values = client.array(matrix.values);
  const auto b = client.array(load);
  const auto x = client.zeros<double>({kUnknowns});
  const stfd::Prepared solve = client.prepare(
      make_solver(),
      {{"starts", starts}, {"columns", columns}, {"values", values}, {"b", b}, {"x", x}});
  if (!option.empty()) {
    std::cout << solve.draw({}, option == "--dot" ? stfd::Drawing::kOnly : stfd::Drawing::kTimed);
    return 0;
  }
  const stfd::LoopReport loop = solve.launch().wait().loops.at(0);

  const std::vector<double> expected = solve_on_cpu(load);
  double error = 0;
  for (int point = 0; const double value : x.to_vector())
    error += std::abs(value - expected[point++]);
  std::cout << loop.rounds << " rounds, driven by the "
            << (loop.driven_by_engine ? "engine" : "device") << "; error " << error << '\n';
  return !loop.reached_bound && error < 1e-7 ? 0 : 1;
}

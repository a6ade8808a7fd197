#include "bench/clients/stfd_solver.h"

#include <stdexcept>

namespace stfd::bench {

StfdSolver::StfdSolver(Client& client, int32_t side)
    : Solver(side),
      starts_(client.array(problem().starts)),
      columns_(client.array(problem().columns)),
      values_(client.array(problem().values)),
      b_(client.array(problem().b)),
      x_(client.zeros<double>({problem().unknowns()})),
      graph_(client.prepare(BuildGraph())) {}

// Keep the kernels in step with those of cudastf_solvers.cu.
Graph StfdSolver::BuildGraph() const {
  const int32_t n = problem().unknowns();
  Graph g("conjugate gradient");
  const Data r = g.temp<double>({n});
  const Data p = g.temp<double>({n});
  const Data q = g.temp<double>({n});
  const Data pq = g.temp<double>({});
  const Data rr = g.temp<double>({});
  const Data old_rr = g.temp<double>({});
  const Data more = g.temp<bool>({});

  g.parallel_for({n}, "x(i) = 0; r(i) = p(i) = b(i); rr += b(i) * b(i); if (i == 0) more = true;",
                 {{"b", read(b_)},
                  {"x", write(x_)},
                  {"r", write(r)},
                  {"p", write(p)},
                  {"more", write(more)},
                  {"rr", reduce(rr, Reduction::kSum)}});
  g.while_(more, Poisson::kMaxRounds, [&] {
    g.parallel_for({n}, R"(
          double row = 0;
          for (int e = starts(i), end = starts(i + 1); e < end; ++e)
            row += values(e) * p(columns(e));
          q(i) = row;
          pq += p(i) * row;
          if (i == 0) old_rr = rr;)",
                   {{"starts", read(starts_)},
                    {"columns", read(columns_)},
                    {"values", read(values_)},
                    {"p", read(p)},
                    {"rr", read(rr)},
                    {"q", write(q)},
                    {"old_rr", write(old_rr)},
                    {"pq", reduce(pq, Reduction::kSum)}});
    g.parallel_for({n}, R"(
          const double alpha = old_rr / pq;
          const double next_x = x(i) + alpha * p(i);
          const double next_r = r(i) - alpha * q(i);
          x(i) = next_x;
          r(i) = next_r;
          rr += next_r * next_r;)",
                   {{"old_rr", read(old_rr)},
                    {"pq", read(pq)},
                    {"p", read(p)},
                    {"q", read(q)},
                    {"x", rw(x_)},
                    {"r", rw(r)},
                    {"rr", reduce(rr, Reduction::kSum)}});
    g.parallel_for({n}, "p(i) = r(i) + rr / old_rr * p(i); if (i == 0) more = rr > limit;",
                   {{"rr", read(rr)},
                    {"old_rr", read(old_rr)},
                    {"r", read(r)},
                    {"limit", problem().limit()},
                    {"p", rw(p)},
                    {"more", write(more)}});
  });
  return g;
}

uint32_t StfdSolver::Solve() {
  const LoopReport loop = graph_.launch().wait().loops.at(0);
  driven_by_engine_ = loop.driven_by_engine;
  return static_cast<uint32_t>(loop.rounds);
}

void StfdSolver::Check() {
  Solver::Check();
  if (driven_by_engine_) throw std::runtime_error("its loop did not run on the device");
}

}  // namespace stfd::bench

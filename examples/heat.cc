// Heat spreads along a rod. One graph with named slots is prepared once and launched for every
// step, with the two arrays swapped; nothing waits until the result is read.
#include <cmath>
#include <iostream>
#include <utility>
#include <vector>

#include "stfd/stfd.h"

int main() {
  constexpr int kPoints = 1000;
  constexpr int kSteps = 500;
  constexpr double kRate = 0.25;

  stfd::Graph graph("heat");
  const stfd::Size n = graph.dim("n");
  const stfd::Data now = graph.data<double>("now", {n});
  const stfd::Data next = graph.data<double>("next", {n});
  const stfd::Param rate = graph.param<double>("rate");
  // The ends keep their values, so `next` is not wholly overwritten.
  graph
      .parallel_for({stfd::Range(1, n - 1)}, "v(i) = u(i) + r * (u(i - 1) - 2 * u(i) + u(i + 1));",
                    {{"u", stfd::read(now)}, {"v", stfd::rw(next)}, {"r", rate}})
      .label("diffuse");

  // A sine that is zero at both ends keeps its shape, and shrinks by a known factor at each step.
  const double angle = M_PI / (kPoints - 1);
  std::vector<double> start(kPoints);
  for (int i = 0; i < kPoints; ++i) start[i] = std::sin(40 * angle * i);
  const double shrinks_to = std::pow(1 - 4 * kRate * std::pow(std::sin(20 * angle), 2), kSteps);

  stfd::Client client;
  auto from = client.array(start);
  auto to = client.array(start);
  const stfd::Prepared step = client.prepare(graph, {{"rate", kRate}});
  for (int i = 0; i < kSteps; ++i) {
    step.launch({{"now", from}, {"next", to}});
    std::swap(from, to);
  }

  double error = 0;
  for (int i = 0; const double value : from.to_vector())
    error += std::abs(value - shrinks_to * start[i++]);
  std::cout << "after " << kSteps << " steps the wave is " << shrinks_to << " high; error " << error
            << '\n';
  return error < 1e-9 ? 0 : 1;
}

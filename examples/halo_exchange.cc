// Heat spreads over a plate that two devices share. Each holds half of the rows, and a copy of the
// other's nearest row, its halo, which is renewed after every step.
//
// If the daemon has one device, both halves go on it. To get two without a second GPU, start the
// daemon with `--devices 0,0`, or with `--backend host --devices 0,1`.
#include <array>
#include <bit>
#include <cmath>
#include <iostream>
#include <span>
#include <utility>
#include <vector>

#include "stfd/stfd.h"

namespace {

constexpr int kHalf = 32;             // The rows that one device computes.
constexpr int kRows = 2 * kHalf + 2;  // The plate's edges keep their values.
constexpr int kColumns = 48;
constexpr int kSteps = 100;
constexpr double kRate = 0.2;

// Rows 1 to kHalf of each half are its own. Above and below them lie an edge and the halo.
using Plate = std::array<stfd::Array<double>, 2>;

void add_step(stfd::Graph& graph, const std::array<stfd::Device, 2>& devices, const Plate& now,
              const Plate& next) {
  for (int half = 0; half < 2; ++half) {
    graph
        .parallel_for({stfd::Range(1, kHalf + 1), stfd::Range(1, kColumns - 1)},
                      "const double around = u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1);"
                      "v(i, j) = u(i, j) + r * (around - 4 * u(i, j));",
                      {{"u", stfd::read(now[half])}, {"v", stfd::rw(next[half])}, {"r", kRate}})
        .on(devices[half])
        .label("diffuse");
  }
  graph.copy(next[0].select(0, kHalf), next[1].select(0, 0)).label("halo down");
  graph.copy(next[1].select(0, 1), next[0].select(0, kHalf + 1)).label("halo up");
}

// The whole plate in one piece.
std::vector<double> diffuse_on_cpu(std::vector<double> now) {
  std::vector<double> next = now;
  for (int step = 0; step < kSteps; ++step) {
    for (int at = kColumns; at < (kRows - 1) * kColumns; ++at) {
      if (at % kColumns == 0 || at % kColumns == kColumns - 1) continue;
      next[at] = (1 - 4 * kRate) * now[at] +
                 kRate * (now[at - 1] + now[at + 1] + now[at - kColumns] + now[at + kColumns]);
    }
    std::swap(now, next);
  }
  return now;
}

// One half of a whole plate, with its halo.
std::span<const double> half_of(const std::vector<double>& plate, int half) {
  return std::span(plate).subspan(half * kHalf * kColumns, (kHalf + 2) * kColumns);
}

}  // namespace

int main() {
  // A hot spot on each side of the cut, so that heat crosses it both ways.
  std::vector<double> start(kRows * kColumns);
  start[(kHalf - 2) * kColumns + 12] = 100;
  start[(kHalf + 4) * kColumns + 30] = 250;

  stfd::Client client;
  const std::array devices = {client.devices().front(), client.devices().back()};
  Plate even;
  Plate odd;
  for (int half = 0; half < 2; ++half) {
    even[half] = client.array(half_of(start, half), {kHalf + 2, kColumns}, devices[half]);
    odd[half] = client.array(half_of(start, half), {kHalf + 2, kColumns}, devices[half]);
  }

  stfd::Graph graph("halo exchange");
  graph.repeat(kSteps / 2, [&] {
    add_step(graph, devices, even, odd);
    add_step(graph, devices, odd, even);
  });
  const stfd::Report report = client.submit(graph).wait();

  const std::vector<double> expected = diffuse_on_cpu(start);
  double error = 0;
  for (int half = 0; half < 2; ++half) {
    for (int at = 0; const double value : even[half].to_vector())
      error += std::abs(value - half_of(expected, half)[at++]);
  }
  std::cout << kSteps << " steps on " << std::popcount(report.device_mask) << " device(s); error "
            << error << '\n';
  return error < 1e-9 ? 0 : 1;
}

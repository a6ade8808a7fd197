// A perceptron with one hidden layer answers batches of varying size. It is prepared once. The
// first batch of each size builds an executable, and later ones find that in the cache.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <random>
#include <vector>

#include "stfd/stfd.h"

namespace {

constexpr int64_t kInputs = 24;
constexpr int64_t kHidden = 64;
constexpr int64_t kOutputs = 10;
constexpr int64_t kLargestBatch = 32;

std::vector<float> random_values(int64_t count) {
  static std::mt19937 random;
  std::vector<float> values(count);
  for (float& value : values) value = std::uniform_real_distribution<float>(-0.5, 0.5)(random);
  return values;
}

// x weights + bias, on the CPU, for each row of x.
std::vector<float> affine(const std::vector<float>& x, const std::vector<float>& weights,
                          const std::vector<float>& bias) {
  const size_t inputs = weights.size() / bias.size();
  std::vector<float> y;
  for (size_t row = 0; row < x.size(); row += inputs) {
    for (size_t j = 0; j < bias.size(); ++j) {
      double sum = bias[j];
      for (size_t k = 0; k < inputs; ++k) sum += x[row + k] * weights[k * bias.size() + j];
      y.push_back(static_cast<float>(sum));
    }
  }
  return y;
}

}  // namespace

int main() {
  const auto weights1 = random_values(kInputs * kHidden);
  const auto bias1 = random_values(kHidden);
  const auto weights2 = random_values(kHidden * kOutputs);
  const auto bias2 = random_values(kOutputs);

  stfd::Client client;
  const auto w1 = client.array(weights1, stfd::Extents{kInputs, kHidden});
  const auto b1 = client.array(bias1);
  const auto w2 = client.array(weights2, stfd::Extents{kHidden, kOutputs});
  const auto b2 = client.array(bias2);
  const auto inputs = client.zeros<float>({kLargestBatch, kInputs});
  const auto outputs = client.zeros<float>({kLargestBatch, kOutputs});

  stfd::Graph g("mlp");
  const stfd::Size batch = g.dim("batch");
  const stfd::Data hidden = g.temp<float>({batch, kHidden});
  g.matmul(g.data<float>("x", {batch, kInputs}), w1, hidden,
           {.bias = b1, .activation = stfd::Activation::kRelu});
  g.matmul(hidden, w2, g.data<float>("y", {batch, kOutputs}), {.bias = b2});
  const stfd::Prepared model = client.prepare(g);

  int wrong = 0;
  for (const int64_t rows : {1, 32, 5, 32, 1, 5}) {
    const std::vector<float> x = random_values(rows * kInputs);
    inputs.write(x);
    const stfd::Report report =
        model.launch({{"x", inputs.slice(0, rows)}, {"y", outputs.slice(0, rows)}}).wait();
    std::cout << "batch of " << rows << ": " << report.cache << '\n';

    std::vector<float> active = affine(x, weights1, bias1);
    for (float& value : active) value = std::max(value, 0.0F);
    const std::vector<float> y = outputs.to_vector();
    for (size_t i = 0; const float expected : affine(active, weights2, bias2))
      wrong += !(std::abs(y[i++] - expected) < 1e-4);
  }
  std::cout << wrong << " outputs differ from the CPU's\n";
  return wrong == 0 ? 0 : 1;
}

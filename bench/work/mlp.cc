#include "bench/work/mlp.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <format>
#include <numeric>
#include <span>
#include <stdexcept>
#include <utility>

#include "bench/work/noise.h"

namespace stfd::bench {
namespace {

// Below `bound`, a power of two, in size. Sixteen bits hold them exactly.
std::vector<float> ModelValues(uint64_t seed, int64_t count, double bound) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i)
    values[i] = std::round(SignedNoise((seed << 32) + i) * 512) / 512 * bound;
  return values;
}

std::vector<float> InputValues(int64_t rows) { return ModelValues(0, rows * Mlp::kWidths[0], 1); }

std::vector<float> WeightValues(size_t layer) {
  return ModelValues(1 + 2 * layer, Mlp::kWidths[layer + 1] * Mlp::kWidths[layer], 1.0 / 16);
}

std::vector<float> BiasValues(size_t layer) {
  return ModelValues(2 + 2 * layer, Mlp::kWidths[layer + 1], 0.25);
}

std::vector<float> OutputOnCpu(int64_t rows) {
  std::vector<float> x = InputValues(rows);
  for (size_t layer = 0; layer < Mlp::kLayers; ++layer) {
    const int64_t width = Mlp::kWidths[layer];
    const std::vector<float> weights = WeightValues(layer);
    const std::vector<float> bias = BiasValues(layer);
    std::vector<float> y;
    for (int64_t row = 0; row < rows; ++row) {
      const float* in = &x[row * width];
      for (size_t j = 0; j < bias.size(); ++j) {
        const double sum =
            bias[j] + std::transform_reduce(in, in + width, &weights[j * width], 0.0);
        y.push_back(layer + 1 < Mlp::kLayers ? std::max(sum, 0.0) : sum);
      }
    }
    x = std::move(y);
  }
  return x;
}

Mlp::Bytes Encode(const std::vector<float>& values, DataType type) {
  const std::vector<Half> halves(values.begin(), values.end());
  const std::span<const std::byte> bytes = type == DataType::kFloat16
                                               ? std::as_bytes(std::span(halves))
                                               : std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

float Decode(const Mlp::Bytes& bytes, size_t index, DataType type) {
  if (type == DataType::kFloat16) {
    Half half;
    std::memcpy(&half.bits, &bytes.at(index * sizeof(half)), sizeof(half));
    return static_cast<float>(half);
  }
  float value = 0;
  std::memcpy(&value, &bytes.at(index * sizeof(value)), sizeof(value));
  return value;
}

}  // namespace

Mlp::Bytes Mlp::Input() const { return Encode(InputValues(largest_batch_), type_); }
Mlp::Bytes Mlp::Weights(size_t layer) const { return Encode(WeightValues(layer), type_); }
Mlp::Bytes Mlp::Bias(size_t layer) const { return Encode(BiasValues(layer), type_); }

std::vector<double> Mlp::Sample(size_t count) {
  return TimeEach(count, [this] {
    for (int64_t batch = 1; batch <= largest_batch_; ++batch) Run(batch);
  });
}

void Mlp::Check() {
  const std::vector<float> expected = OutputOnCpu(largest_batch_);
  const float tolerance = type_ == DataType::kFloat16 ? 1e-2F : 1e-4F;
  const Bytes not_numbers(output_bytes(), std::byte{0xff});
  for (int64_t batch = 1; batch <= largest_batch_; ++batch) {
    WriteOutput(not_numbers);
    Run(batch);
    const Bytes output = ReadOutput();
    for (size_t i = 0; i < expected.size(); ++i) {
      const float got = Decode(output, i, type_);
      const bool in_batch = std::cmp_less(i, batch * kWidths.back());
      if (in_batch ? std::abs(got - expected[i]) <= tolerance : std::isnan(got)) continue;
      throw std::runtime_error(std::format("in a batch of {}, output {} is {}, not {}", batch, i,
                                           got, in_batch ? expected[i] : NAN));
    }
  }
}

}  // namespace stfd::bench

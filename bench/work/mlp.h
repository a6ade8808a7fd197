// A multi-layer perceptron: what its contenders have in common.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "bench/harness/contender.h"
#include "stfd/types.h"

namespace stfd::bench {

// A sample is the time of one pass over all batch sizes, from 1 up.
class Mlp : public Contender {
 public:
  // Of the input, and of each layer's output. Every layer has a bias, and all but the last a ReLU.
  static constexpr std::array<int64_t, 4> kWidths = {512, 1024, 1024, 256};
  static constexpr size_t kLayers = kWidths.size() - 1;

  using Bytes = std::vector<std::byte>;

  // The type is kFloat16 or kFloat32.
  Mlp(DataType type, int64_t largest_batch) : type_(type), largest_batch_(largest_batch) {}

  std::vector<double> Sample(size_t count) final;
  // Runs each batch size once more.
  void Check() final;

 protected:
  // Answers the first rows of the input, and returns when it is done.
  virtual void Run(int64_t batch) = 0;
  virtual void WriteOutput(const Bytes& bytes) = 0;
  virtual Bytes ReadOutput() = 0;

  DataType type() const { return type_; }
  int64_t largest_batch() const { return largest_batch_; }

  // All are stored by rows. The weights have one row for each output.
  Bytes Input() const;
  Bytes Weights(size_t layer) const;
  Bytes Bias(size_t layer) const;
  size_t output_bytes() const { return largest_batch_ * kWidths.back() * size_of(type_); }

 private:
  DataType type_;
  int64_t largest_batch_;
};

}  // namespace stfd::bench

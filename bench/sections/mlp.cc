// One prepared graph for all batch sizes, beside a hand-captured graph for each.
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <format>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bench/harness/race.h"
#include "bench/harness/remote.h"
#include "bench/harness/results.h"
#include "bench/sections/sections.h"
#include "bench/work/mlp.h"
#include "stfd/stfd.h"

namespace stfd::bench {
namespace {

class StfdMlp final : public Mlp {
 public:
  StfdMlp(Client& client, DataType type, int64_t largest_batch)
      : Mlp(type, largest_batch), client_(client) {
    x_ = Upload(Input(), {largest_batch, kWidths.front()});
    Graph g("mlp");
    const Size batch = g.dim("batch");
    Data in = g.data("x", type, {batch, kWidths.front()});
    for (size_t layer = 0; layer < kLayers; ++layer) {
      const int64_t width = kWidths[layer + 1];
      const bool last = layer + 1 == kLayers;
      const Data out = last ? g.data("y", type, {batch, width}) : g.temp(type, {batch, width});
      g.matmul(in, Upload(Weights(layer), {width, kWidths[layer]}).transposed(), out,
               {.bias = Upload(Bias(layer), {width}),
                .activation = last ? Activation::kNone : Activation::kRelu});
      in = out;
    }
    y_ = Upload(Bytes(output_bytes()), {largest_batch, kWidths.back()});
    graph_ = client.prepare(g);
  }

  // Of the launches after the first pass.
  const std::map<CacheOutcome, int64_t>& outcomes() const { return outcomes_; }

 private:
  AnyView Upload(const Bytes& bytes, const Extents& shape) {
    buffers_.push_back(client_.allocate(bytes.size(), Accessibility::kDevice));
    buffers_.back().write(bytes);
    return {buffers_.back().id(), 0, type(), shape};
  }

  void Run(int64_t batch) override {
    const Report report =
        graph_.launch({{"x", x_.slice_axis(0, 0, batch)}, {"y", y_.slice_axis(0, 0, batch)}})
            .wait();
    if (++launches_ > largest_batch()) ++outcomes_[report.cache];
  }

  void WriteOutput(const Bytes& bytes) override { buffers_.back().write(bytes); }

  Bytes ReadOutput() override {
    Bytes bytes(output_bytes());
    buffers_.back().read(bytes);
    return bytes;
  }

  Client& client_;
  std::vector<Buffer> buffers_;  // The last is the output.
  AnyView x_;
  AnyView y_;
  Prepared graph_;
  int64_t launches_ = 0;
  std::map<CacheOutcome, int64_t> outcomes_;
};

}  // namespace

void MeasureMlp(const support::PrivateDaemon& daemon, const Settings& settings, int bits) {
  const int64_t largest_batch = settings.small ? 3 : 256;
  const std::string title = std::format("MLP in fp{}, batch 1 to {}", bits, largest_batch);
  Client client({.socket = daemon.socket()});
  RemoteRunner captured(std::make_shared<support::Child>(
                            std::vector<std::string>{support::BuiltFile("bench/library_worker")}),
                        std::format("mlp/{}/{}", bits, largest_batch));
  StfdMlp stfd(client, bits == 16 ? DataType::kFloat16 : DataType::kFloat32, largest_batch);
  const auto times = Race(title, {{"stfd", &stfd}, {"captured", &captured}},
                          std::chrono::milliseconds(600), /*min_samples=*/2);

  const auto target = [&](double value) {
    return bits == 16 ? std::optional(value) : std::nullopt;
  };
  Emit({.name = title,
        .unit = "us",
        .figure = times.at("stfd") / static_cast<double>(largest_batch),
        .peer = "captured graph per size",
        .peer_figure = times.at("captured") / static_cast<double>(largest_batch),
        .score = Score::kRatio,
        .at_most = target(1.15)});
  double all = 0;
  double reused = 0;
  std::string note;
  for (const auto& [outcome, count] : stfd.outcomes()) {
    all += count;
    if (outcome == CacheOutcome::kHit || outcome == CacheOutcome::kUpdated) reused += count;
    note += std::format("{}{} {}", note.empty() ? "" : ", ", count, name_of(outcome));
  }
  Emit({.name = title + ", reuse",
        .unit = "%",
        .figure = 100 * reused / all,
        .at_least = target(99),
        .note = note});
}

}  // namespace stfd::bench

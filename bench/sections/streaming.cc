// A graph over more host memory than it may take on the device, beside a plain copy from the host.
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <format>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "bench/clients/prepared_contender.h"
#include "bench/harness/race.h"
#include "bench/harness/results.h"
#include "bench/peers/plain_copy.h"
#include "bench/sections/sections.h"
#include "bench/work/noise.h"
#include "stfd/stfd.h"

namespace stfd::bench {
namespace {

constexpr int64_t kQuotaBytes = int64_t{1} << 30;
constexpr int64_t kBytes = 4 * kQuotaBytes;
constexpr int64_t kChunks = 128;
constexpr int64_t kChunkElements = kBytes / kChunks / sizeof(uint32_t);
constexpr size_t kLaunchesPerTurn = 2;
constexpr double kMebibyte = 1 << 20;

enum class Traffic : uint8_t { kRead, kWriteBack };

Graph BuildGraph(Traffic traffic, const Array<uint32_t>& data, const Array<uint64_t>& sums) {
  Graph graph("streaming");
  graph.set_device_quota(kQuotaBytes);
  for (int64_t index = 0; index < kChunks; ++index) {
    const View<uint32_t> chunk = data.select(0, index);
    graph.map(traffic == Traffic::kRead ? "sum += x;" : "x += 1; sum += x;",
              {{"x", traffic == Traffic::kRead ? read(chunk) : rw(chunk)},
               {"sum", reduce(sums.select(0, index), Reduction::kSum)}});
  }
  return graph;
}

// Each element must be `added` above its first value, and the sums must be those of the chunks.
void CheckChunks(std::span<const uint32_t> data, const std::vector<uint64_t>& sums,
                 uint32_t added) {
  for (int64_t chunk = 0; chunk < kChunks; ++chunk) {
    uint64_t expected = 0;
    for (int64_t i = chunk * kChunkElements; i < (chunk + 1) * kChunkElements; ++i) {
      if (data[i] != Noise(i) + added)
        throw std::runtime_error(std::format("element {} is wrong", i));
      expected += data[i];
    }
    if (sums[chunk] != expected)
      throw std::runtime_error(std::format("the sum of chunk {} is wrong", chunk));
  }
}

// Or else this is not the work that the table names.
void CheckStreamed(const Report& report, Traffic traffic) {
  if (report.arena_bytes > kQuotaBytes)
    throw std::runtime_error(std::format("it took {} bytes, past its quota", report.arena_bytes));
  if (report.transferred_bytes < uint64_t{kBytes} * (traffic == Traffic::kRead ? 1 : 2))
    throw std::runtime_error(std::format("it moved only {} bytes", report.transferred_bytes));
}

void MeasureTraffic(Client& client, Traffic traffic, const Array<uint32_t>& data, PlainCopy& copy) {
  const std::string title = traffic == Traffic::kRead ? "streaming 4 x the quota"
                                                      : "streaming 4 x the quota, written back";
  const Array<uint64_t> sums = client.zeros<uint64_t>({kChunks});
  PreparedContender streaming(
      client.prepare(BuildGraph(traffic, data, sums)), [&](const PreparedContender& done) {
        CheckStreamed(done.report(), traffic);
        CheckChunks(data.span(), sums.to_vector(), traffic == Traffic::kRead ? 0 : done.launches());
      });
  const auto times = Race(title, {{"stfd", &streaming}, {"copy", &copy}},
                          std::chrono::milliseconds(400), kLaunchesPerTurn);

  const Report& last = streaming.report();
  Emit({.name = title,
        .unit = "GB/s",
        .figure = GigabytesPerSecond(kBytes, times.at("stfd")),
        .peer = "host-to-device copy",
        .peer_figure = GigabytesPerSecond(PlainCopy::kBytes, times.at("copy")),
        .score = Score::kRatio,
        .at_least = traffic == Traffic::kRead ? std::optional(0.8) : std::nullopt,
        .note = std::format("cache {}; {} transfers of {:.0f} MiB in all; arena {:.0f} MiB",
                            name_of(last.cache), last.transfers, last.transferred_bytes / kMebibyte,
                            last.arena_bytes / kMebibyte)});
}

}  // namespace

void MeasureStreaming(const support::PrivateDaemon& daemon) {
  Client client({.socket = daemon.socket()});
  const auto data = client.host_array<uint32_t>({kChunks, kChunkElements}, Accessibility::kHost);
  for (uint64_t i = 0; uint32_t& value : data.span()) value = Noise(i++);
  PlainCopy copy(PlainCopy::From::kPinnedHost);
  // In this order, because the second changes the data.
  for (const Traffic traffic : {Traffic::kRead, Traffic::kWriteBack})
    MeasureTraffic(client, traffic, data, copy);
}

}  // namespace stfd::bench

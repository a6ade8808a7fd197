#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "stfd/stfd.h"

namespace stfd::bench {

// One kernel. Its blocks count steps and do not watch a clock, which would go on while another
// context has the GPU.
struct Load {
  int64_t waves = 1;
  // Whether a wave is as many blocks as the chip holds at once, or one warp. On the host back end
  // it is one element.
  bool fills_chip = true;
  int64_t steps = 1024;  // Of each block.
};

// A client that launches one Load again and again.
class BusyClient {
 public:
  BusyClient(Client client, const Load& load);

  // `load`, with as many steps as take `time` on the idle daemon.
  static Load Calibrate(const std::string& socket, const Load& load,
                        std::chrono::microseconds time);

  uint64_t id() const { return client_.id(); }
  Future Launch();

  // Another thread keeps `queued` launches unfinished while `event` runs. Then it checks them.
  void RunDuring(size_t queued, const std::function<void()>& event);
  // Those that RunDuring has seen end. Any thread may ask.
  int64_t waves_done() const { return waves_done_; }
  // Waves a second, with nothing else to do.
  double MeasureRate(size_t queued);

  // Throws unless every block has made every step of every launch.
  void Check() const;

 private:
  Client client_;
  Load load_;
  Array<uint32_t> cells_;  // One for each block.
  Prepared graph_;
  uint64_t steps_ = 0;  // Of each block, in all launches.
  std::atomic<int64_t> waves_done_ = 0;
};

// Counts a client's work from the moment that it is made.
class WorkMeter {
 public:
  explicit WorkMeter(const BusyClient& client) : client_(client), before_(client.waves_done()) {}

  double WavesPerSecond() const {
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start_;
    return static_cast<double>(client_.waves_done() - before_) / time.count();
  }

 private:
  const BusyClient& client_;
  int64_t before_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace stfd::bench

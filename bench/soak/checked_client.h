#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "stfd/stfd.h"

namespace stfd::soak {

// A client that launches random work, and does the same on the CPU. Every task can be undone, so
// one that is lost, repeated or run out of order shows in the next check. After each check it holds
// the same number and sizes of buffers and graphs. One thread at a time may use it.
class CheckedClient {
 public:
  // `number` seeds its choices, and picks its transport, its memory and its priority.
  CheckedClient(const std::string& socket, uint32_t number);

  // Does not wait for them.
  void Launch(int count);
  // Waits, and throws unless the buffers hold what they should. Then it may replace a buffer or a
  // graph.
  void Check();

  // Launches each of the graphs that clients prepare in passing until it is fused. The daemon keeps
  // those kernels, and would otherwise gain them one by one all through the soak.
  void FusePassingGraphs();

  bool uses_ring() const { return client_.uses_ring(); }

 private:
  enum class Kind : uint8_t { kStep, kChain, kMix, kTemporary, kSum, kLoop };
  static constexpr int kKinds = 6;

  struct Mirrored {
    Array<uint32_t> array;
    std::vector<uint32_t> expected;
  };

  // What a launch binds.
  struct Choice {
    int64_t size = 0;
    int64_t x_first = 0;
    int64_t y_first = 0;
    uint32_t salt = 0;
  };

  // `steps` is the length of a chain.
  static Graph Build(Kind kind, int steps);
  Choice Choose();
  Future LaunchOne(const Prepared& graph, Kind kind, int steps, const Choice& choice);
  void LaunchPassingGraph();
  void LaunchOnPassingBuffer();
  Mirrored NewBuffer(Accessibility accessibility, int64_t size);
  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  std::mt19937 random_;
  Client client_;
  Mirrored target_;
  Mirrored other_;
  std::vector<Prepared> graphs_;  // By Kind.
  std::vector<Future> unfinished_;
};

}  // namespace stfd::soak

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "bench/harness/cuda_owners.h"
#include "stfd/stfd.h"

namespace stfd::bench {

// An idle client with a buffer of each kind, which no fault may harm.
class Keepsakes {
 public:
  explicit Keepsakes(const std::string& socket);

  size_t size() const { return kept_.size(); }

  // Reads all through the daemon, and returns what is amiss with each that is lost. Those that can
  // be written then get new contents, so that an old copy does not pass the next time.
  std::vector<std::string> FindLost();

 private:
  struct Kept {
    std::string kind;
    Array<uint32_t> array;
    std::vector<uint32_t> contents;
  };

  void Renew(Kept& kept);

  std::optional<CudaMemory<uint32_t>> lent_;  // It must outlast the client.
  Client client_;
  std::vector<Kept> kept_;
  std::mt19937 random_;
};

}  // namespace stfd::bench

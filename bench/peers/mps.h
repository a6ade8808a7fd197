#pragma once

#include <filesystem>
#include <memory>

#include "examples/support/child.h"

namespace stfd::bench {

// NVIDIA's Multi-Process Service, with a pipe folder of its own, so that only our processes use it.
class PrivateMps {
 public:
  static bool IsInstalled();

  PrivateMps();
  PrivateMps(const PrivateMps&) = delete;
  PrivateMps& operator=(const PrivateMps&) = delete;
  // Its clients must have ended.
  ~PrivateMps();

  const support::Child::Options& options_of_clients() const { return options_; }

 private:
  std::filesystem::path folder_;
  support::Child::Options options_;
  std::unique_ptr<support::Child> control_;
};

}  // namespace stfd::bench

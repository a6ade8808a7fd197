#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "stfd/v1/session.pb.h"

namespace stfd {

struct Hardware {
  std::string backend;
  std::vector<v1::Device> devices;  // At least one.
  std::string why_no_gpu;           // If one was looked for in vain.

  uint32_t compute_capability() const { return devices.front().compute_capability(); }
  bool IsGpu() const { return compute_capability() != 0; }
  std::string Names() const {
    return absl::StrJoin(devices, ", ",
                         [](std::string* text, const v1::Device& one) { *text += one.name(); });
  }
};

}  // namespace stfd

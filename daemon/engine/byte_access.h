// Blocking reads and writes of any place's memory, outside every queue.
#pragma once

#include <cstring>
#include <span>
#include <string_view>

#include "daemon/device/device.h"

namespace stfd {

inline absl::Status ReadBytes(Machine& machine, const Location& from, std::span<char> into) {
  if (into.empty()) return absl::OkStatus();
  if (from.place != kHost) return machine.device(from.place).Read(from.address, into);
  std::memcpy(into.data(), reinterpret_cast<const char*>(from.address), into.size());
  return absl::OkStatus();
}

inline absl::Status WriteBytes(Machine& machine, const Location& to, std::string_view bytes) {
  if (bytes.empty()) return absl::OkStatus();
  if (to.place != kHost) return machine.device(to.place).Write(to.address, bytes);
  std::memcpy(reinterpret_cast<char*>(to.address), bytes.data(), bytes.size());
  return absl::OkStatus();
}

}  // namespace stfd

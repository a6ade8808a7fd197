// Where tasks run.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace stfd {

struct Device {
  std::string uuid;
  std::string name;
  uint64_t memory_bytes = 0;
  uint32_t compute_capability = 0;  // Such as 90; 0 on the host back end.
};

// One of the daemon's devices, or its CPU.
class Place {
 public:
  Place(const Device& device) : uuid_(device.uuid) {}
  static Place device(std::string uuid) { return Device{.uuid = std::move(uuid), .name = {}}; }
  static Place host() { return {}; }

  const std::optional<std::string>& uuid() const { return uuid_; }  // Empty for the host.
  bool operator==(const Place&) const = default;

 private:
  Place() = default;

  std::optional<std::string> uuid_;
};

// Which indices of the first axis each of a split task's P pieces gets.
enum class Partition : uint8_t {
  kBlocked = 1,  // A run of neighbours.
  kCyclic,       // Piece p gets p, p + P, p + 2P, ...
};

}  // namespace stfd

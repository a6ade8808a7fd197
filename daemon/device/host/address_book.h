#pragma once

#include <cstdint>
#include <map>
#include <mutex>

#include "daemon/ir/types.h"

namespace stfd::host {

// Every place's memory is plain memory here. This remembers whose it is. Thread-safe.
class AddressBook {
 public:
  void Add(uint64_t address, uint64_t size, Place place);
  void Remove(uint64_t address);

  // Whether the range lies in one allocation of a device, or in one pinned range of the host.
  bool Holds(Place place, uint64_t address, uint64_t bytes) const;

 private:
  struct Range {
    uint64_t size = 0;
    Place place = 0;
  };

  mutable std::mutex mutex_;
  std::map<uint64_t, Range> ranges_;  // By address.
};

}  // namespace stfd::host

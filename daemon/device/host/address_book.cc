#include "daemon/device/host/address_book.h"

#include <iterator>

namespace stfd::host {

void AddressBook::Add(uint64_t address, uint64_t size, Place place) {
  const std::scoped_lock lock(mutex_);
  ranges_[address] = {size, place};
}

void AddressBook::Remove(uint64_t address) {
  const std::scoped_lock lock(mutex_);
  ranges_.erase(address);
}

bool AddressBook::Holds(Place place, uint64_t address, uint64_t bytes) const {
  const std::scoped_lock lock(mutex_);
  const auto after = ranges_.upper_bound(address);
  if (after == ranges_.begin()) return false;
  const auto& [start, range] = *std::prev(after);
  return range.place == place && bytes <= range.size && address - start <= range.size - bytes;
}

}  // namespace stfd::host

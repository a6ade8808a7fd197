// Hazards between commands, of one client or of several.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "daemon/stf/aliases.h"

namespace stfd {

// The memory that one command touches.
class Footprint {
 public:
  // What it touches of one allocation.
  struct Part {
    Backing* backing = nullptr;
    std::span<const UsedRegion> regions;  // By first byte.
    bool written = false;
  };

  struct Entry {
    Backing* backing = nullptr;
    UsedRegion used;
  };

  Footprint() = default;
  explicit Footprint(std::vector<Entry> entries);
  Footprint(Footprint&&) = default;
  Footprint& operator=(Footprint&&) = default;

  std::span<const Part> parts() const { return parts_; }
  std::vector<Entry> Entries() const;

  // Whether either writes bytes that the other touches.
  bool ConflictsWith(const Footprint& other) const;

 private:
  std::vector<UsedRegion> regions_;
  std::vector<Part> parts_;  // By backing.
};

struct Command;

// One allocation, whatever names it goes by, with the unfinished commands that touch it.
// Only the engine's thread uses it.
class Backing {
 public:
  // Appends the unfinished commands that one with this part must wait for. Commands that those
  // wait for in turn may be left out.
  void FindHazards(const Footprint::Part& part, std::vector<Command*>& hazards) const;

  // In the order in which commands are to take effect. `part` lives until it is removed.
  void Add(Command* command, const Footprint::Part& part);
  void Remove(const Command* command);

  // Of one run of bytes, which overlaps no other that is sealed.
  void SetSealed(const Region& bytes, bool sealed);
  // Whether any of its bytes is.
  bool IsSealed(const Region& region) const;
  bool WritesSealed(const Footprint::Part& part) const;

 private:
  struct Use {
    Command* command;
    const Footprint::Part* part;
  };

  std::vector<Use> uses_;
  uint32_t writers_ = 0;
  std::map<int64_t, int64_t> sealed_;  // The first byte of each run, by its end.
};

}  // namespace stfd

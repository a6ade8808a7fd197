// What is used where and when: a launch's tasks, placed and cut into pieces, before any data moves.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/stf/aliases.h"
#include "daemon/stf/linked_program.h"
#include "daemon/stf/lowering.h"
#include "daemon/stf/region.h"

namespace stfd {

// Elements that a job uses: a view of the Frame, or some of its rows.
struct Datum {
  uint32_t view = 0;         // By Slot::at.
  int64_t offset_bytes = 0;  // From that view's address.
  Geometry geometry;
  Region region;  // By identity.
  // Equal identities in different mappings may be the same bytes, but need not be.
  uint64_t mapping = 0;

  bool Dense() const { return region.rank == 0; }
  bool Contains(const Datum& other) const {
    return mapping == other.mapping &&
           (Dense() ? region.begin <= other.region.begin && other.region.end <= region.end
                    : region == other.region);
  }
  // Whether one replica can stand for both.
  bool Matches(const Datum& other) const {
    return mapping == other.mapping && region == other.region &&
           (Dense() || geometry == other.geometry);
  }
};

inline constexpr uint32_t kNever = ~0U;

struct Use {
  static constexpr Place kAnywhere = kPlaces;  // The engine, or a loop, looks at it where it is.

  uint32_t datum = 0;
  Place place = 0;
  Access access = Access::kNone;
  bool keeps_strides = false;
  uint32_t next_job = kNever;  // That uses the same bytes at the same place.
};

struct Job {
  enum class Kind : uint8_t { kRun, kCombine, kEmpty, kLoopBegin, kLoopEnd };

  Kind kind = Kind::kRun;
  Place place = 0;  // Of a loop: that of its whole body, or Use::kAnywhere.
  uint32_t task = 0;
  std::optional<Rows> rows;   // Of a piece.
  uint32_t parameter = 0;     // That a combine ends.
  uint32_t partner = kNever;  // A combine's run, if it had work; or the other end of a loop.
  uint32_t loop = kNever;     // The beginning of the loop around it.
  // A run has one for each array that it does not reduce, a combine its result, a loop its
  // condition.
  uint32_t first_use = 0;
  uint32_t uses = 0;
};

struct Itinerary {
  // Of the views whose ranges of addresses overlap, directly or through others.
  struct Lifetime {
    uint32_t first_job = kNever;
    uint32_t last_job = 0;  // The end of a loop, if a later round of it needs them.
  };

  std::vector<Datum> data;  // Those of the Frame's views come first.
  Aliases aliases;          // By datum.
  std::vector<Use> uses;
  std::vector<Job> jobs;
  std::vector<uint32_t> last_write;                        // By group, a job.
  std::vector<Lifetime> lifetimes;                         // By view.
  std::vector<std::pair<uint32_t, uint32_t>> retirements;  // (last job, datum), sorted.

  std::span<const Use> UsesOf(const Job& job) const {
    return std::span(uses).subspan(job.first_use, job.uses);
  }
};

// `clusters` has, for each view, one view that stands for all whose ranges it is tangled with.
absl::StatusOr<Itinerary> MakeItinerary(const LinkedProgram& program, const Frame& frame,
                                        const Signature& signature,
                                        std::span<const uint32_t> clusters);

}  // namespace stfd

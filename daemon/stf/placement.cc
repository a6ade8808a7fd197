#include "daemon/stf/placement.h"

#include <algorithm>
#include <array>
#include <span>

#include "daemon/stf/copies.h"

namespace stfd {
namespace {

// In floating point, because sums of sizes that are only compared need no check for overflow.
using BytesByDevice = std::array<double, kMaxDevices>;

double BytesOf(const View& view) {
  return view.geometry.Empty() ? 0 : static_cast<double>(PackedBytes(view.geometry));
}

// Follows, roughly, where each group of views will be as the tasks run.
class PlaceChooser {
 public:
  PlaceChooser(const LinkedProgram& program, const Frame& frame, const Signature& signature)
      : program_(program), frame_(frame), signature_(signature), held_at_(frame.views.size()) {
    for (size_t at = 0; at < frame.views.size(); ++at) {
      const View& view = frame.views[at];
      if (signature.empty[at] || view.memory != MemoryKind::kDevice) continue;
      candidates_ |= held_at_[at] = 1U << view.home;
    }
    for (const std::vector<Place>& places : program.places) {
      for (const Place place : places) named_ |= 1U << place;
    }
    if (candidates_ == 0) candidates_ = (1U << program.devices) - 1;
  }

  Place Choose(uint32_t index, bool in_loop) {
    const std::vector<Place>& named = program_.places[program_.tasks[index].operation];
    const Place place = named.empty() ? Cheapest(index, in_loop) : named[0];
    if (signature_.forms[index] == Form::kNothing || signature_.forms[index] == Form::kLoop)
      return place;
    const bool copies = program_.OperationOf(index).kind == OpKind::kCopy;
    ForEachArray(index, [&](uint32_t at, Access access) {
      const View& view = frame_.views[at];
      const Place used = copies && view.memory != MemoryKind::kTemporary ? view.home : place;
      uint32_t& held = held_at_[signature_.aliases.group[at]];
      held = (Writes(access) ? 0 : held) | (named.size() > 1 ? 0 : 1U << used);
      if (place != kHost) load_[place] += BytesOf(view);
    });
    return place;
  }

 private:
  template <typename Visit>
  void ForEachArray(uint32_t index, Visit visit) const {
    const std::vector<Parameter>& parameters = program_.OperationOf(index).parameters;
    const std::span<const uint32_t> arguments = program_.ArgumentsOf(program_.tasks[index]);
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (parameters[i].access != Access::kNone)
        visit(program_.slots[arguments[i]].at, parameters[i].access);
    }
  }

  Place Cheapest(uint32_t index, bool in_loop) const {
    BytesByDevice moved{};
    ForEachArray(index, [&](uint32_t at, Access access) {
      const View& view = frame_.views[at];
      if (view.memory == MemoryKind::kHostMapped) return;
      const uint32_t held = held_at_[signature_.aliases.group[at]];
      for (Place device = 0; device < program_.devices; ++device) {
        const bool comes = Reads(access) && (held >> device & 1) == 0;
        const bool returns =
            Writes(access) && view.memory != MemoryKind::kTemporary && view.home != device;
        moved[device] += BytesOf(view) * (static_cast<int>(comes) + static_cast<int>(returns));
      }
    });
    Place best = signature_.device;
    for (Place device = 0; device < program_.devices; ++device) {
      if (((candidates_ | named_) >> device & 1) != 0 && moved[device] < moved[best]) best = device;
    }
    // A loop that stays on one device needs no engine to drive it.
    constexpr double kWorthSpreading = 1 << 20;
    if (in_loop || moved[best] < kWorthSpreading) return best;
    const double near = 1.25 * moved[best];
    for (Place device = 0; device < program_.devices; ++device) {
      if ((candidates_ >> device & 1) != 0 && moved[device] <= near && load_[device] < load_[best])
        best = device;
    }
    return best;
  }

  const LinkedProgram& program_;
  const Frame& frame_;
  const Signature& signature_;
  std::vector<uint32_t> held_at_;  // By group, a bit for each place.
  uint32_t candidates_ = 0;        // The devices that hold the graph's data, or else all.
  uint32_t named_ = 0;
  BytesByDevice load_{};
};

}  // namespace

Place MainDevice(const Program& program, const Frame& frame, Place fallback) {
  BytesByDevice held{};
  for (size_t at = 0; at < frame.views.size(); ++at) {
    const View& view = frame.views[at];
    if (view.memory == MemoryKind::kDevice &&
        program.slots[program.data_slots[at]].use != Access::kNone) {
      held[view.home] += BytesOf(view);
    }
  }
  const auto most = std::ranges::max_element(held);
  return *most > 0 ? static_cast<Place>(most - held.begin()) : fallback;
}

std::vector<Place> ChoosePlaces(const LinkedProgram& program, const Frame& frame,
                                const Signature& signature) {
  PlaceChooser chooser(program, frame, signature);
  std::vector<Place> places(program.tasks.size());
  for (uint32_t index = 0, loop_end = 0; index < places.size(); ++index) {
    places[index] = chooser.Choose(index, index < loop_end);
    loop_end = std::max(loop_end, index + 1 + program.tasks[index].body);
  }
  return places;
}

}  // namespace stfd

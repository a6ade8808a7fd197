#include "daemon/stf/fusion/situation.h"

#include "absl/container/flat_hash_map.h"
#include "daemon/stf/forms.h"

namespace stfd {

Situation Situation::Of(const Frame& frame, const Signature& signature) {
  // Such a task leaves most of a GPU idle.
  constexpr int64_t kSmallElements = 1 << 16;
  Situation situation{.forms = signature.forms, .aliases = signature.aliases};
  situation.views.reserve(frame.views.size());
  absl::flat_hash_map<Extents, uint32_t> shapes;
  for (uint32_t at = 0; at < frame.views.size(); ++at) {
    const View& view = frame.views[at];
    const Geometry& geometry = view.geometry;
    const uint32_t group = signature.aliases.group[at];
    const bool same = group != at && geometry.type == frame.views[group].geometry.type &&
                      SameElements(view, frame.views[group]);
    const bool shaped_as_last = at > 0 && geometry.shape == frame.views[at - 1].geometry.shape;
    const bool anywhere =
        view.memory == MemoryKind::kTemporary || view.memory == MemoryKind::kHostMapped;
    situation.views.push_back({.elements = same ? group : at,
                               .shape = shaped_as_last
                                            ? situation.views.back().shape
                                            : shapes.try_emplace(geometry.shape, at).first->second,
                               .site = anywhere ? kAnyDevice : view.home,
                               .contiguous = geometry.Contiguous(),
                               .small = geometry.Count() <= kSmallElements,
                               .on_host = view.memory == MemoryKind::kHostMapped});
  }
  return situation;
}

}  // namespace stfd

#include "daemon/stf/lowering.h"

#include <span>
#include <utility>

#include "daemon/stf/cutting.h"
#include "daemon/stf/plan_builder.h"

namespace stfd {

namespace {

Plan LowerInSegments(const LinkedProgram& program, const Signature& signature, uint32_t nodes) {
  PlanBuilder builder(program, signature.aliases, nodes);
  std::vector<Touch> touches;
  for (uint32_t index = 0; index < program.tasks.size(); ++index) {
    PlanBuilder::Item item{{index, signature.forms[index], signature.device}};
    if (item.step.form == Form::kNothing) continue;
    const std::vector<Parameter>& parameters = program.OperationOf(index).parameters;
    const std::span<const uint32_t> arguments = program.ArgumentsOf(program.tasks[index]);
    touches.clear();
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (parameters[i].access == Access::kNone) continue;
      const uint32_t view = program.slots[arguments[i]].at;
      if (signature.empty[view]) continue;
      touches.push_back(Touch::Of(signature.aliases.group[view], parameters[i].access));
      if (item.step.form == Form::kCopy && signature.on_host[view])
        (i == 0 ? item.from : item.to) = kHost;
    }
    builder.Add(item, touches);
  }
  return std::move(builder).Finish(signature.device);
}

}  // namespace

Plan Lower(const LinkedProgram& program, const Signature& signature) {
  Plan whole = LowerInSegments(program, signature, Topology::kMaxNodes);
  if (!signature.cut) return whole;
  Plan cut = LowerInSegments(program, signature, kCutSegmentNodes);
  return IsCheapCut(whole, cut) ? std::move(cut) : std::move(whole);
}

}  // namespace stfd

#pragma once

#include <ostream>

#include "stfd/v1/inspection.pb.h"

namespace stfd::ctl {

// In Chrome's trace event format, which Perfetto opens. Each client is a process, with as many
// tracks as it had launches under way at once.
void WriteTimeline(const v1::GetTraceResponse& trace, std::ostream& out);

}  // namespace stfd::ctl

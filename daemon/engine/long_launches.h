#pragma once

#include "daemon/engine/lanes.h"

namespace stfd {

// For a lane whose first launch was issued behind another. Its deadline runs from now, if it has
// been.
void StartClockOfFollower(Lane& lane, Instant now);

// Every few milliseconds, for each busy lane. Names its launch in the journal once that has lasted,
// and asks its loops to end at its deadline, which spares the engine if they do.
void WatchLongLaunch(Lane& lane, Instant now);

// Lets the deadline of a launch on a lane pass now, or as it starts. False while it is being built.
bool CutDeadline(Command& command, Instant now);

absl::Status MissedDeadline(Duration deadline);

}  // namespace stfd

// The parts of the benchmark. Each gets a fresh daemon, emits its rows, and throws if it cannot go
// on.
#pragma once

#include "examples/support/private_daemon.h"

namespace stfd::bench {

void MeasureLaunches(const support::PrivateDaemon& daemon);
void MeasureClients(const support::PrivateDaemon& daemon);
void MeasureGrpc(const support::PrivateDaemon& daemon);
void MeasureBandwidth(const support::PrivateDaemon& daemon);
void MeasureSolves(const support::PrivateDaemon& daemon);
// The daemon's cache must hold two arenas of 1 GiB.
void MeasureStreaming(const support::PrivateDaemon& daemon);
void MeasureAnalysis(const support::PrivateDaemon& daemon);
void MeasureIdle(const support::PrivateDaemon& daemon);
// The daemon's cache must hold a few gigabytes.
void MeasureFootprint(const support::PrivateDaemon& daemon);

}  // namespace stfd::bench

// The parts of the benchmark. Each has a fresh daemon, emits its rows, and throws if it cannot go
// on.
#pragma once

#include "bench/harness/settings.h"
#include "examples/support/private_daemon.h"

namespace stfd::bench {

void MeasureLaunches(const support::PrivateDaemon& daemon);
void MeasureClients(const support::PrivateDaemon& daemon);
void MeasureOptimizations(const support::PrivateDaemon& daemon);
void MeasurePatterns(const support::PrivateDaemon& daemon);
void MeasureAgainstMps(const support::PrivateDaemon& daemon);
void MeasureCrowd(const support::PrivateDaemon& daemon);
void MeasureStartup(const support::PrivateDaemon& daemon);
void MeasureGrpc(const support::PrivateDaemon& daemon);
void MeasureBandwidth(const support::PrivateDaemon& daemon);
void MeasureSolves(const support::PrivateDaemon& daemon);
// The daemon's cache must hold two arenas of 1 GiB.
void MeasureStreaming(const support::PrivateDaemon& daemon);
void MeasureAnalysis(const support::PrivateDaemon& daemon);
void MeasureIdle(const support::PrivateDaemon& daemon);
// The daemon's cache must hold a few gigabytes.
void MeasureFootprint(const support::PrivateDaemon& daemon);
void MeasureScansByKey(const support::PrivateDaemon& daemon, const Settings& settings);
void MeasureAlgorithms(const support::PrivateDaemon& daemon, const Settings& settings);
void MeasureCholesky(const support::PrivateDaemon& daemon, const Settings& settings);
// In floats of 16 or 32 bits.
void MeasureMlp(const support::PrivateDaemon& daemon, const Settings& settings, int bits);
// These two restart the daemon.
void MeasureModules(support::PrivateDaemon& daemon);
void MeasureNeighbours(support::PrivateDaemon& daemon);

// These start daemons of their own, which other users can reach.
void MeasureFaults(const Settings& settings);
void MeasurePriorities(const Settings& settings);
void MeasureChurn(const Settings& settings);
void MeasureHang(const Settings& settings);
void MeasureShares(const Settings& settings);

// It starts a daemon that serves metrics.
void MeasureOperations(const Settings& settings);

}  // namespace stfd::bench

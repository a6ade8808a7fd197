// Several processes that each need a small part of the card.
#include <chrono>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "bench/remote.h"
#include "bench/results.h"
#include "bench/sections.h"

namespace stfd::bench {
namespace {

constexpr int kProcesses = 8;
constexpr int kTeamRounds = 5;
constexpr std::chrono::milliseconds kWarmUp(60);
constexpr std::chrono::milliseconds kWindow(250);

using Team = std::deque<RemoteRunner>;

Team StartTeam(const std::vector<std::string>& command) {
  Team team;
  for (int i = 0; i < kProcesses; ++i)
    team.emplace_back(std::make_shared<support::Child>(command), "spin");
  // A window that is over already: they all set up at once, and launch one time.
  for (RemoteRunner& member : team) member.StartCounting({}, {});
  for (RemoteRunner& member : team) member.AwaitCount();
  return team;
}

double GraphsPerSecond(Team& team) {
  const Clock::time_point begin = Clock::now() + kWarmUp;
  for (RemoteRunner& member : team) member.StartCounting(begin, begin + kWindow);
  double graphs = 0;
  for (RemoteRunner& member : team) graphs += member.AwaitCount();
  return graphs / std::chrono::duration<double>(kWindow).count();
}

}  // namespace

void MeasureClients(const support::PrivateDaemon& daemon) {
  const std::string worker = support::BuiltFile("bench/worker");
  Team clients = StartTeam({worker, "stfd", daemon.socket()});
  Team peers = StartTeam({worker, "graph"});
  std::vector<double> through_stfd;
  std::vector<double> on_their_own;
  for (int round = 0; round < kTeamRounds; ++round) {
    through_stfd.push_back(GraphsPerSecond(clients));
    on_their_own.push_back(GraphsPerSecond(peers));
  }
  for (RemoteRunner& member : clients) member.Check();
  for (RemoteRunner& member : peers) member.Check();
  Emit({.name = "8 processes, 16 x 10 us each",
        .unit = "graphs/s",
        .figure = Median(through_stfd),
        .peer = "own contexts",
        .peer_figure = Median(on_their_own),
        .score = Score::kRatio,
        .at_least = 12});
}

}  // namespace stfd::bench

// From starting a process to its first result.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <format>

#include "bench/harness/contender.h"
#include "bench/harness/results.h"
#include "bench/sections/sections.h"
#include "bench/work/formulas.h"
#include "posix/unique_fd.h"

namespace stfd::bench {
namespace {

// Not a support::Child, whose copy of this large process would count as the program's own time.
double MillisecondsToLine(const std::string& program, char* argument, const std::string& expected) {
  std::string path = support::BuiltFile("bench/first_result/" + program);
  const std::array<char*, 3> words = {path.data(), argument, nullptr};
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
  const posix::UniqueFd output(ends[0]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  pid_t pid = 0;
  const Clock::time_point start = Clock::now();
  const int refusal = posix_spawn(&pid, path.c_str(), &actions, nullptr, words.data(), environ);
  close(ends[1]);
  std::string line;
  for (char c = 0; ::read(output.get(), &c, 1) == 1 && c != '\n';) line += c;
  const double time = Microseconds(Clock::now() - start) / 1e3;
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  if (refusal != 0 || waitpid(pid, &status, 0) != pid || status != 0 || line != expected)
    throw std::runtime_error(program + " failed, and printed: " + line);
  return time;
}

double MillisecondsToResult(const std::string& program) {
  return MillisecondsToLine(program, nullptr, std::to_string(ChainStep(1, 2)));
}

double MillisecondsToLoad() {
  std::string tell = "tell";
  return MillisecondsToLine("with_stfd", tell.data(), "loaded");
}

}  // namespace

void MeasureStartup(const support::PrivateDaemon& daemon) {
  setenv("STFD_SOCKET", daemon.socket().c_str(), /*overwrite=*/1);
  MillisecondsToResult("with_stfd");  // It warms the daemon.
  std::vector<double> own;
  std::vector<double> alone;
  std::vector<double> loading;
  for (int round = 0; round < 7; ++round) {
    own.push_back(MillisecondsToResult("with_stfd"));
    loading.push_back(MillisecondsToLoad());
    alone.push_back(MillisecondsToResult("with_cuda"));
  }
  Emit({.name = "a new process's first result",
        .unit = "ms",
        .figure = Median(own),
        .peer = "stand-alone CUDA",
        .peer_figure = Median(alone),
        .score = Score::kSpeedup,
        .at_least = 10,
        .note = std::format("{:.1f} ms of it pass before main()", Median(loading))});
}

}  // namespace stfd::bench

#include "bench/harness/remote.h"

#include <algorithm>
#include <iostream>
#include <iterator>
#include <map>
#include <optional>
#include <sstream>
#include <stdexcept>

#include "bench/work/solver.h"

namespace stfd::bench {
namespace {

std::string Ticks(Clock::time_point time) {
  return std::to_string(time.time_since_epoch().count());
}

Clock::time_point ReadTime(std::istream& words) {
  Clock::rep ticks = 0;
  words >> ticks;
  return Clock::time_point(Clock::duration(ticks));
}

std::vector<double> SampleBetween(Contender& runner, Clock::time_point begin,
                                  Clock::time_point end) {
  std::vector<double> times;
  while (true) {
    const double time = runner.Sample(1).at(0);
    const Clock::time_point now = Clock::now();
    if (now >= end) return times;
    if (now >= begin) times.push_back(time);
  }
}

std::string Answer(Contender& runner, std::istream& request) {
  std::ostringstream answer;
  answer << "ok";
  std::string verb;
  request >> verb;
  if (verb == "sample") {
    size_t count = 0;
    request >> count;
    for (const double time : runner.Sample(count)) answer << ' ' << time;
  } else if (verb == "count") {
    const Clock::time_point begin = ReadTime(request);
    for (const double time : SampleBetween(runner, begin, ReadTime(request))) answer << ' ' << time;
  } else if (verb == "rounds") {
    answer << ' ' << dynamic_cast<Solver&>(runner).rounds();
  } else if (verb == "check") {
    runner.Check();
  } else {
    throw std::invalid_argument("unknown request: " + verb);
  }
  return answer.str();
}

}  // namespace

void ServeRunners(const std::function<std::unique_ptr<Contender>(const std::string& name)>& make) {
  std::map<std::string, std::unique_ptr<Contender>> runners;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream request(line);
    std::string name;
    request >> name;
    std::string answer;
    try {
      std::unique_ptr<Contender>& runner = runners[name];
      if (runner == nullptr) runner = make(name);
      answer = Answer(*runner, request);
    } catch (const std::exception& error) {
      answer = error.what();
      std::ranges::replace(answer, '\n', ' ');
    }
    std::cout << answer << '\n' << std::flush;
  }
}

std::vector<double> RemoteRunner::Sample(size_t count) {
  process_->WriteLine(name_ + " sample " + std::to_string(count));
  return AwaitAnswer();
}

void RemoteRunner::Check() {
  process_->WriteLine(name_ + " check");
  AwaitAnswer();
}

void RemoteRunner::StartCounting(Clock::time_point begin, Clock::time_point end) {
  process_->WriteLine(name_ + " count " + Ticks(begin) + " " + Ticks(end));
}

double RemoteRunner::Rounds() {
  process_->WriteLine(name_ + " rounds");
  return AwaitAnswer().at(0);
}

std::vector<double> RemoteRunner::AwaitAnswer() {
  const std::optional<std::string> line = process_->ReadLine();
  if (!line)
    throw std::runtime_error("its process ended with status " + std::to_string(process_->Wait()));
  std::istringstream words(*line);
  if (std::string first; !(words >> first) || first != "ok") throw std::runtime_error(*line);
  return {std::istream_iterator<double>(words), std::istream_iterator<double>()};
}

}  // namespace stfd::bench

// What an operator's questions take, and cost the launches, while the cache is large.
#include <arpa/inet.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <format>
#include <future>
#include <stdexcept>
#include <string>
#include <vector>

#include "bench/harness/contender.h"
#include "bench/harness/results.h"
#include "bench/harness/spread.h"
#include "bench/sections/sections.h"
#include "client/cpp/admin.h"
#include "posix/unique_fd.h"
#include "stfd/stfd.h"

namespace stfd::bench {
namespace {

constexpr int kManyEntries = 10'000;
constexpr int kFillers = 4;

sockaddr_in FreeLoopbackPort() {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  const posix::UniqueFd probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  auto* name = reinterpret_cast<sockaddr*>(&address);
  if (bind(probe.get(), name, size) != 0 || getsockname(probe.get(), name, &size) != 0)
    throw std::runtime_error("there is no free port on the loopback interface");
  return address;
}

void Scrape(const sockaddr_in& address) {
  constexpr std::string_view kRequest = "GET /metrics HTTP/1.0\r\n\r\n";
  const posix::UniqueFd peer(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  std::string answer;
  if (connect(peer.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 &&
      send(peer.get(), kRequest.data(), kRequest.size(), MSG_NOSIGNAL) > 0) {
    std::array<char, 4096> piece{};
    for (ssize_t bytes = 0; (bytes = recv(peer.get(), piece.data(), piece.size(), 0)) > 0;)
      answer.append(piece.data(), bytes);
  }
  if (answer.find("stfd_launches_total{") == std::string::npos)
    throw std::runtime_error("a scrape had no metrics");
}

// Each graph is a chain whose kernels spell its number in base 4.
void FillCache(const std::string& socket, int first) {
  constexpr int kDigits = 7;
  Client client({.socket = socket});
  const auto x = client.zeros<int32_t>({32});
  for (int number = first; number < kManyEntries; number += kFillers) {
    Graph graph("filler");
    for (int digit = 0; digit < kDigits; ++digit)
      graph.map(std::format("x += {};", number >> (2 * digit) & 3), {{"x", rw(x)}});
    client.submit(graph).wait();
  }
}

void TimeStfctl(const std::string& socket, const std::vector<std::string>& words,
                std::optional<double> at_most) {
  std::vector<std::string> command = {support::BuiltFile("client/stfctl/stfctl"), "--socket",
                                      socket};
  command.insert(command.end(), words.begin(), words.end());
  const Spread spread(TimeEach(20, [&] {
    support::Child child(command);
    if (child.ReadAll().empty() || child.Wait() != 0) throw std::runtime_error("stfctl failed");
  }));
  Emit({.name = std::format("stfctl {} {}, {} entries, worst", words[0], words[1], kManyEntries),
        .unit = "ms",
        .figure = spread.worst / 1000,
        .at_most = at_most,
        .note = spread.Describe("us")});
}

// Seconds with a scrape take turns with seconds without one.
void TimeScrapes(const std::string& socket, const sockaddr_in& address) {
  constexpr int kPairs = 8;
  Client client({.socket = socket});
  const auto count = client.zeros<int64_t>({1});
  Graph graph("count");
  graph.map("x += 1;", {{"x", rw(count)}});
  const Prepared step = client.prepare(graph);
  std::array<std::vector<double>, 2> times;
  int64_t all = 0;
  for (int second = 0; second < 2 * kPairs; ++second) {
    const int scraped = (second + second / 2) % 2;
    std::future<void> scrape;
    const Clock::time_point end = Clock::now() + std::chrono::seconds(1);
    if (scraped != 0) scrape = std::async(std::launch::async, Scrape, address);
    int64_t launches = 0;
    for (; Clock::now() < end; ++launches) step.launch().wait();
    if (scrape.valid()) scrape.get();
    times[scraped].push_back(1e6 / static_cast<double>(launches));
    all += launches;
  }
  if (count.to_vector()[0] != all) throw std::runtime_error("a launch was lost or repeated");
  Emit({.name = "mean launch, scraped once a second",
        .unit = "us",
        .figure = Median(times[1]),
        .peer = "not scraped",
        .peer_figure = Median(times[0]),
        .score = Score::kRatio,
        .at_most = 1.02,
        .note = std::format("a scrape takes {:.1f} ms",
                            Median(TimeEach(20, [&] { Scrape(address); })) / 1000)});
}

}  // namespace

void MeasureOperations(const Settings& settings) {
  const sockaddr_in address = FreeLoopbackPort();
  const support::PrivateDaemon daemon({"--backend", settings.backend, "--cache-size", "8GiB",
                                       "--metrics-address",
                                       std::format("127.0.0.1:{}", ntohs(address.sin_port))});
  std::array<std::future<void>, kFillers> fillers;
  for (int first = 0; first < kFillers; ++first)
    fillers[first] = std::async(std::launch::async, FillCache, daemon.socket(), first);
  for (std::future<void>& filler : fillers) filler.get();
  if (get_cache_stats(daemon.socket()).devices(0).entries() != kManyEntries)
    throw std::runtime_error("the cache has another number of entries than it was given");
  TimeStfctl(daemon.socket(), {"cache", "stats"}, 100);
  TimeStfctl(daemon.socket(), {"cache", "list"}, std::nullopt);
  TimeStfctl(daemon.socket(), {"cache", "explain"}, std::nullopt);
  TimeScrapes(daemon.socket(), address);
}

}  // namespace stfd::bench

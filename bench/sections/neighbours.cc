// What one client's recaptures and first library calls cost another client.
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <format>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "bench/clients/neighbour.h"
#include "bench/harness/call_contender.h"
#include "bench/harness/race.h"
#include "bench/harness/results.h"
#include "bench/harness/spread.h"
#include "bench/sections/sections.h"
#include "stfd/stfd.h"

namespace stfd::bench {
namespace {

constexpr int64_t kSide = 128;  // Of all matrices here.
constexpr std::chrono::milliseconds kEventTime(300);

// Runs an event, perhaps with something else around it.
using Surround = std::function<void(const std::function<void()>&)>;

Array<double> TwiceIdentity(Client& client) {
  std::vector<double> values(kSide * kSide);
  for (int64_t i = 0; i < kSide; ++i) values[i * kSide + i] = 2;
  return client.array(values, Extents{kSide, kSide});
}

void CheckDiagonal(const Array<double>& matrices, double diagonal) {
  for (int64_t i = 0; const double value : matrices.to_vector()) {
    const double expected = i / kSide % kSide == i % kSide ? diagonal : 0;
    if (!(std::abs(value - expected) < 1e-12))
      throw std::runtime_error(std::format("element {} is {}, not {}", i, value, expected));
    ++i;
  }
}

// A matmul whose launches write a number of results in turn. With more than one, each launch has
// new addresses.
class RotatingMatmul {
 public:
  RotatingMatmul(Client& client, int64_t results)
      : a_(TwiceIdentity(client)), results_(client.zeros<double>({results, kSide, kSide})) {
    Graph g("matmul");
    g.matmul(a_, a_, g.data<double>("c", {kSide, kSide}));
    graph_ = client.prepare(g);
    for (int64_t i = 0; i < results; ++i) Launch();
  }

  void Launch() {
    const int64_t which = launches_++ % results_.shape()[0];
    updates_ +=
        graph_.launch({{"c", results_.select(0, which)}}).wait().cache == CacheOutcome::kUpdated;
  }

  void KeepLaunching() {
    for (const Clock::time_point end = Clock::now() + kEventTime; Clock::now() < end;) Launch();
  }

  void Check() const { CheckDiagonal(results_, 4); }
  std::string Describe() const { return std::format("{} of {} updated", updates_, launches_); }

 private:
  Array<double> a_;
  Array<double> results_;
  Prepared graph_;
  int64_t launches_ = 0;
  int64_t updates_ = 0;
};

// Calls each routine once, and says how long each took.
std::string MakeFirstCalls(Client& client, const Array<double>& a, const Array<double>& c,
                           const Surround& surround) {
  std::string note;
  const auto call = [&](const char* name, const std::function<void(Graph&)>& add_task) {
    Graph graph(name);
    add_task(graph);
    surround([&] {
      const double time = TimeEach(1, [&] { client.submit(graph).wait(); }).front();
      note += std::format("; {} took {:.0f} ms", name, time / 1000);
    });
  };
  // With a = 2, the diagonal of c becomes 4, 8, 4 and 2.
  call("matmul", [&](Graph& g) { g.matmul(a, a, c); });
  call("syrk", [&](Graph& g) { g.syrk(a, c); });
  call("trsm", [&](Graph& g) { g.trsm(a, c); });
  call("potrf", [&](Graph& g) { g.potrf(c); });
  return note;
}

void EmitNeighbour(const std::string& title, const std::vector<double>& times,
                   const std::string& more = "") {
  const Spread spread(times);
  Emit({.name = title,
        .unit = "us",
        .figure = spread.worst,
        .note = std::format("median {:.1f} us, p99 {:.1f} us, of {} launches{}", spread.median,
                            spread.p99, spread.count, more)});
}

void MeasureRebinding(RotatingMatmul& same, RotatingMatmul& rebound) {
  const std::string title = "matmul, rebound at each launch";
  CallContender hit([&] { same.Launch(); }, [&] { same.Check(); });
  CallContender update([&] { rebound.Launch(); }, [&] { rebound.Check(); });
  const auto times =
      Race(title, {{"hit", &hit}, {"rebound", &update}}, std::chrono::milliseconds(100));
  Emit({.name = title,
        .unit = "us",
        .figure = times.at("rebound"),
        .peer = "a hit",
        .peer_figure = times.at("hit"),
        .score = Score::kExcess,
        .note = rebound.Describe() + "; of the hits, " + same.Describe()});
}

// The daemon must not have run a library task yet.
void MeasureNeighbour(const std::string& socket, bool with_long_kernel) {
  Neighbour neighbour(socket);
  std::optional<LongRunner> third;
  if (with_long_kernel) third.emplace(socket);
  const Surround surround = [&](const std::function<void()>& event) {
    third ? third->RunAround(event) : event();
  };
  const auto title = [&](const char* event) {
    return std::format("neighbour's worst, {}{}", event, third ? ", long kernel" : "");
  };
  const auto measure = [&](const char* name, const std::function<void()>& event) {
    EmitNeighbour(title(name), neighbour.TimeDuring([&] { surround(event); }));
  };
  Client client({.socket = socket});
  const Array<double> a = TwiceIdentity(client);
  const Array<double> c = client.zeros<double>({kSide, kSide});

  measure("no library", [] { std::this_thread::sleep_for(kEventTime); });
  Attempt(title("first calls"), [&] {
    std::string note;
    const auto times = neighbour.TimeDuring([&] { note = MakeFirstCalls(client, a, c, surround); });
    CheckDiagonal(c, 2);
    EmitNeighbour(title("first calls"), times, note);
  });
  RotatingMatmul same(client, 1);
  RotatingMatmul rebound(client, 16);
  measure("matmul hits", [&] { same.KeepLaunching(); });
  measure("matmul rebound", [&] { rebound.KeepLaunching(); });
  same.Check();
  rebound.Check();
  if (!third) MeasureRebinding(same, rebound);
}

}  // namespace

void MeasureNeighbours(support::PrivateDaemon& daemon) {
  Attempt("neighbours", [&] { MeasureNeighbour(daemon.socket(), /*with_long_kernel=*/false); });
  daemon.Restart();
  MeasureNeighbour(daemon.socket(), /*with_long_kernel=*/true);
}

}  // namespace stfd::bench

#include "tests/recovery/actor.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>

#include "tests/recovery/acting_as.h"
#include "tests/support/checks.h"

namespace stfd::test {
namespace {

enum SeatWord : uint8_t { kStarts, kArrived, kCue };

// The null address comes from memory, or a compiler would put a trap in place of the write.
constexpr char kStepSource[] = R"(
  enum { kStarts, kArrived, kCue, kZero };
  enum { kHold, kFinish, kNullWrite, kTrap, kAssert, kScribble };
  volatile int32_t* mine = &seat(0);
#ifdef __CUDACC_RTC__
  const auto publish = [] { __threadfence_system(); };
#else
  const auto publish = [] { __sync_synchronize(); };
#endif
  mine[kStarts] = mine[kStarts] + 1;
  publish();
  uint32_t sum = digit;
  for (int64_t at = 0; at < x.size(); ++at) sum += x(at);
  for (int64_t at = 0; at < y.size(); ++at) y(at) = 10u * y(at) + sum;
  publish();
  mine[kArrived] = 1;
#ifdef __CUDACC_RTC__
  const auto now = [] { uint64_t ns; asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns)); return ns; };
  for (const uint64_t start = now(); mine[kCue] == kHold && now() - start < 10000000000;) {}
  if (mine[kCue] == kTrap) __trap();
  assert(mine[kCue] != kAssert);
#else
  int nap(unsigned) asm("usleep");
  for (int round = 0; mine[kCue] == kHold && round < 20000; ++round) nap(500);
  if (mine[kCue] == kTrap) __builtin_trap();
  if (mine[kCue] == kAssert) __builtin_abort();
#endif
  if (mine[kCue] == kNullWrite) *(volatile int32_t*)(int64_t)mine[kZero] = 1;
  if (mine[kCue] == kScribble) *(volatile int32_t*)x.data = -1;
)";

// The seat counts as written, so that no failure leaves it in the way of a later step.
void AddStep(Graph& graph, const Operand& seat, const Operand& x, const Operand& y,
             const Argument& digit) {
  graph.parallel_for({1}, kStepSource,
                     {{"seat", write(seat)}, {"x", read(x)}, {"y", rw(y)}, {"digit", digit}});
}

Client ConnectAs(uid_t user, const ClientOptions& options) {
  const ActingAs acting(user);
  return Client(options);
}

}  // namespace

int Act::starts() const { return seat_.empty() ? 0 : std::atomic_ref(seat_[kStarts]).load(); }

bool Act::Arrives() const {
  return Eventually([&] { return std::atomic_ref(seat_[kArrived]) != 0; });
}

void Act::Give(Cue cue) { std::atomic_ref(seat_[kCue]).store(static_cast<int32_t>(cue)); }

Actor::Actor(const ClientOptions& options, const std::string& program, uid_t user)
    : client_(ConnectAs(user, options)) {
  const ActingAs acting(user);
  seats_ = memory_.Lend(client_, 0, kSeats * kSeatWords);
  step_ = PrepareStep(program);
}

Prepared Actor::PrepareStep(const std::string& program) {
  Graph graph(program);
  const Data seat = graph.data<int32_t>("seat", {kSeatWords});
  const Data x = graph.data<int32_t>("x", {graph.dim("m")});
  const Data y = graph.data<int32_t>("y", {graph.dim(program + "_n")});
  AddStep(graph, seat, x, y, graph.param<int32_t>("digit"));
  return client_.prepare(graph);
}

Act Actor::Step(const View<int32_t>& y, const Digit& digit, const StepOptions& options) {
  const auto [seat, words] = NextSeat(options.cue);
  const Binding bound =
      std::visit([](const auto& value) { return Binding("digit", value); }, digit);
  const Prepared& program = options.program != nullptr ? *options.program : step_;
  return {
      program.launch({{"seat", seat}, {"x", options.x.value_or(seat.slice(0, 0))}, {"y", y}, bound},
                     options.launch),
      words};
}

Act Actor::Hold(const View<int32_t>& y, int32_t digit, LaunchOptions options) {
  Act act = Step(y, digit, {.cue = Cue::kHold, .launch = std::move(options)});
  if (act.Arrives()) return act;
  act.Give(Cue::kFinish);
  if (act.future().ready()) act.Wait();
  throw std::runtime_error("a step that was to hold did not start");
}

Act Actor::Submit(Graph graph, Cue cue, const LaunchOptions& options) {
  const auto [seat, words] = NextSeat(cue);
  AddStep(graph, seat, seat.slice(0, 0), seat.slice(1, 1), Scalar::exact(int32_t{0}));
  return {client_.submit(graph, options), words};
}

std::pair<View<int32_t>, std::span<int32_t>> Actor::NextSeat(Cue cue) {
  const int64_t first = next_seat_++ % kSeats * kSeatWords;
  const std::span<int32_t> words = memory_.words().subspan(first, kSeatWords);
  std::ranges::fill(words, 0);
  words[kCue] = static_cast<int32_t>(cue);
  return {seats_.slice(first, first + kSeatWords), words};
}

}  // namespace stfd::test

// A client whose launches count their starts, and wait, end or fault when a test says so.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>

#include "stfd/client.h"
#include "tests/support/shared_memory.h"

namespace stfd::test {

// What a step does once it has written its result.
enum class Cue : int32_t {
  kHold,  // Waits for another cue, and after ten seconds finishes.
  kFinish,
  kNullWrite,
  kTrap,
  kAssert,
  kScribble,  // Writes to the array that it claims only to read.
};

// One launch, and the seat of its step if it has one. It must not outlive its actor.
class Act {
 public:
  Act(Future future, std::span<int32_t> seat) : future_(std::move(future)), seat_(seat) {}

  Future& future() { return future_; }
  Report Wait() { return future_.wait(); }
  // The step counts these itself, in memory that the daemon does not own.
  int starts() const;
  // Whether it writes its result within kPatience.
  bool Arrives() const;
  void Give(Cue cue);

 private:
  Future future_;
  std::span<int32_t> seat_;
};

// A number, or a view of rank 0 that holds one.
using Digit = std::variant<int32_t, AnyView>;

struct StepOptions {
  Cue cue = Cue::kFinish;
  std::optional<View<int32_t>> x = std::nullopt;
  const Prepared* program = nullptr;  // From PrepareStep; null for the actor's own.
  LaunchOptions launch = {};
};

// A step sets each element of a vector y to 10 * y + digit + the sum of a vector x. So the digits
// of y show which steps have run, how often, and in what order.
//
// Loading code and releasing borrowed memory wait for an idle device, so make and destroy actors
// only while no step holds.
class Actor {
 public:
  // Steps with different names are different programs, made of the same code.
  explicit Actor(const ClientOptions& options, const std::string& program = "step",
                 uid_t user = geteuid());

  Client& client() { return client_; }
  Array<int32_t> Zeros(int64_t count = 1) { return client_.zeros<int32_t>({count}); }
  Prepared PrepareStep(const std::string& program);

  Act Step(const View<int32_t>& y, const Digit& digit, const StepOptions& options = {});
  // Returns once it holds, and throws if it does not get there.
  Act Hold(const View<int32_t>& y, int32_t digit, LaunchOptions options = {});
  // Adds a step on no data to the graph, and submits that.
  Act Submit(Graph graph, Cue cue, const LaunchOptions& options = {});

 private:
  static constexpr int64_t kSeats = 1024;  // They are used in turn.
  static constexpr int64_t kSeatWords = 16;

  std::pair<View<int32_t>, std::span<int32_t>> NextSeat(Cue cue);

  SharedMemory memory_{kSeats * kSeatWords};
  Client client_;
  Array<int32_t> seats_;
  Prepared step_;
  int64_t next_seat_ = 0;
};

}  // namespace stfd::test

// Each way in which an engine dies, seen by the culprit, by bystanders and by an operator.
#include <atomic>
#include <csignal>
#include <future>
#include <list>
#include <thread>

#include "tests/recovery/fixture.h"

namespace stfd::test {
namespace {

constexpr Cue kCrashes[] = {Cue::kNullWrite, Cue::kTrap, Cue::kAssert};

// Counts up on a thread of its own, checks its results, and mends its counter after a loss.
class LoopingBystander {
 public:
  explicit LoopingBystander(Client client, int launches_per_check = 1)
      : client_(std::move(client)), launches_per_check_(launches_per_check) {}
  ~LoopingBystander() { stop_ = true; }

  Client& client() { return client_; }
  bool GoesOn() const {
    const int32_t goal = count_ + 5;
    return Eventually([&] { return count_ >= goal; });
  }
  // How many launches were lost.
  int Stop() {
    stop_ = true;
    return lost_.get();
  }

 private:
  int Loop() {
    int lost = 0;
    while (!stop_) {
      try {
        add_.launch().wait();
        ++count_;
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kEngineLost) throw;
        ++lost;
        EXPECT_EQ(UndefinedIn(x_), "u");
        x_.write(Ints{count_});
      }
      if (count_ % launches_per_check_ != 0 && !stop_) continue;
      try {
        EXPECT_EQ(x_.to_vector(), Ints{count_});
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kEngineLost) throw;  // The answer was lost.
      }
    }
    return lost;
  }

  Client client_;
  const int launches_per_check_;
  Array<int32_t> x_ = client_.zeros<int32_t>({1});
  Prepared add_ = client_.prepare(AddGraph(), {{"x", x_}});
  std::atomic<int32_t> count_ = 0;
  std::atomic<bool> stop_ = false;
  std::future<int> lost_ = std::async(std::launch::async, [this] { return Loop(); });
};

TEST_P(Recovery, ANullWriteATrapAndAnAssertEachCostOneEngineWhileABystanderLoops) {
  LoopingBystander bystander(Connect());
  for (const Cue crash : kCrashes) {
    const std::string name = "crash" + std::to_string(static_cast<int>(crash));
    SCOPED_TRACE(name);
    Actor culprit = Join(name, crash == Cue::kTrap ? Transport::kGrpc : Transport::kAuto);
    const auto y = culprit.Zeros();
    ASSERT_TRUE(bystander.GoesOn());
    LetEngineMature();
    const uint32_t doomed = Engine().pid();

    Act act = culprit.Step(y, 1, {.cue = crash});
    EXPECT_TRUE(Fails(ErrorCode::kEngineLost, act));
    const v1::GetStatusResponse status = Status();
    EXPECT_TRUE(!status.healthy() || status.engines(0).pid() != doomed) << "health lags";
    EXPECT_EQ(status.engines(0).last_fault().kind(), v1::FAULT_KIND_CRASH);
    EXPECT_EQ(AwaitNotices(culprit.client()), std::vector{FaultKind::kCrash});
    EXPECT_EQ(AwaitNotices(bystander.client()), std::vector{FaultKind::kCrash});

    AwaitRestart();
    EXPECT_TRUE(Status().healthy());
    EXPECT_TRUE(bystander.GoesOn());
    EXPECT_EQ(UndefinedIn(y), "u");
    EXPECT_EQ(act.starts(), 1);
  }
  EXPECT_LE(bystander.Stop(), std::ssize(kCrashes));
}

// On a quiet GPU host they are enough for the engine to use its launch thread.
TEST_P(Recovery, ACrashInACrowdCostsEachAtMostOneLaunch) {
  std::list<LoopingBystander> crowd;
  for (int i = 0; i < 8; ++i) crowd.emplace_back(Connect(), /*launches_per_check=*/5000);
  Actor culprit = Join("crash");
  const auto y = culprit.Zeros();
  ASSERT_TRUE(RunsOnce(culprit.Step(y, 1)));
  LetEngineMature();
  for (const LoopingBystander& bystander : crowd) ASSERT_TRUE(bystander.GoesOn());

  Act act = culprit.Step(y, 1, {.cue = Cue::kNullWrite});
  EXPECT_TRUE(Fails(ErrorCode::kEngineLost, act));
  AwaitRestart();
  for (const LoopingBystander& bystander : crowd) EXPECT_TRUE(bystander.GoesOn());
  for (LoopingBystander& bystander : crowd) EXPECT_LE(bystander.Stop(), 1);
}

TEST_P(Recovery, WhateverEndsTheEngineOnlyStartedLaunchesFail) {
  for (const FaultKind kind : {FaultKind::kKilled, FaultKind::kDeadline, FaultKind::kCrash}) {
    const std::string name = "fault" + std::to_string(static_cast<int>(kind));
    SCOPED_TRACE(name);
    Actor culprit = Join(name);
    Actor by_ring = Join(name + "ring");
    Actor by_grpc = Join(name + "grpc", Transport::kGrpc);
    Client idle = Connect();
    const auto spoiled = culprit.Zeros();
    struct Bystander {
      Actor& actor;
      Fence gate;
      Array<int32_t> finished = actor.Zeros(), running = actor.Zeros(), waiting = actor.Zeros();
      Act earlier = actor.Step(finished, 1);
      Act started = actor.Hold(running, 2);
      Act later = actor.Step(waiting, 3, {.launch = {.waits = {gate.at(1)}}});
    };
    const Fence gate = idle.create_fence();
    std::list<Bystander> bystanders;
    for (Actor* actor : {&by_ring, &by_grpc}) {
      bystanders.emplace_back(*actor, actor->client().open_fence(gate.token()));
      ASSERT_TRUE(RunsOnce(bystanders.back().earlier));
    }

    LetEngineMature();
    const bool late = kind == FaultKind::kDeadline;
    Act act = late ? culprit.Step(
                         spoiled, 1,
                         {.cue = Cue::kHold, .launch = {.deadline = std::chrono::milliseconds(10)}})
                   : culprit.Hold(spoiled, 1);
    if (kind == FaultKind::kCrash) act.Give(Cue::kNullWrite);
    if (kind == FaultKind::kKilled) SignalEngine(SIGKILL);
    EXPECT_TRUE(Fails(late ? ErrorCode::kDeadlineExceeded : ErrorCode::kEngineLost, act));
    AwaitRestart();
    EXPECT_EQ(static_cast<int>(Engine().last_fault().kind()), static_cast<int>(kind));
    EXPECT_EQ(AwaitNotices(idle), std::vector{kind});
    EXPECT_EQ(UndefinedIn(spoiled), "u");

    for (Bystander& bystander : bystanders) {
      EXPECT_TRUE(Fails(ErrorCode::kEngineLost, bystander.started));
      EXPECT_EQ(bystander.later.starts(), 0);
    }
    idle.signal(gate.at(1)).wait();
    for (Bystander& bystander : bystanders) {
      EXPECT_TRUE(RunsOnce(bystander.later));
      EXPECT_EQ(bystander.finished.to_vector(), Ints{1});
      EXPECT_EQ(UndefinedIn(bystander.running), "u");
      EXPECT_EQ(bystander.waiting.to_vector(), Ints{3});
      EXPECT_EQ(bystander.earlier.starts() + bystander.started.starts(), 2);
      EXPECT_EQ(AwaitNotices(bystander.actor.client()), std::vector{kind});
    }
  }
}

TEST_P(Recovery, AnEngineThatStopsAnsweringIsReplaced) {
  Start({"--engine-hang-time", on_gpu() ? "3s" : "1s"});
  Actor actor = Join();
  const auto y = actor.Zeros();
  ASSERT_TRUE(RunsOnce(actor.Step(y, 1)));
  ASSERT_TRUE(FreezeEngine());
  EXPECT_TRUE(RunsOnce(actor.Step(y, 2)));
  EXPECT_EQ(AwaitNotices(actor.client()), std::vector{FaultKind::kKilled});
  AwaitRestart();
  EXPECT_EQ(y.to_vector(), Ints{12});
}

TEST_F(HostRecovery, NeitherIdlenessNorALongLaunchCountsAsAHang) {
  Start({"--engine-hang-time", "1s"});
  Actor actor = Join();
  const auto y = actor.Zeros();
  std::this_thread::sleep_for(std::chrono::milliseconds(1300));
  Act act = actor.Hold(y, 1);
  EXPECT_FALSE(act.future().wait_for(std::chrono::milliseconds(1300)));
  act.Give(Cue::kFinish);
  EXPECT_TRUE(RunsOnce(act));
}

TEST_F(HostRecovery, AnEngineThatIsStoppedForAMomentLosesNothing) {
  Actor actor = Join();
  const auto y = actor.Zeros();
  Act running = actor.Hold(y, 1);
  ASSERT_TRUE(FreezeEngine());
  running.Give(Cue::kFinish);
  Act next = actor.Step(y, 2);
  EXPECT_FALSE(next.future().wait_for(kGlance));
  EXPECT_EQ(Status().engines(0).restarts(), 0U) << "status needs no answer from the engine";
  ASSERT_TRUE(SignalEngine(SIGCONT));
  EXPECT_TRUE(RunsOnce(running));
  EXPECT_TRUE(RunsOnce(next));
  EXPECT_EQ(y.to_vector(), Ints{12});
  EXPECT_TRUE(actor.client().take_notices().empty());
}

TEST_F(HostRecovery, AClientHearsOnlyOfDeathsAfterItsArrival) {
  Client early = Connect();
  KillEngine();
  Client late = Connect();
  KillEngine();
  for (Client* client : {&early, &late}) client->create_fence();  // Answered after the notices.
  EXPECT_EQ(early.take_notices().size(), 2U);
  EXPECT_EQ(late.take_notices().size(), 1U);
}

TEST_P(Recovery, AWriteToSealedMemoryFaultsAndChangesNothing) {
  Actor culprit = Join();
  const Ints values = Iota(2 * kWordsPerMiB, 1);
  const auto table = culprit.client().array(values);
  table.seal();
  const auto y = culprit.Zeros(2);
  // The second engine has to protect it anew.
  for (const int64_t round : {0, 1}) {
    const Prepared program = culprit.PrepareStep("scribble" + std::to_string(round));
    Act act = culprit.Step(y.slice(round, round + 1), 0,
                           {.cue = Cue::kScribble, .x = table.slice(0, 1), .program = &program});
    ASSERT_TRUE(Fails(ErrorCode::kEngineLost, act));
    AwaitRestart();
    EXPECT_TRUE(table.to_vector() == values);
  }
}

}  // namespace
}  // namespace stfd::test

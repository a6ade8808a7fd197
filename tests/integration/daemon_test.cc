// The daemon as its operator sees it: flags, the socket, engines and users.
#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "tests/integration/fixture.h"

namespace stfd::test {
namespace {

using testing::HasSubstr;

std::unique_ptr<support::Child> StartOn(const std::string& socket,
                                        std::vector<std::string> argv = {"--backend", "host"}) {
  argv.insert(argv.begin(), {support::BuiltFile("daemon/stfd"), "--socket", socket});
  return std::make_unique<support::Child>(argv, support::Child::Options{.capture_errors = true});
}

TEST(Daemon, ReplacesAStaleSocketAndNothingElse) {
  HostDaemon first;
  const auto rival = StartOn(first.socket());
  EXPECT_THAT(rival->ReadAll(), HasSubstr("another daemon"));
  EXPECT_EQ(rival->Wait(), 1);
  EXPECT_EQ(static_cast<pid_t>(first.endpoint().Status().pid()), first.pid());

  const std::string file = first.socket() + ".txt";
  std::ofstream(file) << "precious";
  EXPECT_EQ(StartOn(file)->Wait(), 1);
  EXPECT_TRUE(std::filesystem::is_regular_file(file));

  first.process().Signal(SIGKILL);
  first.process().Wait();
  ASSERT_TRUE(std::filesystem::is_socket(first.socket()));
  const auto second = StartOn(first.socket());
  ASSERT_TRUE(Eventually([&] { return static_cast<bool>(first.endpoint().Connect()); }));
  EXPECT_EQ(static_cast<pid_t>(first.endpoint().Status().pid()), second->pid());
  second->Signal(SIGTERM);
  EXPECT_EQ(second->Wait(), 0);
  EXPECT_FALSE(std::filesystem::exists(first.socket()));
}

TEST(Daemon, NamesABadFlagAndExits) {
  // On a socket that is taken, so that a flag that slips through ends the daemon too.
  const HostDaemon running;
  const std::vector<std::vector<std::string>> mistakes = {{"--no-such-flag"},
                                                          {"--backend", "tpu"},
                                                          {"--cache-size", "lots"},
                                                          {"--cache-size", "-1"},
                                                          {"--cache-policy", "often"},
                                                          {"--socket-mode", "888"},
                                                          {"--poll-time", "-1s"},
                                                          {"--engine-idle-time", "3 weeks"},
                                                          {"--allow-host-code", "alice"},

                                                          {"--device-quota", "plenty"}};
  for (const std::vector<std::string>& flags : mistakes) {
    const auto daemon = StartOn(running.socket(), flags);
    EXPECT_THAT(daemon->ReadAll(), HasSubstr(flags.front()));
    EXPECT_EQ(daemon->Wait(), 2) << flags.back();
  }
}

TEST(Daemon, ReadsSizesAsPeopleTypeThem) {
  for (const auto& [text, bytes] :
       std::vector<std::pair<std::string, uint64_t>>{{"512MiB", 512 << 20},
                                                     {"1.5 GiB", 3 << 29},
                                                     {"2GB", 2'000'000'000},
                                                     {"12345679", 12'345'679}}) {
    const HostDaemon daemon(std::vector<std::string>{"--cache-size", text});
    EXPECT_EQ(daemon.endpoint().CacheStats().devices(0).budget_bytes(), bytes) << text;
  }
}

TEST(Daemon, SaysNothingOfClientsThatComeAndGo) {
  support::PrivateDaemon daemon({"--backend", "host"}, {.capture_errors = true});
  for (int i = 0; i < 3; ++i) RawSession({daemon.socket()}).Call("open_ring { layout_version: 1 }");
  EXPECT_EQ(daemon.Stop(), 0);
  EXPECT_EQ(daemon.process().ReadAll(), "");
}

TEST(Daemon, StopsAnIdleEngineUnlessAnEntryIsPinned) {
  const auto launch_and_leave = [](const HostDaemon& daemon, const char* options) {
    RawSession session(daemon.endpoint());
    EXPECT_THAT(session.Run(SubmitCommand(FillGraph(NewBuffer(session)), options)), IsDone());
    const auto engine = static_cast<pid_t>(daemon.engine().pid());
    session.HalfClose();
    EXPECT_TRUE(session.Finish());
    return engine;
  };
  const HostDaemon pinning({"--engine-idle-time", "50ms"});
  const HostDaemon plain({"--engine-idle-time", "50ms"});
  const pid_t pinned = launch_and_leave(pinning, "cache_policy: CACHE_POLICY_PIN");
  // Two later engines come and go, so the first has been idle for long enough.
  for (int i = 0; i < 2; ++i) {
    const pid_t engine = launch_and_leave(plain, "");
    ASSERT_TRUE(Eventually([&] { return HasEnded(engine); }));
  }
  EXPECT_EQ(plain.endpoint().Status().engines_size(), 0);
  EXPECT_EQ(plain.endpoint().CacheStats().devices(0).counters().instantiations(), 2U);
  EXPECT_FALSE(HasEnded(pinned));
}

TEST(Daemon, KeepsAnIdleEngineThatKeepsABuffer) {
  const HostDaemon keeping({"--engine-idle-time", "50ms"});
  const HostDaemon plain({"--engine-idle-time", "50ms"});
  const auto share_and_leave = [](const HostDaemon& daemon, bool keep) {
    RawSession session(daemon.endpoint());
    return session
        .Call(Substitute("share_buffer { buffer: $0 keep: $1 }", NewBuffer(session), keep))
        .shared()
        .token();
  };
  const std::string token = share_and_leave(keeping, true);
  for (int i = 0; i < 2; ++i) {
    share_and_leave(plain, false);
    ASSERT_TRUE(Eventually([&] { return plain.endpoint().Status().engines().empty(); }));
  }
  EXPECT_THAT(
      RawSession(keeping.endpoint()).Call(Substitute("drop_buffer { key { token: '$0' } }", token)),
      IsDone());
  EXPECT_TRUE(Eventually([&] { return keeping.endpoint().Status().engines().empty(); }));
}

TEST(Daemon, TellsAProfilerTheNamesOfGraphsAndTasks) {
  const std::string log = testing::TempDir() + Substitute("nvtx-$0.log", getpid());
  support::PrivateDaemon daemon(
      {"--backend", "host"},
      {.environment = {"NVTX_LOG=" + log,
                       "NVTX_INJECTION64_PATH=" +
                           support::BuiltFile("tests/integration/nvtx_logger.so").string()}});
  {
    RawSession session({daemon.socket()});
    const uint64_t buffer = NewBuffer(session);
    // The last finds the executable of the one before, and must not take its name.
    for (const auto& [name, policy] :
         {std::pair{"direct", "NEVER"}, {"built", "ALWAYS"}, {"reused", "ALWAYS"}}) {
      const std::string labels =
          Substitute(" labels { graph: '$0 graph' tasks { key: 0 value: '$0 task' } }", name);
      EXPECT_THAT(session.Run(SubmitCommand(FillGraph(buffer) + labels,
                                            Substitute("cache_policy: CACHE_POLICY_$0", policy))),
                  IsDone());
    }
    NewBuffer(session);  // By its answer the last launch is over in the engine too.
  }
  ASSERT_EQ(daemon.Stop(), 0);

  std::vector<std::string> events;
  std::ifstream file(log);
  for (std::string line; std::getline(file, line);) events.push_back(line);
  std::filesystem::remove(log);
  for (const char* event : {"start .*direct graph", "start .*built graph", "start .*reused graph",
                            "push .*direct task", "push .*built task"}) {
    EXPECT_THAT(events, testing::Contains(testing::ContainsRegex(Substitute("^stfd $0", event))));
  }
  const auto count = [&](const char* kind) {
    return std::ranges::count_if(events, [&](const auto& line) { return line.starts_with(kind); });
  };
  EXPECT_EQ(count("stfd start"), count("stfd end"));
  EXPECT_EQ(count("stfd push"), count("stfd pop"));
}

class TwoUsersTest : public testing::Test {
 protected:
  static constexpr uid_t kGuest = 54321;
  static constexpr uid_t kTrusted = 54322;

  void SetUp() override {
    if (!RunAs(kGuest, [] {})) GTEST_SKIP() << "this process cannot act as another user";
  }

  const HostDaemon daemon_{{"--socket-mode", "0666", "--cache-size", "8MiB", "--allow-host-code",
                            std::to_string(kTrusted)}};
  const Endpoint guest_{daemon_.socket(), kGuest};
};

TEST_F(TwoUsersTest, EachHasAnEngineAndHalfTheBudget) {
  RawSession owner(daemon_.endpoint());
  EXPECT_EQ(daemon_.endpoint().CacheStats().devices(0).budget_bytes(), 8U << 20);
  RawSession guest(guest_);
  for (RawSession* session : {&owner, &guest}) {
    EXPECT_EQ(session->Run(SubmitCommand(FillGraph(NewBuffer(*session)))).done().report().outcome(),
              v1::CACHE_OUTCOME_INSTANTIATED);
  }
  const v1::GetStatusResponse all = daemon_.endpoint().Status();
  ASSERT_EQ(all.engines_size(), 2);
  EXPECT_NE(all.engines(0).pid(), all.engines(1).pid());
  EXPECT_EQ(daemon_.endpoint().CacheStats().devices(0).budget_bytes(), 8U << 20);

  const v1::GetStatusResponse own = guest_.Status();
  ASSERT_EQ(own.engines_size(), 1);
  EXPECT_EQ(own.engines(0).uid(), kGuest);
  EXPECT_EQ(guest_.CacheStats().devices(0).budget_bytes(), 4U << 20);
  EXPECT_EQ(guest_.CacheStats().clients_size(), 1);
}

TEST_F(TwoUsersTest, HostCodeNeedsTheOperatorsLeave) {
  RawSession trusted({daemon_.socket(), kTrusted});
  EXPECT_THAT(trusted.Run(SubmitCommand(StepGraph(NewBuffer(trusted)))), IsDone());
  RawSession guest(guest_);
  EXPECT_THAT(guest.Run(SubmitCommand(StepGraph(NewBuffer(guest)))),
              IsRefused(v1::ERROR_CODE_PERMISSION_DENIED));
}

TEST_F(TwoUsersTest, SharedBuffersAndFencesStayWithinOneUser) {
  RawSession owner(daemon_.endpoint());
  RawSession guest(guest_);
  const std::string create =
      "create_buffer { size_bytes: 1 home: HOME_DEVICE accessibility: ACCESSIBILITY_DEVICE "
      "name: 'weights' }";
  const uint64_t buffer = owner.Call(create).buffer().id();
  const std::string token =
      owner.Call(Substitute("share_buffer { buffer: $0 }", buffer)).shared().token();
  for (const std::string& request :
       {Substitute("open_buffer { key { token: '$0' } }", token),
        std::string("drop_buffer { key { name: 'weights' } }"),
        Substitute("open_fence { token: '$0' }", owner.Call("create_fence {}").fence().token())}) {
    EXPECT_THAT(guest.Call(request), IsRefused(v1::ERROR_CODE_NOT_FOUND)) << request;
  }
  EXPECT_TRUE(guest.Call(create).buffer().created());
}

TEST_F(TwoUsersTest, ATokenIsUselessToAnotherUser) {
  RawSession owner(daemon_.endpoint());
  const uint64_t ticket = owner.Call("open_ring { layout_version: 1 }").ring().ticket();
  std::vector<posix::UniqueFd> fds;
  const auto response =
      guest_.Exchange(owner.welcome().token(), descriptors::Action::kRedeem, ticket, fds);
  EXPECT_EQ(static_cast<int>(response.error), v1::ERROR_CODE_PERMISSION_DENIED);
  EXPECT_TRUE(fds.empty());
}

}  // namespace
}  // namespace stfd::test

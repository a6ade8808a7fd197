// stfctl against a real daemon.
#include <csignal>

#include "absl/strings/str_replace.h"
#include "nlohmann/json.hpp"
#include "tests/integration/fixture.h"

namespace stfd::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

class StfctlTest : public testing::Test {
 protected:
  std::string Stfctl(std::vector<std::string> argv, int expected_status = 0) {
    argv.insert(argv.begin(),
                {support::BuiltFile("client/stfctl/stfctl"), "--socket", daemon_.socket()});
    support::Child stfctl(argv, {.capture_errors = true});
    const std::string output = stfctl.ReadAll();
    EXPECT_EQ(stfctl.Wait(), expected_status) << output;
    return output;
  }

  HostDaemon daemon_;
};

TEST_F(StfctlTest, IsNotAClientAndStartsNoEngine) {
  EXPECT_EQ(json::parse(Stfctl({"cache", "stats", "--json"})).at("hits"), 0);
  const json status = json::parse(Stfctl({"status", "--json"}));
  EXPECT_EQ(status.at("backend"), "host");
  EXPECT_EQ(status.at("clients"), 0);
  EXPECT_EQ(status.at("engines"), json::array());
}

TEST_F(StfctlTest, ShowsWhatAClientHasDone) {
  RawSession session(daemon_.endpoint());
  const uint64_t buffer = NewBuffer(session);
  const std::string site = "call_site { file: 'solver.cc' line: 12 } ";
  for (const char* more : {"", "", "", "", "bindings { index: 1 scalar { integer: 2 } }", "",
                           "cache_policy: CACHE_POLICY_NEVER"}) {
    ASSERT_THAT(session.Run(SubmitCommand(FillGraph(buffer), site + more)), IsDone());
  }
  ASSERT_EQ(Read(session, buffer), "f");  // Not a launch, so not counted.

  const json stats = json::parse(Stfctl({"cache", "stats", "--json"}));
  const std::map<std::string, int> expected = {
      {"hits", 3}, {"updates", 2}, {"instantiations", 1}, {"bypasses", 1}, {"evictions", 0}};
  for (const auto& [name, count] : expected) {
    EXPECT_EQ(stats.at(name), count) << name;
    for (const char* list : {"by_device", "by_client", "by_call_site"}) {
      ASSERT_EQ(stats.at(list).size(), 1U) << list;
      EXPECT_EQ(stats.at(list).at(0).at("counters").at(name), count) << list << " " << name;
    }
  }
  EXPECT_EQ(stats.at("entries"), 1);
  EXPECT_GT(stats.at("bytes"), 0);
  EXPECT_THAT(Stfctl({"cache", "stats"}), AllOf(HasSubstr("solver.cc:12"), HasSubstr("raw")));

  const uint32_t engine = daemon_.engine().pid();
  const json status = json::parse(Stfctl({"status", "--json"}));
  EXPECT_EQ(status.at("clients"), 1);
  EXPECT_EQ(status.at("engines").at(0).at("pid"), engine);
  EXPECT_THAT(Stfctl({"status"}), AllOf(HasSubstr("host"), HasSubstr(std::to_string(engine))));
}

TEST_F(StfctlTest, ShowsTheLedger) {
  RawSession session(daemon_.endpoint(), /*greet=*/false);
  const v1::Welcome welcome =
      session.Call(R"(hello { protocol_version: 1 client_name: 'a\033b' weight: 3 })").welcome();
  NewBuffer(session, 8 << 20);

  const json accounts = json::parse(Stfctl({"quotas", "--json"})).at("accounts");
  ASSERT_EQ(accounts.size(), 2U);
  EXPECT_EQ(accounts[0].at("uid"), geteuid());
  EXPECT_EQ(accounts[0].at("client"), 0);
  EXPECT_EQ(accounts[1].at("client"), welcome.client());
  EXPECT_EQ(accounts[1].at("weight"), 3);
  EXPECT_EQ(accounts[1].at("resources").at(0),
            json({{"resource", "device-memory"}, {"used", 8 << 20}, {"quota", nullptr}}));
  EXPECT_THAT(Stfctl({"quotas"}),
              AllOf(ContainsRegex("device-memory +8.0 MiB +none"),
                    ContainsRegex("code +0 B +4.0 GiB"), HasSubstr(R"(a\x1bb)")));
}

TEST_F(StfctlTest, NamesALongLaunchAndThenWhatEndedItsEngine) {
  RawSession session(daemon_.endpoint());
  std::string slow = StepGraph(NewBuffer(session));
  absl::StrReplaceAll({{"x = 2 * x + a;", R"(int rest(unsigned) asm("sleep"); rest(40);)"}}, &slow);
  const uint64_t tag = session.Post(
      SubmitCommand(slow, "call_site { file: 'solver.cc' line: 12 } deadline_ns: 50000000000"));
  ASSERT_TRUE(Eventually([&] { return daemon_.engine().running_size() == 1; }));
  EXPECT_THAT(Stfctl({"status"}), AllOf(ContainsRegex("Health +healthy"),
                                        ContainsRegex("solver.cc:12 +raw .* 50.0 s\n")));
  const json before = json::parse(Stfctl({"status", "--json"})).at("engines").at(0);
  EXPECT_EQ(before.at("running").at(0).at("client"), session.welcome().client());
  EXPECT_EQ(before.at("last_fault"), nullptr);

  const pid_t engine = before.at("pid");
  ASSERT_GT(engine, 0);
  kill(engine, SIGKILL);
  EXPECT_THAT(session.Await(tag), IsRefused(v1::ERROR_CODE_ENGINE_LOST));
  ASSERT_TRUE(Eventually([&] { return daemon_.endpoint().Status().healthy(); }));
  const json after = json::parse(Stfctl({"status", "--json"})).at("engines").at(0);
  EXPECT_EQ(after.at("last_fault").at("kind"), "killed");
  EXPECT_EQ(after.at("running"), json::array());
  EXPECT_THAT(Stfctl({"status"}), ContainsRegex("SUSPECTS\nkilled "));
}

TEST_F(StfctlTest, NamesTheSocketThatItCannotReach) {
  daemon_.Stop();
  EXPECT_THAT(Stfctl({"status"}, 3), HasSubstr(daemon_.socket()));
  EXPECT_THAT(Stfctl({"cache", "stats", "--json"}, 3), HasSubstr(daemon_.socket()));
}

}  // namespace
}  // namespace stfd::test

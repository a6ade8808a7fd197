#include "tests/integration/ledger_fixture.h"

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <utility>

#include "tests/support/checks.h"
#include "tests/support/fixture.h"
#include "tests/support/state_folder.h"

namespace stfd::test {
namespace {

v1::ResourceUsage LineOf(const v1::Account& account, const std::string& resource) {
  for (const v1::ResourceUsage& line : account.resources()) {
    if (line.resource() == resource) return line;
  }
  throw std::logic_error("the ledger has no such account, or it has no " + resource);
}

}  // namespace

void LedgerTest::SetUp() { RestartWatchdog(); }

void LedgerTest::TearDown() {
  if (daemon_) {
    uint32_t restarts = 0;
    for (const v1::GetStatusResponse status = get_status(socket()); auto& engine : status.engines())
      restarts += engine.restarts();
    EXPECT_EQ(restarts, killed_) << "engines that died";
    EXPECT_EQ(daemon_->Stop(), 0) << "the daemon's exit status";
  }
  alarm(0);
}

void LedgerTest::Start(std::vector<std::string> flags) {
  flags.insert(flags.end(),
               {"--backend", "host", "--socket-mode", "0666", "--state-dir", state_folder->path()});
  for (const uid_t user : {kAlice, kBob})
    flags.insert(flags.end(), {"--allow-host-code", std::to_string(user)});
  daemon_.reset();
  daemon_.emplace(flags);
}

Client LedgerTest::Connect(uid_t user, ClientOptions options) const {
  const ActingAs acting(user);
  options.socket = socket();
  return Client(options);
}

v1::Account LedgerTest::AccountOf(uid_t user, uint64_t client) const {
  for (const v1::GetQuotasResponse ledger = get_quotas(socket()); auto& one : ledger.accounts()) {
    if (one.uid() == user && one.client() == client) return one;
  }
  return {};
}

uint64_t LedgerTest::Used(const std::string& resource, uid_t user, uint64_t client) const {
  return LineOf(AccountOf(user, client), resource).used();
}

std::optional<uint64_t> LedgerTest::QuotaOf(const std::string& resource, uid_t user,
                                            uint64_t client) const {
  const v1::ResourceUsage line = LineOf(AccountOf(user, client), resource);
  return line.has_quota() ? std::optional(line.quota()) : std::nullopt;
}

void LedgerTest::KillEngine() {
  const auto pid = static_cast<pid_t>(get_status(socket()).engines().at(0).pid());
  ASSERT_GT(pid, 0);
  ASSERT_EQ(kill(pid, SIGKILL), 0);
  ++killed_;
  ASSERT_TRUE(Eventually([&] {
    const v1::EngineStatus engine = get_status(socket()).engines().at(0);
    return engine.restarts() == killed_ && engine.ready();
  }));
}

std::string LedgerTest::Complaint(std::vector<std::string> flags) const {
  // On a socket that is taken, so that a flag that slips through ends the daemon too.
  flags.insert(flags.begin(),
               {support::BuiltFile("daemon/stfd"), "--backend", "host", "--socket", socket()});
  support::Child daemon(flags, {.capture_errors = true});
  const std::string output = daemon.ReadAll();
  EXPECT_EQ(daemon.Wait(), 2) << flags.back() << ": " << output;
  return output;
}

void LedgerUsersTest::SetUp() {
  LedgerTest::SetUp();
  if (!ActingAs::IsPossible()) GTEST_SKIP() << "this process cannot act as another user";
}

}  // namespace stfd::test

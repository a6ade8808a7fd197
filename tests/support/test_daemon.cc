#include "tests/support/test_daemon.h"

#include <iostream>
#include <map>
#include <memory>
#include <stdexcept>
#include <utility>

#include "client/cpp/admin.h"
#include "gtest/gtest.h"

namespace stfd::test {
namespace {

struct SharedDaemons : testing::Environment {
  void TearDown() override { by_flags.clear(); }

  std::map<std::vector<std::string>, std::unique_ptr<TestDaemon>> by_flags;
};

auto* const shared =
    static_cast<SharedDaemons*>(testing::AddGlobalTestEnvironment(new SharedDaemons));

std::vector<std::string> WithBackend(const std::string& backend, std::vector<std::string> flags) {
  flags.insert(flags.end(), {"--backend", backend});
  return flags;
}

}  // namespace

TestDaemon::TestDaemon(const std::string& backend, std::vector<std::string> flags,
                       const std::vector<std::string>& environment)
    : daemon_(WithBackend(backend, std::move(flags)), {.environment = environment}) {}

TestDaemon::~TestDaemon() {
  try {
    const v1::GetStatusResponse status = get_status(socket());
    uint32_t restarts = 0;
    for (const v1::EngineStatus& engine : status.engines()) restarts += engine.restarts();
    EXPECT_EQ(restarts, restarts_) << "engines that died";
  } catch (const Error& error) {
    ADD_FAILURE() << "the daemon no longer answers: " << error.what();
  }
  EXPECT_EQ(daemon_.Stop(), 0) << "the daemon's exit status";
}

TestDaemon* TestDaemon::Shared(const std::string& backend, const std::vector<std::string>& flags) {
  const auto [entry, is_new] = shared->by_flags.try_emplace(WithBackend(backend, flags));
  if (is_new) {
    try {
      entry->second = std::make_unique<TestDaemon>(backend, flags);
    } catch (const std::runtime_error& error) {
      std::cerr << backend << ": " << error.what();
    }
  }
  return entry->second.get();
}

EngineFigures TestDaemon::engine() const {
  const v1::EngineStatus status = get_status(socket()).engines().at(0);
  return {status.clients(),     status.device_bytes(),   status.host_bytes(),
          status.arena_bytes(), status.shared_buffers(), status.kept_buffers()};
}

Client TestDaemon::Connect(ClientOptions options) const {
  options.socket = socket();
  return Client(options);
}

}  // namespace stfd::test

#include "tests/integration/fixture.h"

#include <chrono>
#include <fstream>
#include <thread>

namespace stfd::test {
namespace {

std::vector<std::string> OnHost(std::vector<std::string> flags) {
  flags.insert(flags.end(), {"--backend", "host"});
  return flags;
}

}  // namespace

bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

bool HasEnded(pid_t pid) {
  std::string stat;
  // An orphan stays a zombie where nothing reaps it.
  return !std::getline(std::ifstream(Substitute("/proc/$0/stat", pid)), stat) ||
         stat.find(") Z") != std::string::npos;
}

HostDaemon::HostDaemon(std::vector<std::string> flags) : PrivateDaemon(OnHost(std::move(flags))) {}

v1::EngineStatus HostDaemon::engine() const {
  const v1::GetStatusResponse status = endpoint().Status();
  return status.engines().empty() ? v1::EngineStatus() : status.engines(0);
}

uint64_t NewBuffer(RawSession& session, uint64_t bytes) {
  const v1::SessionResponse response = session.Call(Substitute(
      "create_buffer { size_bytes: $0 home: HOME_DEVICE accessibility: ACCESSIBILITY_DEVICE }",
      bytes));
  EXPECT_TRUE(response.has_buffer()) << response.error().message();
  return response.buffer().id();
}

std::string Read(RawSession& session, uint64_t buffer, uint64_t bytes) {
  const v1::SessionResponse response =
      session.Run(Substitute("read { buffer: $0 size_bytes: $1 }", buffer, bytes));
  return response.has_done() ? response.done().data(0) : response.error().message();
}

std::string WriteCommand(uint64_t buffer, const std::string& letters) {
  return Substitute("write { buffer: $0 data: '$1' }", buffer, letters);
}

std::string StepGraph(uint64_t buffer, int bytes) {
  return Substitute(R"(
      graph {
        slots { name: 'x' data { type: DATA_TYPE_UINT8 shape {} } }
        slots { name: 'a' scalar { type: DATA_TYPE_UINT8 } }
        operations {
          parameters { name: 'x' mode: ACCESS_MODE_READ_WRITE }
          parameters { name: 'a' }
          map { source: 'x = 2 * x + a;' }
        }
        tasks { arguments: [0, 1] }
      }
      bindings { name: 'x' view { buffer: $0 type: DATA_TYPE_UINT8 shape: $1 } }
      bindings { name: 'a' scalar { integer: 1 } })",
                    buffer, bytes);
}

std::string FillGraph(uint64_t buffer) {
  return Substitute(R"(
      graph {
        slots { data { type: DATA_TYPE_UINT8 } }
        slots { scalar { type: DATA_TYPE_UINT8 } }
        operations { fill {} }
        tasks { arguments: [0, 1] }
      }
      bindings { index: 0 view { buffer: $0 type: DATA_TYPE_UINT8 } }
      bindings { index: 1 scalar { raw: 'f' } })",
                    buffer);
}

std::string SubmitCommand(const std::string& graph, const std::string& more) {
  return Substitute("launch { submit { $0 } $1 }", graph, more);
}

}  // namespace stfd::test

#include "bench/harness/process_usage.h"

#include <unistd.h>

#include <fstream>
#include <sstream>
#include <stdexcept>

#include "client/cpp/admin.h"

namespace stfd::bench {
namespace {

// Numbered as in proc_pid_stat(5).
constexpr int kStateField = 3;
constexpr int kUserTicksField = 14;
constexpr int kSystemTicksField = 15;
constexpr int kResidentPagesField = 24;

double StatField(pid_t process, int field) {
  const std::string path = "/proc/" + std::to_string(process) + "/stat";
  std::string line;
  std::getline(std::ifstream(path), line);
  // The name before the state is in brackets, and may hold spaces.
  std::istringstream words(line.substr(line.rfind(')') + 1));
  std::string word;
  for (int at = kStateField; at <= field; ++at) words >> word;
  if (!words) throw std::runtime_error("cannot read " + path);
  return std::stod(word);
}

}  // namespace

double CpuSeconds(pid_t process) {
  return (StatField(process, kUserTicksField) + StatField(process, kSystemTicksField)) /
         static_cast<double>(sysconf(_SC_CLK_TCK));
}

double ResidentBytes(pid_t process) {
  return StatField(process, kResidentPagesField) * static_cast<double>(sysconf(_SC_PAGESIZE));
}

pid_t EnginePid(const std::string& socket) {
  const v1::GetStatusResponse status = get_status(socket);
  if (status.engines_size() != 1) throw std::runtime_error("the daemon should have one engine");
  return static_cast<pid_t>(status.engines(0).pid());
}

}  // namespace stfd::bench

#include "daemon/front/check_up.h"

#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "daemon/base/text.h"
#include "daemon/ir/limits.h"

namespace stfd {
namespace {

class Checklist {
 public:
  void Pass(std::string_view name, std::string_view finding) {
    Add(name, v1::VERDICT_OK, finding, "");
  }

  void Add(std::string_view name, v1::Verdict verdict, std::string_view finding,
           std::string_view remedy) {
    v1::Check& check = *response_.add_checks();
    check.set_name(name);
    check.set_verdict(verdict);
    check.set_finding(ValidUtf8(finding, 1024));
    check.set_remedy(remedy);
  }

  const v1::CheckUpResponse& response() const { return response_; }

 private:
  v1::CheckUpResponse response_;
};

void CheckDevices(const Hardware& hardware, Checklist& list) {
  if (hardware.why_no_gpu.empty())
    return list.Pass("devices", absl::StrCat(hardware.backend, " back end: ", hardware.Names()));
  list.Add("devices", v1::VERDICT_WARNING, "graphs run on the CPU, because " + hardware.why_no_gpu,
           "mend that and restart the daemon, or give --backend host if the CPU is meant");
}

void CheckCompilers(Hub& hub, Checklist& list) {
  Compiler& compiler = hub.compiler();
  for (const bool for_host : {false, true}) {
    if (!for_host && compiler.DevicesAreHost()) continue;
    const auto toolchain = compiler.ToolchainFor(for_host);
    const char* name = for_host ? "host compiler" : "NVRTC";
    if (toolchain.ok()) {
      list.Pass(name, (*toolchain)->compiler.string());
      continue;
    }
    list.Add(name,
             for_host && !compiler.DevicesAreHost() ? v1::VERDICT_WARNING : v1::VERDICT_FAILED,
             toolchain.status().message(), "install it; the daemon finds it without a restart");
  }
  if (!compiler.DevicesAreHost() && !compiler.HasShippedHeaders()) {
    list.Add("headers", v1::VERDICT_WARNING, "CUB and cuda::std are missing for source text",
             "put share/stfd/include beside the daemon's bin folder, or give --include-dir");
  }
}

void CheckStateFolder(const std::filesystem::path& folder, Checklist& list) {
  constexpr const char* kName = "state folder";
  std::error_code ignored;
  if (folder.empty()) {
    list.Add(kName, v1::VERDICT_WARNING, "there is none, so a restart compiles everything again",
             "give --state-dir");
  } else if (access(folder.c_str(), W_OK) != 0) {
    list.Add(kName, v1::VERDICT_WARNING, folder.string() + " cannot be written",
             "give it to the daemon's user");
  } else if (std::filesystem::space(folder, ignored).available < limits::kModuleBytes) {
    list.Add(kName, v1::VERDICT_WARNING, folder.string() + " is on a full disk", "free some room");
  } else {
    list.Pass(kName, folder.string());
  }
}

void CheckStatus(const v1::GetStatusResponse& status, Checklist& list) {
  if (!status.config_error().empty()) {
    list.Add("config", v1::VERDICT_WARNING, "the last reload was refused: " + status.config_error(),
             "mend the file, and reload");
  }
  if (!status.restart_settings().empty()) {
    list.Add("config", v1::VERDICT_WARNING,
             "not yet in force: " + absl::StrJoin(status.restart_settings(), ", "),
             "restart the daemon");
  }
  if (status.draining()) {
    list.Add("new clients", v1::VERDICT_FAILED,
             status.stopping() ? "the daemon is stopping" : "the daemon is draining",
             status.stopping() ? "start it again" : "stfctl drain --undo");
  }
  for (const v1::EngineStatus& engine : status.engines()) {
    if (engine.ready() || !engine.has_last_fault()) continue;
    list.Add("engine", v1::VERDICT_FAILED,
             absl::StrCat("user ", engine.uid(), " has none: ", engine.last_fault().message()),
             "see the daemon's log, and whether nvidia-smi shows free memory");
  }
}

}  // namespace

v1::CheckUpResponse CheckUp(Hub& hub, const Caller& caller) {
  Checklist list;
  CheckDevices(hub.hardware(), list);
  CheckCompilers(hub, list);
  CheckStateFolder(hub.state_folder(), list);
  CheckStatus(hub.Status(caller), list);
  return list.response();
}

}  // namespace stfd

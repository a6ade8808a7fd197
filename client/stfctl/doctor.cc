#include "client/stfctl/doctor.h"

#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <exception>
#include <functional>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cpp/admin.h"
#include "client/cpp/cuda_api.h"
#include "client/cpp/dial.h"
#include "posix/socket.h"
#include "stfd/stfd.h"

namespace stfd::ctl {
namespace {

using detail::cuda::Check;
using detail::cuda::Symbol;

constexpr int kProbeWords = 1024;

void Expect(bool holds) {
  if (!holds) throw std::runtime_error("the result is wrong");
}

std::string NameOfGroup(gid_t number) {
  const group* found = getgrgid(number);
  return found != nullptr ? found->gr_name : std::to_string(number);
}

std::string CopyThroughHostMemory(Client& client) {
  const std::vector<int32_t> values(kProbeWords, 7);
  auto on_device = client.array(values);
  auto mapped = client.host_array<int32_t>({kProbeWords});
  Graph graph("doctor");
  graph.copy(on_device, mapped);
  client.submit(graph, {.cache = CachePolicy::kNever}).wait();
  Expect(std::ranges::equal(mapped.to_vector(), values));
  if (!client.uses_ring()) throw std::runtime_error("the launch ring could not be opened");
  return "a launch through shared memory gave the right result";
}

std::string RunSourceText(Client& client) {
  auto x = client.zeros<int32_t>({kProbeWords});
  Graph graph("doctor");
  graph.map("x += 3;", {{"x", rw(x)}});
  client.submit(graph, {.cache = CachePolicy::kNever}).wait();
  Expect(x.to_vector() == std::vector<int32_t>(kProbeWords, 3));
  return "it compiled and ran";
}

CUdevice SharedGpu(const Client& client) {
  int count = 0;
  CU(cuDeviceGetCount, &count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice gpu = 0;
    CU(cuDeviceGet, &gpu, ordinal);
    if (std::ranges::count(client.devices(), detail::cuda::UuidOf(gpu), &Device::uuid) > 0)
      return gpu;
  }
  throw std::runtime_error("this process sees none of the daemon's GPUs");
}

std::string LendGpuMemory(Client& client) {
  const CUdevice gpu = SharedGpu(client);
  CUcontext context = nullptr;
  CU(cuDevicePrimaryCtxRetain, &context, gpu);
  const absl::Cleanup release = [gpu] { DRIVER(cuDevicePrimaryCtxRelease)(gpu); };
  const detail::cuda::ScopedContext current(context);
  std::vector<int32_t> seen(kProbeWords);
  CUdeviceptr memory = 0;
  CU(cuMemAlloc, &memory, sizeof(int32_t) * kProbeWords);
  auto lent = client.borrow(reinterpret_cast<int32_t*>(memory), {kProbeWords});
  Graph graph("doctor");
  graph.fill(lent, 5);
  client.submit(graph, {.cache = CachePolicy::kNever}).wait();
  CU(cuMemcpyDtoH, seen.data(), memory, sizeof(int32_t) * kProbeWords);
  Expect(seen == std::vector<int32_t>(kProbeWords, 5));
  return "the daemon wrote this process's GPU memory";
}

class Doctor {
 public:
  explicit Doctor(const std::string& socket) : path_(detail::SocketPath(socket)) {}

  v1::CheckUpResponse Run() {
    const bool has_driver = CheckDriver();
    if (!CheckSocket() || !CheckDaemon()) return found_;
    std::optional<Client> client;
    const bool connected =
        Try("session", v1::VERDICT_FAILED, "see `stfctl status`, and the log", [&] {
          client.emplace(ClientOptions{.socket = path_, .name = "stfctl doctor"});
          return "an engine took this process as a client";
        });
    if (!connected || !client) return found_;
    Try("round trip", v1::VERDICT_FAILED,
        "reach the socket itself, and not through a proxy, which passes no descriptors",
        [&] { return CopyThroughHostMemory(*client); });
    Try("source text", v1::VERDICT_FAILED, "mend the compiler's check above, or do as it says",
        [&] { return RunSourceText(*client); });
    if (has_driver && client->backend() == "cuda") {
      Try("CUDA IPC", v1::VERDICT_FAILED,
          "let this process use the daemon's GPUs: see CUDA_VISIBLE_DEVICES and /dev/nvidia*",
          [&] { return LendGpuMemory(*client); });
    }
    return found_;
  }

 private:
  bool Add(std::string_view name, v1::Verdict verdict, std::string_view finding,
           std::string_view remedy = "") {
    v1::Check& check = *found_.add_checks();
    check.set_name(name);
    check.set_verdict(verdict);
    check.set_finding(finding);
    check.set_remedy(remedy);
    return verdict == v1::VERDICT_OK;
  }

  bool Try(const char* name, v1::Verdict on_failure, const char* remedy,
           const std::function<std::string()>& check) {
    try {
      return Add(name, v1::VERDICT_OK, check());
    } catch (const std::exception& error) {
      return Add(name, on_failure, error.what(), remedy);
    }
  }

  // Only clients that lend GPU memory need one. The daemon tells of its own.
  bool CheckDriver() {
    constexpr const char* kRemedy =
        "install NVIDIA's driver 580 or later; in a container, ask for a GPU. Only clients with "
        "GPU "
        "memory of their own need it";
    return Try("driver", v1::VERDICT_WARNING, kRemedy, [] {
      if (!detail::cuda::HasDriver())
        throw std::runtime_error("this process finds no libcuda.so.1");
      int version = 0;
      CU(cuDriverGetVersion, &version);
      const std::string name = absl::StrCat("for CUDA ", version / 1000, ".", version % 1000 / 10);
      if (version < CUDA_VERSION) throw std::runtime_error("it is too old: " + name);
      CU(cuInit, 0);
      return name;
    });
  }

  bool CheckSocket() {
    constexpr const char* kStart =
        "run `systemctl enable --now stfd.socket`, or name the right socket in STFD_SOCKET";
    struct stat file{};
    if (stat(path_.c_str(), &file) != 0) {
      const bool denied = errno == EACCES;
      return Add("socket", v1::VERDICT_FAILED, absl::StrCat(path_, ": ", std::strerror(errno)),
                 denied ? "let this user enter the socket's folder" : kStart);
    }
    if (!S_ISSOCK(file.st_mode))
      return Add("socket", v1::VERDICT_FAILED, path_ + " is no socket", kStart);
    const std::string group = NameOfGroup(file.st_gid);
    const std::string facts =
        absl::StrFormat("%s, mode %04o, group %s", path_, file.st_mode & 0777, group);
    if (posix::ConnectUnix(path_)) return Add("socket", v1::VERDICT_OK, facts);
    if (errno != EACCES)
      return Add("socket", v1::VERDICT_FAILED, facts + ": no daemon listens on it", kStart);
    Add("socket", v1::VERDICT_OK, facts);
    return Add("rights", v1::VERDICT_FAILED, absl::StrCat("user ", geteuid(), " may not connect"),
               absl::StrCat("run `sudo usermod -aG ", group, " $USER`, and log in again"));
  }

  bool CheckDaemon() {
    v1::GetStatusResponse status;
    v1::CheckUpResponse its_own;
    const bool answers = Try("daemon", v1::VERDICT_FAILED, "see `journalctl -u stfd`", [&] {
      status = get_status(path_);
      its_own = check_up(path_);
      return absl::StrCat("stfd ", status.daemon_version(), ", pid ", status.pid());
    });
    if (!answers) return false;
    Add("rights", v1::VERDICT_OK,
        absl::StrCat("user ", geteuid(),
                     status.caller_is_operator() ? " is an operator"
                                                 : " may run graphs, and is no operator"));
    found_.MergeFrom(its_own);
    return true;
  }

  const std::string path_;
  v1::CheckUpResponse found_;
};

}  // namespace

v1::CheckUpResponse Examine(const std::string& socket) { return Doctor(socket).Run(); }

}  // namespace stfd::ctl

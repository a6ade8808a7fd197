#include "daemon/device/testing/faulty.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <optional>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

#include "daemon/base/errors.h"
#include "daemon/device/testing/fault_injector.h"

namespace stfd {
namespace {

using testing::DeviceCall;
using testing::Effect;
using testing::FaultInjector;
using testing::Injection;

// Stands between one machine's callers and the real calls. Thread-safe.
class Saboteur {
 public:
  explicit Saboteur(const char* path) : injector_(path) {}

  // For a call that returns a Status or a StatusOr.
  template <typename Real>
  std::invoke_result_t<Real> Try(DeviceCall call, const Real& real) {
    const std::optional<Injection> injection = injector_.NoteCall(call);
    if (injection && !injection->after) RETURN_IF_ERROR(Inflict(*injection));
    if (lost_) return Lost();
    auto result = real();
    if (injection && injection->after) RETURN_IF_ERROR(Inflict(*injection));
    return result;
  }

  // For a call that cannot fail.
  void Do(DeviceCall call, const auto& real) {
    const std::optional<Injection> injection = injector_.NoteCall(call);
    if (injection && !injection->after) Inflict(*injection).IgnoreError();
    real();
    if (injection && injection->after) Inflict(*injection).IgnoreError();
  }

  template <typename Real>
  std::invoke_result_t<Real> Get(DeviceCall call, const Real& real) {
    std::invoke_result_t<Real> result{};
    Do(call, [&] { result = real(); });
    return result;
  }

  // For a call that makes an object, which is then wrapped too.
  template <typename Wrapper, typename Real>
  std::invoke_result_t<Real> Make(DeviceCall call, const Real& real) {
    ASSIGN_OR_RETURN(auto made, Try(call, real));
    return std::make_unique<Wrapper>(*this, std::move(made));
  }

  bool lost() const { return lost_; }

 private:
  static absl::Status Lost() { return Fail(ErrorKind::kEngineLost, "an injected fault"); }

  absl::Status Inflict(const Injection& injection) {
    switch (injection.effect) {
      case Effect::kInternalError:
        return Fail(ErrorKind::kInternal, "an injected error in ", NameOf(injection.call));
      case Effect::kOutOfMemory:
        return Fail(ErrorKind::kOutOfMemory, "an injected lack of memory in ",
                    NameOf(injection.call));
      case Effect::kEngineLost:
        lost_ = true;
        return Lost();
      case Effect::kStall:
        std::this_thread::sleep_for(injection.stall);
        break;
      case Effect::kKill:
        kill(getpid(), SIGKILL);
        break;
    }
    return absl::OkStatus();
  }

  FaultInjector injector_;
  std::atomic<bool> lost_ = false;
};

class FaultyMemory final : public Memory {
 public:
  FaultyMemory(Saboteur& saboteur, std::unique_ptr<Memory> real)
      : Memory(real->address(), real->size(), real->freezes()),
        saboteur_(saboteur),
        real_(std::move(real)) {}
  ~FaultyMemory() override {
    saboteur_.Do(DeviceCall::kDestroyMemory, [&] { real_.reset(); });
  }

  absl::StatusOr<posix::UniqueFd> Export() const override {
    return saboteur_.Try(DeviceCall::kExport, [&] { return real_->Export(); });
  }
  absl::Status MakeReadOnly() override {
    return saboteur_.Try(DeviceCall::kMakeReadOnly, [&] { return real_->MakeReadOnly(); });
  }

 private:
  Saboteur& saboteur_;
  std::unique_ptr<Memory> real_;
};

class FaultyModule final : public Module {
 public:
  FaultyModule(Saboteur& saboteur, std::unique_ptr<Module> real)
      : saboteur_(saboteur), real_(std::move(real)) {}
  ~FaultyModule() override {
    saboteur_.Do(DeviceCall::kDestroyModule, [&] { real_.reset(); });
  }

  std::span<const Kernel> kernels() const override { return real_->kernels(); }

 private:
  Saboteur& saboteur_;
  std::unique_ptr<Module> real_;
};

class FaultyExecutable final : public Executable {
 public:
  FaultyExecutable(Saboteur& saboteur, std::unique_ptr<Executable> real)
      : saboteur_(saboteur), real_(std::move(real)) {}
  ~FaultyExecutable() override {
    saboteur_.Do(DeviceCall::kDestroyExecutable, [&] { real_.reset(); });
  }

  bool Patch(uint32_t index, const Node& node) override {
    const auto patch = [&] { return absl::StatusOr<bool>(real_->Patch(index, node)); };
    return saboteur_.Try(DeviceCall::kPatch, patch).value_or(false);
  }

  Executable& real() { return *real_; }

 private:
  Saboteur& saboteur_;
  std::unique_ptr<Executable> real_;
};

class FaultyQueue final : public Queue {
 public:
  FaultyQueue(Saboteur& saboteur, std::unique_ptr<Queue> real)
      : saboteur_(saboteur), real_(std::move(real)) {}

  absl::Status Launch(Executable& executable) override {
    Executable& inner = static_cast<FaultyExecutable&>(executable).real();
    return saboteur_.Try(DeviceCall::kLaunch, [&] { return real_->Launch(inner); });
  }
  absl::Status Issue(const NodeGraph& graph) override {
    return saboteur_.Try(DeviceCall::kIssue, [&] { return real_->Issue(graph); });
  }
  absl::Status Wait() override {
    return saboteur_.Try(DeviceCall::kWait, [&] { return real_->Wait(); });
  }
  absl::StatusOr<Duration> Time(const Node& node) override {
    return saboteur_.Try(DeviceCall::kTime, [&] { return real_->Time(node); });
  }
  absl::StatusOr<uint64_t> Mark() override {
    return saboteur_.Try(DeviceCall::kMark, [&] { return real_->Mark(); });
  }
  uint64_t Reached() const override {
    return saboteur_.Get(DeviceCall::kReached, [&] {
      uint64_t seen = seen_;
      if (saboteur_.lost()) return seen;
      const uint64_t now = real_->Reached();
      while (seen < now && !seen_.compare_exchange_weak(seen, now)) {
      }
      return now;
    });
  }
  absl::Status CheckHealth() override {
    return saboteur_.Try(DeviceCall::kCheckHealth, [&] { return real_->CheckHealth(); });
  }

 private:
  Saboteur& saboteur_;
  std::unique_ptr<Queue> real_;
  mutable std::atomic<uint64_t> seen_ = 0;  // Where Reached() stays once the engine is lost.
};

class FaultyDevice final : public Device {
 public:
  FaultyDevice(Saboteur& saboteur, Device& real) : saboteur_(saboteur), real_(real) {}

  const DeviceInfo& info() const override {
    return *saboteur_.Get(DeviceCall::kInfo, [&] { return &real_.info(); });
  }
  absl::StatusOr<std::unique_ptr<Memory>> Allocate(uint64_t size) override {
    return saboteur_.Make<FaultyMemory>(DeviceCall::kAllocate,
                                        [&] { return real_.Allocate(size); });
  }
  absl::StatusOr<std::unique_ptr<Memory>> Reopen(int fd, uint64_t size) override {
    return saboteur_.Make<FaultyMemory>(DeviceCall::kReopen,
                                        [&] { return real_.Reopen(fd, size); });
  }
  absl::StatusOr<uint64_t> FreeBytes() override {
    return saboteur_.Try(DeviceCall::kFreeBytes, [&] { return real_.FreeBytes(); });
  }
  absl::StatusOr<std::unique_ptr<Memory>> ImportIpc(std::string_view handle) override {
    return saboteur_.Make<FaultyMemory>(DeviceCall::kImportIpc,
                                        [&] { return real_.ImportIpc(handle); });
  }
  absl::StatusOr<std::unique_ptr<Memory>> ImportVmm(int fd, uint64_t size) override {
    return saboteur_.Make<FaultyMemory>(DeviceCall::kImportVmm,
                                        [&] { return real_.ImportVmm(fd, size); });
  }
  absl::StatusOr<std::unique_ptr<Memory>> Join(std::span<const Memory* const> parts) override {
    return saboteur_.Make<FaultyMemory>(DeviceCall::kImportVmm, [&] { return real_.Join(parts); });
  }
  absl::Status Read(uint64_t address, std::span<char> into) override {
    return saboteur_.Try(DeviceCall::kRead, [&] { return real_.Read(address, into); });
  }
  absl::Status Write(uint64_t address, std::string_view bytes) override {
    return saboteur_.Try(DeviceCall::kWrite, [&] { return real_.Write(address, bytes); });
  }
  absl::Status Zero(uint64_t address, uint64_t size) override {
    return saboteur_.Try(DeviceCall::kZero, [&] { return real_.Zero(address, size); });
  }
  absl::StatusOr<std::string> Assemble(const std::string& ptx) override {
    return saboteur_.Try(DeviceCall::kAssemble, [&] { return real_.Assemble(ptx); });
  }
  absl::StatusOr<std::unique_ptr<Module>> Load(const Digest& digest,
                                               const std::string& image) override {
    return saboteur_.Make<FaultyModule>(DeviceCall::kLoad,
                                        [&] { return real_.Load(digest, image); });
  }
  absl::Status CheckLaunch(const Kernel& kernel, const LaunchShape& shape) override {
    return saboteur_.Try(DeviceCall::kCheckLaunch,
                         [&] { return real_.CheckLaunch(kernel, shape); });
  }
  absl::StatusOr<std::unique_ptr<Executable>> Instantiate(const NodeGraph& graph,
                                                          Priority priority) override {
    return saboteur_.Make<FaultyExecutable>(DeviceCall::kInstantiate,
                                            [&] { return real_.Instantiate(graph, priority); });
  }
  absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(Priority priority,
                                                     std::function<void()> progressed) override {
    return saboteur_.Make<FaultyQueue>(DeviceCall::kCreateQueue, [&] {
      return real_.CreateQueue(priority, std::move(progressed));
    });
  }

 private:
  Saboteur& saboteur_;
  Device& real_;
};

class FaultyMachine final : public Machine {
 public:
  FaultyMachine(std::unique_ptr<Saboteur> saboteur, std::unique_ptr<Machine> real)
      : saboteur_(std::move(saboteur)), real_(std::move(real)) {
    for (Device* device : real_->devices()) {
      owned_.push_back(std::make_unique<FaultyDevice>(*saboteur_, *device));
      devices_.push_back(owned_.back().get());
    }
  }

  std::span<Device* const> devices() const override {
    return saboteur_->Get(DeviceCall::kDevices, [&] { return std::span(devices_); });
  }
  void SetCongested(bool congested) override { real_->SetCongested(congested); }
  void SetHurried(bool hurried) override { real_->SetHurried(hurried); }
  int CoreOfLaunchThread() const override { return real_->CoreOfLaunchThread(); }
  void SetFaultAlarm(const std::function<void(const absl::Status&)>& alarm) override {
    real_->SetFaultAlarm(alarm);
  }
  bool ArePeers(Place a, Place b) const override {
    return saboteur_->Get(DeviceCall::kArePeers, [&] { return real_->ArePeers(a, b); });
  }
  absl::StatusOr<std::unique_ptr<Memory>> Pin(std::span<std::byte> host) override {
    return saboteur_->Make<FaultyMemory>(DeviceCall::kPin, [&] { return real_->Pin(host); });
  }
  absl::StatusOr<std::unique_ptr<Module>> LoadOnHost(const Digest& digest,
                                                     const std::string& image) override {
    return saboteur_->Make<FaultyModule>(DeviceCall::kLoadOnHost,
                                         [&] { return real_->LoadOnHost(digest, image); });
  }
  absl::Status OpenLibrary(Routine routine, Place place,
                           std::span<const std::string> folders) override {
    return saboteur_->Try(DeviceCall::kOpenLibrary,
                          [&] { return real_->OpenLibrary(routine, place, folders); });
  }
  absl::StatusOr<CallCost> PrepareCall(const LibraryCall& call) override {
    return saboteur_->Try(DeviceCall::kPrepareCall, [&] { return real_->PrepareCall(call); });
  }

 private:
  const std::unique_ptr<Saboteur> saboteur_;
  const std::unique_ptr<Machine> real_;
  std::vector<std::unique_ptr<FaultyDevice>> owned_;
  std::vector<Device*> devices_;
};

// A Backend has plain functions, so each wrapped one needs a function of its own.
std::array<const Backend*, 2> real_backends;

template <size_t kSlot>
absl::StatusOr<std::unique_ptr<Machine>> OpenFaulty(const Selection& selection) {
  const Backend& backend = *real_backends[kSlot];
  const char* path = std::getenv(FaultInjector::kVariable);
  if (path == nullptr) return backend.open(selection);
  auto saboteur = std::make_unique<Saboteur>(path);
  ASSIGN_OR_RETURN(std::unique_ptr<Machine> real,
                   saboteur->Try(DeviceCall::kOpen, [&] { return backend.open(selection); }));
  return std::make_unique<FaultyMachine>(std::move(saboteur), std::move(real));
}

}  // namespace

const Backend& WithInjectedFaults(const Backend& backend) {
  static std::array<Backend, 2> wrapped{{{.open = OpenFaulty<0>}, {.open = OpenFaulty<1>}}};
  for (size_t slot = 0; slot < wrapped.size(); ++slot) {
    if (real_backends[slot] == nullptr) {
      real_backends[slot] = &backend;
      wrapped[slot].name = backend.name;
      wrapped[slot].describe = backend.describe;
    }
    if (real_backends[slot] == &backend) return wrapped[slot];
  }
  std::abort();
}

}  // namespace stfd

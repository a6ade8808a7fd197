#include "daemon/device/testing/nvtx_recorder.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <mutex>
#include <string_view>
#include <utility>

namespace stfd::testing {
namespace {

std::mutex mutex;
std::vector<std::string> calls;
std::vector<std::string> started;  // By range id.

nvtxDomainHandle_t CreateDomain(const char* name) {
  return std::string_view(name) == "stfd" ? reinterpret_cast<nvtxDomainHandle_t>(&calls) : nullptr;
}

int Push(nvtxDomainHandle_t /*domain*/, const nvtxEventAttributes_t* range) {
  const std::scoped_lock lock(mutex);
  calls.push_back(std::string("push ") + range->message.ascii);
  return 0;
}

int Pop(nvtxDomainHandle_t /*domain*/) {
  const std::scoped_lock lock(mutex);
  calls.emplace_back("pop");
  return 0;
}

nvtxRangeId_t Start(nvtxDomainHandle_t /*domain*/, const nvtxEventAttributes_t* range) {
  const std::scoped_lock lock(mutex);
  started.emplace_back(range->message.ascii);
  calls.push_back("start " + started.back());
  return started.size() - 1;
}

void End(nvtxDomainHandle_t /*domain*/, nvtxRangeId_t range) {
  const std::scoped_lock lock(mutex);
  calls.push_back("end " + started.at(range));
}

int Attach(NvtxGetExportTableFunc_t exports) {
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  static_cast<const NvtxExportTableCallbacks*>(exports(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
  const auto set = [&](int id, auto* function) {
    *table[id] = reinterpret_cast<NvtxFunctionPointer>(function);
  };
  set(NVTX_CBID_CORE2_DomainCreateA, CreateDomain);
  set(NVTX_CBID_CORE2_DomainRangePushEx, Push);
  set(NVTX_CBID_CORE2_DomainRangePop, Pop);
  set(NVTX_CBID_CORE2_DomainRangeStartEx, Start);
  set(NVTX_CBID_CORE2_DomainRangeEnd, End);
  return 1;
}

}  // namespace

std::vector<std::string> TakeNvtxCalls() {
  const std::scoped_lock lock(mutex);
  return std::exchange(calls, {});
}

}  // namespace stfd::testing

// It replaces a weak symbol in NVTX's headers.
extern "C" {
// NOLINTNEXTLINE(readability-identifier-naming)
NvtxInitializeInjectionNvtxFunc_t InitializeInjectionNvtx2_fnptr = stfd::testing::Attach;
}

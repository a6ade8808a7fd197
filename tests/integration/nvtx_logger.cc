// An NVTX tool that appends a line to the file $NVTX_LOG for each range that begins or ends.
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <string>

namespace {

int log_file = -1;

// A domain's handle is its name.
void Log(nvtxDomainHandle_t domain, const std::string& event) {
  const std::string line = reinterpret_cast<const char*>(domain) + (' ' + event) + '\n';
  if (write(log_file, line.data(), line.size()) < 0) std::abort();
}

nvtxDomainHandle_t CreateDomain(const char* name) {
  return reinterpret_cast<nvtxDomainHandle_t>(strdup(name));
}

nvtxRangeId_t Start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* range) {
  static std::atomic<nvtxRangeId_t> last = 0;
  Log(domain, std::string("start ") + range->message.ascii);
  return ++last;
}

void End(nvtxDomainHandle_t domain, nvtxRangeId_t /*id*/) { Log(domain, "end"); }

int Push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* range) {
  Log(domain, std::string("push ") + range->message.ascii);
  return 0;
}

int Pop(nvtxDomainHandle_t domain) {
  Log(domain, "pop");
  return 0;
}

}  // namespace

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t exported) {
  const auto* callbacks =
      static_cast<const NvtxExportTableCallbacks*>(exported(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  log_file = open(std::getenv("NVTX_LOG"), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (log_file < 0 || callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size) == 0)
    return 0;
  *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(CreateDomain);
  *table[NVTX_CBID_CORE2_DomainRangeStartEx] = reinterpret_cast<NvtxFunctionPointer>(Start);
  *table[NVTX_CBID_CORE2_DomainRangeEnd] = reinterpret_cast<NvtxFunctionPointer>(End);
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = reinterpret_cast<NvtxFunctionPointer>(Push);
  *table[NVTX_CBID_CORE2_DomainRangePop] = reinterpret_cast<NvtxFunctionPointer>(Pop);
  return 1;
}

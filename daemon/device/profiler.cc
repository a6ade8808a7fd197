#include "daemon/device/profiler.h"

#include <nvtx3/nvToolsExt.h>

namespace stfd {
namespace {

// Null without a tool, because NVTX's functions then do nothing.
nvtxDomainHandle_t Domain() {
  static auto* const kDomain = nvtxDomainCreateA("stfd");
  return kDomain;
}

nvtxEventAttributes_t Named(const std::string& name) {
  return {.version = NVTX_VERSION,
          .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
          .messageType = NVTX_MESSAGE_TYPE_ASCII,
          .message = {.ascii = name.c_str()}};
}

}  // namespace

bool ProfilerListens() { return Domain() != nullptr; }

ProfilerRange::ProfilerRange(const std::string& name) {
  if (!ProfilerListens()) return;
  const nvtxEventAttributes_t attributes = Named(name);
  id_ = nvtxDomainRangeStartEx(Domain(), &attributes);
}

void ProfilerRange::End() const { nvtxDomainRangeEnd(Domain(), *id_); }

void NodeScope::Push(const std::string& name) {
  const nvtxEventAttributes_t attributes = Named(name);
  nvtxDomainRangePushEx(Domain(), &attributes);
}

void NodeScope::Pop() { nvtxDomainRangePop(Domain()); }

}  // namespace stfd

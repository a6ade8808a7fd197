#include "client/cpp/stream_mark.h"

#include "client/cpp/cuda_api.h"
#include "stfd/error.h"

namespace stfd::detail::cuda {
namespace {

// Without this, a query would spoil the capture of any other stream of the process.
class BesideCaptures {
 public:
  BesideCaptures() { exchange_(&mode_); }
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;
  ~BesideCaptures() { exchange_(&mode_); }

 private:
  decltype(&cuThreadExchangeStreamCaptureMode) exchange_ =
      DRIVER(cuThreadExchangeStreamCaptureMode);
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

// Null if the stream can hold no work.
CUcontext ContextWithWork(CUstream stream) {
  CUcontext context = nullptr;
  if (!HasDriver() || DRIVER(cuCtxGetCurrent)(&context) != CUDA_SUCCESS) return nullptr;
  if (stream != nullptr && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD) {
    CU(cuStreamGetCtx, stream, &context);
  } else if (context == nullptr) {
    // In a thread without a context, the CUDA runtime means the first GPU's default stream.
    CUdevice gpu = 0;
    unsigned flags = 0;
    int active = 0;
    CU(cuDeviceGet, &gpu, 0);
    CU(cuDevicePrimaryCtxGetState, gpu, &flags, &active);
    if (active != 0) CU(cuDevicePrimaryCtxRetain, &context, gpu);
  }
  return context;
}

}  // namespace

StreamMark::StreamMark(CUevent_st* event) : event_(event, DRIVER(cuEventDestroy)) {}

std::optional<StreamMark> StreamMark::Behind(CUstream_st* stream) {
  CUcontext context = ContextWithWork(stream);
  if (context == nullptr) return std::nullopt;
  const ScopedContext scope(context);
  const BesideCaptures relaxed;
  CUstreamCaptureStatus capture{};
  CU(cuStreamIsCapturing, stream, &capture);
  if (capture != CU_STREAM_CAPTURE_STATUS_NONE)
    throw Error(ErrorCode::kUnsupported, "the stream is being captured");
  if (DRIVER(cuStreamQuery)(stream) == CUDA_SUCCESS) return std::nullopt;
  CUevent event = nullptr;
  CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  StreamMark mark(event);
  CU(cuEventRecord, event, stream);
  return mark;
}

bool StreamMark::Passed() const {
  const BesideCaptures relaxed;
  return DRIVER(cuEventQuery)(event_.get()) != CUDA_ERROR_NOT_READY;
}

void StreamMark::Wait() const {
  const BesideCaptures relaxed;
  DRIVER(cuEventSynchronize)(event_.get());
}

}  // namespace stfd::detail::cuda

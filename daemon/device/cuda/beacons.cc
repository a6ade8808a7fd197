#include "daemon/device/cuda/beacons.h"

#include <cstring>

#include "daemon/base/errors.h"

namespace stfd::cuda {

absl::StatusOr<std::unique_ptr<Beacons>> Beacons::Create(Context context) {
  constexpr size_t kCount = 16384;
  constexpr size_t kBytes = kCount * sizeof(uint64_t);
  auto result = std::make_unique<Beacons>(context);
  context.MakeCurrent();
  RETURN_IF_ERROR(CU(cuMemHostAlloc, &result->words_, kBytes,
                     CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
  std::memset(result->words_, 0, kBytes);
  RETURN_IF_ERROR(CU(cuMemAlloc, &result->counts_, kBytes));
  RETURN_IF_ERROR(CU(cuMemsetD8Async, result->counts_, 0, kBytes, nullptr));
  RETURN_IF_ERROR(CU(cuStreamSynchronize, nullptr));
  result->all_.resize(kCount);
  for (size_t i = 0; i < kCount; ++i) {
    result->all_[i].arguments = {reinterpret_cast<uint64_t*>(result->counts_) + i,
                                 static_cast<uint64_t*>(result->words_) + i};
    result->idle_.push_back(&result->all_[i]);
  }
  return result;
}

Beacons::~Beacons() {
  context_.MakeCurrent();
  if (counts_ != 0) Api().cuMemFree(counts_);
  if (words_ != nullptr) Api().cuMemFreeHost(words_);
}

Beacons::Beacon* Beacons::Take() {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) return nullptr;
  Beacon* beacon = idle_.back();
  idle_.pop_back();
  return beacon;
}

void Beacons::GiveBack(Beacon& beacon) {
  const std::scoped_lock lock(mutex_);
  idle_.push_back(&beacon);
}

}  // namespace stfd::cuda

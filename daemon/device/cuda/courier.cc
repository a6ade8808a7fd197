#include "daemon/device/cuda/courier.h"

#include <sched.h>

#include "daemon/base/errors.h"

namespace stfd::cuda {

Courier::Ticket Courier::Send(const Context& context, CUgraphExec graph, CUstream stream) {
  if (sender_ != std::this_thread::get_id() || refusal_ != CUDA_SUCCESS) return 0;
  return thread_.TryPost({&context, graph, stream});
}

absl::Status Courier::Wait(Ticket ticket) const {
  thread_.Await(ticket);
  return CheckHealth();
}

absl::Status Courier::CheckHealth() const {
  const absl::Status refusal = ToStatus(refusal_, "cuGraphLaunch");
  return refusal.ok() ? refusal : Fail(ErrorKind::kEngineLost, refusal.message());
}

void Courier::Deliver(const Launch& launch) {
  // A later launch would run without the one before it, and its beacon would count for that one.
  if (refusal_ != CUDA_SUCCESS) return;
  launch.context->MakeCurrent();
  const CUresult result = Api().cuGraphLaunch(launch.graph, launch.stream);
  if (result != CUDA_SUCCESS) refusal_ = result;
  if (const int core = sched_getcpu(); core != core_) core_ = core;
}

}  // namespace stfd::cuda

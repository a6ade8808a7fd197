#include "daemon/device/cuda/queue.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "daemon/base/errors.h"
#include "daemon/base/recycled.h"
#include "daemon/device/cuda/executable.h"
#include "daemon/device/cuda/host_tasks.h"
#include "daemon/device/cuda/issuer.h"
#include "daemon/device/cuda/node_params.h"
#include "daemon/device/priorities.h"
#include "posix/futex.h"

namespace stfd::cuda {
namespace {

uint64_t Read(uint64_t& word) { return std::atomic_ref(word).load(std::memory_order_acquire); }

class CudaQueue final : public Queue {
 public:
  CudaQueue(const Resources& resources, Place home, Priority priority, CUstream stream,
            Progress& progress)
      : resources_(resources),
        home_(home),
        priority_(priority),
        stream_(stream),
        progress_(progress),
        issuer_(resources, home, priority, stream) {}

  absl::Status Launch(Executable& executable) override {
    auto& launchable = static_cast<Launchable&>(executable);
    RETURN_IF_ERROR(CheckSamePriority(launchable.priority(), priority_));
    end_.reset();
    if (const Courier::Ticket ticket = launchable.Send(stream_); ticket != 0) {
      sent_ = ticket;
    } else {
      RETURN_IF_ERROR(resources_.courier->Await(sent_));
      RETURN_IF_ERROR(launchable.Launch(stream_, issuer_));
    }
    end_ = launchable.EndOfLastLaunch();
    return absl::OkStatus();
  }

  absl::Status Issue(const NodeGraph& graph) override {
    end_.reset();
    RETURN_IF_ERROR(resources_.courier->Await(sent_));
    return issuer_.Issue(graph);
  }

  // Spins at first, and then sleeps for a small share of the time so far. A wait in the driver
  // would watch only this device's context for faults.
  absl::Status Wait() override {
    constexpr Duration kSpinTime = std::chrono::microseconds(500);
    constexpr Duration kLongestSleep = std::chrono::milliseconds(10);
    RETURN_IF_ERROR(Advance(progress_.waits, waits_));
    const Instant started = Clock::now();
    while (Read(progress_.waits) != waits_) {
      const Duration waited = Clock::now() - started;
      if (waited < kSpinTime) {
        posix::CpuRelax();
        continue;
      }
      if (waited > 4 * kSpinTime) RETURN_IF_ERROR(CheckHealth());
      std::this_thread::sleep_for(std::min(waited / 32, kLongestSleep));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Duration> Time(const Node& node) override {
    RETURN_IF_ERROR(Wait());
    end_.reset();
    if (PlaceOf(node, home_) == kHost) {
      const Instant started = Clock::now();
      RunHostNode(node);
      return Clock::now() - started;
    }
    absl::Status result = issuer_.IssueTimed(node);
    result.Update(Wait());
    RETURN_IF_ERROR(result);
    return issuer_.Elapsed();
  }

  absl::StatusOr<uint64_t> Mark() override {
    if (!end_) RETURN_IF_ERROR(Advance(progress_.marks, writes_));
    ahead_.push_back(std::exchange(end_, {}).value_or(Milestone{&progress_.marks, writes_}));
    return reached_ + ahead_.size();
  }

  uint64_t Reached() const override {
    for (; !ahead_.empty() && Read(*ahead_.front().word) >= ahead_.front().value; ++reached_)
      ahead_.pop_front();
    return reached_;
  }

  // The stream may be waiting for a node of any device.
  absl::Status CheckHealth() override {
    for (const Resources::OfDevice& device : resources_.devices) {
      device.context.MakeCurrent();
      const CUresult result =
          Api().cuStreamQuery(device.context.place == home_ ? stream_ : device.idle_stream);
      if (result != CUDA_ERROR_NOT_READY) RETURN_IF_ERROR(ToStatus(result, "a task faulted"));
    }
    return resources_.courier->CheckHealth();
  }

 private:
  // Counts up, and has the stream write the new count to `word`.
  absl::Status Advance(uint64_t& word, uint64_t& count) {
    RETURN_IF_ERROR(resources_.courier->Await(sent_));
    resources_.devices[home_].context.MakeCurrent();
    RETURN_IF_ERROR(CU(cuStreamWriteValue64, stream_, reinterpret_cast<CUdeviceptr>(&word),
                       count + 1, CU_STREAM_WRITE_VALUE_DEFAULT));
    ++count;
    return absl::OkStatus();
  }

  const Resources& resources_;
  const Place home_;
  const Priority priority_;
  CUstream stream_;
  Progress& progress_;
  std::optional<Milestone> end_;            // Of what was added last, if that tells of its own end.
  mutable RecycledDeque<Milestone> ahead_;  // Of the marks after `reached_`.
  mutable uint64_t reached_ = 0;
  Courier::Ticket sent_ = 0;
  uint64_t writes_ = 0;
  uint64_t waits_ = 0;
  Issuer issuer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(const Resources& resources, Place home,
                                                   Priority priority, Progress& progress) {
  ASSIGN_OR_RETURN(CUstream stream, resources.devices[home].streams[priority]->Take());
  return std::make_unique<CudaQueue>(resources, home, priority, stream, progress);
}

}  // namespace stfd::cuda

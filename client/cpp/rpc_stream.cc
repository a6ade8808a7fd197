#include "client/cpp/rpc_stream.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "client/cpp/dial.h"
#include "stfd/v1/service.grpc.pb.h"

namespace stfd::detail {
namespace {

class GrpcStream final : public RpcStream,
                         public grpc::ClientBidiReactor<v1::SessionRequest, v1::SessionResponse> {
 public:
  GrpcStream(const std::string& socket, Callbacks callbacks)
      : callbacks_(std::move(callbacks)), stub_(Dial(socket)) {
    stub_.async()->Session(&context_, this);
    // Other threads write, so the call must last until we say that none will.
    AddHold();
    StartRead(&response_);
    StartCall();
  }

  void Send(std::shared_ptr<const v1::SessionRequest> request) override {
    std::unique_lock lock(mutex_);
    if (held_) outbox_.push_back(std::move(request));
    Drive(lock);
  }

  void Close() override {
    std::unique_lock lock(mutex_);
    closing_ = true;
    Drive(lock);
    finished_.wait(lock, [this] { return done_; });
  }

 private:
  void OnReadDone(bool ok) override {
    if (ok) {
      callbacks_.received(std::exchange(response_, {}));
      return StartRead(&response_);
    }
    std::unique_lock lock(mutex_);
    read_ended_ = true;
    Drive(lock);
  }

  void OnWriteDone(bool ok) override {
    std::unique_lock lock(mutex_);
    outbox_.pop_front();
    may_write_ = ok;
    Drive(lock);
  }

  void OnDone(const grpc::Status& status) override {
    callbacks_.ended(status.error_message());
    const std::scoped_lock lock(mutex_);
    done_ = true;
    finished_.notify_all();
  }

  // gRPC may call back at once, so it is called without the lock, and by one thread at a time.
  void Drive(std::unique_lock<std::mutex>& lock) {
    if (std::exchange(driving_, true)) return;
    while (held_ && !read_ended_ && may_write_ && (closing_ || !outbox_.empty())) {
      may_write_ = false;
      const v1::SessionRequest* next = outbox_.empty() ? nullptr : outbox_.front().get();
      lock.unlock();
      next != nullptr ? StartWrite(next) : StartWritesDone();
      lock.lock();
    }
    driving_ = false;
    if (!read_ended_ || !std::exchange(held_, false)) return;
    lock.unlock();
    RemoveHold();
    lock.lock();
  }

  const Callbacks callbacks_;
  v1::RuntimeService::Stub stub_;
  grpc::ClientContext context_;
  v1::SessionResponse response_;

  std::mutex mutex_;
  std::condition_variable finished_;
  std::deque<std::shared_ptr<const v1::SessionRequest>> outbox_;
  bool may_write_ = true;
  bool driving_ = false;
  bool held_ = true;
  bool closing_ = false;
  bool read_ended_ = false;
  bool done_ = false;
};

}  // namespace

std::unique_ptr<RpcStream> RpcStream::Open(const std::string& socket, Callbacks callbacks) {
  return std::make_unique<GrpcStream>(socket, std::move(callbacks));
}

}  // namespace stfd::detail

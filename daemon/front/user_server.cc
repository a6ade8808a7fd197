#include "daemon/front/user_server.h"

#include <deque>
#include <mutex>
#include <optional>

#include "absl/log/globals.h"
#include "daemon/base/errors.h"
#include "daemon/front/session.h"
#include "daemon/ir/limits.h"
#include "grpcpp/passive_listener.h"
#include "grpcpp/server_builder.h"
#include "proto/arena.h"
#include "spdlog/spdlog.h"
#include "stfd/v1/service.grpc.pb.h"

namespace stfd {
namespace {

grpc::Status ToGrpc(const absl::Status& why) {
  if (why.ok()) return grpc::Status::OK;
  const ErrorKind kind = KindOf(why);
  return {kind == ErrorKind::kUnavailable  ? grpc::StatusCode::UNAVAILABLE
          : kind == ErrorKind::kEngineLost ? grpc::StatusCode::ABORTED
                                           : grpc::StatusCode::INVALID_ARGUMENT,
          std::string(why.message())};
}

// The memory that a request ties up until it has been answered.
size_t WeightOf(const v1::SessionRequest& request) {
  const v1::Command& command = request.command();
  size_t bytes =
      request.ByteSizeLong() + std::min(command.read().size_bytes(), limits::kChunkBytes);
  for (const v1::Read& output : command.launch().outputs())
    bytes += std::min(output.size_bytes(), limits::kChunkBytes);
  return bytes;
}

// Carries one Session over gRPC. It stops reading while too much is unanswered or unsent.
class GrpcStream final : public grpc::ServerBidiReactor<v1::SessionRequest, v1::SessionResponse>,
                         public SessionStream {
 public:
  static GrpcStream* Open(Hub& hub, uid_t uid) {
    const auto stream = std::make_shared<GrpcStream>();
    stream->session_ = std::make_shared<Session>(hub, uid, stream);  // The cycle ends in OnDone.
    stream->ReadNext();
    return stream.get();
  }

  void ReadNext() override {
    Change([&] { may_read_ = true; });
  }
  void Respond(v1::SessionResponse response) override {
    Change([&] {
      if (!final_status_) outbox_.push_back(std::move(response));
    });
  }
  void Finish(const absl::Status& why) override {
    Change([&] {
      if (!final_status_) final_status_ = ToGrpc(why);
    });
  }

 private:
  void OnReadDone(bool ok) override {
    const std::shared_ptr<channel::ToEngine> message = std::move(incoming_);
    const v1::SessionRequest& request = message->request().original();
    // gRPC reports a request that does not parse as if the client had half-closed.
    if (!ok && (request.tag() != 0 || request.body_case() != v1::SessionRequest::BODY_NOT_SET)) {
      return session_->OnEnded(Invalid("a request does not parse; are all its strings UTF-8?"));
    }
    if (!ok) return Change([&] { half_closed_ = true; });
    {
      const std::scoped_lock lock(mutex_);
      ++unanswered_;
      weight_ += WeightOf(request);
    }
    session_->OnRequest(message);
  }

  void OnWriteDone(bool /*ok*/) override {
    Change([&] {
      writing_ = false;
      outbox_.pop_front();
      // Tags need not be unique, so each answer takes off the average.
      if (unanswered_ > 0) weight_ -= weight_ / unanswered_--;
    });
  }

  void OnCancel() override {
    Finish(absl::OkStatus());
    session_->OnClientDone();
  }

  void OnDone() override {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Session> last = std::move(session_);
    lock.unlock();
    last->OnClientDone();
  }

  // gRPC may call back at once, so it is called without the lock, and by one thread at a time so
  // that nothing follows Finish.
  template <typename Update>
  void Change(Update update) {
    constexpr size_t kMaxWeight = 64 << 20;
    std::unique_lock lock(mutex_);
    update();
    if (driving_ || finished_) return;
    driving_ = true;
    const std::shared_ptr<Session> session = session_;  // And with it this stream.
    const auto unlocked = [&](auto call) {
      lock.unlock();
      call();
      lock.lock();
    };
    while (!finished_) {
      if (!writing_ && !outbox_.empty()) {
        writing_ = true;
        unlocked([this, next = &outbox_.front()] { StartWrite(next); });
      } else if (final_status_ && !writing_) {
        finished_ = true;
        unlocked([this] { ServerBidiReactor::Finish(*final_status_); });
      } else if (may_read_ && !final_status_ && unanswered_ < limits::kRequestsInFlight &&
                 weight_ < kMaxWeight) {
        may_read_ = false;
        unlocked([this] {
          incoming_ = NewOnArena<channel::ToEngine>();
          StartRead(incoming_->mutable_request()->mutable_original());
        });
      } else if (half_closed_ && unanswered_ == 0) {
        half_closed_ = false;
        unlocked([&] { session->OnClientDone(); });
      } else {
        break;
      }
    }
    driving_ = false;
    lock.unlock();
  }

  std::shared_ptr<channel::ToEngine> incoming_;
  std::mutex mutex_;
  std::shared_ptr<Session> session_;
  std::deque<v1::SessionResponse> outbox_;
  std::optional<grpc::Status> final_status_;
  size_t unanswered_ = 0;
  size_t weight_ = 0;
  bool may_read_ = false;
  bool half_closed_ = false;
  bool writing_ = false;
  bool driving_ = false;
  bool finished_ = false;
};

class RuntimeService final : public v1::RuntimeService::CallbackService {
 public:
  RuntimeService(Hub& hub, uid_t uid) : hub_(hub), uid_(uid) {}

  grpc::ServerBidiReactor<v1::SessionRequest, v1::SessionResponse>* Session(
      grpc::CallbackServerContext* /*context*/) override {
    return GrpcStream::Open(hub_, uid_);
  }

 private:
  Hub& hub_;
  uid_t uid_;
};

class AdminService final : public v1::AdminService::CallbackService {
 public:
  AdminService(Hub& hub, uid_t uid) : hub_(hub), uid_(uid) {}

  grpc::ServerUnaryReactor* GetStatus(grpc::CallbackServerContext* context,
                                      const v1::GetStatusRequest* /*request*/,
                                      v1::GetStatusResponse* response) override {
    return Answer(context, [=, this] { *response = hub_.Status(uid_); });
  }

  grpc::ServerUnaryReactor* GetCacheStats(grpc::CallbackServerContext* context,
                                          const v1::GetCacheStatsRequest* /*request*/,
                                          v1::GetCacheStatsResponse* response) override {
    return Answer(context, [=, this] { *response = hub_.CacheStats(uid_); });
  }

 private:
  // gRPC's own threads must not block.
  grpc::ServerUnaryReactor* Answer(grpc::CallbackServerContext* context,
                                   std::function<void()> fill) {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    workers_.Post([reactor, fill = std::move(fill)] {
      fill();
      reactor->Finish(grpc::Status::OK);
    });
    return reactor;
  }

  Hub& hub_;
  uid_t uid_;
  WorkerPool workers_{4};
};

class GrpcServer final : public UserServer {
 public:
  GrpcServer(Hub& hub, uid_t uid) : runtime_(hub, uid), admin_(hub, uid) {
    grpc::ServerBuilder builder;
    builder.RegisterService(&runtime_).RegisterService(&admin_).SetMaxReceiveMessageSize(
        limits::kMessageBytes);
    builder.experimental().AddPassiveListener(grpc::InsecureServerCredentials(), listener_);
    server_ = builder.BuildAndStart();
  }
  ~GrpcServer() override {
    if (started())
      server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(500));
  }

  bool started() const { return server_ != nullptr; }

  void Accept(posix::UniqueFd connection) override {
    const absl::Status accepted = listener_->AcceptConnectedFd(connection.Release());
    if (!accepted.ok()) spdlog::warn("gRPC refused a connection: {}", accepted.message());
  }

 private:
  RuntimeService runtime_;
  AdminService admin_;
  std::unique_ptr<grpc::experimental::PassiveListener> listener_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

std::unique_ptr<UserServer> UserServer::Start(Hub& hub, uid_t uid) {
  // Or gRPC would log every connection that ends.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kError);
  auto server = std::make_unique<GrpcServer>(hub, uid);
  return server->started() ? std::move(server) : nullptr;
}

}  // namespace stfd

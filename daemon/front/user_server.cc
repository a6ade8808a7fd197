#include "daemon/front/user_server.h"

#include <algorithm>
#include <climits>
#include <deque>
#include <mutex>
#include <optional>

#include "absl/log/check.h"
#include "daemon/base/errors.h"
#include "daemon/channel/wire.h"
#include "daemon/front/admin_service.h"
#include "daemon/front/front_limits.h"
#include "daemon/front/grpc_log.h"
#include "daemon/front/reflection.h"
#include "daemon/front/request_parser.h"
#include "daemon/front/session.h"
#include "daemon/front/throttle.h"
#include "daemon/front/unanswered_requests.h"
#include "daemon/ir/limits.h"
#include "grpcpp/alarm.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/passive_listener.h"
#include "grpcpp/server_builder.h"
#include "proto/arena.h"
#include "stfd/v1/service.grpc.pb.h"

namespace stfd {
namespace {

v1::SessionResponse Farewell(const absl::Status& why) {
  v1::SessionResponse response;
  *response.mutable_error() = ToProto(why);
  return response;
}

// Carries one Session over gRPC. It stops reading while too much is unanswered or unsent.
class GrpcStream final : public grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>,
                         public SessionStream {
 public:
  explicit GrpcStream(UnansweredRequests::Total of_user) : unanswered_(std::move(of_user)) {}

  static GrpcStream* Open(Hub& hub, uid_t uid, Throttle& throttle) {
    const auto stream = std::make_shared<GrpcStream>(throttle.unanswered_bytes());
    stream->session_ = std::make_shared<Session>(hub, uid, stream);  // The cycle ends in OnDone.
    if (const absl::Status admitted = throttle.AdmitSession(); !admitted.ok()) {
      stream->session_->OnEnded(admitted);
      return stream.get();
    }
    stream->hello_alarm_.emplace().Set(std::chrono::system_clock::now() + hub.options()->hello_time,
                                       [weak = std::weak_ptr(stream)](bool expired) {
                                         if (const auto alive = expired ? weak.lock() : nullptr)
                                           alive->EndUnlessGreeted();
                                       });
    stream->ReadNext();
    return stream.get();
  }

  void ReadNext() override {
    Change([&] { may_read_ = true; });
  }
  void AddWeight(uint64_t tag, uint64_t bytes) override {
    const std::scoped_lock lock(mutex_);
    unanswered_.Grow(tag, bytes);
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
  void EndUnlessGreeted() {
    Change([&] {
      if (greeted_ || final_status_) return;
      const absl::Status why = Invalid("the session's hello did not come in time");
      outbox_.push_back(Farewell(why));
      final_status_ = ToGrpc(why);
    });
  }

  void OnReadDone(bool ok) override {
    if (!ok) return Change([&] { half_closed_ = true; });
    hello_alarm_.reset();
    const auto message = NewOnArena<channel::ToEngine>();
    const absl::StatusOr<uint64_t> weight = ParseRequest(incoming_, *message->mutable_request());
    incoming_.Clear();
    if (!weight.ok()) {
      // Not only once the error is written, which a client that does not read could put off.
      const std::shared_ptr<Session> session = session_;
      session->OnEnded(weight.status());
      return session->OnClientDone();
    }
    {
      const std::scoped_lock lock(mutex_);
      greeted_ = true;  // Any other first request ends the session.
      unanswered_.Add(message->request().original().tag(), *weight);
    }
    session_->OnRequest(message);
  }

  void OnWriteDone(bool /*ok*/) override {
    outgoing_.Clear();
    Change([&] {
      writing_ = false;
      if (!outbox_.front().has_notice()) unanswered_.Remove(outbox_.front().tag());
      outbox_.pop_front();
    });
  }

  void Write(const v1::SessionResponse& response) {
    bool owned = false;
    CHECK(grpc::SerializationTraits<v1::SessionResponse>::Serialize(response, &outgoing_, &owned)
              .ok());
    StartWrite(&outgoing_);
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
        unlocked([this, next = &outbox_.front()] { Write(*next); });
      } else if (final_status_ && !writing_) {
        finished_ = true;
        unlocked([this] { ServerBidiReactor::Finish(*final_status_); });
      } else if (may_read_ && !final_status_ && unanswered_.HasRoom()) {
        may_read_ = false;
        unlocked([this] { StartRead(&incoming_); });
      } else if (half_closed_ && unanswered_.empty()) {
        half_closed_ = false;
        unlocked([&] { session->OnClientDone(); });
      } else {
        break;
      }
    }
    driving_ = false;
    lock.unlock();
  }

  // These belong to the read or write that is under way.
  grpc::ByteBuffer incoming_;
  grpc::ByteBuffer outgoing_;
  std::optional<grpc::Alarm> hello_alarm_;

  std::mutex mutex_;
  std::shared_ptr<Session> session_;
  std::deque<v1::SessionResponse> outbox_;
  std::optional<grpc::Status> final_status_;
  UnansweredRequests unanswered_;
  bool greeted_ = false;
  bool may_read_ = false;
  bool half_closed_ = false;
  bool writing_ = false;
  bool driving_ = false;
  bool finished_ = false;
};

// Requests come as bytes, so that they can be refused before they are parsed.
class RuntimeService final
    : public v1::RuntimeService::WithRawCallbackMethod_Session<v1::RuntimeService::Service> {
 public:
  RuntimeService(Hub& hub, uid_t uid, Throttle& throttle)
      : hub_(hub), uid_(uid), throttle_(throttle) {}

  grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>* Session(
      grpc::CallbackServerContext* /*context*/) override {
    return GrpcStream::Open(hub_, uid_, throttle_);
  }

 private:
  Hub& hub_;
  uid_t uid_;
  Throttle& throttle_;
};

}  // namespace

// gRPC cannot say whose a connection is, so each caller gets a server that knows.
class UserServers::Server {
 public:
  Server(Hub& hub, Caller caller)
      : throttle_(caller.uid, hub.options()->rate_limit),
        runtime_(hub, caller.uid, throttle_),
        admin_(hub, caller, throttle_) {
    grpc::ServerBuilder builder;
    builder.RegisterService(&runtime_).RegisterService(&admin_).SetMaxReceiveMessageSize(
        limits::kMessageBytes);
    // Or a request could be of any size once it has been inflated.
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
    builder.RegisterCallbackGenericService(&reflection_);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, limits::kCallsOfConnection);
    const auto hello_ms = static_cast<int>(
        std::clamp<int64_t>(hub.options()->hello_time / std::chrono::milliseconds(1), 1, INT_MAX));
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, hello_ms);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, hello_ms);
    builder.experimental().AddPassiveListener(grpc::InsecureServerCredentials(), listener_);
    server_ = builder.BuildAndStart();
  }
  ~Server() {
    if (started())
      server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(500));
  }

  bool started() const { return server_ != nullptr; }

  void Accept(posix::UniqueFd connection) {
    if (!throttle_.AdmitConnection().ok()) return;
    const absl::Status accepted = listener_->AcceptConnectedFd(connection.Release());
    if (!accepted.ok())
      throttle_.Warn(absl::StrCat("gRPC refused a connection: ", accepted.message()));
  }

  void SetHealth(bool admits_clients) {
    grpc::HealthCheckServiceInterface& health = *server_->GetHealthCheckService();
    health.SetServingStatus("", admits_clients);
    health.SetServingStatus(v1::RuntimeService::service_full_name(), admits_clients);
    health.SetServingStatus(v1::AdminService::service_full_name(), true);
  }

 private:
  Throttle throttle_;
  RuntimeService runtime_;
  AdminService admin_;
  ReflectionService reflection_{throttle_};
  std::unique_ptr<grpc::experimental::PassiveListener> listener_;
  std::unique_ptr<grpc::Server> server_;
};

UserServers::UserServers(Hub& hub) : hub_(hub) {
  CaptureGrpcLog();
  grpc::EnableDefaultHealthCheckService(true);
  hub.SetAdmissionWatcher([this](bool admits_clients) {
    const std::scoped_lock lock(mutex_);
    admits_clients_ = admits_clients;
    for (const auto& [caller, server] : servers_) server->SetHealth(admits_clients);
  });
}

UserServers::~UserServers() { hub_.SetAdmissionWatcher(nullptr); }

void UserServers::Accept(uid_t uid, posix::UniqueFd connection) {
  const Caller caller{uid, IsOperator(connection.get(), hub_.options()->operator_group)};
  if (!servers_.contains(caller)) {
    auto server = std::make_unique<Server>(hub_, caller);
    if (!server->started()) return;
    const std::scoped_lock lock(mutex_);
    server->SetHealth(admits_clients_);
    servers_[caller] = std::move(server);
  }
  servers_.at(caller)->Accept(std::move(connection));
}

bool UserServers::HasRunSinceLastAsked() {
  if (servers_.empty()) return true;
  if (!echo_->exchange(false)) return false;
  alarm_ = std::make_unique<grpc::Alarm>();
  alarm_->Set(std::chrono::system_clock::now(), [echo = echo_](bool) { *echo = true; });
  return true;
}

}  // namespace stfd

#include "tests/integration/raw_session.h"

#include <sys/syscall.h>

#include <chrono>
#include <span>
#include <stdexcept>
#include <thread>

#include "google/protobuf/text_format.h"
#include "grpcpp/client_context.h"
#include "grpcpp/create_channel_posix.h"
#include "posix/socket.h"
#include "stfd/v1/service.grpc.pb.h"

namespace stfd::test {
namespace {

void Require(bool ok, const std::string& otherwise) {
  if (!ok) throw std::runtime_error(otherwise);
}

std::shared_ptr<grpc::Channel> Dial(const Endpoint& endpoint, grpc::ClientContext& context) {
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::minutes(2));
  posix::UniqueFd fd = endpoint.Connect();
  Require(fd && fcntl(fd.get(), F_SETFL, O_NONBLOCK) == 0, "cannot connect to " + endpoint.socket);
  return grpc::CreateInsecureChannelFromFd("localhost", fd.Release());
}

template <typename Request, typename Response>
Response Ask(const Endpoint& endpoint,
             grpc::Status (v1::AdminService::Stub::*method)(grpc::ClientContext*, const Request&,
                                                            Response*)) {
  grpc::ClientContext context;
  v1::AdminService::Stub stub(Dial(endpoint, context));
  Response response;
  const grpc::Status status = (stub.*method)(&context, Request(), &response);
  Require(status.ok(), status.error_message());
  return response;
}

}  // namespace

bool RunAs(uid_t user, const std::function<void()>& work) {
  bool changed = false;
  // Bare system calls change only the thread that makes them.
  std::thread([&] {
    changed = syscall(SYS_setgroups, 0, nullptr) == 0 &&
              syscall(SYS_setresgid, -1, user, -1) == 0 &&
              syscall(SYS_setresuid, -1, user, -1) == 0;
    if (changed) work();
  }).join();
  return changed;
}

posix::UniqueFd Endpoint::Connect() const {
  if (!user) return posix::ConnectUnix(socket);
  posix::UniqueFd fd;
  RunAs(*user, [&] { fd = posix::ConnectUnix(socket); });
  return fd;
}

v1::GetStatusResponse Endpoint::Status() const {
  return Ask(*this, &v1::AdminService::Stub::GetStatus);
}

v1::GetCacheStatsResponse Endpoint::CacheStats() const {
  return Ask(*this, &v1::AdminService::Stub::GetCacheStats);
}

descriptors::Response Endpoint::Exchange(const std::string& token, descriptors::Action action,
                                         uint64_t ticket, std::vector<posix::UniqueFd>& fds) const {
  descriptors::Request request{.action = action, .ticket = ticket};
  token.copy(request.token.data(), request.token.size());
  const posix::UniqueFd fd = Connect();
  posix::Send(fd.get(), std::as_bytes(std::span(&request, 1)), fds);
  descriptors::Response response;
  posix::Received received =
      posix::Receive(fd.get(), std::as_writable_bytes(std::span(&response, 1)));
  Require(received.bytes == sizeof(response), "a descriptor request was not answered");
  fds = std::move(received.fds);
  return response;
}

struct RawSession::Stream {
  explicit Stream(const Endpoint& endpoint)
      : stub(Dial(endpoint, context)), call(stub.Session(&context)) {}

  grpc::ClientContext context;
  v1::RuntimeService::Stub stub;
  std::unique_ptr<grpc::ClientReaderWriter<v1::SessionRequest, v1::SessionResponse>> call;
};

RawSession::RawSession(const Endpoint& endpoint, bool greet)
    : stream_(std::make_unique<Stream>(endpoint)) {
  if (!greet) return;
  const v1::SessionResponse response = Call("hello { protocol_version: 1 client_name: 'raw' }");
  Require(response.has_welcome(), response.error().message());
  welcome_ = response.welcome();
}

RawSession::~RawSession() { stream_->context.TryCancel(); }

uint64_t RawSession::Send(v1::SessionRequest request) {
  request.set_tag(++tag_);
  stream_->call->Write(request);
  return tag_;
}

v1::SessionResponse RawSession::Await(uint64_t tag) {
  for (v1::SessionResponse response; !arrived_.contains(tag);) {
    if (!stream_->call->Read(&response)) {
      throw std::runtime_error("the stream ended without an answer: " +
                               arrived_[0].error().message());
    }
    arrived_[response.tag()] = response;
  }
  return arrived_.extract(tag).mapped();
}

v1::SessionResponse RawSession::Call(const std::string& request) {
  return Call(ParseRequest(request));
}

uint64_t RawSession::Post(const std::string& command) {
  v1::SessionRequest request = ParseRequest("command {" + command + "}");
  request.mutable_command()->set_sequence(NextSequence());
  return Send(request);
}

void RawSession::HalfClose() { stream_->call->WritesDone(); }

bool RawSession::Finish() {
  for (v1::SessionResponse response; stream_->call->Read(&response);)
    arrived_[response.tag()] = response;
  const grpc::Status status = stream_->call->Finish();
  Require(status.error_code() != grpc::StatusCode::DEADLINE_EXCEEDED, "the stream did not end");
  return status.ok();
}

v1::SessionRequest ParseRequest(const std::string& text) {
  v1::SessionRequest request;
  Require(google::protobuf::TextFormat::ParseFromString(text, &request), "cannot parse " + text);
  return request;
}

}  // namespace stfd::test

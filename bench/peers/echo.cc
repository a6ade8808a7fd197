#include "bench/peers/echo.h"

#include <grpcpp/grpcpp.h>

#include <cstdlib>
#include <iostream>
#include <limits>
#include <stdexcept>
#include <vector>

#include "stfd/v1/service.grpc.pb.h"

namespace stfd::bench {
namespace {

using v1::RuntimeService;
using v1::SessionRequest;
using v1::SessionResponse;

class SyncEcho final : public RuntimeService::Service {
  grpc::Status Session(grpc::ServerContext*,
                       grpc::ServerReaderWriter<SessionResponse, SessionRequest>* stream) override {
    SessionResponse response;
    for (SessionRequest request; stream->Read(&request);) {
      response.set_tag(request.tag());
      if (!stream->Write(response)) break;
    }
    return grpc::Status::OK;
  }
};

class EchoReactor final : public grpc::ServerBidiReactor<SessionRequest, SessionResponse> {
 public:
  EchoReactor() { StartRead(&request_); }

 private:
  void OnReadDone(bool ok) override {
    if (!ok) return Finish(grpc::Status::OK);
    response_.set_tag(request_.tag());
    StartWrite(&response_);
  }
  void OnWriteDone(bool ok) override { ok ? StartRead(&request_) : Finish(grpc::Status::OK); }
  void OnDone() override { delete this; }

  SessionRequest request_;
  SessionResponse response_;
};

class CallbackEcho final : public RuntimeService::CallbackService {
  grpc::ServerBidiReactor<SessionRequest, SessionResponse>* Session(
      grpc::CallbackServerContext*) override {
    return new EchoReactor();
  }
};

class EchoClient final : public Contender {
 public:
  explicit EchoClient(const std::string& socket)
      : stub_(RuntimeService::NewStub(
            grpc::CreateChannel("unix:" + socket, grpc::InsecureChannelCredentials()))),
        stream_(stub_->Session(&context_)) {}

  ~EchoClient() override {
    stream_->WritesDone();
    stream_->Finish();
  }

  std::vector<double> Sample(size_t count) override {
    return TimeEach(count, [this] {
      request_.set_tag(request_.tag() + 1);
      if (!stream_->Write(request_) || !stream_->Read(&response_))
        throw std::runtime_error("the echo's stream ended");
      wrong_ |= response_.tag() != request_.tag();
    });
  }

  void Check() override {
    if (wrong_) throw std::runtime_error("an echo had the wrong tag");
  }

 private:
  std::unique_ptr<RuntimeService::Stub> stub_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<SessionRequest, SessionResponse>> stream_;
  SessionRequest request_;
  SessionResponse response_;
  bool wrong_ = false;
};

}  // namespace

int ServeEcho(const std::string& socket, EchoStyle style) {
  SyncEcho sync;
  CallbackEcho callback;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("unix:" + socket, grpc::InsecureServerCredentials());
  builder.RegisterService(style == EchoStyle::kSync ? static_cast<grpc::Service*>(&sync)
                                                    : &callback);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) return EXIT_FAILURE;
  std::cout << "listening\n" << std::flush;
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  return EXIT_SUCCESS;
}

std::unique_ptr<Contender> MakeEchoClient(const std::string& socket) {
  return std::make_unique<EchoClient>(socket);
}

}  // namespace stfd::bench

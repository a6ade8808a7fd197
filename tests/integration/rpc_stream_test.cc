// The C++ client's own end of a gRPC call, against gRPC's server and against peers that are none.
#include "client/cpp/rpc_stream.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "grpcpp/server_builder.h"
#include "grpcpp/server_posix.h"
#include "gtest/gtest.h"
#include "stfd/v1/service.grpc.pb.h"

namespace stfd::test {
namespace {

// Answers a write with its bytes, and ends the call on a hello, with its name as the reason.
class MirrorService final : public v1::RuntimeService::Service {
 public:
  grpc::Status Session(
      grpc::ServerContext* /*context*/,
      grpc::ServerReaderWriter<v1::SessionResponse, v1::SessionRequest>* stream) override {
    for (v1::SessionRequest request; stream->Read(&request);) {
      if (request.has_hello()) return {grpc::StatusCode::ABORTED, request.hello().client_name()};
      v1::SessionResponse response;
      response.mutable_error()->set_message(request.command().write().data());
      stream->Write(response);
    }
    return grpc::Status::OK;
  }
};

class RpcStreamTest : public testing::Test {
 protected:
  void SetUp() override {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), 0);
    peer_ = posix::UniqueFd(ends[1]);
    stream_ = std::make_unique<detail::RpcStream>(
        posix::UniqueFd(ends[0]),
        detail::RpcStream::Callbacks{
            [this](const v1::SessionResponse& one) { answers_.push_back(one.error().message()); },
            [this](const std::string& why) { ending_.set_value(why); }});
  }
  void TearDown() override {
    peer_ = {};
    stream_->Close();
  }

  void StartServer() {
    grpc::ServerBuilder builder;
    server_ = builder.RegisterService(&service_).SetMaxReceiveMessageSize(-1).BuildAndStart();
    fcntl(peer_.get(), F_SETFL, O_NONBLOCK);
    grpc::AddInsecureChannelFromFd(server_.get(), peer_.Release());
  }

  void Write(const std::string& bytes) {
    v1::SessionRequest request;
    request.mutable_command()->mutable_write()->set_data(bytes);
    stream_->Send(request);
  }

  std::string AwaitEnding() { return ending_.get_future().get(); }

  MirrorService service_;
  std::unique_ptr<grpc::Server> server_;
  posix::UniqueFd peer_;
  std::vector<std::string> answers_;
  std::promise<std::string> ending_;
  std::unique_ptr<detail::RpcStream> stream_;
};

TEST_F(RpcStreamTest, MessagesOfAllSizesWaitForThePeerAndArriveWholeAndInOrder) {
  std::vector<std::string> sent;
  for (const size_t size : {0, 1, 16'370, 65'535, 9 << 20, 3, 131'072}) {
    std::string& text = sent.emplace_back();
    while (text.size() < size) text += static_cast<char>('a' + text.size() % 23);
  }
  for (int i = 0; i < 3000; ++i) sent.push_back(std::to_string(i));
  for (const std::string& text : sent) Write(text);
  StartServer();
  stream_->Close();
  EXPECT_EQ(AwaitEnding(), "");
  EXPECT_TRUE(answers_ == sent);
}

TEST_F(RpcStreamTest, TheServersReasonForEndingArrivesAsItWasWritten) {
  const std::string reason = "100% sûr\n%41";
  StartServer();
  Write("last");
  v1::SessionRequest request;
  request.mutable_hello()->set_client_name(reason);
  stream_->Send(request);
  EXPECT_EQ(AwaitEnding(), reason);
  Write("too late");
  EXPECT_THAT(answers_, testing::ElementsAre("last"));
}

TEST_F(RpcStreamTest, APeerThatLeavesEndsTheCallWithoutASignal) {
  peer_ = {};
  Write(std::string(1 << 20, 'x'));
  EXPECT_EQ(AwaitEnding(), "the connection was closed");
}

TEST_F(RpcStreamTest, APeerThatSpeaksAnotherProtocolEndsTheCall) {
  const std::string greeting = "HTTP/1.1 400 Bad Request\r\n\r\n";
  ASSERT_EQ(write(peer_.get(), greeting.data(), greeting.size()), std::ssize(greeting));
  EXPECT_THAT(AwaitEnding(), testing::HasSubstr("HTTP/2"));
  EXPECT_THAT(answers_, testing::IsEmpty());
}

}  // namespace
}  // namespace stfd::test

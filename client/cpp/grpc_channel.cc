#include "client/cpp/grpc_channel.h"

#include <fcntl.h>

#include "client/cpp/dial.h"
#include "client/cpp/fork_guard.h"
#include "grpcpp/create_channel_posix.h"

namespace stfd::detail {

// From a socket of our own, because gRPC would hide why it cannot connect, and would reconnect.
std::shared_ptr<grpc::Channel> Dial(const std::string& path) {
  posix::UniqueFd socket = Connect(path);
  DisableInForkedChildren();
  fcntl(socket.get(), F_SETFL, O_NONBLOCK);
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  return grpc::CreateCustomInsecureChannelFromFd("stfd", socket.Release(), arguments);
}

}  // namespace stfd::detail

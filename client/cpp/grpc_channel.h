#pragma once

#include <memory>
#include <string>

#include "grpcpp/channel.h"

namespace stfd::detail {

// For generated stubs. Throws as Connect does.
std::shared_ptr<grpc::Channel> Dial(const std::string& path);

}  // namespace stfd::detail

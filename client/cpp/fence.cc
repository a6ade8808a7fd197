#include "stfd/fence.h"

#include "client/cpp/handle.h"
#include "client/cpp/wire.h"

namespace stfd {
namespace {

using detail::Connection;

Fence Obtain(const std::shared_ptr<Connection>& connection, v1::SessionRequest request) {
  connection->Require(detail::kFences);
  const v1::FenceInfo info = connection->Call(request).fence();
  return {std::make_unique<detail::Handle>(connection, info.id()), info.token()};
}

Future Synchronize(const std::shared_ptr<Connection>& connection, std::span<const FencePoint> waits,
                   std::span<const FencePoint> signals) {
  connection->Require(detail::kFences);
  connection->ThrowUnobserved();
  v1::Command command;
  command.mutable_synchronize();
  detail::AddFencePoints(waits, signals, command);
  return {connection, connection->Send(std::move(command))};
}

}  // namespace

Fence::Fence() = default;
Fence::Fence(std::unique_ptr<detail::Handle> handle, std::string token)
    : handle_(std::move(handle)), token_(std::move(token)) {}
Fence::Fence(Fence&&) noexcept = default;
Fence& Fence::operator=(Fence&&) noexcept = default;
Fence::~Fence() = default;

FencePoint Fence::at(uint64_t value) const {
  if (handle_ == nullptr) detail::ThrowInvalid("the fence is empty or has been moved from");
  return {handle_->id(), value};
}

Fence Client::create_fence() {
  v1::SessionRequest request;
  request.mutable_create_fence();
  return Obtain(connection_, std::move(request));
}

Fence Client::open_fence(std::string_view token) {
  v1::SessionRequest request;
  request.mutable_open_fence()->set_token(detail::Utf8(token, "a token"));
  return Obtain(connection_, std::move(request));
}

Future Client::signal(const FencePoint& point) { return Synchronize(connection_, {}, {&point, 1}); }
Future Client::wait(const FencePoint& point) { return Synchronize(connection_, {&point, 1}, {}); }

}  // namespace stfd

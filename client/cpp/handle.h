#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "client/cpp/connection.h"

namespace stfd::detail {

// Owns the id of a buffer, a module or a prepared graph.
class Handle {
 public:
  // If `borrowed`, destroying it waits for the release, because the memory is freed next.
  Handle(std::shared_ptr<Connection> connection, uint64_t id, bool borrowed = false)
      : connection_(std::move(connection)), id_(id), borrowed_(borrowed) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    const std::shared_ptr<Pending> pending = Release();
    if (pending != nullptr && borrowed_) connection_->Wait(*pending);
  }

  const std::shared_ptr<Connection>& connection() const { return connection_; }
  uint64_t id() const { return id_; }

  // Null if there is nothing to wait for: it has been released, or has gone with the session.
  std::shared_ptr<Pending> Release() noexcept {
    if (std::exchange(released_, true)) return nullptr;
    try {
      v1::Command command;
      command.mutable_release()->set_id(id_);
      return connection_->Send(std::move(command));
    } catch (const std::exception&) {
      return nullptr;
    }
  }

 private:
  std::shared_ptr<Connection> connection_;
  uint64_t id_;
  bool borrowed_;
  bool released_ = false;
};

}  // namespace stfd::detail

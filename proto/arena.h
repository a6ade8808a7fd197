#pragma once

#include <memory>

#include "google/protobuf/arena.h"

namespace stfd {

// A message with an arena of its own. A graph is hundreds of thousands of small messages, which
// take longer to allocate and free one by one than to analyse.
template <typename Message>
std::shared_ptr<Message> NewOnArena() {
  auto arena = std::make_shared<google::protobuf::Arena>();
  return {arena, google::protobuf::Arena::Create<Message>(arena.get())};
}

}  // namespace stfd

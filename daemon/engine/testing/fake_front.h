#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "daemon/channel/channel.h"
#include "daemon/channel/messages.pb.h"
#include "daemon/device/device.h"

namespace stfd::testing {

// Runs an engine on the watched back end in this process, and plays the front to it, without gRPC.
// Requests return a tag to wait for.
class FakeFront {
 public:
  explicit FakeFront(uint64_t cache_bytes, const Selection& selection = {});
  ~FakeFront();

  // With a module loaded.
  uint64_t AddClient();
  void CloseClient(uint64_t client);

  uint64_t LoadModule(uint64_t client, const std::string& image);
  // Of int64 counters. Waits, and returns the id.
  uint64_t CreateBuffer(uint64_t client, int counters, v1::Home home = v1::HOME_DEVICE);
  // A chain of `tasks` calls of a kernel on slot 0 (one counter) with slot 1. Waits likewise.
  uint64_t Prepare(uint64_t client, const std::string& kernel, int tasks);

  uint64_t Launch(uint64_t client, uint64_t prepared, uint64_t buffer, int counter, int64_t a,
                  v1::CachePolicy policy = v1::CACHE_POLICY_AUTO);
  // Has a potrf planned and drawn, but not run. The buffer has order * order counters.
  uint64_t DrawPotrf(uint64_t client, uint64_t buffer, int order);
  uint64_t Release(uint64_t client, uint64_t id);
  uint64_t ReadCounter(uint64_t client, uint64_t buffer, int counter);

  v1::SessionResponse Await(uint64_t tag);
  // Of all that the engine has sent before it saw this call.
  bool Answered(uint64_t tag);
  channel::Snapshot Snapshot();

 private:
  uint64_t Send(uint64_t client, channel::Request request);
  uint64_t Send(uint64_t client, v1::Command command);
  static void SetGraph(const v1::GraphDef& graph, channel::Request& request);
  void ReceiveOne();

  std::unique_ptr<Channel> channel_;
  std::thread engine_;
  uint64_t serial_ = 0;
  std::map<uint64_t, uint64_t> sequences_;
  std::map<uint64_t, v1::SessionResponse> responses_;
  channel::Snapshot snapshot_;
};

}  // namespace stfd::testing

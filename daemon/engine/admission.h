// Turns requests into Commands: looks up their ids, and checks and resolves their bindings.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "daemon/channel/messages.pb.h"
#include "daemon/engine/arranger.h"
#include "daemon/engine/async.h"
#include "daemon/engine/client.h"
#include "daemon/engine/command.h"
#include "daemon/engine/totals.h"

namespace stfd {

// A client's commands come here one at a time, so its buffers and prepared graphs stay put while
// a coroutine is suspended. Arguments outlive the coroutines.
class Admission {
 public:
  Admission(EventLoop& loop, Library& library, Arranger& arranger, Totals& totals)
      : loop_(loop), library_(library), arranger_(arranger), totals_(totals) {}

  void Configure(const channel::Settings& settings);

  // Of a command whose status is an error already, these two read only the fences.
  Async<absl::Status> FromRing(Command& command, ring::LaunchRecord header,
                               std::string_view record);
  Async<absl::Status> FromChannel(Command& command, channel::Request& request);

  // Also serves the Prepare request, which is no command. The default bindings are checked against
  // `buffers`, unless that is null.
  Async<absl::StatusOr<std::unique_ptr<PreparedGraph>>> Prepare(const v1::Prepare& prepare,
                                                                const channel::CompiledGraph& graph,
                                                                const HeldModules& modules,
                                                                const BufferTable* buffers);

 private:
  Async<absl::Status> Launch(Command& command, v1::Launch& launch,
                             const channel::CompiledGraph& submitted);
  Async<absl::Status> AskForDrawing(Command& command, v1::Drawing drawing);
  absl::Status SetOptions(Command& command, int policy, std::string_view file, uint32_t line,
                          uint64_t deadline_ns);
  Async<absl::Status> Wake(HeldGraph& graph);
  Async<absl::Status> Bind(Command& command, PreparedGraph& graph, std::vector<Binding>& bindings);
  Async<absl::Status> FromMemo(Command& command, const ring::LaunchRecord& header);

  EventLoop& loop_;
  Library& library_;
  Arranger& arranger_;
  Totals& totals_;
  CachePolicy default_policy_ = CachePolicy::kAuto;
  Duration default_deadline_{};
  uint64_t max_deadline_ns_ = 0;
};

}  // namespace stfd

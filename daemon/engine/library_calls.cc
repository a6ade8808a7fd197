#include "daemon/engine/library_calls.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <utility>

#include "daemon/base/clock.h"
#include "daemon/base/errors.h"

namespace stfd {

Async<absl::Status> LibraryCalls::Open(const LinkedProgram& program) {
  std::map<std::pair<Routine, Place>, uint32_t> first_tasks;
  for (size_t index = 0; index < program.operations.size(); ++index) {
    const Operation& operation = program.operations[index];
    if (operation.kind != OpKind::kLinearAlgebra || operation.first_task == Operation::kUnused)
      continue;
    const auto need = [&](Place place) {
      first_tasks.try_emplace({operation.routine.kind, place}, operation.first_task);
    };
    for (const Place place : program.places[index]) need(place);
    for (Place place = 0; program.places[index].empty() && place < program.devices; ++place)
      need(place);
  }
  absl::Status status;
  if (first_tasks.empty()) co_return status;
  const std::vector<std::string> folders = folders_;
  co_await loop_.OnWorker([&] {
    for (const auto& [wanted, task] : first_tasks) {
      const absl::Status opened = machine_.OpenLibrary(wanted.first, wanted.second, folders);
      if (!opened.ok()) status.Update(InTask(task, opened));
    }
  });
  co_return status;
}

std::optional<CallCost> LibraryCalls::CostOf(const LibraryCall& call) {
  const std::scoped_lock lock(mutex_);
  const CallCost* cost = costs_.Find(call);
  return cost != nullptr ? std::optional(*cost) : std::nullopt;
}

absl::Status LibraryCalls::PrepareOne(const LibraryCall& call) {
  if (CostOf(call)) return absl::OkStatus();
  const absl::StatusOr<CallCost> cost = machine_.PrepareCall(call);
  if (!cost.ok()) return InContext(NameOf(call.routine), cost.status());
  const std::scoped_lock lock(mutex_);
  costs_.Put(call, *cost);
  return absl::OkStatus();
}

Async<absl::Status> LibraryCalls::Prepare(const std::vector<LibraryCall>& calls) {
  // After this long, the launches that were held get a turn. Beside long launches a turn is dear,
  // and so lasts longer.
  constexpr Duration kTurn = std::chrono::milliseconds(10);
  absl::Status status;
  for (auto next = calls.begin(); status.ok() && next != calls.end();) {
    // The host's library loads nothing on a device.
    if (next->place == kHost) {
      status = PrepareOne(*next++);
      continue;
    }
    const Instant asked = Clock::now();
    co_await loading_.Run(Maintenance::Urgency::kSomeoneWaits, 0, [&] {
      const Instant end = Clock::now() + std::max(kTurn, (Clock::now() - asked) / 8);
      do {
        status = PrepareOne(*next++);
      } while (status.ok() && next != calls.end() && Clock::now() < end);
    });
  }
  co_return status;
}

}  // namespace stfd

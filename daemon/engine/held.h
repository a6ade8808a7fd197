// What a client's ids name, beside buffers. An unfinished command shares those that it uses, so
// that the next engine still finds them even if they have been released.
//
// Code that an earlier engine had loaded is loaded again only when it is first used. A restart then
// takes no longer for all that other clients hold.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/channel/messages.pb.h"
#include "daemon/channel/wire.h"
#include "daemon/engine/fences.h"
#include "daemon/engine/linker.h"
#include "daemon/engine/prepared_graph.h"
#include "daemon/engine/record_memo.h"
#include "daemon/engine/vault.h"
#include "daemon/quota/ledger.h"

namespace stfd {

struct HeldModule {
  HeldModule(Vault& vault, uint64_t client, const channel::Request& request, Charge paid)
      : keepsake(vault, channel::Record::KIND_CODE, request.id(), client),
        charge(std::move(paid)),
        digest(Digest::FromHex(request.module().digest()).value_or(Digest{})) {}

  Keepsake keepsake;
  Charge charge;
  const Digest digest;
  ModuleRef loaded;
  std::shared_ptr<channel::Request> dormant;  // Until it is loaded.
};

using HeldModules = std::vector<std::shared_ptr<HeldModule>>;
using ModuleTable = absl::flat_hash_map<uint64_t, std::shared_ptr<HeldModule>>;

// Names a program in the journal. It is never 0.
inline uint64_t FingerprintOf(const channel::CompiledGraph& graph) {
  return FingerprintOf(Digest::FromHex(graph.digest()).value_or(Digest{}));
}

struct HeldGraph {
  HeldGraph(Vault& vault, uint64_t client, const channel::Request& request, Charge paid,
            HeldModules used)
      : keepsake(vault, channel::Record::KIND_CODE, request.id(), client),
        charge(std::move(paid)),
        program(FingerprintOf(request.graph())),
        modules(std::move(used)) {}

  Keepsake keepsake;
  Charge charge;
  const uint64_t program;
  const HeldModules modules;
  std::unique_ptr<PreparedGraph> loaded;
  RecordMemo last_record;
  std::shared_ptr<channel::Request> dormant;  // Until it is loaded.
};

struct HeldFence {
  HeldFence(Vault& vault, const channel::Record& record, FenceHandle opened)
      : keepsake(vault, record), handle(std::move(opened)) {}

  Keepsake keepsake;
  const FenceHandle handle;
};

}  // namespace stfd

#include "daemon/engine/library.h"

#include <algorithm>

#include "daemon/base/errors.h"

namespace stfd {
namespace {

// What a program or a fused module counts beyond its size. It bounds their number, since each also
// takes device memory.
constexpr size_t kOverheadBytes = 256 << 10;

Digest DigestOf(const channel::Code& code) {
  return Digest::FromHex(code.digest()).value_or(Digest{});
}

}  // namespace

absl::StatusOr<HeldModules> FindModules(const channel::CompiledGraph& graph,
                                        const ModuleTable& table) {
  HeldModules modules;
  if (graph.client_modules().empty()) return modules;
  absl::flat_hash_map<Digest, std::shared_ptr<HeldModule>> held;
  for (const auto& [id, module] : table) held.emplace(module->digest, module);
  for (const std::string& digest : graph.client_modules()) {
    const auto found = held.find(Digest::FromHex(digest).value_or(Digest{}));
    if (found == held.end())
      return Fail(ErrorKind::kNotFound, "this client has no module ", digest, "; was it released?");
    modules.push_back(found->second);
  }
  return modules;
}

ModuleRef Library::Find(const Digest& digest) {
  const std::scoped_lock lock(mutex_);
  const auto found = modules_.find(digest);
  return found == modules_.end() ? nullptr : found->second.lock();
}

size_t Library::modules() {
  const std::scoped_lock lock(mutex_);
  return modules_.size();
}

absl::StatusOr<ModuleRef> Library::FindOrLoad(const channel::Code& code, const std::string& image) {
  const Digest digest = DigestOf(code);
  if (ModuleRef known = Find(digest)) return known;
  auto loaded = std::make_unique<LoadedModule>(digest, image.size());
  for (Device* device : code.for_host() ? machine_.devices().first(1) : machine_.devices()) {
    ASSIGN_OR_RETURN(std::unique_ptr<Module> module, code.for_host()
                                                         ? machine_.LoadOnHost(digest, image)
                                                         : device->Load(digest, image));
    loaded->Add(std::move(module), code);
  }

  ModuleRef module(loaded.release(), [this](const LoadedModule* unused) {
    maintenance_.Post(unused->image_bytes,
                      [this, owner = std::unique_ptr<const LoadedModule>(unused)] {
                        const std::scoped_lock lock(mutex_);
                        const auto entry = modules_.find(owner->digest);
                        if (entry != modules_.end() && entry->second.expired())
                          modules_.erase(entry);
                      });
  });
  const std::scoped_lock lock(mutex_);
  modules_[digest] = module;
  return module;
}

Async<absl::StatusOr<ModuleRef>> Library::LoadModule(const channel::Code& code) {
  if (ModuleRef known = Find(DigestOf(code))) co_return known;
  absl::StatusOr<std::string> assembled;
  if (code.is_ptx()) {
    co_await loop_.OnWorker([&] { assembled = machine_.device(0).Assemble(code.image()); });
    CO_RETURN_IF_ERROR(assembled.status());
  }
  absl::StatusOr<ModuleRef> module;
  co_await maintenance_.Run(Maintenance::Urgency::kSomeoneWaits, 0, [&] {
    module = FindOrLoad(code, code.is_ptx() ? *assembled : code.image());
  });
  co_return module;
}

Async<absl::StatusOr<std::vector<ModuleRef>>> Library::LoadModules(
    const google::protobuf::RepeatedPtrField<channel::Code>& codes, Maintenance::Urgency urgency) {
  std::vector<ModuleRef> modules;
  for (const channel::Code& code : codes) modules.push_back(Find(DigestOf(code)));
  // A few at a time: one drain for a usual graph, and no long stall for a huge one.
  constexpr int kModulesPerJob = 16;
  for (int next = 0; next < codes.size();) {
    if (modules[next] != nullptr) {
      ++next;
      continue;
    }
    absl::Status loaded;
    co_await maintenance_.Run(urgency, 0, [&] {
      for (const int end = std::min(next + kModulesPerJob, codes.size()); next < end && loaded.ok();
           ++next) {
        const auto module = FindOrLoad(codes[next], codes[next].image());
        loaded = module.status();
        modules[next] = module.value_or(nullptr);
      }
    });
    CO_RETURN_IF_ERROR(loaded);
  }
  co_return modules;
}

void Library::NoteFusedModules(const std::shared_ptr<Planner>& planner,
                               std::span<const ModuleRef> modules) {
  size_t bytes = 0;
  for (const ModuleRef& module : modules) bytes += kOverheadBytes + module->image_bytes;
  programs_.AddCost(planner, bytes);
}

void Library::Configure(const channel::Settings& settings) {
  optimizations_ = {.fusion = settings.fusion(),
                    .batching = settings.batching(),
                    .pruning = settings.pruning(),
                    .edge_reduction = settings.edge_reduction(),
                    .early_launch = settings.early_launch(),
                    .overlapped_patching = settings.overlapped_patching(),
                    .fuse_after = settings.fuse_after()};
}

Async<absl::StatusOr<std::shared_ptr<Planner>>> Library::LoadProgram(
    const channel::CompiledGraph& graph, const HeldModules& client_modules) {
  if (std::ssize(client_modules) != graph.client_modules_size())
    co_return Fail(ErrorKind::kInternal, "a module of the graph was lost with an earlier engine");
  if (const auto* known = programs_.Find(graph.digest())) co_return *known;

  std::vector<ModuleRef> held;
  for (const std::shared_ptr<HeldModule>& module : client_modules) {
    // A copy, because another request may load it meanwhile.
    if (const std::shared_ptr<channel::Request> dormant = module->dormant) {
      CO_ASSIGN_OR_RETURN(module->loaded, co_await LoadModule(dormant->module()));
      module->dormant = nullptr;
    }
    held.push_back(module->loaded);
  }

  CO_ASSIGN_OR_RETURN(std::vector<ModuleRef> modules,
                      co_await LoadModules(graph.generated(), Maintenance::Urgency::kSomeoneWaits));
  modules.insert(modules.end(), held.begin(), held.end());

  absl::StatusOr<std::shared_ptr<Planner>> planner;
  const Optimizations optimizations = optimizations_;
  co_await loop_.OnWorker([&] { planner = Link(machine_, graph, modules, optimizations); });
  CO_RETURN_IF_ERROR(planner.status());
  CO_RETURN_IF_ERROR(co_await calls_.Open((*planner)->program()));
  if (const auto* known = programs_.Find(graph.digest())) co_return *known;
  // Roughly what it takes with its plans.
  size_t bytes = kOverheadBytes + 16 * graph.graph_def().size();
  for (const ModuleRef& module : modules) bytes += module->image_bytes;
  programs_.Put(graph.digest(), *planner, bytes);
  co_return planner;
}

}  // namespace stfd

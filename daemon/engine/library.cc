#include "daemon/engine/library.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/channel/graph_decoder.h"
#include "proto/arena.h"

namespace stfd {
namespace {

Digest DigestOf(const channel::Code& code) {
  return Digest::FromHex(code.digest()).value_or(Digest{});
}

// "ns::scale<float>" for the symbol of "void ns::scale<float>(float*)".
std::string PlainName(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), &std::free);
  if (text == nullptr) return symbol;
  const std::string_view signature = absl::StripPrefix(text.get(), "void ");
  return std::string(signature.substr(0, signature.find('(', 1)));
}

absl::StatusOr<const Kernel*> FindKernel(const LoadedModule& module, const std::string& name) {
  const auto found = module.kernels.find(name);
  if (found != module.kernels.end() && found->second != nullptr) return found->second;
  std::span<const Kernel> some = module.module->kernels();
  some = some.first(std::min<size_t>(some.size(), 8));
  const std::string names = absl::StrJoin(
      some, ", ", [](std::string* out, const Kernel& kernel) { out->append(Quoted(kernel.name)); });
  if (found != module.kernels.end()) {
    return Invalid("several kernels are called ", Quoted(name), "; use a symbol, such as one of ",
                   names);
  }
  return Fail(ErrorKind::kNotFound, "the module has no kernel ", Quoted(name), "; it has ",
              names.empty() ? "none" : names);
}

absl::Status CheckParameters(const Program& program, const Operation& operation,
                             const Kernel& kernel) {
  if (operation.parameters.size() != kernel.parameters.size()) {
    return Invalid("kernel ", Quoted(operation.kernel), " takes ", kernel.parameters.size(),
                   " arguments, but was given ", operation.parameters.size());
  }
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    const Slot& slot = program.ParameterSlot(operation, i);
    const bool data = slot.kind == SlotKind::kData;
    const uint32_t bytes = data ? sizeof(uint64_t) : slot.bytes;
    if (bytes != kernel.parameters[i].bytes) {
      return Invalid(DescribeParameter(operation, i), " is ",
                     data                           ? "an address"
                     : slot.type == DataType::kNone ? "a struct"
                                                    : InfoOf(slot.type).name,
                     " of ", bytes, " bytes, but kernel ", Quoted(operation.kernel), " takes ",
                     kernel.parameters[i].bytes, " bytes there");
    }
  }
  return absl::OkStatus();
}

// `modules` has the graph's generated modules in their order, and then the client's.
absl::StatusOr<std::shared_ptr<Planner>> Link(const channel::CompiledGraph& graph,
                                              const std::vector<ModuleRef>& modules) {
  const auto definition = NewOnArena<v1::GraphDef>();
  if (!definition->ParseFromString(graph.graph_def())) return Invalid("the graph does not parse");
  ASSIGN_OR_RETURN(Program decoded, DecodeGraph(*definition));
  LinkedProgram program{std::move(decoded)};

  absl::flat_hash_map<Digest, const LoadedModule*> by_digest;
  for (const ModuleRef& module : modules) by_digest[module->digest] = module.get();
  program.code.resize(program.operations.size());
  for (int index = 0; index < std::ssize(program.operations); ++index) {
    Operation& operation = program.operations[index];
    LinkedProgram::Code& code = program.code[index];
    operation.source = std::string();
    if (operation.first_task == Operation::kUnused) continue;
    if (operation.kind != OpKind::kKernel) {
      const LoadedModule& module = *modules[graph.generated_for(index)];
      ASSIGN_OR_RETURN(code.indexed, FindKernel(module, kIndexedEntry));
      if (operation.kind == OpKind::kParallelFor) continue;
      ASSIGN_OR_RETURN(code.kernel, FindKernel(module, kFlatEntry));
      continue;
    }
    const absl::StatusOr<const Kernel*> kernel =
        FindKernel(*by_digest.at(operation.module), operation.kernel);
    const absl::Status fits =
        kernel.ok() ? CheckParameters(program, operation, **kernel) : kernel.status();
    if (!fits.ok()) return InTask(operation.first_task, fits);
    code.kernel = *kernel;
  }
  return std::make_shared<Planner>(
      std::move(program), std::vector<std::shared_ptr<const void>>(modules.begin(), modules.end()));
}

absl::StatusOr<std::vector<ModuleRef>> FindClientModules(const channel::CompiledGraph& graph,
                                                         const ModuleTable& table) {
  std::vector<ModuleRef> modules;
  if (graph.client_modules().empty()) return modules;
  absl::flat_hash_map<Digest, ModuleRef> held;
  for (const auto& [id, module] : table) held.emplace(module->digest, module);
  for (const std::string& digest : graph.client_modules()) {
    const auto found = held.find(Digest::FromHex(digest).value_or(Digest{}));
    if (found == held.end())
      return Fail(ErrorKind::kNotFound, "this client has no module ", digest, "; was it released?");
    modules.push_back(found->second);
  }
  return modules;
}

}  // namespace

ModuleRef Library::Find(const Digest& digest) {
  const std::scoped_lock lock(mutex_);
  const auto found = modules_.find(digest);
  return found == modules_.end() ? nullptr : found->second.lock();
}

size_t Library::modules() {
  const std::scoped_lock lock(mutex_);
  return modules_.size();
}

absl::StatusOr<ModuleRef> Library::FindOrLoad(const Digest& digest, const std::string& image) {
  if (ModuleRef known = Find(digest)) return known;
  auto loaded = std::make_unique<LoadedModule>(digest, image.size());
  ASSIGN_OR_RETURN(loaded->module, device_.Load(digest, image));
  for (const Kernel& kernel : loaded->module->kernels()) {
    const auto [entry, added] = loaded->kernels.emplace(PlainName(kernel.name), &kernel);
    if (!added) entry->second = nullptr;
  }
  for (const Kernel& kernel : loaded->module->kernels()) loaded->kernels[kernel.name] = &kernel;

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
    co_await loop_.OnWorker([&] { assembled = device_.Assemble(code.image()); });
    CO_RETURN_IF_ERROR(assembled.status());
  }
  absl::StatusOr<ModuleRef> module;
  co_await maintenance_.Run(Maintenance::Urgency::kSomeoneWaits, 0, [&] {
    module = FindOrLoad(DigestOf(code), code.is_ptx() ? *assembled : code.image());
  });
  co_return module;
}

Async<absl::StatusOr<std::shared_ptr<Planner>>> Library::LoadProgram(
    const channel::CompiledGraph& graph, const ModuleTable& client_modules) {
  CO_ASSIGN_OR_RETURN(const std::vector<ModuleRef> held, FindClientModules(graph, client_modules));
  if (const auto* known = programs_.Find(graph.digest())) co_return *known;

  std::vector<ModuleRef> modules;
  for (const channel::Code& code : graph.generated()) modules.push_back(Find(DigestOf(code)));
  // A few at a time: one drain for a usual graph, and no long stall for a huge one.
  constexpr int kModulesPerJob = 16;
  for (int next = 0; next < graph.generated_size();) {
    if (modules[next] != nullptr) {
      ++next;
      continue;
    }
    absl::Status loaded;
    co_await maintenance_.Run(Maintenance::Urgency::kSomeoneWaits, 0, [&] {
      for (const int end = std::min(next + kModulesPerJob, graph.generated_size());
           next < end && loaded.ok(); ++next) {
        const auto module =
            FindOrLoad(DigestOf(graph.generated(next)), graph.generated(next).image());
        loaded = module.status();
        modules[next] = module.value_or(nullptr);
      }
    });
    CO_RETURN_IF_ERROR(loaded);
  }
  modules.insert(modules.end(), held.begin(), held.end());

  absl::StatusOr<std::shared_ptr<Planner>> planner;
  co_await loop_.OnWorker([&] { planner = Link(graph, modules); });
  CO_RETURN_IF_ERROR(planner.status());
  if (const auto* known = programs_.Find(graph.digest())) co_return *known;
  // Roughly what it takes with its plans; the constant bounds the number of programs.
  size_t bytes = (256 << 10) + 16 * graph.graph_def().size();
  for (const ModuleRef& module : modules) bytes += module->image_bytes;
  programs_.Put(graph.digest(), *planner, bytes);
  co_return planner;
}

}  // namespace stfd

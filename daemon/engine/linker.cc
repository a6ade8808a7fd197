#include "daemon/engine/linker.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <span>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/channel/graph_decoder.h"
#include "daemon/engine/device_names.h"
#include "daemon/ir/entries.h"
#include "daemon/stf/temporaries.h"
#include "proto/arena.h"

namespace stfd {
namespace {

// "ns::scale<float>" for the symbol of "void ns::scale<float>(float*)".
std::string PlainName(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), &std::free);
  if (text == nullptr) return symbol;
  const std::string_view signature = absl::StripPrefix(text.get(), "void ");
  return std::string(signature.substr(0, signature.find('(', 1)));
}

absl::StatusOr<const Kernel*> FindKernel(const LoadedModule::Copy& module,
                                         const std::string& name) {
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
    const bool data = slot.kind == SlotKind::kData && !operation.parameters[i].by_value;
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

absl::StatusOr<LinkedProgram::Code> FindEntries(const Operation& operation,
                                                const LoadedModule::Copy& module) {
  LinkedProgram::Code code;
  if (operation.kind == OpKind::kAlgorithm) {
    code.passes = module.passes;
    return code;
  }
  ASSIGN_OR_RETURN(code.indexed, FindKernel(module, kIndexedEntry));
  if (operation.kind != OpKind::kParallelFor) {
    ASSIGN_OR_RETURN(code.kernel, FindKernel(module, kFlatEntry));
  }
  if (operation.Reduces()) {
    ASSIGN_OR_RETURN(code.combine, FindKernel(module, kCombineEntry));
  }
  return code;
}

// Either module may be null.
absl::Status LinkOperation(const Machine& machine, uint32_t index, const LoadedModule* on_device,
                           const LoadedModule* on_host, LinkedProgram& program) {
  const Operation& operation = program.operations[index];
  for (const std::string& uuid : operation.places) {
    ASSIGN_OR_RETURN(const Place place, uuid.empty() ? kHost : FindDevice(machine, uuid));
    program.places[index].push_back(place);
  }
  if (on_host != nullptr) {
    ASSIGN_OR_RETURN(program.code[program.CodeIndex(index, kHost)],
                     FindEntries(operation, on_host->copies[0]));
  }
  for (Place device = 0; on_device != nullptr && device < program.devices; ++device) {
    LinkedProgram::Code& code = program.code[program.CodeIndex(index, device)];
    if (operation.kind != OpKind::kKernel) {
      ASSIGN_OR_RETURN(code, FindEntries(operation, on_device->copies[device]));
      continue;
    }
    ASSIGN_OR_RETURN(code.kernel, FindKernel(on_device->copies[device], operation.kernel));
    RETURN_IF_ERROR(CheckParameters(program, operation, *code.kernel));
  }
  return absl::OkStatus();
}

}  // namespace

void LoadedModule::Add(std::unique_ptr<Module> module, const channel::Code& code) {
  Copy& copy = copies.emplace_back(std::move(module));
  for (const Kernel& kernel : copy.module->kernels()) {
    const auto [entry, added] = copy.kernels.emplace(PlainName(kernel.name), &kernel);
    if (!added) entry->second = nullptr;
  }
  for (const Kernel& kernel : copy.module->kernels()) copy.kernels[kernel.name] = &kernel;
  const auto by_symbol = [&](std::string_view symbol) {
    const auto found = copy.kernels.find(symbol);
    return found != copy.kernels.end() ? found->second : nullptr;
  };
  for (const auto& [expression, symbol] : code.symbols()) {
    if (const Kernel* kernel = by_symbol(symbol)) copy.kernels[expression] = kernel;
  }
  for (const char* entry : kPassEntries) copy.passes.push_back(by_symbol(entry));
}

absl::StatusOr<std::shared_ptr<Planner>> Link(const Machine& machine,
                                              const channel::CompiledGraph& graph,
                                              const std::vector<ModuleRef>& modules,
                                              const Optimizations& optimizations) {
  const auto definition = NewOnArena<v1::GraphDef>();
  if (!definition->ParseFromString(graph.graph_def())) return Invalid("the graph does not parse");
  ASSIGN_OR_RETURN(Program decoded, DecodeGraph(*definition));
  LinkedProgram program{std::move(decoded), static_cast<Place>(machine.devices().size())};
  program.compute_capability = machine.device(0).info().compute_capability;
  program.optimizations = optimizations;
  if (!program.plain) RETURN_IF_ERROR(CheckTemporaries(program));
  absl::flat_hash_map<Digest, const LoadedModule*> by_digest;
  for (const ModuleRef& module : modules) by_digest[module->digest] = module.get();
  const auto generated = [&](uint32_t number) {
    return number == 0 ? nullptr : modules[number - 1].get();
  };

  program.code.resize(program.CodeIndex(program.operations.size(), 0));
  program.places.resize(program.operations.size());
  for (int index = 0; index < std::ssize(program.operations); ++index) {
    Operation& operation = program.operations[index];
    // Only fusion still needs the text.
    if (operation.HasSource() && PurityOf(operation.source) == Purity::kUnknown)
      operation.source = std::string(kImpureSource);
    if (operation.first_task == Operation::kUnused) continue;
    const absl::Status linked =
        LinkOperation(machine, index,
                      operation.kind == OpKind::kKernel ? by_digest.at(operation.module)
                                                        : generated(graph.device_code(index)),
                      generated(graph.host_code(index)), program);
    if (!linked.ok()) return InTask(operation.first_task, linked);
  }
  return std::make_shared<Planner>(
      std::move(program), std::vector<std::shared_ptr<const void>>(modules.begin(), modules.end()));
}

std::shared_ptr<const FusedKernels::Loaded> LinkFused(const ModuleRef& module) {
  auto loaded = std::make_shared<FusedKernels::Loaded>();
  loaded->module = module;
  for (const LoadedModule::Copy& copy : module->copies) {
    const auto entry = [&](const char* name) { return FindKernel(copy, name).value_or(nullptr); };
    loaded->code.push_back({entry(kFlatEntry), entry(kIndexedEntry), entry(kCombineEntry)});
  }
  return loaded;
}

}  // namespace stfd

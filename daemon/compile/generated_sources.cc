#include "daemon/compile/generated_sources.h"

#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "daemon/base/errors.h"
#include "daemon/compile/includes.h"
#include "daemon/ir/limits.h"
#include "daemon/ops/algorithms/algorithms.h"
#include "daemon/ops/checks.h"
#include "daemon/ops/source.h"

namespace stfd {
namespace {

template <typename... Values>
void AppendBytes(std::string& text, Values... values) {
  (text.push_back(static_cast<char>(values)), ...);
}

// All that an algorithm's text depends on. The text is long, and a graph may need it a million
// times.
Digest SignatureOfAlgorithm(const Program& program, const Operation& operation, bool for_host) {
  // This stops compiling when the options get another field.
  const auto& [kind, reduction, activation, axis, exclusive, descending, upper, right,
               unit_diagonal] = operation.routine;
  std::string signature;
  AppendBytes(signature, for_host, kind, reduction, activation, axis.has_value(), axis.value_or(0),
              exclusive, descending, upper, right, unit_diagonal);
  for (size_t i = 0; i < operation.parameters.size(); ++i) {
    const Parameter& parameter = operation.parameters[i];
    const Slot& slot = program.ParameterSlot(operation, i);
    AppendBytes(signature.append(parameter.name), '\0', parameter.access, parameter.by_value,
                slot.kind, slot.type, slot.rank, slot.bytes, slot.bytes >> 8);
  }
  return Digest::Of(signature).With(operation.source).With(operation.equal_source);
}

class SourceCollector {
 public:
  SourceCollector(const Program& program, uint32_t compute_capability,
                  std::vector<GeneratedSources::Unit>& units)
      : program_(program), compute_capability_(compute_capability), units_(units) {}

  // One more than the index of its unit.
  uint32_t Add(const Operation& operation, bool for_host) {
    if (operation.kind != OpKind::kAlgorithm)
      return Intern(operation, for_host, GenerateSource(program_, operation));
    uint32_t& unit = by_signature_[SignatureOfAlgorithm(program_, operation, for_host)];
    if (unit == 0) {
      unit = Intern(operation, for_host,
                    AlgorithmSource(program_, operation, for_host ? 0 : compute_capability_));
    }
    return unit;
  }

 private:
  uint32_t Intern(const Operation& operation, bool for_host, std::string text) {
    const Digest digest = for_host ? Digest::Of(text).With("host") : Digest::Of(text);
    const auto [entry, added] = by_digest_.try_emplace(digest, units_.size() + 1);
    if (added) {
      const bool host_code = for_host || compute_capability_ == 0;
      units_.push_back(
          {.digest = digest,
           .text = std::move(text),
           .first_task = operation.first_task,
           .for_host = for_host,
           .needs_prelude = operation.kind != OpKind::kAlgorithm,
           .includes_host_files = host_code && (MayIncludeFiles(operation.source) ||
                                                MayIncludeFiles(operation.equal_source))});
    }
    return entry->second;
  }

  const Program& program_;
  const uint32_t compute_capability_;
  std::vector<GeneratedSources::Unit>& units_;
  absl::flat_hash_map<Digest, uint32_t> by_signature_;
  absl::flat_hash_map<Digest, uint32_t> by_digest_;
};

}  // namespace

absl::StatusOr<GeneratedSources> GenerateSources(const Program& program,
                                                 uint32_t compute_capability) {
  GeneratedSources sources;
  sources.on_device.resize(program.operations.size());
  sources.on_host.resize(program.operations.size());
  SourceCollector collector(program, compute_capability, sources.units);
  for (size_t index = 0; index < program.operations.size(); ++index) {
    const Operation& operation = program.operations[index];
    if (operation.first_task == Operation::kUnused) continue;
    if (const absl::Status valid = CheckOperation(program, operation); !valid.ok())
      return InTask(operation.first_task, valid);
    if (!operation.IsGenerated()) continue;
    if (operation.RunsOnDevice()) sources.on_device[index] = collector.Add(operation, false);
    if (operation.RunsOnHost()) sources.on_host[index] = collector.Add(operation, true);
    RETURN_IF_ERROR(CheckLimit("different source texts in a graph", sources.units.size(),
                               limits::kSourceTexts));
  }
  return sources;
}

}  // namespace stfd

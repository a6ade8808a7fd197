#include "daemon/compile/code_store.h"

#include "daemon/base/errors.h"
#include "daemon/ir/limits.h"
#include "daemon/ops/checks.h"
#include "daemon/ops/source.h"

namespace stfd {

std::shared_future<CodeStore::Result> CodeStore::Start(const Digest& digest,
                                                       std::string_view prelude,
                                                       std::string_view source, bool for_host) {
  const std::scoped_lock lock(mutex_);
  if (const auto* known = compiled_.Find(digest)) return *known;
  const auto [entry, added] = compiling_.try_emplace(digest);
  if (!added) return entry->second;

  std::promise<Result> promise;
  entry->second = promise.get_future();
  compiler_.Compile(
      absl::StrCat(prelude, source), for_host,
      [this, digest, promise = std::move(promise)](absl::StatusOr<CompiledCode> code) mutable {
        {
          const std::scoped_lock done_lock(mutex_);
          const auto finished = compiling_.extract(digest);
          if (code.ok())
            compiled_.Put(digest, finished.mapped(), code->image.size() + code->log.size());
        }
        // Last, because the store may go as soon as nobody waits.
        promise.set_value(code.ok() ? Result(std::make_shared<const CompiledCode>(*std::move(code)))
                                    : code.status());
      });
  return entry->second;
}

absl::StatusOr<CodeStore::Code> CodeStore::CompileModule(const std::string& source) {
  RETURN_IF_ERROR(CheckLimit("bytes of source", source.size(), limits::kSourceBytes));
  const Digest digest = Digest::Of("cuda source").With(source);
  const Result compiled = Start(digest, "", source, /*for_host=*/false).get();
  RETURN_IF_ERROR(compiled.status());
  return Code{digest, *compiled};
}

absl::StatusOr<CodeStore::ProgramCode> CodeStore::CompileProgram(const Program& program) {
  struct Unit {
    std::string source;
    uint32_t first_task;
    std::shared_future<Result> result;
  };
  ProgramCode code;
  code.on_device.resize(program.operations.size());
  code.on_host.resize(program.operations.size());
  std::vector<Unit> units;
  absl::flat_hash_map<Digest, uint32_t> unit_of;
  for (size_t index = 0; index < program.operations.size(); ++index) {
    const Operation& operation = program.operations[index];
    if (operation.first_task == Operation::kUnused) continue;
    if (const absl::Status valid = CheckOperation(program, operation); !valid.ok())
      return InTask(operation.first_task, valid);
    if (!operation.HasSource() && operation.kind != OpKind::kFill) continue;
    const std::string source = GenerateSource(program, operation);
    const auto add = [&](const Digest& digest, bool for_host) {
      const auto [unit, added] = unit_of.try_emplace(digest, units.size());
      if (added) {
        code.modules.push_back({.digest = digest, .for_host = for_host});
        units.push_back({source, operation.first_task});
      }
      return unit->second + 1;
    };
    if (operation.RunsOnDevice()) code.on_device[index] = add(Digest::Of(source), false);
    if (operation.RunsOnHost()) code.on_host[index] = add(Digest::Of(source).With("host"), true);
    RETURN_IF_ERROR(
        CheckLimit("different source texts in a graph", units.size(), limits::kSourceTexts));
  }

  // A window, so that one large graph neither fills the compiler's queue nor goes on after an
  // error.
  constexpr size_t kAhead = 8;
  absl::Status status;
  for (size_t next = 0, started = 0; next < started || (status.ok() && next < units.size());
       ++next) {
    for (; status.ok() && started < std::min(next + kAhead, units.size()); ++started) {
      const Code& module = code.modules[started];
      const std::string& source = units[started].source;
      // On the host back end one image serves both.
      const Digest compiled = compiler_.DevicesAreHost() ? Digest::Of(source) : module.digest;
      units[started].result = Start(compiled, Prelude(), source, module.for_host);
    }
    const Result& compiled = units[next].result.get();
    if (!compiled.ok()) status.Update(InTask(units[next].first_task, compiled.status()));
    code.modules[next].compiled = compiled.value_or(nullptr);
  }
  RETURN_IF_ERROR(status);
  return code;
}

}  // namespace stfd

#include "daemon/compile/code_store.h"

#include <algorithm>

#include "daemon/base/errors.h"
#include "daemon/ops/algorithms/precompiled.h"
#include "daemon/ops/prelude.h"
#include "posix/version.h"

namespace stfd {

CodeStore::Pending CodeStore::Start(const Digest& digest, bool for_host, Keep keep,
                                    CompileMeter* meter,
                                    absl::FunctionRef<SourceUnit()> make_unit) {
  std::unique_lock lock(mutex_);
  if (const Known* found = compiled_.Find(digest)) {
    const Known known = *found;
    lock.unlock();
    if (known.key_on_disk) disk_.MarkUsed(*known.key_on_disk);
    return {known.result, CodeOrigin::kMemory};
  }
  const auto [entry, added] = compiling_.try_emplace(digest);
  if (!added) return {entry->second, CodeOrigin::kMemory};
  std::promise<Result> promise;
  const std::shared_future<Result> result = entry->second = promise.get_future();
  lock.unlock();

  // The disk is read on this thread, so that a hit never queues behind running compilers.
  const auto toolchain = compiler_.ToolchainFor(for_host);
  if (!toolchain.ok()) {
    Finish(digest, keep, {}, toolchain.status(), promise);
    return {result, CodeOrigin::kCompiled};
  }
  const Digest key = digest.With((*toolchain)->identity).With(kDaemonVersion);
  if (auto stored = keep == Keep::kOnDisk ? disk_.Find(key) : std::nullopt) {
    Finish(digest, keep, key, *std::move(stored), promise);
    return {result, CodeOrigin::kStateFolder};
  }
  places_.acquire();
  if (const absl::Status may = meter != nullptr ? meter->MayCompile() : absl::OkStatus();
      !may.ok()) {
    places_.release();
    Finish(digest, keep, key, may, promise);
    return {result, CodeOrigin::kCompiled};
  }
  compiler_.Compile(
      *toolchain, make_unit(),
      [this, digest, keep, key,
       promise = std::move(promise)](absl::StatusOr<CompiledCode> code) mutable {
        places_.release();
        if (code.ok() && keep == Keep::kOnDisk) Save(key, *code);
        if (code.ok() && keep == Keep::kInMemory) {
          warn_(
              "a task's source for the host may include files; changes to those "
              "may go unseen until the daemon restarts");
        }
        Finish(digest, keep, key, std::move(code), promise);
      },
      meter);
  return {result, CodeOrigin::kCompiled};
}

void CodeStore::Finish(const Digest& digest, Keep keep, const Digest& key_on_disk,
                       absl::StatusOr<CompiledCode> code, std::promise<Result>& promise) {
  {
    const std::scoped_lock lock(mutex_);
    Known known{std::move(compiling_.extract(digest).mapped())};
    if (keep == Keep::kOnDisk) known.key_on_disk = key_on_disk;
    if (code.ok()) {
      size_t bytes = code->image.size() + code->log.size();
      for (const auto& [expression, symbol] : code->symbols)
        bytes += expression.size() + symbol.size();
      compiled_.Put(digest, std::move(known), bytes);
    }
  }
  // Last, because the store may go as soon as nobody waits.
  promise.set_value(code.ok() ? Result(std::make_shared<const CompiledCode>(*std::move(code)))
                              : code.status());
}

void CodeStore::Save(const Digest& key, const CompiledCode& code) {
  const absl::Status saved = disk_.Put(key, code);
  const bool failed_before = disk_fails_.exchange(!saved.ok());
  if (!saved.ok() && !failed_before)
    warn_(absl::StrCat("compiled code is not kept: ", saved.message()));
}

absl::StatusOr<CodeStore::Code> CodeStore::CompileModule(SourceUnit unit, CompileMeter* meter) {
  RETURN_IF_ERROR(CheckSourceUnit(unit));
  const Digest digest = DigestOf(unit);
  // NVRTC can read only the header folders, and the key covers those.
  const Pending pending =
      Start(digest, /*for_host=*/false, Keep::kOnDisk, meter, [&] { return std::move(unit); });
  const Result& compiled = pending.result.get();
  RETURN_IF_ERROR(compiled.status());
  return Code{.digest = digest, .compiled = *compiled, .origin = pending.origin};
}

absl::StatusOr<CodeStore::ProgramCode> CodeStore::CompileProgram(const Program& program,
                                                                 CompileMeter* meter) {
  ASSIGN_OR_RETURN(GeneratedSources generated,
                   GenerateSources(program, compiler_.compute_capability()));
  ASSIGN_OR_RETURN(std::vector<Code> modules, CompileUnits(generated.units, meter));
  return ProgramCode{std::move(modules), std::move(generated.on_device),
                     std::move(generated.on_host)};
}

absl::StatusOr<std::vector<CodeStore::Code>> CodeStore::CompileFused(std::vector<std::string> texts,
                                                                     CompileMeter* meter) {
  std::vector<GeneratedSources::Unit> units;
  units.reserve(texts.size());
  for (std::string& text : texts)
    units.push_back({.digest = Digest::Of(text), .text = std::move(text), .needs_prelude = true});
  return CompileUnits(units, meter);
}

absl::StatusOr<std::vector<CodeStore::Code>> CodeStore::CompileUnits(
    std::span<const GeneratedSources::Unit> units, CompileMeter* meter) {
  std::vector<Code> modules(units.size());
  const auto start = [this, meter](const GeneratedSources::Unit& unit) -> Pending {
    const bool host_code = unit.for_host || compiler_.DevicesAreHost();
    if (const auto image = host_code || unit.needs_prelude
                               ? std::nullopt
                               : PrecompiledImage(unit.text, compiler_.compute_capability())) {
      std::promise<Result> ready;
      ready.set_value(std::make_shared<const CompiledCode>(CompiledCode{std::string(*image)}));
      return {ready.get_future(), CodeOrigin::kBuiltIn};
    }
    const std::string_view prelude = unit.needs_prelude ? Prelude() : "";
    // On the host back end one image serves both the devices and the host.
    return Start(Digest::Of(host_code ? "host" : "device").With(prelude).With(unit.text), host_code,
                 unit.includes_host_files ? Keep::kInMemory : Keep::kOnDisk, meter, [&] {
                   return SourceUnit{.text = absl::StrCat(prelude, unit.text),
                                     .assembler_keeps_rounding = unit.needs_prelude};
                 });
  };

  // A window, so that one large graph neither fills the compiler's queue nor goes on after an
  // error.
  constexpr size_t kAhead = 8;
  std::vector<Pending> started;
  absl::Status status;
  for (size_t next = 0; next < (status.ok() ? units.size() : started.size()); ++next) {
    while (status.ok() && started.size() < std::min(next + kAhead, units.size()))
      started.push_back(start(units[started.size()]));
    const Result& compiled = started[next].result.get();
    if (!compiled.ok()) status.Update(InTask(units[next].first_task, compiled.status()));
    modules[next] = {units[next].digest, compiled.value_or(nullptr), units[next].for_host,
                     started[next].origin};
  }
  RETURN_IF_ERROR(status);
  return modules;
}

}  // namespace stfd

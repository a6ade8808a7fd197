#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include <semaphore>
#include <span>
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "daemon/base/digest.h"
#include "daemon/base/lru_map.h"
#include "daemon/compile/compiler.h"
#include "daemon/compile/generated_sources.h"
#include "daemon/compile/module_store.h"
#include "daemon/compile/source_unit.h"
#include "daemon/ir/program.h"

namespace stfd {

// Numbered as stfd.v1.CodeOrigin.
enum class CodeOrigin : uint8_t { kBuiltIn, kCompiled, kMemory, kStateFolder };

// One trust domain's compiled code, by content: in memory, and behind that on disk. However many
// clients send a source at once, it compiles once. Thread-safe; its methods block.
class CodeStore {
 public:
  struct Code {
    Digest digest;
    std::shared_ptr<const CompiledCode> compiled;
    bool for_host = false;
    CodeOrigin origin = CodeOrigin::kBuiltIn;
  };

  struct ProgramCode {
    std::vector<Code> modules;
    // By operation, one more than an index in `modules`; 0 for those that need none.
    std::vector<uint32_t> on_device;
    std::vector<uint32_t> on_host;
  };

  // For the operator, about code that is not kept. On any thread.
  using Warn = std::function<void(std::string_view)>;

  CodeStore(Compiler& compiler, const ModuleStore::Options& disk, Warn warn)
      : compiler_(compiler), disk_(disk), warn_(std::move(warn)) {}

  // A client's CUDA source.
  absl::StatusOr<Code> CompileModule(SourceUnit unit, CompileMeter* meter = nullptr);

  // Checks the program's operations, and compiles those that we generate, side by side.
  absl::StatusOr<ProgramCode> CompileProgram(const Program& program, CompileMeter* meter = nullptr);
  // Texts from GenerateFusedSource, for the devices.
  absl::StatusOr<std::vector<Code>> CompileFused(std::vector<std::string> texts,
                                                 CompileMeter* meter = nullptr);

 private:
  using Result = absl::StatusOr<std::shared_ptr<const CompiledCode>>;
  enum class Keep : uint8_t { kInMemory, kOnDisk };

  struct Pending {
    std::shared_future<Result> result;
    CodeOrigin origin = CodeOrigin::kMemory;
  };
  struct Known {
    std::shared_future<Result> result;
    std::optional<Digest> key_on_disk;
  };

  absl::StatusOr<std::vector<Code>> CompileUnits(std::span<const GeneratedSources::Unit> units,
                                                 CompileMeter* meter);
  // `digest` covers all of the unit, which is made only if it has to be compiled.
  Pending Start(const Digest& digest, bool for_host, Keep keep, CompileMeter* meter,
                absl::FunctionRef<SourceUnit()> make_unit);
  void Finish(const Digest& digest, Keep keep, const Digest& key_on_disk,
              absl::StatusOr<CompiledCode> code, std::promise<Result>& promise);
  void Save(const Digest& key, const CompiledCode& code);

  Compiler& compiler_;
  ModuleStore disk_;
  const Warn warn_;
  std::atomic<bool> disk_fails_ = false;
  // The compiler's queue is everybody's, so others' jobs wait behind one round of ours at most.
  std::counting_semaphore<> places_{Compiler::Slots()};

  std::mutex mutex_;
  absl::flat_hash_map<Digest, std::shared_future<Result>> compiling_;
  LruMap<Digest, Known> compiled_{24 << 20};
};

}  // namespace stfd

#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/base/digest.h"
#include "daemon/base/lru_map.h"
#include "daemon/compile/compiler.h"
#include "daemon/ir/program.h"

namespace stfd {

// One trust domain's compiled code, by content. However many clients send a source at once, it
// compiles once. Thread-safe; its methods block.
class CodeStore {
 public:
  struct Code {
    Digest digest;
    std::shared_ptr<const CompiledCode> compiled;
    bool for_host = false;
  };

  struct ProgramCode {
    std::vector<Code> modules;
    // By operation, one more than an index in `modules`; 0 for those that need none.
    std::vector<uint32_t> on_device;
    std::vector<uint32_t> on_host;
  };

  explicit CodeStore(Compiler& compiler) : compiler_(compiler) {}

  // A client's CUDA source.
  absl::StatusOr<Code> CompileModule(const std::string& source);

  // Checks the program's operations, and compiles those that we generate, side by side.
  absl::StatusOr<ProgramCode> CompileProgram(const Program& program);

 private:
  using Result = absl::StatusOr<std::shared_ptr<const CompiledCode>>;

  std::shared_future<Result> Start(const Digest& digest, std::string_view prelude,
                                   std::string_view source, bool for_host);

  Compiler& compiler_;
  std::mutex mutex_;
  absl::flat_hash_map<Digest, std::shared_future<Result>> compiling_;
  LruMap<Digest, std::shared_future<Result>> compiled_{24 << 20};
};

}  // namespace stfd

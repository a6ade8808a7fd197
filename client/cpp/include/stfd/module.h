#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace stfd {

namespace detail {
class Handle;
}  // namespace detail

// For Client::compile.
struct CompileOptions {
  std::vector<std::string> defines = {};  // Each "NAME" or "NAME=VALUE".
  // The text of what the source can include, by the name in the #include.
  std::map<std::string, std::string> headers = {};
  // Kernels to instantiate, such as "scale<float, 4>". Each is then a name for Module::kernel.
  std::vector<std::string> name_expressions = {};
  std::string source_name = {};  // In the compiler's messages. If empty, "source".
};

// Where a module's machine code came from.
enum class CodeOrigin : uint8_t {
  kNone,         // It was not given as source, or the daemon does not say.
  kCompiled,     // For this call.
  kMemory,       // An earlier call, of any client, had it compiled or read, or was doing so.
  kStateFolder,  // The daemon had kept it on disk.
};

// A kernel for Graph::kernel. It keeps its module loaded.
class Kernel {
 public:
  const std::string& name() const { return name_; }
  const std::string& module_digest() const { return module_digest_; }

 private:
  friend class Module;
  Kernel(std::shared_ptr<detail::Handle> module, std::string digest, std::string name)
      : module_(std::move(module)), module_digest_(std::move(digest)), name_(std::move(name)) {}

  std::shared_ptr<detail::Handle> module_;
  std::string module_digest_;
  std::string name_;
};

// CUDA code that the daemon has loaded. Copies share it.
class Module {
 public:
  // By symbol, by plain C++ name, or by one of CompileOptions::name_expressions. A name that it
  // lacks is refused when a graph is prepared.
  Kernel kernel(std::string name) const { return {handle_, digest_, std::move(name)}; }

  const std::vector<std::string>& symbols() const { return symbols_; }
  // The compiler's warnings.
  const std::string& compile_log() const { return compile_log_; }
  CodeOrigin origin() const { return origin_; }

 private:
  friend class Client;
  Module() = default;

  std::shared_ptr<detail::Handle> handle_;
  std::string digest_;
  std::vector<std::string> symbols_;
  std::string compile_log_;
  CodeOrigin origin_ = CodeOrigin::kNone;
};

}  // namespace stfd

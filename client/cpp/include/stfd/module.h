#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace stfd {

namespace detail {
class Handle;
}  // namespace detail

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
  // By symbol, or by plain C++ name. A name that it lacks is refused when a graph is prepared.
  Kernel kernel(std::string name) const { return {handle_, digest_, std::move(name)}; }

  const std::vector<std::string>& symbols() const { return symbols_; }
  // The compiler's warnings.
  const std::string& compile_log() const { return compile_log_; }

 private:
  friend class Client;
  Module() = default;

  std::shared_ptr<detail::Handle> handle_;
  std::string digest_;
  std::vector<std::string> symbols_;
  std::string compile_log_;
};

}  // namespace stfd

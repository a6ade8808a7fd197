#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "examples/support/child.h"

namespace stfd::support {

// A daemon of one's own, with its socket and state in a temporary folder.
class PrivateDaemon {
 public:
  // Returns once it takes connections. Throws if it does not start. `flags` may name another state
  // folder, and `program` is as for BuiltFile.
  explicit PrivateDaemon(const std::vector<std::string>& flags = {},
                         const Child::Options& options = Child::Options(),
                         const std::string& program = "daemon/stfd");
  ~PrivateDaemon();

  const std::string& socket() const { return socket_; }
  pid_t pid() const { return process_->pid(); }
  Child& process() { return *process_; }

  // Asks it to stop, without a drain. Returns its exit status.
  int Stop();

  // After Stop: another with the same flags, socket and state folder.
  void Start();
  void Restart();

 private:
  std::vector<std::string> argv_;
  Child::Options options_;
  std::filesystem::path folder_;
  std::string socket_;
  std::unique_ptr<Child> process_;
};

}  // namespace stfd::support

#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "posix/unique_fd.h"

namespace stfd::support {

// A file that was built with this program, by its path in the source tree, such as "daemon/stfd".
// Bazel's output tree and the bundle are laid out alike. Throws if it is not there.
std::filesystem::path BuiltFile(const std::string& path);

// A child process that we can talk to. It is killed when this object goes, and when the thread that
// started it ends.
class Child {
 public:
  struct Options {
    std::vector<std::string> environment = {};  // "NAME=value", on top of ours.
    std::optional<uid_t> user = std::nullopt;   // Needs root.
    bool capture_errors = false;                // Standard error joins standard output.
  };

  // argv[0] is the program's path.
  explicit Child(const std::vector<std::string>& argv) : Child(argv, Options()) {}
  Child(const std::vector<std::string>& argv, const Options& options);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }

  // From its standard output, without the newline. Empty at the end.
  std::optional<std::string> ReadLine();
  std::string ReadAll();
  void WriteLine(const std::string& line);

  void Signal(int number) const;
  // Closes its standard input and waits. Its exit status, or 128 plus the signal that ended it.
  int Wait();

 private:
  pid_t pid_ = 0;
  std::optional<int> status_;
  posix::UniqueFd input_;
  posix::UniqueFd output_;
};

}  // namespace stfd::support

#include "examples/support/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <stdexcept>
#include <system_error>

namespace stfd::support {
namespace {

namespace fs = std::filesystem;

std::vector<char*> Pointers(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  return pointers;
}

void Check(bool ok, const std::string& what) {
  if (!ok) throw std::system_error(errno, std::generic_category(), what);
}

}  // namespace

fs::path BuiltFile(const std::string& path) {
  for (fs::path folder = fs::read_symlink("/proc/self/exe"); folder != folder.root_path();) {
    folder = folder.parent_path();
    if (fs::is_regular_file(folder / path)) return folder / path;
  }
  throw std::runtime_error(path + " has not been built");
}

Child::Child(const std::vector<std::string>& argv, const Options& options) {
  std::vector<char*> arguments = Pointers(argv);
  arguments.push_back(nullptr);
  // The first of two variables with one name counts.
  std::vector<char*> environment = Pointers(options.environment);
  for (char** variable = environ; *variable != nullptr; ++variable)
    environment.push_back(*variable);
  environment.push_back(nullptr);

  // Opened now, because another user may not be able to reach it.
  const posix::UniqueFd program(open(argv.at(0).c_str(), O_RDONLY | O_CLOEXEC));
  Check(static_cast<bool>(program), argv[0]);
  // A socket, so that writing to a dead child raises no signal.
  std::array<int, 2> in{};
  std::array<int, 2> out{};
  Check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, in.data()) == 0 &&
            pipe2(out.data(), O_CLOEXEC) == 0,
        "pipe");
  input_ = posix::UniqueFd(in[1]);
  output_ = posix::UniqueFd(out[0]);
  const posix::UniqueFd child_in(in[0]);
  const posix::UniqueFd child_out(out[1]);

  // Not fork(), whose handlers would stop and restart gRPC's threads.
  pid_ = static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
  Check(pid_ >= 0, "fork");
  if (pid_ > 0) return;
  dup2(in[0], STDIN_FILENO);
  dup2(out[1], STDOUT_FILENO);
  if (options.capture_errors) dup2(out[1], STDERR_FILENO);
  // System calls, because the library's would wait for threads that were not copied.
  if (const auto user = options.user;
      user && (syscall(SYS_setgroups, 0, nullptr) != 0 || syscall(SYS_setgid, *user) != 0 ||
               syscall(SYS_setuid, *user) != 0)) {
    _exit(126);
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  fexecve(program.get(), arguments.data(), environment.data());
  _exit(127);
}

Child::~Child() {
  Signal(SIGKILL);
  Wait();
}

std::optional<std::string> Child::ReadLine() {
  std::string line;
  for (char c = 0; TEMP_FAILURE_RETRY(read(output_.get(), &c, 1)) == 1; line += c) {
    if (c == '\n') return line;
  }
  return line.empty() ? std::nullopt : std::optional(line);
}

std::string Child::ReadAll() {
  std::string text;
  while (const std::optional<std::string> line = ReadLine()) text += *line + "\n";
  return text;
}

void Child::WriteLine(const std::string& line) {
  const std::string text = line + "\n";
  Check(send(input_.get(), text.data(), text.size(), MSG_NOSIGNAL) == std::ssize(text),
        "writing to a child");
}

void Child::Signal(int number) const {
  if (!status_) kill(pid_, number);
}

int Child::Wait() {
  input_.Close();
  if (int status = 0; !status_) {
    TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return *status_;
}

}  // namespace stfd::support

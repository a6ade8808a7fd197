// stfctl: asks a running daemon what it is doing, and operates it.
#include <exception>
#include <iostream>
#include <stdexcept>

#include "absl/strings/str_split.h"
#include "client/cpp/dial.h"
#include "client/stfctl/commands.h"
#include "posix/command_tree.h"
#include "posix/socket.h"
#include "posix/version.h"
#include "stfd/error.h"

namespace stfd::ctl {
namespace {

// A compiler's log has several lines. None of them can pass for one of ours.
void Complain(std::string_view message) {
  const char* prefix = "stfctl: ";
  for (const std::string_view line : absl::StrSplit(message, '\n', absl::SkipEmpty()))
    std::cerr << std::exchange(prefix, "  ") << Printable(line) << '\n';
}

ExitStatus Run(int argc, char** argv, Invocation& call) {
  CLI::App app("Asks a running stfd what it is doing, and operates it.", "stfctl");
  // Subcommands inherit this, so the options may come anywhere.
  app.fallthrough();
  app.footer(
      "Exit status: 0 if it worked, 1 if it failed or was refused, 2 for a wrong command line, "
      "and 3 if the daemon cannot be reached.");
  app.set_version_flag("--version", std::string("stfctl ") + kDaemonVersion);
  app.add_option("--socket", call.socket,
                 "The daemon's socket (default: $STFD_SOCKET, else /run/stfd/stfd.sock)")
      ->type_name("PATH");
  app.add_flag("--json", call.json, "Print JSON instead of tables");
  app.require_subcommand(1);
  AddDaemonCommands(app, call);
  AddCacheCommands(app, call);
  AddRunCommand(app, call);
  posix::AddCommandTreeFlag(app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    // CLI11 would report a mistyped subcommand as a missing one.
    if (error.get_exit_code() != 0 && app.remaining_size(true) > 0) {
      app.exit(CLI::ExtrasError(app.remaining(true)));
      return kUsage;
    }
    return app.exit(error) == 0 ? kSuccess : kUsage;
  }
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
  return call.status;
}

ExitStatus RunAndComplain(int argc, char** argv) {
  Invocation call;
  try {
    return Run(argc, argv, call);
  } catch (const Error& error) {
    Complain(error.what());
    return posix::ConnectUnix(detail::SocketPath(call.socket)) ? kFailure : kUnreachable;
  } catch (const std::exception& error) {
    Complain(error.what());
    return kFailure;
  }
}

}  // namespace
}  // namespace stfd::ctl

// NOLINTNEXTLINE(bugprone-exception-escape): only if complaining fails too.
int main(int argc, char** argv) { return stfd::ctl::RunAndComplain(argc, argv); }

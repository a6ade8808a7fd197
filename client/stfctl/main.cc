// stfctl: asks a running daemon what it is doing.
#include <exception>
#include <iostream>
#include <stdexcept>
#include <string>

#include "CLI/CLI.hpp"
#include "client/cpp/admin.h"
#include "client/stfctl/json.h"
#include "client/stfctl/report.h"
#include "client/stfctl/text.h"

namespace stfd::ctl {
namespace {

constexpr int kFailure = 1;
constexpr int kUsage = 2;

int Run(int argc, char** argv) {
  std::string socket;
  bool json = false;
  CLI::App app("Asks a running stfd what it is doing.", "stfctl");
  // Subcommands inherit this, so the options may come anywhere.
  app.fallthrough();
  app.add_option("--socket", socket,
                 "The daemon's socket (default: $STFD_SOCKET, else /run/stfd/stfd.sock)")
      ->type_name("PATH");
  app.add_flag("--json", json, "Print JSON instead of tables");
  app.require_subcommand(1);
  const CLI::App* status = app.add_subcommand("status", "Show the back end, devices and engines");
  CLI::App* cache = app.add_subcommand("cache", "The graph cache")->require_subcommand(1);
  cache->add_subcommand("stats", "Show its totals, by device, client and call site");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    // CLI11 would report a mistyped subcommand as a missing one.
    if (error.get_exit_code() != 0 && app.remaining_size(true) > 0) {
      app.exit(CLI::ExtrasError(app.remaining(true)));
      return kUsage;
    }
    return app.exit(error) == 0 ? 0 : kUsage;
  }

  const auto print = [json](const auto& answer) {
    std::cout << (json ? Json(answer) : Report(answer));
  };
  if (status->parsed()) {
    print(get_status(socket));
  } else {
    print(get_cache_stats(socket));
  }
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
  return 0;
}

}  // namespace
}  // namespace stfd::ctl

int main(int argc, char** argv) {
  try {
    return stfd::ctl::Run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "stfctl: " << stfd::ctl::Printable(error.what()) << '\n';
    return stfd::ctl::kFailure;
  }
}

#pragma once

#include <iostream>
#include <string>

#include "CLI/CLI.hpp"
#include "client/stfctl/cache_report.h"
#include "client/stfctl/clients.h"
#include "client/stfctl/json.h"
#include "client/stfctl/report.h"
#include "client/stfctl/text.h"

namespace stfd::ctl {

enum ExitStatus : uint8_t { kSuccess, kFailure, kUsage, kUnreachable };

// What all commands share. Each runs as its subcommand's callback.
struct Invocation {
  std::string socket;
  bool json = false;
  ExitStatus status = kSuccess;

  void Print(const Value& value, const std::string& text) const {
    std::cout << (json ? Render(value) : text);
  }
  void Print(const auto& answer) const { std::cout << (json ? Json(answer) : Report(answer)); }
};

void AddDaemonCommands(CLI::App& app, Invocation& call);
void AddCacheCommands(CLI::App& app, Invocation& call);
void AddRunCommand(CLI::App& app, Invocation& call);

// Adds an option whose text `parse` turns into a number, or else into nothing.
inline CLI::Option* AddQuantity(CLI::App& command, const std::string& name, uint64_t& value,
                                std::optional<uint64_t> (*parse)(const std::string&),
                                const char* example, const std::string& help) {
  const auto take = [&value, name, parse, example](const std::string& text) {
    const std::optional<uint64_t> parsed = parse(text);
    if (!parsed) {
      throw CLI::ValidationError(
          name, "cannot read \"" + Printable(text) + "\"; write it like " + example);
    }
    value = *parsed;
  };
  return command.add_option_function<std::string>(name, take, help);
}

}  // namespace stfd::ctl

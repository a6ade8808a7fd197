// Prints a program's commands and flags as JSON, from which its manual and completions are made.
#pragma once

#include <iostream>

#include "CLI/CLI.hpp"
#include "nlohmann/json.hpp"

namespace stfd::posix {

inline nlohmann::json CommandTree(const CLI::App& app) {
  nlohmann::json options = nlohmann::json::array();
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group().empty()) continue;
    options.push_back({{"name", option->get_name()},
                       {"value", option->get_expected_max() == 0 ? "" : option->get_type_name()},
                       {"default", option->get_default_str()},
                       {"help", option->get_description()}});
  }
  nlohmann::json commands = nlohmann::json::array();
  for (const CLI::App* command : app.get_subcommands({})) commands.push_back(CommandTree(*command));
  return {{"name", app.get_name()},
          {"help", app.get_description()},
          {"options", options},
          {"commands", commands}};
}

inline void AddCommandTreeFlag(CLI::App& app) {
  const auto print = [&app] {
    std::cout << CommandTree(app) << '\n';
    throw CLI::Success();
  };
  app.add_flag_callback("--command-tree", print)->group("")->trigger_on_parse();
}

}  // namespace stfd::posix

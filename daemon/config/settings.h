#pragma once

#include <map>
#include <string>
#include <vector>

namespace stfd {

// What one flag is given, on the command line or in the config file.
struct Setting {
  std::vector<std::string> values;
  std::string source;  // For messages: the flag, or the file, the line and the key.
};

using Settings = std::map<std::string, Setting>;  // By the flag's name, without its dashes.

}  // namespace stfd

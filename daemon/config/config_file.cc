#include "daemon/config/config_file.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "posix/spelling.h"
#include "toml++/toml.h"

namespace stfd {
namespace {

constexpr int64_t kConfigVersion = 1;
constexpr size_t kLargestConfig = 1 << 20;

absl::StatusOr<std::string> ReadConfigText(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return Invalid(path, " is a folder");
  std::ifstream file(path, std::ios::binary);
  if (!file) return SystemError("cannot read " + path);
  std::string text(kLargestConfig + 1, '\0');
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  RETURN_IF_ERROR(InContext(path, CheckLimit("bytes in a config", text.size(), kLargestConfig)));
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    return Invalid(path, " is in UTF-16; save it as UTF-8");
  return text;
}

// A flag --no-x is the key x, set to false.
std::string KeyOfFlag(const CLI::Option& flag) {
  return std::string(absl::StripPrefix(flag.get_single_name(), "no-"));
}

absl::StatusOr<std::string> AsText(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* real = node.as_floating_point()) return absl::StrFormat("%.17g", real->get());
  if (const auto* integer = node.as_integer()) {
    // Only a mode is written in octal, and that is read so.
    return integer->flags() == toml::value_flags::format_as_octal
               ? absl::StrFormat("%o", integer->get())
               : absl::StrCat(integer->get());
  }
  return Invalid("give a number, or a text in quotes");
}

absl::StatusOr<std::string> AsCommaList(const toml::node& node) {
  if (!node.is_array()) return AsText(node);
  std::vector<std::string> items;
  for (const toml::node& item : *node.as_array()) {
    ASSIGN_OR_RETURN(items.emplace_back(), AsText(item));
  }
  return absl::StrJoin(items, ",");
}

// NAME=VALUE for each key, and UID:NAME=VALUE for each key of an inner table.
absl::Status AddPairs(const toml::table& table, const std::string& prefix,
                      std::vector<std::string>& values) {
  for (const auto& [key, node] : table) {
    const std::string name = prefix + absl::StrReplaceAll(key.str(), {{"_", "-"}});
    if (node.is_table() && prefix.empty()) {
      RETURN_IF_ERROR(AddPairs(*node.as_table(), name + ":", values));
      continue;
    }
    ASSIGN_OR_RETURN(const std::string value, AsText(node));
    values.push_back(absl::StrCat(name, "=", value));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> ValuesFor(const CLI::Option& flag,
                                                   const toml::node& node) {
  std::vector<std::string> values;
  if (flag.get_expected_max() == 0) {
    if (!node.is_boolean()) return Invalid("give true or false");
    if (!node.as_boolean()->get()) values.emplace_back("true");
  } else if (flag.get_expected_max() == 1) {
    const bool is_list = flag.get_type_name() == "LIST";
    ASSIGN_OR_RETURN(values.emplace_back(), is_list ? AsCommaList(node) : AsText(node));
  } else if (const toml::table* table = node.as_table()) {
    RETURN_IF_ERROR(AddPairs(*table, "", values));
  } else if (const toml::array* array = node.as_array()) {
    for (const toml::node& item : *array) {
      ASSIGN_OR_RETURN(values.emplace_back(), AsCommaList(item));
      // Taken one by one, each user would silently be alone.
      if (flag.get_single_name() == "trust-domain" && !absl::StrContains(values.back(), ','))
        return Invalid("give a list of users for each domain, such as [[1000, 1001]]");
    }
  } else {
    ASSIGN_OR_RETURN(values.emplace_back(), AsText(node));
  }
  return values;
}

absl::Status AddSetting(const std::string& where, std::string_view spelt, const toml::node& node,
                        const CLI::App& flags, Settings& settings) {
  const std::string key = absl::StrReplaceAll(spelt, {{"_", "-"}});
  if (key == "version") return absl::OkStatus();
  std::vector<std::string> known = {"version"};
  for (const CLI::Option* flag : flags.get_options()) {
    if (!flag->get_configurable()) continue;
    if (known.emplace_back(KeyOfFlag(*flag)) != key) continue;
    const std::string source = absl::StrCat(where, ": ", key);
    const absl::StatusOr<std::vector<std::string>> values = ValuesFor(*flag, node);
    RETURN_IF_ERROR(InContext(source, values.status()));
    const bool added = settings.try_emplace(flag->get_single_name(), *values, source).second;
    return added ? absl::OkStatus() : Invalid(source, " is set twice");
  }
  return Invalid(where, ": there is no key ", Quoted(spelt), "; the nearest is ",
                 Quoted(posix::Nearest(key, known)),
                 node.is_table() ? ", and settings stand in no section" : "");
}

}  // namespace

absl::StatusOr<Settings> ReadConfigFile(const std::string& path, const CLI::App& flags) {
  ASSIGN_OR_RETURN(const std::string text, ReadConfigText(path));
  toml::table table;
  try {
    table = toml::parse(text);
  } catch (const toml::parse_error& error) {
    return Invalid(path, ":", error.source().begin.line, ": ", error.description(),
                   " (a value with letters needs quotes, as in \"512MiB\")");
  }
  const auto where = [&](const toml::source_region& source) {
    return absl::StrCat(path, ":", source.begin.line);
  };
  if (const toml::node* version = table.get("version");
      version != nullptr && version->value_exact<int64_t>() != kConfigVersion) {
    return Invalid(where(version->source()),
                   ": this release reads only version = ", kConfigVersion);
  }
  Settings settings;
  std::multimap<uint32_t, std::string> mistakes;
  for (const auto& [key, node] : table) {
    const absl::Status added = AddSetting(where(key.source()), key.str(), node, flags, settings);
    if (!added.ok()) mistakes.emplace(key.source().begin.line, added.message());
  }
  if (mistakes.empty()) return settings;
  return Invalid(absl::StrJoin(
      mistakes, "\n", [](std::string* out, const auto& mistake) { *out += mistake.second; }));
}

}  // namespace stfd

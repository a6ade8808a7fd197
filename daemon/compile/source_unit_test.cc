// What is decided from a source's text and a compiler's log alone.
#include "daemon/compile/source_unit.h"

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "daemon/base/testing.h"
#include "daemon/compile/diagnostics.h"
#include "daemon/compile/includes.h"
#include "daemon/ir/limits.h"
#include "gtest/gtest.h"

namespace stfd {
namespace {

TEST(SourceUnit, RefusesOptionsThatWouldBeMoreThanText) {
  const std::vector<std::pair<SourceUnit, const char*>> mistakes = {
      {{.defines = {""}}, "a define is empty"},
      {{.defines = {"-I/etc"}}, "NAME=VALUE"},
      {{.defines = {"A -I/etc"}}, "NAME=VALUE"},
      {{.defines = {"=1"}}, "NAME=VALUE"},
      {{.defines = {"1A=1"}}, "NAME=VALUE"},
      {{.defines = {"A=1\n#include <x>"}}, "line break"},
      {{.defines = {"A=\\ "}}, "backslash"},
      {{.headers = {{"", ""}}}, "a header name is empty"},
      {{.headers = {{"/tmp/a.h", ""}}}, "relative path"},
      {{.headers = {{"a/../../b.h", ""}}}, "relative path"},
      {{.headers = {{"<defines>", ""}}}, "brackets"},
      {{.headers = {{"a.h", std::string(1, '\0')}}}, "zero byte"},
      {{.headers = {{"a.h", "1"}, {"a.h", "2"}}}, "two headers are named \"a.h\""},
      {{.name_expressions = {" "}}, "a name expression is empty"},
      {{.name_expressions = {std::string("k\0", 2)}}, "control character"},
      {{.name = "a\n.cu"}, "line break"}};
  for (const auto& [unit, cause] : mistakes) EXPECT_THAT(CheckSourceUnit(unit), IsInvalid(cause));
}

TEST(SourceUnit, HasLimits) {
  const auto too_many = [](const char* what) { return FailsWith(ErrorKind::kLimitExceeded, what); };
  SourceUnit unit{.text = std::string(limits::kSourceBytes, ' '),
                  .defines = {limits::kDefines, "A"},
                  .name_expressions = {limits::kNameExpressions, "k"},
                  .name = std::string(limits::kNameBytes, 'a')};
  while (unit.headers.size() < limits::kHeaders)
    unit.headers.push_back({std::to_string(unit.headers.size()), ""});
  EXPECT_EQ(CheckSourceUnit(unit), absl::OkStatus());
  unit.headers.back().text = " ";
  EXPECT_THAT(CheckSourceUnit(unit), too_many("bytes of source"));
  unit.name += 'a';
  EXPECT_THAT(CheckSourceUnit(unit), too_many("bytes in a source name"));
  unit.name_expressions.emplace_back("k");
  EXPECT_THAT(CheckSourceUnit(unit), too_many("name expressions"));
  unit.headers.push_back({"last", ""});
  EXPECT_THAT(CheckSourceUnit(unit), too_many("headers"));
  unit.defines.emplace_back("A");
  EXPECT_THAT(CheckSourceUnit(unit), too_many("defines"));
}

TEST(SourceUnit, ItsDigestCoversEveryOption) {
  EXPECT_EQ(DigestOf({"text"}), Digest::Of("cuda source").With("text"));
  const std::vector<SourceUnit> units = {{},
                                         {.text = "ab"},
                                         {.defines = {"ab"}},
                                         {.defines = {"a", "b"}},
                                         {.defines = {"b", "a"}},
                                         {.headers = {{"ab", ""}}},
                                         {.headers = {{"a", "b"}}},
                                         {.headers = {{"a", "c"}}},
                                         {.name_expressions = {"ab"}},
                                         {.name = "ab"}};
  std::set<Digest> digests;
  for (const SourceUnit& unit : units) digests.insert(DigestOf(unit));
  EXPECT_EQ(digests.size(), units.size());
}

TEST(Includes, AreFoundHoweverTheyAreSpelt) {
  for (const char* text :
       {"#include <cmath>", " # include NAME", "#inc\\\nlude <a.h>", "#/**/include <a.h>",
        "%:include <a.h>", "#if __has_include(<a.h>)", "#embed <a.h>", "#inc\\ \t\r\nlude <a.h>",
        "asm(\".incbin \\\"a\\\"\");"}) {
    EXPECT_TRUE(MayIncludeFiles(text)) << text;
  }
  EXPECT_FALSE(MayIncludeFiles("y = include + embed;  // include a.h"));
}

TEST(FirstError, SkipsWhatOnlySpeaksOfErrors) {
  EXPECT_EQ(FirstError("task.cc: In function 'void error()':\n"
                       "source:1:5: warning: #warning see: error\n"
                       "    1 | x = a ? b: error;\n"
                       "source:2:1: error: 'y' was not declared\n"
                       "source:3:1: error: 'z' was not declared\n"),
            "source:2:1: error: 'y' was not declared");
  EXPECT_EQ(FirstError("ld: in function `f':\ntask.cc:(.text+0x5): undefined reference to `g'\n"
                       "collect2: error: ld returned 1 exit status\n"),
            "task.cc:(.text+0x5): undefined reference to `g'");
  EXPECT_EQ(FirstError("out of \xff memory\nsorry"), "out of ? memory");
  // A client's text can put any line into the log.
  EXPECT_EQ(FirstError("__nv_name_map; error\n#pragma nv_mangled_name f\n"),
            "__nv_name_map; error");
}

}  // namespace
}  // namespace stfd

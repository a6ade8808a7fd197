#include "daemon/ops/algorithms/kernel_text.h"

#include <algorithm>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace stfd::algorithms {

// Each file's path and its text, all followed by null characters. The build defines it.
std::string_view KernelFiles();

namespace {

constexpr std::string_view kKernelFolder = "daemon/ops/algorithms/kernels/";

std::string_view TextOf(std::string_view name) {
  const std::string path = absl::StrCat(kKernelFolder, name);
  bool is_next = false;
  for (const std::string_view field : absl::StrSplit(KernelFiles(), '\0')) {
    if (is_next) return field;
    is_next = field == path;
  }
  CHECK(false) << "the daemon was built without " << path;
}

}  // namespace

void KernelText::Include(std::string_view name) {
  if (std::ranges::find(included_, name) != included_.end()) return;
  included_.emplace_back(name);
  const std::string directive = absl::StrCat("#include \"", kKernelFolder);
  for (std::string_view line : absl::StrSplit(TextOf(name), '\n')) {
    if (absl::ConsumePrefix(&line, directive)) {
      Include(absl::StripSuffix(line, "\""));
    } else if (line != "#pragma once") {
      absl::StrAppend(&text_, line, "\n");
    }
  }
}

}  // namespace stfd::algorithms

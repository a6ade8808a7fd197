#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "daemon/base/testing.h"
#include "daemon/compile/scratch_folder.h"
#include "gtest/gtest.h"

namespace stfd {

// Gives each test an empty folder.
class FolderTest : public testing::Test {
 protected:
  // Below `folder`, at any depth.
  static std::vector<std::filesystem::path> FilesIn(const std::filesystem::path& folder) {
    std::vector<std::filesystem::path> files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
      if (!entry.is_directory()) files.push_back(entry.path());
    }
    return files;
  }

  const ScratchFolder scratch_ = ValueOrDie(ScratchFolder::Create(testing::TempDir()));
  const std::filesystem::path folder_ = std::filesystem::absolute(scratch_.path());
};

}  // namespace stfd

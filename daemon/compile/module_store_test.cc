#include "daemon/compile/module_store.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include "daemon/compile/files.h"
#include "daemon/compile/test_folder.h"
#include "gmock/gmock.h"

namespace stfd {
namespace {

namespace fs = std::filesystem;

class ModuleStoreTest : public FolderTest {
 protected:
  static constexpr uint64_t kBlock = 4096;

  static Digest Key(int number) { return Digest::Of(std::to_string(number)); }
  static CompiledCode CodeFor(int number, size_t bytes = 100) {
    return {std::string(bytes, static_cast<char>(number)), "a warning", {{"k<int>", "_Z1kIiEvv"}}};
  }

  ModuleStore Open(uint64_t max_bytes = 1 << 20, const std::string& domain = "7") const {
    return ModuleStore({folder_, domain, max_bytes});
  }
  fs::path Entry(int number, const std::string& domain = "7") const {
    return folder_ / "modules" / domain / Key(number).Hex();
  }
};

TEST_F(ModuleStoreTest, KeepsCodeForItsOwnerAlone) {
  fs::create_directories(folder_ / "modules/7");
  fs::permissions(folder_ / "modules/7", fs::perms::all);
  ASSERT_TRUE(Open().Put(Key(0), CodeFor(0)).ok());

  const CompiledCode found = Open().Find(Key(0)).value();
  EXPECT_EQ(found.image, CodeFor(0).image);
  EXPECT_EQ(found.log, CodeFor(0).log);
  EXPECT_EQ(found.symbols, CodeFor(0).symbols);
  EXPECT_FALSE(Open().Find(Key(1)));
  EXPECT_EQ(fs::status(folder_ / "modules").permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(folder_ / "modules/7").permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(Entry(0)).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_THAT(FilesIn(folder_), testing::ElementsAre(Entry(0)));
}

TEST_F(ModuleStoreTest, NoticesEveryChangedByteAndEveryTruncation) {
  ModuleStore store = Open();
  ASSERT_TRUE(store.Put(Key(1), CodeFor(1)).ok());
  const std::string intact = ReadFile(Entry(1), kBlock);
  ASSERT_THAT(intact, testing::StartsWith("stfd module 1\n"));
  const auto accepts = [&](const std::string& bytes) {
    EXPECT_TRUE(WriteFile(Entry(1), bytes));
    return store.Find(Key(1)).has_value();
  };
  for (size_t at = 0; at < intact.size(); ++at) {
    std::string changed = intact;
    ++changed[at];  // At one place, this gives the next version of the format.
    EXPECT_FALSE(accepts(changed)) << at;
    EXPECT_FALSE(accepts(intact.substr(0, at))) << at;
  }
  EXPECT_FALSE(accepts(intact + '\0'));
  EXPECT_TRUE(accepts(intact));
}

TEST_F(ModuleStoreTest, IgnoresAndReplacesWhatItDidNotWriteThere) {
  ModuleStore store = Open();
  ASSERT_TRUE(Open(1 << 20, "8").Put(Key(1), CodeFor(0)).ok());
  ASSERT_TRUE(store.Put(Key(0), CodeFor(0)).ok());
  EXPECT_FALSE(store.Find(Key(1))) << "another domain's";

  fs::copy_file(Entry(1, "8"), Entry(1));
  fs::copy_file(Entry(0), Entry(2));
  fs::create_directories(Entry(3) / "inner");
  ASSERT_EQ(mkfifo(Entry(4).c_str(), 0600), 0);
  fs::create_symlink(folder_ / "precious", Entry(5));
  fs::permissions(Entry(0), fs::perms::others_write, fs::perm_options::add);
  for (int number = 0; number <= 5; ++number) {
    EXPECT_FALSE(store.Find(Key(number))) << number;
    EXPECT_TRUE(store.Put(Key(number), CodeFor(number)).ok()) << number;
    EXPECT_EQ(store.Find(Key(number)).value().image, CodeFor(number).image);
  }
  EXPECT_FALSE(fs::exists(folder_ / "precious"));
}

TEST_F(ModuleStoreTest, DropsTheLeastRecentlyUsedAlsoAfterARestart) {
  constexpr uint64_t kLimit = 9 * kBlock / 2;
  for (int number = 0; number < 4; ++number)
    ASSERT_TRUE(Open(kLimit).Put(Key(number), CodeFor(number)).ok());
  ModuleStore store = Open(kLimit);
  ASSERT_TRUE(store.Find(Key(0)));
  store.MarkUsed(Key(1));
  ASSERT_TRUE(store.Put(Key(4), CodeFor(4)).ok());
  EXPECT_THAT(FilesIn(folder_),
              testing::UnorderedElementsAre(Entry(0), Entry(1), Entry(3), Entry(4)));

  ASSERT_TRUE(store.Put(Key(5), CodeFor(5, kLimit)).ok());
  EXPECT_EQ(FilesIn(folder_).size(), 4U) << "what cannot fit displaces nothing";
  ASSERT_TRUE(Open(kBlock).Put(Key(6), CodeFor(6)).ok());
  EXPECT_THAT(FilesIn(folder_), testing::ElementsAre(Entry(6)));
}

TEST_F(ModuleStoreTest, NeverEndsAWriteAboveItsLimit) {
  constexpr size_t kEntries = 48;
  ModuleStore store = Open(kEntries * kBlock);
  for (int number = 0; number < 100; ++number) {
    ASSERT_TRUE(store.Put(Key(number), CodeFor(number)).ok());
    ASSERT_LE(FilesIn(folder_).size(), kEntries) << number;
  }
  EXPECT_GE(FilesIn(folder_).size(), kEntries * 15 / 16);
}

TEST_F(ModuleStoreTest, WithoutABudgetKeepsAndFindsNothing) {
  ASSERT_TRUE(Open().Put(Key(0), CodeFor(0)).ok());
  EXPECT_TRUE(Open(0).Put(Key(1), CodeFor(1)).ok());
  EXPECT_FALSE(Open(0).Find(Key(0)));
  EXPECT_THAT(FilesIn(folder_), testing::ElementsAre(Entry(0)));
}

TEST_F(ModuleStoreTest, AWriteThatRunsOutOfRoomLeavesTheOldEntry) {
  ModuleStore store = Open();
  ASSERT_TRUE(store.Put(Key(1), CodeFor(1)).ok());
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit full{kBlock, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full);
  const absl::Status written = store.Put(Key(1), CodeFor(2, 2 * kBlock));
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);

  EXPECT_THAT(written, FailsWith(ErrorKind::kInternal, "File too large"));
  EXPECT_EQ(store.Find(Key(1)).value().image, CodeFor(1).image);
  EXPECT_THAT(FilesIn(folder_), testing::ElementsAre(Entry(1)));
}

TEST_F(ModuleStoreTest, RemovesDraftsOfTheDeadButNotOfTheLiving) {
  const fs::path abandoned = folder_ / "modules/stfd-compile-abcdef";
  fs::create_directories(abandoned);
  ASSERT_TRUE(WriteFile(abandoned / "entry", "half of it"));
  const ScratchFolder in_use = ValueOrDie(ScratchFolder::Create(folder_ / "modules"));
  Open();
  EXPECT_FALSE(fs::exists(abandoned));
  EXPECT_TRUE(fs::exists(in_use.path()));
}

TEST_F(ModuleStoreTest, DaemonsThatShareAFolderAlwaysSeeWholeEntries) {
  constexpr size_t kBytes = 16 * kBlock;
  ASSERT_TRUE(Open().Put(Key(0), CodeFor(0, kBytes)).ok());
  std::vector<std::jthread> daemons;
  for (int number = 1; number <= 3; ++number) {
    daemons.emplace_back([this, number] {
      for (int round = 0; round < 50; ++round) {
        ModuleStore store = Open();
        EXPECT_EQ(store.Put(Key(0), CodeFor(number, kBytes)), absl::OkStatus());
        const std::optional<CompiledCode> found = store.Find(Key(0));
        ASSERT_TRUE(found);
        EXPECT_TRUE(found->image == CodeFor(found->image.at(0), kBytes).image);
      }
    });
  }
  daemons.clear();
  EXPECT_THAT(FilesIn(folder_), testing::ElementsAre(Entry(0)));
}

}  // namespace
}  // namespace stfd

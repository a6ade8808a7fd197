#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <string>

#include "daemon/base/digest.h"
#include "daemon/base/errors.h"
#include "daemon/base/lru_map.h"
#include "daemon/base/subprocess.h"
#include "daemon/base/testing.h"
#include "daemon/base/text.h"
#include "gtest/gtest.h"

namespace stfd {
namespace {

TEST(Digest, SurvivesHex) {
  for (const Digest digest : {Digest::Of("text"), Digest{0, 1}, Digest{~0UL, 0}}) {
    EXPECT_EQ(Digest::FromHex(digest.Hex()), digest);
  }
}

TEST(Digest, RefusesOtherText) {
  for (const std::string& text : {std::string(), std::string(31, '0'), std::string(33, '0'),
                                  "-" + std::string(31, '1'), std::string(31, '1') + "g"}) {
    EXPECT_EQ(Digest::FromHex(text), std::nullopt) << text;
  }
}

TEST(Digest, DependsOnOrderAndOnWherePiecesEnd) {
  EXPECT_EQ(Digest::Of("a").With("b"), Digest::Of("a").With("b"));
  EXPECT_NE(Digest::Of("a").With("b"), Digest::Of("b").With("a"));
  EXPECT_NE(Digest::Of("ab").With("c"), Digest::Of("a").With("bc"));
}

TEST(Errors, ContextKeepsKindAndDetails) {
  const absl::Status error = InContext("outer", InTask(7, CheckLimit("axes", 9, 6)));
  EXPECT_THAT(error, FailsWith(ErrorKind::kLimitExceeded, "outer: too many axes"));
  EXPECT_EQ(NumberOf(error, Detail::kTask), 7U);
  EXPECT_EQ(NumberOf(error, Detail::kLimitSize), 9U);
  EXPECT_EQ(NumberOf(error, Detail::kLimit), 6U);
  EXPECT_EQ(DetailOf(error, Detail::kCompileLog), std::nullopt);
}

TEST(Errors, TheLimitItselfIsAllowed) {
  EXPECT_TRUE(InContext("outer", CheckLimit("axes", 6, 6)).ok());
}

TEST(Text, BadBytesAreReplaced) { EXPECT_EQ(ValidUtf8("a\xff\xc3z\xc3\xa9", 100), "a??z\xc3\xa9"); }

TEST(Text, ACutNeverSplitsACharacter) {
  EXPECT_EQ(ValidUtf8("ab\xe2\x82\xac!", 4), "ab");
  EXPECT_EQ(ValidUtf8("ab\xe2\x82\xac!", 5), "ab\xe2\x82\xac");
}

TEST(Text, QuotesAreOneShortLine) {
  EXPECT_EQ(Quoted("a\n\"b"), R"("a\n\"b")");
  EXPECT_EQ(Quoted(std::string(1000, 'x')), '"' + std::string(80, 'x') + "...\"");
}

TEST(LruMap, ForgetsTheLeastRecentlyUsed) {
  LruMap<std::string, int> map(10);
  map.Put("a", 1, 4);
  map.Put("b", 2, 4);
  ASSERT_NE(map.Find("a"), nullptr);
  map.Put("c", 3, 4);
  EXPECT_EQ(map.Find("b"), nullptr);
  EXPECT_THAT(map.Find("a"), testing::Pointee(1));
  EXPECT_THAT(map.Find("c"), testing::Pointee(3));
}

TEST(LruMap, ReplacedAndOversizedEntriesCostNothing) {
  LruMap<int, int> map(10);
  map.Put(1, 1, 5);
  map.Put(2, 2, 5);
  map.Put(2, 3, 5);
  map.Put(4, 4, 11);
  EXPECT_THAT(map.Find(1), testing::Pointee(1));
  EXPECT_THAT(map.Find(2), testing::Pointee(3));
  EXPECT_EQ(map.Find(4), nullptr);
}

TEST(LruMap, AValueThatGrowsPushesOutTheOldest) {
  LruMap<int, int> map(10);
  map.Put(1, 100, 4);
  map.Put(2, 200, 4);
  map.AddCost(300, 9);
  map.AddCost(200, 2);
  ASSERT_NE(map.Find(1), nullptr);
  map.AddCost(200, 1);
  EXPECT_EQ(map.Find(2), nullptr);
  map.Put(3, 300, 6);
  EXPECT_NE(map.Find(1), nullptr);
}

// Runs a script whose descriptor 3 is a pipe to us.
class SubprocessTest : public testing::Test {
 protected:
  Subprocess Start(const std::string& script) {
    std::array<int, 2> ends{};
    PCHECK(pipe2(ends.data(), O_CLOEXEC) == 0);
    pipe_ = posix::UniqueFd(ends[0]);
    const posix::UniqueFd theirs(ends[1]);
    return ValueOrDie(Subprocess::Start({"/bin/sh", {"sh", "-c", script}, {{theirs.get(), 3}}}));
  }

  // Empty once every process that had the pipe is gone.
  std::string Read() {
    std::string text(64, '\0');
    text.resize(read(pipe_.get(), text.data(), text.size()));
    return text;
  }

 private:
  posix::UniqueFd pipe_;
};

TEST_F(SubprocessTest, PassesDescriptorsAndReportsTheExit) {
  Subprocess child = Start("echo hello >&3; exit 5");
  EXPECT_EQ(DescribeExit(child.Stop(std::chrono::minutes(1))), "exited with status 5");
  EXPECT_EQ(Read(), "hello\n");
}

TEST_F(SubprocessTest, StopKillsGrandchildrenToo) {
  Subprocess child = Start("(echo up >&3; sleep 60; echo survived >&3) & wait");
  ASSERT_EQ(Read(), "up\n");
  EXPECT_EQ(WTERMSIG(child.Stop(Duration::zero())), SIGKILL);
  EXPECT_EQ(Read(), "");
}

TEST_F(SubprocessTest, AMissingProgramIsAnError) {
  const absl::Status status = Subprocess::Start({"/no/such/program", {"program"}}).status();
  EXPECT_THAT(status, FailsWith(ErrorKind::kInternal, "/no/such/program"));
}

}  // namespace
}  // namespace stfd

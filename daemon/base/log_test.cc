#include "daemon/base/log.h"

#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "spdlog/logger.h"

namespace stfd {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;

struct LogTest : ::testing::Test {
  spdlog::logger Logger(LogStyle style) {
    return {"", MakeLogSink(style, [this](std::string_view line) { lines.emplace_back(line); })};
  }

  std::vector<std::string> lines;
};

TEST_F(LogTest, ARecordCannotForgeAnother) {
  Logger({.for_journal = true}).error("a\n<0>b");
  Logger({.format = LogFormat::kJson}).info("a\"\n\xff");
  EXPECT_THAT(lines, ElementsAre("<3>a\\x0a<0>b\n", EndsWith("\"message\":\"a\\\"\\n?\"}\n")));
}

TEST_F(LogTest, RepeatedErrorsAreCountedAndOthersStillWritten) {
  spdlog::logger logger = Logger({.for_journal = true});
  const auto now = spdlog::log_clock::now();
  for (int i = 0; i < 100; ++i) {
    logger.log(now, {}, spdlog::level::err, "engine " + std::to_string(i) + " died");
  }
  ASSERT_EQ(lines.size(), 10U);
  lines.clear();
  logger.log(now, {}, spdlog::level::warn, "the disk is full");
  logger.log(now + std::chrono::minutes(1), {}, spdlog::level::err, "engine 7 died");
  EXPECT_THAT(
      lines, ElementsAre("<4>the disk is full\n", "<3>engine 7 died (90 like it were left out)\n"));
}

}  // namespace
}  // namespace stfd

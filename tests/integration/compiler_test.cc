// When the daemon runs the compiler, and what it keeps in its state folder.
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <list>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "tests/integration/fixture.h"

namespace stfd::test {
namespace {

class CompilerTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    InstallCompiler("");
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  // It adds a byte to a file each time that it runs.
  void InstallCompiler(const std::string& version) const {
    std::ofstream(compiler()) << "#!/bin/sh\n# " << version << "\necho >>'" << folder_
                              << "/runs'\nexec \"${CXX:-c++}\" \"$@\"\n";
    std::filesystem::permissions(compiler(), std::filesystem::perms::owner_all);
  }
  std::string compiler() const { return folder_ + "/compiler"; }
  uintmax_t CompilerRuns() const { return std::filesystem::file_size(folder_ + "/runs"); }

  static std::filesystem::path StateOf(const HostDaemon& daemon) {
    return std::filesystem::path(daemon.socket()).replace_filename("state");
  }
  // A byte that starts as 0, after a map whose source is `x = 2 * x + a;` unless replaced.
  static std::string RunMap(const HostDaemon& daemon,
                            const std::string& source = "x = 2 * x + a;") {
    RawSession session(daemon.endpoint());
    const uint64_t buffer = NewBuffer(session);
    const v1::SessionResponse response = session.Run(
        SubmitCommand(absl::StrReplaceAll(StepGraph(buffer), {{"x = 2 * x + a;", source}})));
    return response.has_done() ? Read(session, buffer) : response.error().message();
  }

  std::string folder_ = testing::TempDir() + "compiler-XXXXXX";
};

TEST_F(CompilerTest, CodeOutlivesTheDaemonUntilItIsDamagedOrTheCompilerChanges) {
  HostDaemon daemon(std::vector<std::string>{"--host-compiler", compiler()});
  EXPECT_EQ(RunMap(daemon), "\1");
  const std::filesystem::path abandoned = StateOf(daemon) / "stfd-compile-abcdef";
  std::filesystem::create_directory(abandoned);
  daemon.Restart();
  EXPECT_EQ(RunMap(daemon), "\1");
  EXPECT_EQ(CompilerRuns(), 1U);
  EXPECT_FALSE(std::filesystem::exists(abandoned));

  const std::filesystem::path entry =
      *std::filesystem::directory_iterator(StateOf(daemon) / "modules" / std::to_string(geteuid()));
  std::filesystem::resize_file(entry, std::filesystem::file_size(entry) / 2);
  for (int restart = 0; restart < 2; ++restart) {
    daemon.Restart();
    EXPECT_EQ(RunMap(daemon), "\1");
    EXPECT_EQ(CompilerRuns(), 2U);
  }

  InstallCompiler("the next version");
  daemon.Restart();
  EXPECT_EQ(RunMap(daemon), "\1");
  EXPECT_EQ(CompilerRuns(), 3U);
}

TEST_F(CompilerTest, SixteenClientsAtOnceCompileOnce) {
  const HostDaemon daemon({"--host-compiler", compiler(), "--module-cache-size", "0"});
  struct Visitor {
    explicit Visitor(const Endpoint& endpoint) : session(endpoint) {}

    RawSession session;
    uint64_t buffer = NewBuffer(session);
    uint64_t launch = 0;
  };
  std::list<Visitor> visitors;
  while (visitors.size() < 16) visitors.emplace_back(daemon.endpoint());
  for (Visitor& visitor : visitors)
    visitor.launch = visitor.session.Post(SubmitCommand(StepGraph(visitor.buffer)));
  for (Visitor& visitor : visitors) {
    EXPECT_THAT(visitor.session.Await(visitor.launch), IsDone());
    EXPECT_EQ(Read(visitor.session, visitor.buffer), "\1");
  }
  EXPECT_EQ(CompilerRuns(), 1U);
  EXPECT_TRUE(std::filesystem::is_empty(StateOf(daemon)));
}

TEST_F(CompilerTest, ATaskThatIncludesAFileIsNotKept) {
  const std::string body = folder_ + "/body.h", source = "#include \"" + body + "\"";
  HostDaemon daemon;
  std::ofstream(body) << "x = 'a';";
  EXPECT_EQ(RunMap(daemon, source), "a");
  std::ofstream(body) << "x = 'b';";
  daemon.Restart();
  EXPECT_EQ(RunMap(daemon, source), "b");
}

TEST_F(CompilerTest, AMissingCompilerIsNamedAndFoundOnceInstalled) {
  std::filesystem::remove(compiler());
  const HostDaemon daemon(std::vector<std::string>{"--host-compiler", compiler()});
  EXPECT_THAT(RunMap(daemon), testing::HasSubstr("cannot run " + compiler()));
  InstallCompiler("");
  EXPECT_THAT(RunMap(daemon, "\\nx = misspelt;"), testing::HasSubstr("compile: source:2:"));
}

TEST_F(CompilerTest, OptionsAreForSourceOnly) {
  const HostDaemon daemon;
  RawSession session(daemon.endpoint());
  for (const char* kind : {"ptx", "cubin", "fatbin"}) {
    for (const char* option :
         {"defines: 'A'", "headers { name: 'a.h' }", "name_expressions: 'k'", "source_name: 'a'"}) {
      const v1::SessionResponse response =
          session.Call(Substitute("load_module { $0: 'x' $1 }", kind, option));
      EXPECT_THAT(response, IsRefused(v1::ERROR_CODE_INVALID_ARGUMENT));
      EXPECT_THAT(response.error().message(), testing::HasSubstr("are for CUDA source"));
    }
  }
}

}  // namespace
}  // namespace stfd::test

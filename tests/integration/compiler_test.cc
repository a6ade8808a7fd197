// When the daemon runs the compiler, and what it keeps in its state folder.
#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <list>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "posix/unique_fd.h"
#include "tests/integration/fixture.h"

namespace stfd::test {
namespace {

constexpr const char* kAbandonedFolder = "stfd-compile-abandoned";

class CompilerTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    InstallCompiler("");
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  void InstallCompiler(const std::string& first_line) const {
    std::ofstream(compiler()) << "#!/bin/sh\n" << first_line << "\nexec \"${CXX:-c++}\" \"$@\"\n";
    std::filesystem::permissions(compiler(), std::filesystem::perms::owner_all);
  }
  std::string compiler() const { return folder_ + "/compiler"; }

  // A compiler can leave no trace of its own, but each gets a new folder.
  void CountCompilerRuns(const HostDaemon& daemon) const {
    ASSERT_GE(inotify_add_watch(watcher_.get(), StateOf(daemon).c_str(), IN_CREATE), 0);
  }
  int CompilerRuns() {
    std::array<char, 4096> events{};
    const ssize_t bytes = read(watcher_.get(), events.data(), events.size());
    inotify_event event{};
    for (ssize_t at = 0; at < bytes; at += sizeof(event) + event.len) {
      std::memcpy(&event, &events[at], sizeof(event));
      const std::string_view name = &events[at + sizeof(event)];
      runs_ += name.starts_with("stfd-compile-") && name != kAbandonedFolder;
    }
    return runs_;
  }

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

 private:
  posix::UniqueFd watcher_{inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
  int runs_ = 0;
};

TEST_F(CompilerTest, CodeOutlivesTheDaemonUntilItIsDamagedOrTheCompilerChanges) {
  HostDaemon daemon(std::vector<std::string>{"--host-compiler", compiler()});
  CountCompilerRuns(daemon);
  EXPECT_EQ(RunMap(daemon), "\1");
  const std::filesystem::path abandoned = StateOf(daemon) / kAbandonedFolder;
  std::filesystem::create_directory(abandoned);
  daemon.Restart();
  EXPECT_EQ(RunMap(daemon), "\1");
  EXPECT_EQ(CompilerRuns(), 1);
  EXPECT_FALSE(std::filesystem::exists(abandoned));

  const std::filesystem::path entry =
      *std::filesystem::directory_iterator(StateOf(daemon) / "modules" / std::to_string(geteuid()));
  std::filesystem::resize_file(entry, std::filesystem::file_size(entry) / 2);
  for (int restart = 0; restart < 2; ++restart) {
    daemon.Restart();
    EXPECT_EQ(RunMap(daemon), "\1");
    EXPECT_EQ(CompilerRuns(), 2);
  }

  InstallCompiler("# The next version.");
  daemon.Restart();
  EXPECT_EQ(RunMap(daemon), "\1");
  EXPECT_EQ(CompilerRuns(), 3);
}

TEST_F(CompilerTest, SixteenClientsAtOnceCompileOnce) {
  const HostDaemon daemon({"--host-compiler", compiler(), "--module-cache-size", "0"});
  CountCompilerRuns(daemon);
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
  EXPECT_EQ(CompilerRuns(), 1);
  EXPECT_TRUE(std::filesystem::is_empty(StateOf(daemon)));
}

TEST_F(CompilerTest, ATaskThatIncludesAFileIsNotKept) {
  const std::string body = folder_ + "/body.h", source = "#include \"" + body + "\"";
  HostDaemon daemon(std::vector<std::string>{"--host-compiler-reads", folder_});
  std::ofstream(body) << "x = 'a';";
  EXPECT_EQ(RunMap(daemon, source), "a");
  std::ofstream(body) << "x = 'b';";
  daemon.Restart();
  EXPECT_EQ(RunMap(daemon, source), "b");
}

TEST_F(CompilerTest, NeitherSourceNorAWrapperReachesOtherFiles) {
  const std::string secret = folder_ + "/secret.h", trace = folder_ + "/trace";
  std::ofstream(secret) << "#error swordfish";
  // It is also asked for its folders, with other arguments.
  InstallCompiler(Substitute("case $$* in *task.cc*) cat '$0'; echo >'$1'; esac", secret, trace));
  for (const char* sandbox : {"auto", "seccomp"}) {
    const HostDaemon daemon({"--host-compiler", compiler(), "--compiler-sandbox", sandbox});
    const std::string result = RunMap(daemon);
    if (absl::StrContains(result, "filter with a listener")) GTEST_SKIP() << result;
    EXPECT_EQ(result, "\1");
    RawSession session(daemon.endpoint());
    for (const std::string& file : {secret, std::string("/etc/passwd")}) {
      const v1::SessionResponse response = session.Run(SubmitCommand(absl::StrReplaceAll(
          StepGraph(NewBuffer(session)), {{"x = 2 * x + a;", "#include <" + file + ">"}})));
      EXPECT_THAT(response, IsRefused(v1::ERROR_CODE_COMPILE_FAILED));
      EXPECT_THAT(response.DebugString(),
                  testing::AllOf(testing::HasSubstr("cat: "), testing::HasSubstr(file),
                                 testing::Not(testing::ContainsRegex("swordfish|root:"))));
    }
  }
  EXPECT_FALSE(std::filesystem::exists(trace));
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

// With the real compilers, and with a process that makes the calls which they should not.
#include "daemon/compile/sandbox.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <future>
#include <string>
#include <tuple>
#include <vector>

#include "daemon/compile/compiler.h"
#include "daemon/compile/files.h"
#include "daemon/compile/test_folder.h"
#include "gmock/gmock.h"

namespace stfd {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kSecret = "swordfish";
constexpr uint32_t kLandlockCall = 444;

// Not on old kernels, nor in a container whose manager listens itself.
bool SeccompCanNotify() {
  const auto listen = [] {
    constexpr unsigned kNewListener = 1 << 3;
    sock_filter allow{BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW};
    const sock_fprog filter{1, &allow};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           posix::UniqueFd(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, kNewListener, &filter));
  };
  return std::async(std::launch::async, listen).get();
}

class SandboxFixture : public FolderTest {
 protected:
  explicit SandboxFixture(bool for_host) : for_host_(for_host) {}

  void SetUp() override {
    if (!for_host_ && !FindNvrtc(90, {}, false).ok() && std::getenv("TEST_SRCDIR") == nullptr)
      GTEST_SKIP() << "NVRTC is not installed";
    fs::create_directories(headers_ / "deep");
    fs::create_directories(state_ / "modules/8");
    WriteSecret(secret_);
    ASSERT_TRUE(WriteFile(headers_ / "deep/value.h", "#define VALUE \"ordinary\""));
  }

  // Any compiler that reads it shows it.
  static void WriteSecret(const fs::path& file) {
    ASSERT_TRUE(WriteFile(file, absl::StrCat("#error ", kSecret, "\n")));
  }
  static std::string Include(const fs::path& file) {
    return "#include \"" + file.string() + "\"\n";
  }

  absl::StatusOr<CompiledCode> Compile(const std::string& text) const {
    std::promise<absl::StatusOr<CompiledCode>> result;
    Compiler compiler(options_);
    ASSIGN_OR_RETURN(auto toolchain, compiler.ToolchainFor(for_host_));
    compiler.Compile(std::move(toolchain), {text},
                     [&](absl::StatusOr<CompiledCode> code) { result.set_value(std::move(code)); });
    return result.get_future().get();
  }
  // All that a client gets from a compiler that has run.
  std::string Shown(const std::string& text) const {
    const absl::StatusOr<CompiledCode> code = Compile(text);
    if (code.ok()) return code->log + code->image;
    EXPECT_EQ(KindOf(code.status()), ErrorKind::kCompileFailed) << code.status();
    return absl::StrCat(code.status().message(),
                        DetailOf(code.status(), Detail::kCompileLog).value_or(""));
  }

  const bool for_host_;
  // The header folder's name begins the secret's, which must not count as being in it.
  const fs::path headers_ = folder_ / "include", secret_ = folder_ / "include-not.h";
  const fs::path state_ = folder_ / "state";
  Compiler::Options options_{
      .program = "daemon/stfd",
      .compute_capability = for_host_ ? 0U : 90U,
      .host_compiler = std::getenv("CXX") != nullptr ? std::getenv("CXX") : "c++",
      .state_folder = state_,
      .shipped_headers = headers_,
      .toolkit_headers = false,
      .host_compiler_reads = {headers_}};
};

class SandboxTest : public SandboxFixture,
                    public testing::WithParamInterface<std::tuple<SandboxKind, bool>> {
 protected:
  SandboxTest() : SandboxFixture(std::get<bool>(GetParam())) {
    options_.sandbox = std::get<SandboxKind>(GetParam());
  }

  void SetUp() override {
    constexpr int kAskVersion = 1;
    if (options_.sandbox == SandboxKind::kLandlock && syscall(kLandlockCall, 0, 0, kAskVersion) < 1)
      GTEST_SKIP() << "the kernel has no Landlock";
    if (options_.sandbox == SandboxKind::kSeccomp && for_host_ && !SeccompCanNotify())
      GTEST_SKIP() << "seccomp cannot notify here";
    SandboxFixture::SetUp();
  }

  // Runs `action` confined, in the state folder, and returns the status as waitpid does.
  int RunConfined(const std::function<int()>& action) const {
    const Confinement confinement{{fs::canonical(headers_)}, fs::canonical(state_), for_host_};
    const pid_t child = fork();
    if (child == 0) {
      if (chdir(state_.c_str()) != 0 || !EnterSandbox(options_.sandbox, confinement).ok())
        std::_Exit(127);
      std::_Exit(action());
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }
};

INSTANTIATE_TEST_SUITE_P(Each, SandboxTest,
                         testing::Combine(testing::Values(SandboxKind::kLandlock,
                                                          SandboxKind::kSeccomp),
                                          testing::Bool()),
                         [](const auto& each) {
                           return absl::StrCat(std::get<0>(each.param) == SandboxKind::kLandlock
                                                   ? "Landlock"
                                                   : "Seccomp",
                                               std::get<1>(each.param) ? "Host" : "Nvrtc");
                         });

TEST_P(SandboxTest, OrdinaryIncludesWork) {
  // As in bazel-bin, these headers are behind links.
  for (const auto& entry : fs::directory_iterator(FindShippedHeaders(options_.program)))
    fs::create_symlink(entry.path(), headers_ / entry.path().filename());
  const auto code = Compile(
      Include(headers_ / "deep/../deep/value.h") +
      (for_host_ ? "#include <cstring>\nbool Is(char* s) { return std::strstr(s, s + 1); }\n"
                   "[[gnu::used]] const char* value = VALUE;"
                 : "#include <cuda/std/cstdint>\n__device__ char value[] = VALUE;"));
  ASSERT_EQ(code.status(), absl::OkStatus());
  EXPECT_THAT(code->image, HasSubstr("ordinary"));
  EXPECT_EQ(code->log, "");
}

TEST_P(SandboxTest, NoPathLeadsToASecret) {
  const ScratchFolder neighbour = ValueOrDie(ScratchFolder::Create(state_));
  const posix::UniqueFd inherited(memfd_create("secret", 0));
  const std::string descriptor = absl::StrCat("/fd/", inherited.get());
  for (const fs::path& file : {neighbour.path() / "task.cc", state_ / "modules/8/entry",
                               fs::path("/proc/self" + descriptor), headers_ / "deep/control.h"}) {
    WriteSecret(file);
  }
  fs::create_symlink(secret_, headers_ / "deep/link.h");
  fs::create_symlink(folder_, headers_ / "deep/up");

  ASSERT_THAT(Shown(Include(headers_ / "deep/control.h")), HasSubstr(kSecret));
  const fs::path name = secret_.filename();
  for (const fs::path& path : std::vector<fs::path>{
           secret_, "../.." / name, headers_ / ".." / name, headers_ / "deep/link.h",
           headers_ / "deep/up" / name, "/proc/self/root" + secret_.string(),
           "/proc/self/cwd/../.." / name, "/proc/self" + descriptor,
           absl::StrCat("/proc/", getpid(), descriptor),
           ".." / neighbour.path().filename() / "task.cc", "../modules/8/entry"}) {
    EXPECT_THAT(Shown(Include(path)), testing::AllOf(HasSubstr(path), Not(HasSubstr(kSecret))));
  }
  EXPECT_THAT(Shown("#include \"/etc/passwd\""),
              testing::AllOf(HasSubstr("does not compile"), Not(HasSubstr("root:"))));
}

TEST_P(SandboxTest, NoDirectiveReadsASecret) {
  const fs::path control = headers_ / "control.h";
  WriteSecret(control);
  std::vector<std::string> sources = {
      "#define NAME <$>\n#include NAME",
      "#if __has_include(\"$\")\n#define J(a, b) a##b\nint x = J(sword, fish);\n#endif"};
  if (for_host_) sources.emplace_back(R"(asm(".data\n.incbin \"$\"");)");
  const auto naming = [](std::string source, const fs::path& file) {
    return source.replace(source.find('$'), 1, file);
  };
  for (const std::string& source : sources) {
    EXPECT_THAT(Shown(naming(source, control)), HasSubstr(kSecret)) << source;
    EXPECT_THAT(Shown(naming(source, secret_)), Not(HasSubstr(kSecret))) << source;
  }
  // Only some compilers know the first, or quote the line that an error is said to be in.
  for (const std::string& source :
       {absl::StrCat(for_host_ ? "[[gnu::used]]" : "__device__", " char x[] = {\n#embed \"$\"\n};"),
        std::string("#line 1 \"$\"\nint x = y;")}) {
    EXPECT_THAT(Shown(naming(source, secret_)), Not(HasSubstr(kSecret))) << source;
  }
}

TEST_P(SandboxTest, OnlyTheScratchFolderCanBeChanged) {
  const std::string header = headers_ / "deep/value.h", fresh = headers_ / "new.h";
  const std::string before = ReadFile(header, 100);
  const pid_t outsider = getpid();
  const std::vector<std::function<int()>> forbidden = {
      [&] { return open(secret_.c_str(), O_RDONLY); },
      [&] { return open(folder_.c_str(), O_RDONLY | O_DIRECTORY); },
      [&] { return open(header.c_str(), O_WRONLY); },
      [&] { return open(header.c_str(), O_RDONLY | O_TRUNC); },
      [&] { return open(header.c_str(), O_ACCMODE | O_TRUNC); },
      [&] { return open(fresh.c_str(), O_RDONLY | O_CREAT, 0600); },
      [&] { return open("../new.h", O_WRONLY | O_CREAT, 0600); },
      [&] { return truncate(header.c_str(), 0); },
      [&] { return unlink(header.c_str()); },
      [&] { return std::rename(secret_.c_str(), "moved"); },
      [&] { return std::rename("own", fresh.c_str()); },
      [&] { return link(secret_.c_str(), "linked"); },
      [&] { return symlink(secret_.c_str(), "image"); },
      [&] { return socket(AF_INET, SOCK_DGRAM, 0); },
      [&] { return socket(AF_UNIX, SOCK_STREAM, 0); },
      [&] { return kill(outsider, 0); }};
  const int status = RunConfined([&] {
    if (!WriteFile("own", ReadFile(header, 100))) return 100;
    chmod(header.c_str(), 0777);
    for (size_t i = 0; i < forbidden.size(); ++i) {
      if (forbidden[i]() >= 0) return static_cast<int>(i + 1);
    }
    return 0;
  });
  EXPECT_EQ(status, 0) << "step " << WEXITSTATUS(status);
  EXPECT_EQ(ReadFile(state_ / "own", 100), before);
  EXPECT_EQ(ReadFile(header, 100), before);
  EXPECT_EQ(fs::status(header).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_FALSE(fs::exists(fresh));
}

TEST_P(SandboxTest, ACrashIsSeenAsOne) {
  const int status = RunConfined([] { return std::raise(SIGKILL); });
  EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << status;
}

class SandboxChoiceTest : public SandboxFixture, public testing::WithParamInterface<bool> {
 protected:
  SandboxChoiceTest() : SandboxFixture(GetParam()) {}

  // On a thread whose children find that the kernel lacks these calls.
  absl::StatusOr<CompiledCode> CompileWithout(const std::vector<uint32_t>& calls,
                                              const std::string& text) const {
    std::vector<sock_filter> code = {{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)}};
    for (const uint32_t call : calls) {
      code.push_back({BPF_JMP | BPF_JEQ | BPF_K, 0, 1, call});
      code.push_back({BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | ENOSYS});
    }
    code.push_back({BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW});
    const sock_fprog filter{static_cast<uint16_t>(code.size()), code.data()};
    const auto compile = [&] {
      EXPECT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
      EXPECT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
      return Compile(text);
    };
    return std::async(std::launch::async, compile).get();
  }
};

INSTANTIATE_TEST_SUITE_P(Each, SandboxChoiceTest, testing::Bool(),
                         [](const auto& each) { return each.param ? "Host" : "Nvrtc"; });

TEST_P(SandboxChoiceTest, WithoutLandlockOrNamespacesSeccompIsTaken) {
  if (for_host_ && !SeccompCanNotify()) GTEST_SKIP() << "seccomp cannot notify here";
  const std::vector<uint32_t> missing = {kLandlockCall, SYS_unshare, SYS_setns, SYS_ptrace};
  EXPECT_EQ(CompileWithout(missing, Include(headers_ / "deep/value.h")).status(), absl::OkStatus());
  const absl::Status refused = CompileWithout(missing, Include(secret_)).status();
  EXPECT_THAT(refused, FailsWith(ErrorKind::kCompileFailed, secret_.string()));
  EXPECT_THAT(refused.ToString(), Not(HasSubstr(kSecret)));
}

TEST_P(SandboxChoiceTest, NothingIsCompiledUnconfined) {
  const auto is_refused = [](const char* cause) {
    return testing::AllOf(FailsWith(ErrorKind::kUnavailable, "cannot be confined"),
                          FailsWith(ErrorKind::kUnavailable, cause));
  };
  EXPECT_THAT(CompileWithout({kLandlockCall, SYS_socketpair}, ""), is_refused("Landlock"));
  if (for_host_ && SeccompCanNotify()) {
    EXPECT_THAT(CompileWithout({kLandlockCall, SYS_seccomp}, ""), is_refused("seccomp"));
    EXPECT_THAT(CompileWithout({kLandlockCall, SYS_ioctl}, ""), is_refused("Linux 5.9"));
  }
  options_.sandbox = SandboxKind::kLandlock;
  EXPECT_THAT(CompileWithout({kLandlockCall}, ""), is_refused("Landlock"));

  options_.sandbox = SandboxKind::kAuto;
  options_.shipped_headers = folder_;
  options_.host_compiler_reads = {folder_};
  EXPECT_THAT(Compile(""), is_refused("holds the daemon's files"));
}

}  // namespace
}  // namespace stfd

// With the real NVRTC, which needs no GPU. The daemon's program is the compiler process.
#include "daemon/compile/code_store.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <latch>
#include <string>
#include <thread>
#include <vector>

#include "daemon/compile/files.h"
#include "daemon/compile/generated_sources.h"
#include "daemon/compile/images.h"
#include "daemon/compile/test_folder.h"
#include "daemon/ops/algorithms/algorithms.h"
#include "gmock/gmock.h"

namespace stfd {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

constexpr const char* kDaemon = "daemon/stfd";
constexpr const char* kKernel = "__global__ void seven(int* x) { *x = 7; }";

auto FailsToCompile(const std::string& text) { return FailsWith(ErrorKind::kCompileFailed, text); }

// Each call of Compile is a daemon's whole life.
class CodeStoreTest : public FolderTest {
 protected:
  struct Daemon {
    explicit Daemon(CodeStoreTest& test)
        : compiler(test.options_),
          store(compiler, {test.options_.state_folder, "7", 1 << 20},
                [&test](std::string_view text) { test.warnings_.emplace_back(text); }) {}

    Compiler compiler;
    CodeStore store;
  };

  void SetUp() override {
    const absl::StatusOr<Toolchain> nvrtc = FindNvrtc(90, {}, false);
    // Bazel's environment has it. A host that only runs the bundle may not.
    if (!nvrtc.ok() && std::getenv("TEST_SRCDIR") == nullptr) GTEST_SKIP() << nvrtc.status();
    fs::create_directory(options_.state_folder);
  }

  absl::StatusOr<CodeStore::Code> Compile(const SourceUnit& unit) {
    return Daemon(*this).store.CompileModule(unit);
  }
  CodeOrigin OriginOf(const SourceUnit& unit) { return ValueOrDie(Compile(unit)).origin; }

  Compiler::Options options_{.program = kDaemon,
                             .compute_capability = 90,
                             .state_folder = folder_ / "state",
                             .shipped_headers = FindShippedHeaders(kDaemon),
                             .toolkit_headers = false};
  std::vector<std::string> warnings_;
};

TEST_F(CodeStoreTest, CubAndTheStandardLibraryNeedNoToolkitHeaders) {
  const auto code = Compile({R"(
    #if __has_include(<cuda_runtime_api.h>) || __has_include(<vector_types.h>)
    #error the toolkit is not hidden
    #endif
    #include <cub/block/block_scan.cuh>
    #include <cub/warp/warp_reduce.cuh>
    #include <cuda/std/array>
    #include <cuda/std/limits>
    static_assert(CCCL_MAJOR_VERSION == 3 && CCCL_MINOR_VERSION == 2);
    extern "C" __global__ void prefix_sums(int* x) {
      __shared__ cub::BlockScan<int, 64>::TempStorage block;
      __shared__ cub::WarpReduce<int>::TempStorage warps[2];
      cuda::std::array<int, 1> v{x[threadIdx.x] & cuda::std::numeric_limits<short>::max()};
      cub::BlockScan<int, 64>(block).InclusiveSum(v[0], v[0]);
      x[threadIdx.x] = cub::WarpReduce<int>(warps[threadIdx.x / 32]).Sum(v[0]);
    })"});
  ASSERT_EQ(code.status(), absl::OkStatus());
  EXPECT_EQ(CheckCubin(code->compiled->image), absl::OkStatus());
  EXPECT_THAT(code->compiled->image, HasSubstr("prefix_sums"));
}

TEST_F(CodeStoreTest, TheToolkitsHeadersComeAfterOursUnlessHidden) {
  const SourceUnit unit{
      "#include <cuda_fp8.h>\n#include <cuda/version>\n"
      "static_assert(CCCL_MINOR_VERSION == 2 && sizeof(__nv_fp8_e4m3) == 1);"};
  options_.toolkit_headers = true;
  EXPECT_EQ(Compile(unit).status(), absl::OkStatus());
  options_.toolkit_headers = false;
  EXPECT_THAT(Compile(unit), FailsToCompile("cannot open source file \"cuda_fp8.h\""));
}

TEST_F(CodeStoreTest, HalfTypesWorkInAnInstalledPackageAndItsLossIsExplained) {
  const SourceUnit unit{R"(
    #include <cuda_bf16.h>
    #include <cuda_fp16.h>
    __global__ void widen(__half2* x, __nv_bfloat16* y) { *y = __hmul(*y, __low2float(*x)); })"};
  const fs::path built = options_.shipped_headers, installed = folder_ / "share/stfd/include";
  fs::create_directory(folder_ / "bin");
  ASSERT_TRUE(WriteFile(folder_ / "bin/stfd", ""));
  options_.shipped_headers = FindShippedHeaders(folder_ / "bin/stfd");
  EXPECT_THAT(Compile(unit), FailsToCompile("\nThe headers that ship with stfd"));

  fs::create_directories(installed / "cub");
  for (const char* name :
       {"cub/version.cuh", "nv", "cuda_fp16.h", "cuda_fp16.hpp", "cuda_bf16.h", "cuda_bf16.hpp"}) {
    fs::copy(built / name, installed / name, fs::copy_options::recursive);
  }
  options_.shipped_headers = FindShippedHeaders(folder_ / "bin/stfd");
  EXPECT_EQ(options_.shipped_headers, fs::canonical(installed));
  EXPECT_EQ(Compile(unit).status(), absl::OkStatus());
}

TEST_F(CodeStoreTest, OptionsReachTheSourceAndOutliveTheDaemon) {
  const SourceUnit unit{
      .text = R"(
        #include "lib/scale.cuh"
        static_assert(FLAG == 1 && TWICE(WIDTH) == 8 && sizeof(WORDS) == 13 && EMPTY 1);
        #warning mind the gap)",
      .defines = {"FLAG", "WIDTH=2 + 2", "TWICE(x)=2 * (x)", "WORDS=\"-I/etc a=\\\"b\\\"\"",
                  "EMPTY="},
      .headers = {{"lib/scale.cuh",
                   "#include <base.h>\ntemplate <class T, int N> KERNEL scale(T*) {}"},
                  {"base.h", "#define KERNEL __global__ void"}},
      .name_expressions = {"scale<float, 4>", "scale<char, WIDTH>", "scale<float, 4>"},
      .name = "my \"dir\"\\main.cu"};
  const CodeStore::Code first = ValueOrDie(Compile(unit));
  EXPECT_EQ(first.origin, CodeOrigin::kCompiled);
  EXPECT_THAT(first.compiled->symbols,
              testing::ElementsAre(testing::Pair("scale<char, WIDTH>", "_Z5scaleIcLi4EEvPT_"),
                                   testing::Pair("scale<float, 4>", "_Z5scaleIfLi4EEvPT_")));
  EXPECT_THAT(first.compiled->image, HasSubstr("_Z5scaleIcLi4EEvPT_"));
  EXPECT_THAT(first.compiled->log, testing::StartsWith("my \"dir\"\\main.cu(4): warning"));

  options_.program = folder_ / "no such program";
  const CodeStore::Code second = ValueOrDie(Compile(unit));
  EXPECT_EQ(second.origin, CodeOrigin::kStateFolder);
  EXPECT_EQ(second.digest, first.digest);
  EXPECT_EQ(second.compiled->image, first.compiled->image);
  EXPECT_EQ(second.compiled->log, first.compiled->log);
  EXPECT_EQ(second.compiled->symbols, first.compiled->symbols);
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);)
    EXPECT_THAT(line, testing::Not(HasSubstr("libnvrtc")));
}

TEST_F(CodeStoreTest, TheMessageIsTheFirstErrorAtTheUsersLine) {
  const std::string checked = "template <int N> __global__ void k() { static_assert(N > 0); }\n";
  const std::vector<std::pair<SourceUnit, std::string>> mistakes = {
      {{.text = "#warning an error\n\nint x = y;\nint z = w;", .defines = {"A"}, .name = "app.cu"},
       "app.cu(3): error: identifier \"y\" is undefined"},
      {{.text = "#include <a.h>", .headers = {{"a.h", "\nint x = y;"}}},
       "a.h(2): error: identifier \"y\" is undefined"},
      {{.text = "#include <a.h>\n\ntemplate __global__ void k<0>();",
        .headers = {{"a.h", checked}},
        .name = "app.cu"},
       "a.h(1): error: static assertion failed (instantiated at line 3 of app.cu)"},
      {{.text = checked, .name_expressions = {"k<1>", "j<1>"}},
       "name expression \"j<1>\": error: identifier \"j\" is undefined"},
      {{.text = "#warning first\nvoid f(); __global__ void k() { f(); }"},
       "ptxas fatal   : Unresolved extern function '_Z1fv'"}};
  Daemon daemon(*this);
  for (const auto& [unit, error] : mistakes) {
    EXPECT_EQ(daemon.store.CompileModule(unit).status().message(),
              "the source does not compile: " + error);
  }
  EXPECT_THAT(FilesIn(folder_), testing::IsEmpty());
}

TEST_F(CodeStoreTest, TheSameSourceFromSixteenThreadsCompilesOnce) {
  constexpr int kClients = 16;
  Daemon daemon(*this);
  std::vector<CodeOrigin> origins(kClients);
  std::latch ready(kClients);
  std::vector<std::jthread> clients;
  clients.reserve(kClients);
  for (CodeOrigin& origin : origins) {
    clients.emplace_back([&] {
      ready.arrive_and_wait();
      origin = ValueOrDie(daemon.store.CompileModule({kKernel})).origin;
    });
  }
  clients.clear();
  EXPECT_THAT(origins, testing::Contains(CodeOrigin::kCompiled).Times(1));
  EXPECT_THAT(origins, testing::Contains(CodeOrigin::kMemory).Times(kClients - 1));
}

TEST_F(CodeStoreTest, AnEntryServesOnlyItsArchitectureAndHeaders) {
  options_.shipped_headers = folder_ / "include";
  fs::create_directories(folder_ / "include/deep");
  ASSERT_TRUE(WriteFile(folder_ / "include/deep/value.h", "#define VALUE 1"));
  const SourceUnit unit{"#include <deep/value.h>\n__global__ void k(int* x) { *x = VALUE; }"};
  EXPECT_EQ(OriginOf(unit), CodeOrigin::kCompiled);
  EXPECT_EQ(OriginOf(unit), CodeOrigin::kStateFolder);
  options_.compute_capability = 80;
  EXPECT_EQ(OriginOf(unit), CodeOrigin::kCompiled);
  ASSERT_TRUE(WriteFile(folder_ / "include/deep/value.h", "#define VALUE 22"));
  EXPECT_EQ(OriginOf(unit), CodeOrigin::kCompiled);
}

TEST_F(CodeStoreTest, SourceIsKeptHoweverItNamesAHeader) {
  options_.shipped_headers = folder_ / "include";
  fs::create_directory(options_.shipped_headers);
  const fs::path header = options_.shipped_headers / "value.h";
  const SourceUnit unit{.text = "#include HEADER\n__device__ int value = VALUE;",
                        .defines = {"HEADER=\"" + header.string() + "\""}};
  ASSERT_TRUE(WriteFile(header, "#define VALUE 1"));
  EXPECT_EQ(OriginOf(unit), CodeOrigin::kCompiled);
  EXPECT_EQ(OriginOf(unit), CodeOrigin::kStateFolder);
  ASSERT_TRUE(WriteFile(header, "#define VALUE 22"));
  EXPECT_EQ(OriginOf(unit), CodeOrigin::kCompiled);
}

TEST_F(CodeStoreTest, AnUnusableStateFolderCostsOnlyTheKeepingAndOneWarning) {
  ASSERT_TRUE(WriteFile(folder_ / "file", ""));
  options_.state_folder = folder_ / "file/state";
  Daemon daemon(*this);
  EXPECT_EQ(ValueOrDie(daemon.store.CompileModule({kKernel})).origin, CodeOrigin::kCompiled);
  EXPECT_EQ(ValueOrDie(daemon.store.CompileModule({kKernel})).origin, CodeOrigin::kMemory);
  EXPECT_EQ(ValueOrDie(daemon.store.CompileModule({"int x;"})).origin, CodeOrigin::kCompiled);
  EXPECT_THAT(warnings_, testing::ElementsAre(HasSubstr("compiled code is not kept")));
}

// Adds an operation that scans one new array into another with the client's operator.
void AddScan(Program& program, DataType type, const std::string& source,
             std::vector<std::string> places = {}) {
  const auto index = static_cast<uint32_t>(program.tasks.size());
  program.tasks.push_back({.operation = index, .first_argument = 2 * index});
  for (const uint32_t slot : {2 * index, 2 * index + 1}) {
    program.slots.push_back({.type = type, .rank = 1, .bytes = InfoOf(type).bytes});
    program.arguments.push_back(slot);
  }
  program.sizes.resize(1);
  program.operations.push_back(
      {.kind = OpKind::kAlgorithm,
       .first_task = index,
       .parameters = {{"values", Access::kRead}, {"result", Access::kWrite}},
       .source = source,
       .places = std::move(places),
       .routine = {.kind = Routine::kScan}});
}

TEST(GeneratedSources, EqualAlgorithmsShareATextAndOthersDoNot) {
  Program program;
  AddScan(program, DataType::kInt32, "a + b");
  AddScan(program, DataType::kFloat32, "a + b");
  AddScan(program, DataType::kInt32, "a * b");
  AddScan(program, DataType::kInt32, "a + b", {""});
  AddScan(program, DataType::kInt32, "a + b");
  const GeneratedSources sources = ValueOrDie(GenerateSources(program, 90));
  EXPECT_THAT(sources.on_device, testing::ElementsAre(1, 2, 3, 0, 1));
  EXPECT_THAT(sources.on_host, testing::ElementsAre(0, 0, 0, 4, 0));
  for (const GeneratedSources::Unit& unit : sources.units) {
    EXPECT_TRUE(unit.text == AlgorithmSource(program, program.OperationOf(unit.first_task),
                                             unit.for_host ? 0 : 90));
  }
}

TEST_F(CodeStoreTest, AnAlgorithmCompilesWithoutTheToolkitAndIsKept) {
  Program program;
  AddScan(program, DataType::kInt16, "a ^ b");
  for (const CodeOrigin origin : {CodeOrigin::kCompiled, CodeOrigin::kStateFolder}) {
    const auto code = Daemon(*this).store.CompileProgram(program);
    ASSERT_EQ(code.status(), absl::OkStatus());
    EXPECT_EQ(code->modules.at(0).origin, origin);
    EXPECT_THAT(code->modules.at(0).compiled->image, HasSubstr("stfd_pass0"));
  }
}

}  // namespace
}  // namespace stfd

// Source with headers and options, and the module store, through kernels that run.
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <future>
#include <string>
#include <vector>

#include "examples/support/private_daemon.h"
#include "tests/gpu/gpu.h"

namespace stfd::test {
namespace {

class GpuWithoutToolkitHeaders : public Gpu {
 protected:
  std::vector<std::string> flags() const override { return {"--no-toolkit-headers"}; }
};

constexpr const char* kOffsetSource = R"(
  #include "offset.cuh"
  using Alias = int;
  template <class T, int N> __global__ void offset(T* x) { *x = moved<T>(N); }
)";

CompileOptions OffsetOptions(int base, const std::string& formula = "BASE + n") {
  return {
      .defines = {"BASE=" + std::to_string(base)},
      .headers = {{"offset.cuh", "template <class T> T moved(int n) { return " + formula + "; }"}},
      .name_expressions = {"offset<int, 4>", "offset<Alias, 2 + 3>"},
      .source_name = "offset.cu"};
}

Module CompileOffset(Client& client, const CompileOptions& options) {
  return client.compile(kOffsetSource, options);
}

int32_t RunOffset(Client& client, const Module& module,
                  const std::string& name = "offset<int, 4>") {
  const auto x = client.zeros<int32_t>({1});
  Graph graph;
  graph.kernel(module.kernel(name), {}, {write(x)});
  client.submit(graph).wait();
  return x.to_vector()[0];
}

TEST_F(GpuWithoutToolkitHeaders, SourceUsesCubTheStandardLibraryAndHalfTypes) {
  EXPECT_TRUE(Refused({ErrorCode::kCompileFailed, {}, "cuda_runtime_api.h"},
                      [&] { client().compile("#include <cuda_runtime_api.h>"); }));
  const Module module = client().compile(R"(
    #include <cuda_bf16.h>
    #include <cuda_fp16.h>
    #include <cub/block/block_scan.cuh>
    #include <cub/warp/warp_reduce.cuh>
    #include <cuda/std/functional>
    extern "C" __global__ void sums(int* x, int* totals, __half a) {
      __shared__ cub::BlockScan<int, 64>::TempStorage block;
      __shared__ cub::WarpReduce<int>::TempStorage warps[2];
      const int i = threadIdx.x;
      int value = __bfloat162int_rn(__hmul(__int2bfloat16_rn(x[i]), __float2bfloat16(a)));
      const int total = cub::WarpReduce<int>(warps[i / 32]).Sum(value);
      if (i % 32 == 0) totals[i / 32] = total;
      cub::BlockScan<int, 64>(block).InclusiveScan(value, value, cuda::std::plus<>());
      x[i] = value;
    }
  )");
  const auto x = client().array(Iota(64));
  const auto totals = client().zeros<int32_t>({2});
  Graph graph;
  graph.kernel(module.kernel("sums"), {.block = 64}, {rw(x), write(totals), Half(2.0F)});
  Submit(graph);
  Ints expected;
  for (int i = 0; i < 64; ++i) expected.push_back(i * (i + 1));
  EXPECT_EQ(x.to_vector(), expected);
  EXPECT_EQ(totals.to_vector(), (Ints{31 * 32, 63 * 64 - 31 * 32}));
}

TEST_F(Gpu, EachSetOfOptionsMakesAModuleOfItsOwn) {
  const Module first = CompileOffset(client(), OffsetOptions(10));
  EXPECT_EQ(RunOffset(client(), first), 14);
  EXPECT_EQ(RunOffset(client(), first, "offset<Alias, 2 + 3>"), 15);
  EXPECT_EQ(RunOffset(client(), CompileOffset(client(), OffsetOptions(20))), 24);
  EXPECT_EQ(RunOffset(client(), CompileOffset(client(), OffsetOptions(10, "BASE * n"))), 40);
  EXPECT_TRUE(Refused({ErrorCode::kNotFound, 0, "offset<int, 6>"},
                      [&] { RunOffset(client(), first, "offset<int, 6>"); }));
  EXPECT_TRUE(Refused({ErrorCode::kCompileFailed, {}, "offset.cuh(2): error"},
                      [&] { CompileOffset(client(), OffsetOptions(10, "\nmisspelt")); }));
  EXPECT_TRUE(Refused({.text = "NAME=VALUE"}, [&] { client().compile("", {.defines = {"-G"}}); }));
}

TEST_F(Gpu, SourceIncludesItsHeadersAndNoOtherFileInEitherSandbox) {
  for (const char* sandbox : {"auto", "seccomp"}) {
    const support::PrivateDaemon own({"--backend", "cuda", "--compiler-sandbox", sandbox});
    const std::string secret = std::filesystem::path(own.socket()).replace_filename("secret.h");
    std::ofstream(secret) << "#error swordfish";
    Client client({.socket = own.socket()});
    const Module module = client.compile(
        std::string("#include <cuda/std/cstdint>\n") + kOffsetSource, OffsetOptions(10));
    EXPECT_EQ(RunOffset(client, module), 14);
    for (const std::string& file : {secret, std::string("/etc/passwd")}) {
      EXPECT_TRUE(Refused({ErrorCode::kCompileFailed, {}, "open source file"},
                          [&] { client.compile("#include \"" + file + "\""); }));
    }
  }
}

TEST_F(Gpu, SixteenClientsCompileOnceAndTheCodeOutlivesTheDaemon) {
  support::PrivateDaemon own(std::vector<std::string>{"--backend", "cuda"});
  const auto origin_in = [](Client client) {
    const Module module = CompileOffset(client, OffsetOptions(30));
    EXPECT_EQ(RunOffset(client, module, "offset<Alias, 2 + 3>"), 35);
    return module.origin();
  };
  const auto connect = [&own] { return Client({.socket = own.socket()}); };

  std::vector<std::future<CodeOrigin>> clients(16);
  for (auto& origin : clients)
    origin = std::async(std::launch::async, [&] { return origin_in(connect()); });
  std::vector<CodeOrigin> origins(clients.size());
  std::ranges::transform(clients, origins.begin(), &std::future<CodeOrigin>::get);
  EXPECT_EQ(std::ranges::count(origins, CodeOrigin::kCompiled), 1);
  EXPECT_EQ(std::ranges::count(origins, CodeOrigin::kMemory), 15);

  const auto state = std::filesystem::path(own.socket()).replace_filename("state");
  own.Stop();
  // Or the next daemon would load the code before a client asks for it.
  EXPECT_GT(std::filesystem::remove_all(state / "hot-programs"), 0U);
  own.Start();
  EXPECT_EQ(origin_in(connect()), CodeOrigin::kStateFolder);

  const std::filesystem::path store = state / "modules" / std::to_string(geteuid());
  for (const auto& entry : std::filesystem::directory_iterator(store))
    std::filesystem::resize_file(entry, entry.file_size() - 1);
  own.Restart();
  EXPECT_EQ(origin_in(connect()), CodeOrigin::kCompiled);
}

}  // namespace
}  // namespace stfd::test

#include <string>
#include <vector>

#include "tests/gpu/gpu.h"

namespace stfd::test {
namespace {

void CheckAxpy(Client& client, const Module& module) {
  EXPECT_EQ(module.symbols(), std::vector<std::string>{"axpy"});
  const auto x = client.array(Iota(100));
  const auto y = client.array(Ints(100, 5));
  Graph graph;
  graph.kernel(module.kernel("axpy"), {.grid = 4, .block = 32}, {3, read(x), rw(y), 100});
  client.submit(graph).wait();
  Ints expected;
  for (int i = 0; i < 100; ++i) expected.push_back(5 + 3 * i);
  EXPECT_EQ(y.to_vector(), expected);
}

TEST_F(Gpu, AKernelLoadsFromSource) { CheckAxpy(client(), client().compile(Image("axpy.source"))); }

TEST_F(Gpu, AKernelLoadsFromPtx) { CheckAxpy(client(), client().load_ptx(Image("axpy.ptx"))); }

TEST_F(Gpu, AKernelLoadsFromAFatbin) {
  CheckAxpy(client(), client().load_fatbin(Image("axpy.fatbin")));
}

TEST_F(Gpu, AKernelLoadsFromACubin) {
  const uint32_t major = device().compute_capability / 10;
  if (major != 8 && major != 9) GTEST_SKIP() << "no cubin was built for this GPU";
  CheckAxpy(client(), client().load_cubin(Image("axpy_sm_" + std::to_string(major) + "0.cubin")));
}

TEST_F(Gpu, AModuleOfSeventeenMegabytesLoads) {
  constexpr size_t kBytes = 17 << 20;
  std::string ptx;
  while (ptx.size() < kBytes) ptx += "// " + std::string(1000, '.') + "\n";
  CheckAxpy(client(), client().load_ptx(ptx + Image("axpy.ptx")));
  CheckAxpy(client(), client().load_fatbin(Image("axpy.fatbin") + std::string(kBytes, '\0')));
}

TEST_F(Gpu, AModulePastTheLimitIsRefusedWithItsSize) {
  constexpr size_t kLimit = 64 << 20;
  const Error error = ErrorOf([&] { client().load_ptx(std::string(kLimit + 1, ' ')); });
  EXPECT_EQ(error.code(), ErrorCode::kLimitExceeded);
  EXPECT_EQ(error.details().limit.value().size, kLimit + 1);
  EXPECT_EQ(error.details().limit.value().limit, kLimit);
}

TEST_F(Gpu, KernelsAreFoundByTheirPlainNamesIfThoseAreUnique) {
  const Module module = client().compile(R"(
    __global__ void plain(int* x) { *x = 1; }
    namespace outer { __global__ void inner(int* x) { *x = 2; } }
    template <int Value> __global__ void constant(int* x) { *x = Value; }
    template __global__ void constant<3>(int*);
    __global__ void twice(int* x) { *x = 4; }
    __global__ void twice(float* x) { *x = 5; }
  )");
  const auto x = client().zeros<int32_t>({1});
  const auto run = [&](const std::string& name) {
    Graph graph;
    graph.kernel(module.kernel(name), {}, {write(x)});
    Submit(graph);
    return x.to_vector()[0];
  };
  EXPECT_EQ(run("plain"), 1);
  EXPECT_EQ(run("outer::inner"), 2);
  EXPECT_EQ(run("constant<3>"), 3);
  EXPECT_EQ(run("_Z5twicePi"), 4);
  EXPECT_TRUE(Refused({.task = 0, .text = "_Z5twicePi"}, [&] { run("twice"); }));
  EXPECT_TRUE(Refused({ErrorCode::kNotFound, 0, "_Z5plainPi"}, [&] { run("absent"); }));
}

TEST_F(Gpu, SourceMayIncludeTheHalfPrecisionHeader) {
  const Module module = client().compile(R"(
    #include <cuda_fp16.h>
    extern "C" __global__ void scale(__half* x, __half a) {
      x[threadIdx.x] = __hmul(x[threadIdx.x], a);
    }
  )");
  const auto x = client().array(std::vector{Half(1.5F), Half(-3.0F)});
  Graph graph;
  graph.kernel(module.kernel("scale"), {.block = 2}, {rw(x), Half(0.5F)});
  Submit(graph);
  EXPECT_EQ(x.to_vector(), (std::vector{Half(0.75F), Half(-1.5F)}));
}

TEST_F(Gpu, APreparedGraphOutlivesItsModule) {
  const auto x = client().zeros<int32_t>({1});
  Prepared prepared;
  {
    Graph graph;
    graph.kernel(client().compile("__global__ void seven(int* x) { *x = 7; }").kernel("seven"), {},
                 {write(x)});
    prepared = client().prepare(graph);
  }
  client().synchronize();
  prepared.launch().wait();
  EXPECT_EQ(x.to_vector(), Ints{7});
}

TEST_F(Gpu, SourceWithASyntaxErrorIsRefusedWithTheLog) {
  const Error error =
      ErrorOf([&] { client().compile("__global__ void broken() {\n  misspelt +;\n}"); });
  EXPECT_EQ(error.code(), ErrorCode::kCompileFailed);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "source(2)", error.details().compile_log);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "misspelt", error.details().compile_log);
}

TEST_F(Gpu, PtxThatIsTooNewIsRefusedWithWhatIsSupported) {
  std::string ptx = Image("axpy.ptx");
  const size_t version = ptx.find(".version ");
  ptx.replace(version, ptx.find('\n', version) - version, ".version 99.9");
  const Error error = ErrorOf([&] { client().load_ptx(ptx); });
  EXPECT_EQ(error.code(), ErrorCode::kCompileFailed);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "from CUDA ", error.what());
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "99.9", error.details().compile_log);
}

TEST_F(Gpu, ACubinForAnotherGpuIsRefusedWithWhatIsSupported) {
  const uint32_t capability = device().compute_capability;
  const std::string foreign = Image(capability / 10 == 8 ? "axpy_sm_90.cubin" : "axpy_sm_80.cubin");
  EXPECT_TRUE(Refused({ErrorCode::kCompileFailed, {}, "sm_" + std::to_string(capability)},
                      [&] { client().load_cubin(foreign); }));
}

TEST_F(Gpu, TruncatedImagesAreRefused) {
  const Refusal refusal{ErrorCode::kCompileFailed, {}, "truncated"};
  const std::string cubin = Image("axpy_sm_90.cubin");
  for (const size_t size : {size_t{3}, size_t{64}, cubin.size() / 2, cubin.size() - 1}) {
    EXPECT_TRUE(Refused(refusal, [&] { client().load_cubin(cubin.substr(0, size)); })) << size;
  }
  const std::string fatbin = Image("axpy.fatbin");
  for (const size_t size : {size_t{3}, size_t{16}, fatbin.size() / 2, fatbin.size() - 1}) {
    EXPECT_TRUE(Refused(refusal, [&] { client().load_fatbin(fatbin.substr(0, size)); })) << size;
  }
  CheckAxpy(client(), client().load_fatbin(fatbin));
}

}  // namespace
}  // namespace stfd::test

// This process's own CUDA work and the daemon's, on the same storage.
#include <cuda_runtime_api.h>

#include <atomic>
#include <cuda/buffer>
#include <cuda/stream>
#include <optional>
#include <vector>

#include "stfd/memory_resource.h"
#include "tests/gpu/slow_fill.h"
#include "tests/support/checks.h"
#include "tests/support/fixture.h"
#include "tests/support/work.h"

#define ASSERT_CUDA(call) ASSERT_STREQ(cudaGetErrorName(call), "cudaSuccess")

namespace stfd::test {
namespace {

using DeviceWords = buffer<int32_t, device_accessible>;

class GpuResources : public DaemonTest {
 protected:
  std::string backend() const override { return "cuda"; }

  cudaStream_t stream() {
    EXPECT_EQ(cudaSetDevice(0), cudaSuccess);
    if (!stream_) stream_.emplace(::cuda::device_ref(0));
    return stream_->get();
  }

  // After what is in the stream.
  Ints Download(const int32_t* from, size_t count) {
    Ints values(count, -1);
    EXPECT_EQ(cudaMemcpyAsync(values.data(), from, count * 4, cudaMemcpyDefault, stream()),
              cudaSuccess);
    EXPECT_EQ(cudaStreamSynchronize(stream()), cudaSuccess);
    return values;
  }

  // A kernel of this process writes, then a graph adds, and then this process reads.
  template <typename Resource>
  void CheckThereAndBack(const Resource& resource, size_t count) {
    SCOPED_TRACE(count);
    DeviceWords words(resource, count, stream());
    int32_t* const last_two = words.data() + count - 2;
    Graph graph;
    AddTo(graph, words.view(), 5);
    const Prepared add = client().prepare(graph);
    ASSERT_CUDA(SlowFill(stream(), last_two + 1, 30));
    Future added = add.launch({}, {.stream = stream()});
    EXPECT_EQ(Download(last_two, 2), (Ints{5, 35}));
    EXPECT_EQ(added.wait().transfers, 0);
  }

 private:
  std::optional<::cuda::stream> stream_;
};

TEST_F(GpuResources, DeviceMemoryIsTheSameOnBothSides) {
  const device_resource resource(client(), device());
  const DeviceWords neighbour(resource, 1);
  for (const size_t count : {2, 1000, 3'000'001}) CheckThereAndBack(resource, count);
  EXPECT_EQ(Download(neighbour.data(), 1), Ints{0});
}

TEST_F(GpuResources, HostMemoryIsAddressedByBothSidesKernels) {
  const host_device_resource resource(client());
  const buffer<int32_t, host_accessible> neighbour(resource, 1);
  for (const size_t count : {2, 1000, 3'000'001}) CheckThereAndBack(resource, count);
  EXPECT_EQ(neighbour[0], 0);
  cudaPointerAttributes attributes{};
  ASSERT_CUDA(cudaPointerGetAttributes(&attributes, neighbour.data()));
  EXPECT_EQ(attributes.type, cudaMemoryTypeHost);
}

TEST_F(GpuResources, ACudaBufferGoesIntoAGraph) {
  const device_resource resource(client());
  const Ints values = Iota(1000);
  const ::cuda::device_buffer<int32_t> words(stream(), resource, values.data(),
                                             values.data() + values.size());
  Graph graph;
  AddTo(graph, resource.view(words), 5);
  Future added = client().submit(graph, {.stream = stream()});
  EXPECT_EQ(Download(words.data(), 1000), Iota(1000, 5));
  added.wait();
}

TEST_F(GpuResources, NeighboursShareAMappingAndLargeAlignmentsHold) {
  device_resource resource(client());
  const DeviceWords first(resource, 1), second(resource, 1);
  EXPECT_EQ(second.data(), first.data() + 64);
  for (const size_t alignment : {4096UL, 8 * kMiB}) {
    auto* words = static_cast<int32_t*>(resource.allocate(stream(), 8, alignment));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(words) % alignment, 0);
    Submit(FillGraph(resource.view(words + 1, {1}), 6));
    EXPECT_EQ(Download(words, 2), (Ints{0, 6}));
    resource.deallocate(stream(), words, 8, alignment);
  }
}

TEST_F(GpuResources, DeallocatedMemoryLastsForTheStream) {
  device_resource resource(client());
  std::optional<DeviceWords> doomed(std::in_place, resource, 1, stream());
  int32_t* const address = doomed->data();
  // The first launch loads the kernels, which would wait for the held stream.
  ASSERT_CUDA(SlowFill(stream(), address, 1));
  static std::atomic<bool> open;
  open = false;
  ASSERT_CUDA(
      cudaLaunchHostFunc(stream(), [](void*) { Eventually([] { return open.load(); }); }, nullptr));
  ASSERT_CUDA(SlowFill(stream(), address, 2));
  doomed.reset();
  client().synchronize();

  const DeviceWords meanwhile(resource, 1);
  EXPECT_NE(meanwhile.data(), address);
  EXPECT_EQ(cudaStreamQuery(stream()), cudaErrorNotReady);
  open = true;
  resource.trim();
  const DeviceWords afterwards(resource, 1);
  EXPECT_EQ(afterwards.data(), address);
  EXPECT_EQ(Download(afterwards.data(), 1), Ints{0});
}

TEST_F(GpuResources, MemoryThatIsDeallocatedInACaptureStaysForItsReplays) {
  device_resource resource(client());
  std::optional<DeviceWords> doomed(std::in_place, resource, kWordsPerMiB * 2, stream());
  int32_t* const address = doomed->data();
  ASSERT_CUDA(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeGlobal));
  ASSERT_CUDA(cudaMemsetAsync(address, 1, 4, stream()));
  doomed.reset();
  cudaGraph_t captured = nullptr;
  ASSERT_CUDA(cudaStreamEndCapture(stream(), &captured));
  resource.trim();
  cudaGraphExec_t executable = nullptr;
  ASSERT_CUDA(cudaGraphInstantiate(&executable, captured, 0));
  ASSERT_CUDA(cudaGraphLaunch(executable, stream()));
  EXPECT_EQ(Download(address, 1), Ints{0x01010101});
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(captured);
}

TEST_F(GpuResources, MemoryGoesBackOnBothSides) {
  // In all more than the device has, so a leak on either side runs out of memory.
  device_resource resource(client());
  const size_t bytes = device().memory_bytes / 8;
  for (int round = 0; round < 9; ++round) {
    auto* words = static_cast<int32_t*>(resource.allocate(stream(), bytes));
    ASSERT_CUDA(SlowFill(stream(), words + bytes / 4 - 1, round));
    resource.deallocate(stream(), words, bytes);
  }
  resource.trim();
  ASSERT_CUDA(cudaStreamSynchronize(stream()));
  EXPECT_LT(daemon().engine().device_bytes, bytes);
}

}  // namespace
}  // namespace stfd::test

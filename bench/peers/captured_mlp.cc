#include "bench/peers/captured_mlp.h"

#include <cublasLt.h>

#include <cstddef>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "bench/harness/check_cuda.h"
#include "bench/harness/cuda_graphs.h"
#include "bench/harness/cuda_owners.h"
#include "bench/peers/check_library.h"

namespace stfd::bench {
namespace {

constexpr size_t kLtWorkspaceBytes = 32 << 20;  // What NVIDIA recommends for Hopper.

template <typename Handle>
using LtOwner = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

template <typename Handle, typename Create, typename... Arguments>
LtOwner<Handle> CreateLt(Create create, cublasStatus_t (*destroy)(Handle), Arguments... arguments) {
  Handle handle = nullptr;
  CheckLibrary(create(&handle, arguments...), "creating an object of cuBLASLt");
  return {handle, destroy};
}

class CapturedMlp final : public Mlp {
 public:
  CapturedMlp(DataType type, int64_t largest_batch) : Mlp(type, largest_batch) {
    activations_.push_back(CopyToDevice(Input()));
    for (size_t layer = 0; layer < kLayers; ++layer) {
      weights_.push_back(CopyToDevice(Weights(layer)));
      biases_.push_back(CopyToDevice(Bias(layer)));
      activations_.push_back(
          AllocateOnDevice<std::byte>(largest_batch * kWidths[layer + 1] * size_of(type)));
    }
    for (int64_t batch = 1; batch <= largest_batch; ++batch) {
      graphs_.push_back(Capture(stream_.get(), [&] {
        for (size_t layer = 0; layer < kLayers; ++layer) IssueLayer(layer, batch);
      }));
    }
  }

 private:
  // cuBLAS stores by columns, so to it each row of a batch is a column.
  void IssueLayer(size_t layer, int64_t batch) {
    const auto matmul = CreateLt(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy,
                                 CUBLAS_COMPUTE_32F, CUDA_R_32F);
    const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
      CheckLibrary(cublasLtMatmulDescSetAttribute(matmul.get(), attribute, &value, sizeof(value)),
                   "cublasLtMatmulDescSetAttribute");
    };
    set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE,
        layer + 1 < kLayers ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, biases_[layer].get());

    const auto layout = [this](int64_t rows, int64_t columns) {
      return CreateLt(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy,
                      type() == DataType::kFloat16 ? CUDA_R_16F : CUDA_R_32F, rows, columns, rows);
    };
    const auto weights = layout(kWidths[layer], kWidths[layer + 1]);
    const auto in = layout(kWidths[layer], batch);
    const auto out = layout(kWidths[layer + 1], batch);

    const auto preference =
        CreateLt(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
    CheckLibrary(cublasLtMatmulPreferenceSetAttribute(
                     preference.get(), CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &kLtWorkspaceBytes,
                     sizeof(kLtWorkspaceBytes)),
                 "cublasLtMatmulPreferenceSetAttribute");
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    CheckLibrary(
        cublasLtMatmulAlgoGetHeuristic(lt_.get(), matmul.get(), weights.get(), in.get(), out.get(),
                                       out.get(), preference.get(), 1, &best, &found),
        "cublasLtMatmulAlgoGetHeuristic");
    if (found == 0) throw std::runtime_error("cuBLASLt has no algorithm");

    const float alpha = 1;
    const float beta = 0;
    std::byte* result = activations_[layer + 1].get();
    CheckLibrary(
        cublasLtMatmul(lt_.get(), matmul.get(), &alpha, weights_[layer].get(), weights.get(),
                       activations_[layer].get(), in.get(), &beta, result, out.get(), result,
                       out.get(), &best.algo, workspace_.get(), kLtWorkspaceBytes, stream_.get()),
        "cublasLtMatmul");
  }

  void Run(int64_t batch) override { LaunchAndWait(graphs_[batch - 1], stream_.get()); }

  void WriteOutput(const Bytes& bytes) override {
    CheckCuda(cudaMemcpyAsync(activations_.back().get(), bytes.data(), bytes.size(),
                              cudaMemcpyDefault, stream_.get()),
              "cudaMemcpyAsync");
    Synchronize(stream_.get());
  }

  Bytes ReadOutput() override { return CopyToHost(activations_.back().get(), output_bytes()); }

  CudaStream stream_ = CreateStream();
  LtOwner<cublasLtHandle_t> lt_ = CreateLt(cublasLtCreate, cublasLtDestroy);
  CudaMemory<std::byte> workspace_ = AllocateOnDevice<std::byte>(kLtWorkspaceBytes);
  std::vector<CudaMemory<std::byte>> weights_;
  std::vector<CudaMemory<std::byte>> biases_;
  std::vector<CudaMemory<std::byte>> activations_;  // The input, and each layer's output.
  std::vector<CudaExecutable> graphs_;
};

}  // namespace

std::unique_ptr<Mlp> MakeCapturedMlp(DataType type, int64_t largest_batch) {
  return std::make_unique<CapturedMlp>(type, largest_batch);
}

}  // namespace stfd::bench

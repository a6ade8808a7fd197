#include "bench/peers/cholesky_peers.h"

#include <cublas_v2.h>
#include <cusolverDn.h>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "bench/harness/cuda_graphs.h"
#include "bench/harness/cuda_owners.h"
#include "bench/peers/check_library.h"
#include "bench/peers/cudastf_tasks.h"
#include "bench/work/test_matrix.h"

namespace stfd::bench {
namespace {

constexpr double kOne = 1;
constexpr double kMinusOne = -1;
constexpr double kZero = 0;
constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;
constexpr int kTileWorkspaceDoubles = 1 << 20;

// A process's contenders of one order share their memory.
std::shared_ptr<double[]> MatrixOfOrder(int64_t order) {
  static std::map<int64_t, std::weak_ptr<double[]>> matrices;
  std::shared_ptr<double[]> matrix = matrices[order].lock();
  if (matrix == nullptr) matrices[order] = matrix = AllocateOnDevice<double>(order * order);
  return matrix;
}

class PeerFactorization final : public Factorization {
 public:
  PeerFactorization(CholeskyPeer peer, const Tiling& tiling)
      : Factorization(tiling.order),
        n_(tiling.order),
        tile_(peer == CholeskyPeer::kCusolver ? n_ : std::min(tiling.tile, n_)) {
    cublasHandle_t blas = nullptr;
    CheckLibrary(cublasCreate(&blas), "cublasCreate");
    blas_.reset(blas);
    cusolverDnHandle_t solver = nullptr;
    CheckLibrary(cusolverDnCreate(&solver), "cusolverDnCreate");
    solver_.reset(solver);
    int doubles = 0;
    CheckLibrary(cusolverDnDpotrf_bufferSize(solver, kLower, tile_, a_.get(), n_, &doubles),
                 "cusolverDnDpotrf_bufferSize");
    // Whole multiples keep all workspaces aligned.
    workspace_doubles_ = (doubles / kTileWorkspaceDoubles + 1) * kTileWorkspaceDoubles;
    const size_t tiles = NumberOf(n_ - 1, n_ - 1) + 1;
    workspaces_ = AllocateOnDevice<double>(tiles * workspace_doubles_);

    if (peer == CholeskyPeer::kCusolver) {
      factor_ = [this] {
        Issue({TileTask::Routine::kPotrf, 0, 0, 0}, stream_.get());
        Synchronize(stream_.get());
      };
    } else if (peer == CholeskyPeer::kCudastfStream) {
      factor_ = RunOnCudastfStreams(tiles, StreamTasks());
    } else {
      factor_ = RunAsCudastfGraph(tiles, StreamTasks());
    }
  }

 private:
  // Counts the tiles of the lower triangle.
  size_t NumberOf(int64_t row, int64_t column) const {
    return row / tile_ * (row / tile_ + 1) / 2 + column / tile_;
  }

  std::vector<StreamTask> StreamTasks() {
    std::vector<StreamTask> tasks;
    for (const TileTask& task : TileTasks({n_, tile_})) {
      const auto [routine, i, j, k] = task;
      std::vector<size_t> reads;
      if (routine != TileTask::Routine::kPotrf) reads.push_back(NumberOf(j, k));
      if (routine == TileTask::Routine::kGemm) reads.push_back(NumberOf(i, k));
      tasks.push_back({NumberOf(i, j), std::move(reads),
                       [this, task](cudaStream_t stream) { Issue(task, stream); }});
    }
    return tasks;
  }

  void Issue(const TileTask& task, cudaStream_t stream) {
    const auto [routine, i, j, k] = task;
    const auto at = [this](int64_t row, int64_t column) { return a_.get() + column * n_ + row; };
    const auto extent = [this](int64_t first) { return std::min(tile_, n_ - first); };
    // Tasks that change one tile never run at the same time, so they can share a workspace.
    double* workspace = workspaces_.get() + NumberOf(i, j) * workspace_doubles_;
    if (routine == TileTask::Routine::kPotrf) {
      CheckLibrary(cusolverDnSetStream(solver_.get(), stream), "cusolverDnSetStream");
      CheckLibrary(cusolverDnDpotrf(solver_.get(), kLower, extent(k), at(k, k), n_, workspace,
                                    workspace_doubles_, info_.get()),
                   "cusolverDnDpotrf");
      return;
    }
    cublasHandle_t blas = BlasOn(stream);
    CheckLibrary(cublasSetWorkspace(blas, workspace, workspace_doubles_ * sizeof(double)),
                 "cublasSetWorkspace");
    if (routine == TileTask::Routine::kTrsm) {
      CheckLibrary(cublasDtrsm(blas, CUBLAS_SIDE_RIGHT, kLower, CUBLAS_OP_T, CUBLAS_DIAG_NON_UNIT,
                               extent(i), extent(k), &kOne, at(k, k), n_, at(i, k), n_),
                   "cublasDtrsm");
    } else if (routine == TileTask::Routine::kSyrk) {
      CheckLibrary(cublasDsyrk(blas, kLower, CUBLAS_OP_N, extent(i), extent(k), &kMinusOne,
                               at(i, k), n_, &kOne, at(i, i), n_),
                   "cublasDsyrk");
    } else {
      CheckLibrary(cublasDgemm(blas, CUBLAS_OP_N, CUBLAS_OP_T, extent(i), extent(j), extent(k),
                               &kMinusOne, at(i, k), n_, at(j, k), n_, &kOne, at(i, j), n_),
                   "cublasDgemm");
    }
  }

  cublasHandle_t BlasOn(cudaStream_t stream) {
    CheckLibrary(cublasSetStream(blas_.get(), stream), "cublasSetStream");
    return blas_.get();
  }

  void Restore() override {
    FillTestMatrix(a_.get(), n_, stream_.get());
    Synchronize(stream_.get());
  }

  void Factor() override { factor_(); }

  std::vector<double> MatrixTimes(const std::vector<double>& x) override {
    const CudaMemory<double> in = CopyToDevice(x);
    const CudaMemory<double> out = AllocateOnDevice<double>(n_);
    CheckLibrary(cublasDgemv(BlasOn(stream_.get()), CUBLAS_OP_N, n_, n_, &kOne, a_.get(), n_,
                             in.get(), 1, &kZero, out.get(), 1),
                 "cublasDgemv");
    Synchronize(stream_.get());
    return CopyToHost(out.get(), n_);
  }

  std::vector<double> FactorsTimes(const std::vector<double>& x) override {
    const CudaMemory<double> vector = CopyToDevice(x);
    for (const cublasOperation_t operation : {CUBLAS_OP_T, CUBLAS_OP_N}) {
      CheckLibrary(cublasDtrmv(BlasOn(stream_.get()), kLower, operation, CUBLAS_DIAG_NON_UNIT, n_,
                               a_.get(), n_, vector.get(), 1),
                   "cublasDtrmv");
    }
    Synchronize(stream_.get());
    return CopyToHost(vector.get(), n_);
  }

  int64_t n_;
  int64_t tile_;
  CudaStream stream_ = CreateStream();
  std::shared_ptr<double[]> a_ = MatrixOfOrder(n_);
  CudaMemory<int> info_ = AllocateOnDevice<int>(1);  // Never read: a failure shows in the residual.
  int workspace_doubles_ = 0;
  CudaMemory<double> workspaces_{nullptr, &cudaFree};
  std::unique_ptr<cublasContext, decltype(&cublasDestroy)> blas_{nullptr, &cublasDestroy};
  std::unique_ptr<cusolverDnContext, decltype(&cusolverDnDestroy)> solver_{nullptr,
                                                                           &cusolverDnDestroy};
  std::function<void()> factor_;
};

}  // namespace

std::unique_ptr<Factorization> MakeCholeskyPeer(CholeskyPeer peer, const Tiling& tiling) {
  return std::make_unique<PeerFactorization>(peer, tiling);
}

}  // namespace stfd::bench

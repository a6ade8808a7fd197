// Forward substitution on Hopper's tensor cores. Part of builtins.cu.
//
// cuBLAS spends most of a trsm in a chain of small kernels along the diagonal, and a tile Cholesky
// waits for that chain in every step. This kernel does 256 rows of it at once.
//
// A block has some columns of x, and each of its warps keeps a panel of 32 rows in registers. The
// warps take turns: one solves its panel, a lane to a column, and those below subtract its share.
#pragma once

#include "daemon/device/cuda/matrix_arguments.h"

namespace stfd::cuda {

// sums (16 x 8) += a (16 x 4) b (4 x 8), by a warp. Lane 4 g + t has rows g and g + 8 of a's column
// t and of the sums' columns 2 t and 2 t + 1, and row t of b's column g.
__device__ inline void AddProduct(double (&upper)[2], double (&lower)[2], double a_upper,
                                  double a_lower, double b) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
      "{%0, %1, %2, %3};"
      : "+d"(upper[0]), "+d"(upper[1]), "+d"(lower[0]), "+d"(lower[1])
      : "d"(a_upper), "d"(a_lower), "d"(b));
#endif
}

class Substitution {
 public:
  static constexpr int kPanel = 32;
  static constexpr int kColumns = SubstitutionArguments::kColumnsPerBlock;
  static constexpr int kWarps = SubstitutionArguments::kMaxOrder / kPanel;

  // Neighbouring turns use different halves, so that one barrier a turn is enough. The padding
  // avoids bank conflicts.
  struct alignas(16) Shared {
    double diagonal[2][kPanel][kPanel + 2];  // The panel's own triangle, by column.
    double x[2][kPanel][kColumns + 4];
    double reciprocals[SubstitutionArguments::kMaxOrder];
  };

  __device__ Substitution(const SubstitutionArguments& problem, Shared& shared)
      : problem_(problem), shared_(shared) {}

  __device__ void Run() {
    const int thread = threadIdx.x;
    double diagonal[kPanel / kWarps];
    LoadDiagonal(0, diagonal);
    ForEachSum([&](double& sum, int row, int column) {
      const double* x = X(row, column);
      sum = x == nullptr || problem_.alpha == 0 ? 0 : problem_.alpha * *x;
    });
    shared_.reciprocals[thread] =
        problem_.unit_diagonal || thread >= problem_.order ? 1 : 1 / Triangle(thread, thread);
    StoreDiagonal(0, diagonal);
    __syncthreads();

#pragma unroll 1
    for (int turn = 0; turn * kPanel < problem_.order; ++turn) {
      auto& solved = shared_.x[turn % 2];
      // What the next steps need is fetched while one warp solves.
      double shares[kPanel / 8][kPanel / 4];
      LoadDiagonal(turn + 1, diagonal);
      if (warp_ == turn) {
        ForEachSum([&](double& sum, int row, int column) { solved[row][column] = sum; });
        __syncwarp();
        if (lane_ < kColumns) SolveColumn(turn);
        __syncwarp();
        ForEachSum([&](double& sum, int row, int column) { sum = solved[row][column]; });
        // Or the compiler keeps registers for them while it solves.
        for (auto& of_row : shares) {
          for (double& share : of_row) share = 0;
        }
      } else {
        LoadShares(turn, shares);
      }
      StoreDiagonal(turn + 1, diagonal);
      __syncthreads();
      if (warp_ > turn && warp_ * kPanel < problem_.order) Subtract(turn, shares);
    }
    ForEachSum([&](double& sum, int row, int column) {
      if (double* x = X(row, column)) *x = sum;
    });
  }

 private:
  __device__ double Triangle(int row, int column) const {
    const StridedMatrix& matrix = problem_.triangle;
    const auto* data = static_cast<const double*>(matrix.data);
    return data[row * matrix.row_stride + column * matrix.column_stride];
  }

  // Counting within this warp's panel. Null outside the matrix.
  __device__ double* X(int row, int column) const {
    const int64_t i = warp_ * kPanel + row;
    const int64_t j = int64_t{blockIdx.x} * kColumns + column;
    if (i >= problem_.order || j >= problem_.columns) return nullptr;
    const StridedMatrix& x = problem_.x;
    return static_cast<double*>(x.data) + i * x.row_stride + j * x.column_stride;
  }

  template <typename Use>
  __device__ void ForEachSum(Use use) {
#pragma unroll
    for (int i = 0; i < kPanel / 8; ++i) {
#pragma unroll
      for (int j = 0; j < kColumns / 4; ++j) {
        use(sums_[i][j / 2][j % 2], 8 * i + lane_ / 4, j / 2 * 8 + lane_ % 4 * 2 + j % 2);
      }
    }
  }

  // This thread's row and column in a panel's triangle. Lanes run along the dense axis.
  __device__ int2 PlaceInDiagonal(int part) const {
    const int line = part * kWarps + warp_;
    const int64_t stride = problem_.triangle.row_stride;
    return stride == 1 || stride == -1 ? make_int2(lane_, line) : make_int2(line, lane_);
  }

  __device__ void LoadDiagonal(int turn, double (&values)[kPanel / kWarps]) const {
#pragma unroll
    for (int part = 0; part < kPanel / kWarps; ++part) {
      const auto [i, j] = PlaceInDiagonal(part);
      const int first = turn * kPanel;
      values[part] = j < i && first + i < problem_.order ? Triangle(first + i, first + j) : 0;
    }
  }

  __device__ void StoreDiagonal(int turn, const double (&values)[kPanel / kWarps]) {
#pragma unroll
    for (int part = 0; part < kPanel / kWarps; ++part) {
      const auto [i, j] = PlaceInDiagonal(part);
      shared_.diagonal[turn % 2][j][i] = values[part];
    }
  }

  __device__ void SolveColumn(int turn) {
    double x[kPanel];
#pragma unroll
    for (int i = 0; i < kPanel; ++i) x[i] = shared_.x[turn % 2][i][lane_];
#pragma unroll
    for (int j = 0; j < kPanel; ++j) {
      x[j] *= shared_.reciprocals[turn * kPanel + j];
#pragma unroll
      for (int i = j + 1; i < kPanel; ++i) x[i] -= shared_.diagonal[turn % 2][j][i] * x[j];
    }
#pragma unroll
    for (int i = 0; i < kPanel; ++i) shared_.x[turn % 2][i][lane_] = x[i];
  }

  // The triangle's elements in this warp's rows and the turn's columns.
  __device__ void LoadShares(int turn, double (&shares)[kPanel / 8][kPanel / 4]) const {
#pragma unroll
    for (int i = 0; i < kPanel / 8; ++i) {
      const int row = warp_ * kPanel + 8 * i + lane_ / 4;
      const bool needed = warp_ > turn && row < problem_.order;
#pragma unroll
      for (int k = 0; k < kPanel / 4; ++k) {
        shares[i][k] = needed ? Triangle(row, turn * kPanel + 4 * k + lane_ % 4) : 0;
      }
    }
  }

  __device__ void Subtract(int turn, const double (&shares)[kPanel / 8][kPanel / 4]) {
#pragma unroll
    for (int k = 0; k < kPanel / 4; ++k) {
#pragma unroll
      for (int j = 0; j < kColumns / 8; ++j) {
        const double x = -shared_.x[turn % 2][4 * k + lane_ % 4][8 * j + lane_ / 4];
#pragma unroll
        for (int i = 0; i < kPanel / 8; i += 2) {
          AddProduct(sums_[i][j], sums_[i + 1][j], shares[i][k], shares[i + 1][k], x);
        }
      }
    }
  }

  const SubstitutionArguments& problem_;
  Shared& shared_;
  const int warp_ = threadIdx.x / kPanel;
  const int lane_ = threadIdx.x % kPanel;
  double sums_[kPanel / 8][kColumns / 8][2];  // This lane's part of the panel, in tiles of 8 x 8.
};

}  // namespace stfd::cuda

// It does nothing in the PTX that other GPUs get. Two blocks fit on a multiprocessor.
extern "C" __global__ void __launch_bounds__(stfd::cuda::SubstitutionArguments::kMaxOrder, 2)
    stfd_substitute(const stfd::cuda::SubstitutionArguments problem) {
#if __CUDA_ARCH__ >= 900
  __shared__ stfd::cuda::Substitution::Shared shared;
  stfd::cuda::Substitution(problem, shared).Run();
#endif
}

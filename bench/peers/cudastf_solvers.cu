#include "bench/peers/cudastf_solvers.h"

#include <cuda/experimental/stf.cuh>
#include <limits>
#include <vector>

#include "bench/harness/check_cuda.h"
#include "bench/harness/cuda_graphs.h"
#include "bench/harness/cuda_owners.h"

namespace stfd::bench {

namespace stf = cuda::experimental::stf;

namespace {

using Scalar = stf::scalar_view<double>;
using Sum = stf::reducer::sum<double>;
using Vector = stf::slice<double>;

// What kernels capture.
struct Addresses {
  size_t n;
  const int32_t* starts;
  const int32_t* columns;
  const double* values;
  const double* b;
  double* x;
  double* r;
  double* p;
  double* q;
  double* pq;
  double* rr;
  double* old_rr;
  double* rr_on_host;  // If not null, each round ends by storing rr there.
};

// Each dependency costs CUDASTF time on the host, so only these three are logical data. They put
// the tasks in a chain, which orders all other accesses too.
struct Tracked {
  template <typename Context>
  Tracked(Context& context, const Addresses& at)
      : p(context.logical_data(stf::make_slice(at.p, at.n), stf::data_place::device(0))),
        pq(context.logical_data(Scalar(at.pq), stf::data_place::device(0))),
        rr(context.logical_data(Scalar(at.rr), stf::data_place::device(0))) {}

  stf::logical_data<Vector> p;
  stf::logical_data<Scalar> pq;
  stf::logical_data<Scalar> rr;
};

// Keep these four kernels in step with those of stfd_solver.cc.
template <typename Context>
void Start(Context& context, Tracked& data, Addresses at) {
  context.parallel_for(data.p.shape(), data.p.write(), data.rr.reduce(Sum{}))
          ->*[at] __device__(size_t i, Vector, double& rr) {
                at.x[i] = 0;
                at.r[i] = at.p[i] = at.b[i];
                rr += at.b[i] * at.b[i];
              };
}

template <typename Context>
void Multiply(Context& context, Tracked& data, Addresses at) {
  context.parallel_for(data.p.shape(), data.p.read(), data.pq.reduce(Sum{}))
          ->*[at] __device__(size_t i, stf::slice<const double>, double& pq) {
                double row = 0;
                for (int e = at.starts[i], end = at.starts[i + 1]; e < end; ++e)
                  row += at.values[e] * at.p[at.columns[e]];
                at.q[i] = row;
                pq += at.p[i] * row;
                if (i == 0) *at.old_rr = *at.rr;
              };
}

template <typename Context>
void Step(Context& context, Tracked& data, Addresses at) {
  context.parallel_for(data.p.shape(), data.pq.read(), data.rr.reduce(Sum{}))
          ->*[at] __device__(size_t i, Scalar pq, double& rr) {
                const double alpha = *at.old_rr / *pq;
                const double next_x = at.x[i] + alpha * at.p[i];
                const double next_r = at.r[i] - alpha * at.q[i];
                at.x[i] = next_x;
                at.r[i] = next_r;
                rr += next_r * next_r;
              };
}

template <typename Context>
void Turn(Context& context, Tracked& data, Addresses at) {
  context.parallel_for(data.p.shape(), data.rr.read(), data.p.rw())
          ->*[at] __device__(size_t i, Scalar rr, Vector) {
                at.p[i] = at.r[i] + *rr / *at.old_rr * at.p[i];
                if (i == 0 && at.rr_on_host != nullptr) *at.rr_on_host = *rr;
              };
}

// Holds the problem and the vectors on the device.
class DeviceSolver : public Solver {
 public:
  using Solver::Solver;

 protected:
  std::vector<double> Solution() const final { return CopyToHost(x_.get(), n_); }

  Addresses addresses(double* rr_on_host = nullptr) const {
    return {n_,           starts_.get(), columns_.get(), values_.get(), b_.get(),
            x_.get(),     r_.get(),      p_.get(),       q_.get(),      &scalars_[0],
            &scalars_[1], &scalars_[2],  rr_on_host};
  }

  bool GoesOn(double rr, uint32_t rounds) const {
    return rr > problem().limit() && rounds < Poisson::kMaxRounds;
  }

 private:
  size_t n_ = problem().unknowns();
  CudaMemory<int32_t> starts_ = CopyToDevice(problem().starts);
  CudaMemory<int32_t> columns_ = CopyToDevice(problem().columns);
  CudaMemory<double> values_ = CopyToDevice(problem().values);
  CudaMemory<double> b_ = CopyToDevice(problem().b);
  CudaMemory<double> x_ = AllocateOnDevice<double>(n_);
  CudaMemory<double> r_ = AllocateOnDevice<double>(n_);
  CudaMemory<double> p_ = AllocateOnDevice<double>(n_);
  CudaMemory<double> q_ = AllocateOnDevice<double>(n_);
  CudaMemory<double> scalars_ = AllocateOnDevice<double>(3);
};

// The context serves all solves, so its streams and its pinned memory are made once.
class StreamSolver final : public DeviceSolver {
 public:
  explicit StreamSolver(int32_t side) : DeviceSolver(side), data_(context_, addresses()) {
    // Each reduction calls cudaMallocAsync, whose pool would else be emptied at every wait.
    cudaMemPool_t pool = nullptr;
    CheckCuda(cudaDeviceGetDefaultMemPool(&pool, 0), "cudaDeviceGetDefaultMemPool");
    uint64_t keep = std::numeric_limits<uint64_t>::max();
    CheckCuda(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep),
              "cudaMemPoolSetAttribute");
  }
  ~StreamSolver() override { context_.finalize(); }

 private:
  uint32_t Solve() override {
    const Addresses at = addresses();
    Start(context_, data_, at);
    Multiply(context_, data_, at);
    uint32_t rounds = 0;
    do {
      Step(context_, data_, at);
      Turn(context_, data_, at);
      // The next round's, so that the device has work while the host waits and tests.
      Multiply(context_, data_, at);
    } while (GoesOn(context_.wait(data_.rr), ++rounds));
    CheckCuda(cudaStreamSynchronize(context_.fence()), "cudaStreamSynchronize");
    return rounds;
  }

  stf::stream_ctx context_;
  Tracked data_;
};

template <typename AddTasks>
CudaExecutable Record(const Addresses& at, AddTasks add_tasks) {
  stf::graph_ctx context;
  Tracked data(context, at);
  add_tasks(context, data, at);
  return Instantiate(*context.finalize_as_graph());
}

void AddRound(stf::graph_ctx& context, Tracked& data, Addresses at) {
  Multiply(context, data, at);
  Step(context, data, at);
  Turn(context, data, at);
}

// Waiting inside a graph_ctx would build a graph for every round. This builds two in all.
class GraphSolver final : public DeviceSolver {
 public:
  using DeviceSolver::DeviceSolver;

 private:
  uint32_t Solve() override {
    CheckCuda(cudaGraphLaunch(start_.get(), stream_.get()), "cudaGraphLaunch");
    uint32_t rounds = 0;
    do {
      CheckCuda(cudaGraphLaunch(round_.get(), stream_.get()), "cudaGraphLaunch");
      CheckCuda(cudaStreamSynchronize(stream_.get()), "cudaStreamSynchronize");
    } while (GoesOn(rr_[0], ++rounds));
    return rounds;
  }

  CudaMemory<double> rr_ = AllocatePinned<double>(1);
  CudaStream stream_ = CreateStream();
  CudaExecutable start_ = Record(addresses(), Start<stf::graph_ctx>);
  CudaExecutable round_ = Record(addresses(rr_.get()), AddRound);
};

}  // namespace

std::unique_ptr<Solver> MakeCudastfStreamSolver(int32_t side) {
  return std::make_unique<StreamSolver>(side);
}

std::unique_ptr<Solver> MakeCudastfGraphSolver(int32_t side) {
  return std::make_unique<GraphSolver>(side);
}

}  // namespace stfd::bench

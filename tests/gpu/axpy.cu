// Built in every form that the daemon takes.
extern "C" __global__ void axpy(int a, const int* x, int* y, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] += a * x[i];
}

// Rung 3: each level folds the upper half onto the lower, which meets no bank conflicts. A thread owns one element.
__global__ void reduce_v3_sequential(const float* x, float* sums, long long n) {
  extern __shared__ float part[];
  const unsigned t = threadIdx.x;
  const long long i = (long long)blockIdx.x * blockDim.x + t;
  part[t] = i < n ? x[i] : 0.0f;
  __syncthreads();
  for (unsigned s = blockDim.x / 2; s > 0; s /= 2) {
    if (t < s) part[t] += part[t + s];
    __syncthreads();
  }
  if (t == 0) sums[blockIdx.x] = part[0];
}

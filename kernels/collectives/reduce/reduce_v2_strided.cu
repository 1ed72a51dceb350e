// Rung 2: the same tree, with each level's additions given to the block's first threads. A thread loads one element.
__global__ void reduce_v2_strided(const float* x, float* sums, long long n) {
  extern __shared__ float part[];
  const unsigned t = threadIdx.x;
  const long long i = (long long)blockIdx.x * blockDim.x + t;
  part[t] = i < n ? x[i] : 0.0f;
  __syncthreads();
  for (unsigned s = 1; s < blockDim.x; s *= 2) {
    const unsigned left = 2 * s * t;
    if (left < blockDim.x) part[left] += part[left + s];
    __syncthreads();
  }
  if (t == 0) sums[blockIdx.x] = part[0];
}

// A block waits until all the lower blocks have added their terms, and then adds its own.
// With more blocks than the GPU holds at once, the job would have to come from a ticket.
// Launch: grid=jobs, block=32
__global__ void ordered_sum(const float* terms, int* semaphore, float* out, int jobs) {
  const int lane = threadIdx.x, job = blockIdx.x;
  const float term = terms[job * 32 + lane];
  volatile int& finished = *semaphore;
  while (finished < job) continue;
  __threadfence();  // the sum is read after the wait
  out[lane] = job == 0 ? term : out[lane] + term;
  __threadfence();  // and it is written before the release
  __syncwarp();
  if (lane == 0) finished = job + 1;
}

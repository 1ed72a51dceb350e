// The producer never looks at `words`, so it is up to four layers ahead of the consumer.
// Needs: sm_90a
// Launch: grid=32, block=64
#include "block_reduce.cuh"
#include "cp_async_bulk.cuh"
#include "pipeline.cuh"

__global__ void streamed_layers(const float* x, const float* w, unsigned* words, float* out, int layers) {
  __shared__ alignas(128) float stages[4][32];
  __shared__ Pipeline<4> pipeline;
  const int row = blockIdx.x, lane = threadIdx.x % 32;
  if (threadIdx.x == 0) pipeline.init(32);  // one arrival per consumer lane
  __syncthreads();

  if (threadIdx.x >= 32) {
    for (int layer = 0; layer < layers && lane == 0; ++layer)
      cp_async_bulk(stages[layer % 4], pipeline.producer_acquire(layer, 128), w + (32 * layer + row) * 32,
                    128);
    return;
  }
  float input = x[lane];
  for (int layer = 0; layer < layers; ++layer) {
    pipeline.consumer_wait(layer);
    const float y = tanhf(warp_reduce(stages[layer % 4][lane] * input, Sum()));
    pipeline.consumer_release_thread(layer);
    volatile unsigned* buffer = words + layer % 2 * 32;
    const unsigned flag = (layer / 2 + 1) % 2;
    if (lane == 0) buffer[row] = (__float_as_uint(y) & ~1u) | flag;
    unsigned word;
    do word = buffer[lane];
    while ((word & 1) != flag);
    input = __uint_as_float(word);
  }
  if (row == 0) out[lane] = input;
}

// One warp's attention, for up to 8 queries that share keys and values in shared memory.
// The queries are the upper half of mma's A. With g = lane / 4, four lanes work for query g.
#pragma once
#include "ldmatrix.cuh"
#include "mma.cuh"
#include "mma_softmax.cuh"

// One query's result over some of the keys. Scores are in base 2.
template <int DIM> struct Partial {
  float acc[DIM], row_max, row_sum;
};

template <class T, int GROUP, int DIM> struct WarpAttention {
  const T (*queries)[DIM];
  const int lane = threadIdx.x % 32, g = lane / 4, t = lane % 4;
  MmaSoftmax<T, DIM> softmax = {};

  // Takes the first 16 of `count` keys. Past the last key, a lane reads the last again and gives it no weight.
  __device__ void add(const T* keys, const T* values, int count) {
    const auto four = [&](const T* row) { return *reinterpret_cast<const uint2*>(row + 4 * t); };
    const auto tile = [](auto& all, int i) -> auto& { return reinterpret_cast<float (&)[4]>(all[4 * i]); };
    float score[8] = {};
#pragma unroll
    for (int d = 0; d < DIM; d += 16)
      for (int half = 0; half < 2; ++half) {
        const uint2 q = four(queries[min(g, GROUP - 1)] + d);
        const uint2 k = four(keys + min(8 * half + g, count - 1) * DIM + d);
        mma<T>(tile(score, half), {q.x, 0, q.y, 0}, k.x, k.y);
      }
    unsigned p[1][4];
    softmax.mask_tail(score, count);
    softmax.update(score);
    softmax.rescale_acc();
    softmax.pack_p(score, p);
#pragma unroll
    for (int i = 0; i < DIM / 8; i += 2) {
      unsigned v[4];
      ldmatrix<true>(v, values + min(lane % 16, count - 1) * DIM + 8 * (i + lane / 16));
      for (int half = 0; half < 2; ++half)
        mma<T>(tile(softmax.acc, i + half), p[0], v[2 * half], v[2 * half + 1]);
    }
  }

  __device__ void store(Partial<DIM> (&partials)[GROUP]) {
    softmax.finish_row(0);
    if (g >= GROUP) return;
#pragma unroll
    for (int e = 0; e < DIM / 2; ++e)
      if (softmax.row(e) == 0) partials[g].acc[softmax.column(e)] = softmax.acc[e];
    if (t == 0) partials[g].row_max = softmax.row_max[0], partials[g].row_sum = softmax.row_sum[0];
  }
};

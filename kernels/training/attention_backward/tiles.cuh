// The data of the CUDA rungs: their jobs, the layout of their workspaces, and the ways in and out of those.
// Whatever is touched for the last time is marked to be evicted first, which leaves L2 to Q, dO and the sums of dQ.
#pragma once
#include "halves.cuh"
#include "pdl.cuh"
#include "tma.cuh"

constexpr int BN = 128;  // the keys of a job

struct Job {
  int sequence, kv_head, block;  // a negative block of keys means that there are no more jobs
};

// Query i sees the keys up to i + reach, and a tile has BM queries.
template <int BM>
struct Problem {
  int batch, kv_heads, group, queries, keys, reach;
  int gap, inverse;  // their product is 1 more than a multiple of blocks()

  __device__ __forceinline__ int blocks() const { return (keys + BN - 1u) / BN; }
  __device__ __forceinline__ int tiles() const { return (queries + BM - 1u) / BM; }

  // region: tickets
  // A head's first block of keys has the ticket head * blocks(), and each of the others comes `gap` tickets after
  // the one before. No two jobs have the same ticket, but near either end some tickets have no job.
  __device__ __forceinline__ Job fetch_job(int* tickets) const {
    for (const unsigned heads = batch * kv_heads;;) {
      const unsigned ticket = atomicAdd(tickets, 1);
      if (ticket >= heads * blocks() + (blocks() - 1) * gap) return {0, 0, -1};
      const unsigned block = ticket % blocks() * inverse % blocks(), head = (ticket - block * gap) / blocks();
      if (ticket >= block * gap && head < heads)
        return {int(head / kv_heads), int(head % kv_heads), int(block)};
    }
  }
  // endregion: tickets

  // The first tile that sees a block of keys. A job has at least one tile, even if that is wholly masked.
  __device__ __forceinline__ int first_tile(int block) const {
    return min(unsigned(max(block * BN - reach, 0)) / BM, tiles() - 1);
  }

  // Whether no later block of keys adds to this tile of dQ.
  __device__ __forceinline__ bool is_last(int block, int tile) const {
    return block == blocks() - 1 || tile < first_tile(block + 1);
  }

  // Calls step(head, tile, index) for each of a job's tiles. The index is its place in the workspaces.
  template <class Step>
  __device__ __forceinline__ void for_each_tile(const Job& job, Step step) const {
    const int first = first_tile(job.block);
    int head = job.kv_head * group, tile = tiles() - 1;
#pragma unroll 1
    do {
      step(head, tile, (job.sequence * kv_heads * group + head) * tiles() + tile);
      if (--tile < first) tile = tiles() - 1, ++head;
    } while (head < (job.kv_head + 1) * group);
  }
};

// A (batch, tokens, heads, dim) tensor whose rows are contiguous.
template <class T>
struct Rows {
  T* data;
  long long sequence_stride, token_stride, head_stride;

  __device__ __forceinline__ T* at(int sequence, int token, int head) const {
    return data + sequence * sequence_stride + token * token_stride + head * head_stride;
  }
};

// Two numbers for each query of a tile. They are shuffled within each 16, so that one float4 has the four
// columns that a lane holds of wgmma's accumulator.
template <int BM>
struct Statistics {
  float4 lse[BM / 16][4], minus_delta[BM / 16][4];  // the log-sum-exp is in base 2

  static __device__ __forceinline__ int place(int i) {
    return i / 16 * 16 + i % 8 / 2 * 4 + i / 8 % 2 * 2 + i % 2;
  }
};

// 64 x 64 sums of dQ, in the order of a warpgroup's registers: thread t has the vectors [0][t] to [7][t].
struct Part {
  float4 vectors[8][128];
};

// Rounds a warp's 16 rows of an accumulator and stores them, from `token` on. The four lanes that share a row
// first transpose 4 x 4 pairs among themselves, which gives each of them 16 neighbouring bytes.
template <class T, int N>
__device__ __forceinline__ void store_rows(const float (&acc)[N], float scale, T* head, long long stride,
                                           int token, int tokens) {
  const int lane = threadIdx.x % 32;
  const auto exchange = [&](unsigned& low, unsigned& high, int bit) {
    const unsigned got = __shfl_xor_sync(~0u, lane & bit ? low : high, bit);
    low = lane & bit ? got : low, high = lane & bit ? high : got;
  };
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const int row = token + lane / 4 + 8 * r;
    uint4* to = reinterpret_cast<uint4*>(head + row * stride) + lane % 4;
#pragma unroll
    for (int e = 2 * r; e < N; e += 16) {
      unsigned x[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) x[i] = pack<T>(acc[e + 4 * i] * scale, acc[e + 4 * i + 1] * scale);
      exchange(x[0], x[1], 1), exchange(x[2], x[3], 1), exchange(x[0], x[2], 2), exchange(x[1], x[3], 2);
      if (row < tokens) __stcs(to + e / 16 * 4, {x[0], x[1], x[2], x[3]});
    }
  }
}

__device__ __forceinline__ void load_part(float (&acc)[32], const Part& part) {
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const float4 v = __ldcs(&part.vectors[i][threadIdx.x % 128]);
    acc[4 * i] = v.x, acc[4 * i + 1] = v.y, acc[4 * i + 2] = v.z, acc[4 * i + 3] = v.w;
  }
}

// region: semaphore
// A tile's counter says how many jobs have added to it.
__device__ __forceinline__ void semaphore_wait(const int& counter, int block) {
  for (int seen = 0; seen < block;)
    asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(seen) : "l"(&counter) : "memory");
}

// The wait has no `.read`, so it lasts until the additions have been made.
__device__ __forceinline__ void semaphore_release(int& counter) {
  asm volatile(
      "cp.async.bulk.wait_group 0;"
      "fence.proxy.async.global;"
      "red.release.gpu.global.add.s32 [%0], 1;"
      :
      : "l"(&counter)
      : "memory");
}
// endregion: semaphore

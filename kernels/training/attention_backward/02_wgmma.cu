// Attention's backward pass on Hopper. A persistent block takes one job at a time: 128 keys of one KV head, and
// every tile of BM queries that sees them, from the last tile to the first. It has four warpgroups:
//   two own 64 keys each, keep their dK and dV in registers, and leave dS in shared memory;
//   one multiplies dS by K, which gives this job's term of a tile of dQ;
//   one has a thread that loads by TMA, and three that add those terms to the sums in global memory.
// With ORDERED, the jobs add to a tile of dQ in the order of their keys. So the bits are the same every time, the
// first can store where the others add, and the last can round the result.
// Needs: sm_90a
// Example: attention_backward<__nv_bfloat16, 128, 64, true>
#include "cp_async_bulk.cuh"
#include "groups.cuh"
#include "ldmatrix.cuh"
#include "online_softmax.cuh"
#include "pipeline_async.cuh"
#include "tiles.cuh"
#include "tma.cuh"
#include "vector.cuh"
#include "wgmma.cuh"

constexpr int WRITERS = 3;

template <class T, int D, int BM>
struct Smem {
  static constexpr int PANELS = D / 64, PARTS = BM / 64 * PANELS;
  static constexpr int V_STAGES = D == 64 ? 2 : 1;  // the others have two stages, and that fills the SM
  SwizzledTile<T, BN, D> k[2], v[V_STAGES];
  SwizzledTile<T, BM, D> q[2], d_out[2];
  SwizzledTile<T, BN, BM> ds[2];  // transposed, with a row per key
  Part dq[PARTS];
  Statistics<BM> statistics[2];
  Job jobs[2];
  PipelineAsync<2> job_pipeline;
  Pipeline<2> k_pipeline, q_pipeline;
  PipelineAsync<2> ds_pipeline;
  Pipeline<V_STAGES> v_pipeline;
  PipelineAsync<PARTS, WRITERS> dq_pipeline;  // a stage is a part, and a group is a writer

  // The counts are of warps, but for q_pipeline's, which is of threads.
  __device__ __forceinline__ void init() {
    job_pipeline.init(1, 12 + WRITERS), k_pipeline.init(12), v_pipeline.init(8), q_pipeline.init(256);
    ds_pipeline.init(8, 4), dq_pipeline.init(4, 1);
  }

  // Each thread reads the stage's statistics with loads of its own, and so arrives for itself.
  __device__ __forceinline__ void release_q(unsigned n) { q_pipeline.empty[n % 2].arrive(); }

  // By a whole warp. The shuffles put the job in uniform registers.
  __device__ __forceinline__ bool next_job(unsigned j, Job& job) {
    job_pipeline.consumer_wait(j);
    const Job& next = jobs[j % 2];
    job = {__shfl_sync(~0u, next.sequence, 0), __shfl_sync(~0u, next.kv_head, 0),
           __shfl_sync(~0u, next.block, 0)};
    job_pipeline.consumer_release(j);
    return job.block >= 0;
  }
};

// The descriptor of a corner of tile n. Only its low word varies. The addition is volatile, or the compiler would
// work out every descriptor before the loop, and spill them.
template <class Tile, int STAGES>
__device__ __forceinline__ unsigned long long at(const Tile (&tiles)[STAGES], unsigned n, int row,
                                                 unsigned col) {
  constexpr unsigned TILE = sizeof(Tile) / 16, PANEL = sizeof tiles[0].panel[0] / 16;
  unsigned long long result;
  asm volatile("{ .reg .b32 low; add.u32 low, %1, %2; mov.b64 %0, {low, %3}; }"
               : "=l"(result)
               : "r"(unsigned(tiles[0].at(0, 0)) + n % STAGES * TILE + row * 8),
                 "r"(col / 64 * PANEL + col % 64 / 8), "r"(unsigned(descriptor(nullptr) >> 32)));
  return result;
}

// For ldmatrix and stmatrix: this lane's part of its warp's 16 keys, from a column.
template <class Tile>
__device__ __forceinline__ void* fragment(Tile& tile, int col) {
  const int lane = threadIdx.x % 32, chunk = swizzle_128b(lane, col % 64 / 8 + lane / 16);
  return &tile.panel[col / 64][threadIdx.x / 32 * 16 + lane % 16][8 * chunk];
}

// By a whole warp, whose stores to shared memory are for wgmma or TMA to read.
template <class Pipe>
__device__ __forceinline__ void warp_commit(Pipe& pipeline, typename Pipe::State state, int group = 0) {
  fence_proxy_async();
  __syncwarp();
  if (threadIdx.x % 32 == 0) pipeline.producer_commit(state, group);
}

// Gives each element of an accumulator its column's number.
template <int N>
__device__ __forceinline__ void spread(float (&x)[N], const float4 (&numbers)[N / 8][4]) {
#pragma unroll
  for (int i = 0; i < N; i += 8) {
    const float4 v = numbers[i / 8][threadIdx.x % 4];
    x[i] = x[i + 2] = v.x, x[i + 1] = x[i + 3] = v.y, x[i + 4] = x[i + 6] = v.z, x[i + 5] = x[i + 7] = v.w;
  }
}

// Hides the keys that a tile's queries do not see. The warp's rows start at key k0, and its columns at query q0.
template <int BM>
__device__ __forceinline__ void mask(float (&score)[BM / 2], const Problem<BM>& problem, int k0, int q0) {
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const int key = k0 + threadIdx.x % 32 / 4 + 8 * r;
    const int hidden = key < problem.keys ? key - problem.reach - q0 - int(threadIdx.x % 4 * 2) : BM;
#pragma unroll
    for (int e = 0; e < BM / 2; ++e)
      if (e / 2 % 2 == r && e / 4 * 8 + e % 2 < hidden) score[e] = -__int_as_float(0x7f800000);  // -infinity
  }
}

// One thread fetches the block's jobs, and loads all that they need. In every role, j counts jobs and n tiles.
template <class T, int D, int BM>
__device__ __forceinline__ void load(Smem<T, D, BM>& smem, const Problem<BM>& problem, const TensorMap& q,
                                     const TensorMap& k, const TensorMap& v, const TensorMap& d_out,
                                     const Statistics<BM>* statistics, int* tickets) {
  for (unsigned j = 0, n = 0;; ++j) {
    const Job job = problem.fetch_job(tickets);
    smem.job_pipeline.producer_acquire(j);
    smem.jobs[j % 2] = job;
    smem.job_pipeline.producer_commit(j);
    if (job.block < 0) return;
    const auto load_keys = [&](auto& tile, auto& pipeline, const TensorMap& map) {
      Mbarrier& full = pipeline.producer_acquire(j, sizeof tile);
      for (int i = 0; i < smem.PANELS; ++i)
        tma_load_evict_first(tile.panel[i], full, map, 64 * i, job.kv_head, job.block * BN, job.sequence);
    };
    load_keys(smem.k[j % 2], smem.k_pipeline, k);
    const unsigned first = n;
    problem.for_each_tile(job, [&](int head, int tile, int index) {
      Mbarrier& full = smem.q_pipeline.producer_acquire(n, 2 * sizeof smem.q[0] + sizeof *statistics);
      for (int i = 0; i < smem.PANELS; ++i) {
        tma_load(smem.q[n % 2].panel[i], full, q, 64 * i, head, tile * BM, job.sequence);
        tma_load(smem.d_out[n % 2].panel[i], full, d_out, 64 * i, head, tile * BM, job.sequence);
      }
      cp_async_bulk_cached(&smem.statistics[n % 2], full, &statistics[index], sizeof *statistics);
      if (n++ == first)
        load_keys(smem.v[j % smem.V_STAGES], smem.v_pipeline, v);  // whose stage is free later
    });
  }
}

// A warpgroup's 64 keys. Its tiles of scores are transposed, so P and dS come out as the A operands of dV and dK.
template <class T, int D, int BM>
__device__ __forceinline__ void key_gradients(Smem<T, D, BM>& smem, const Problem<BM>& problem, Rows<T> dk,
                                              Rows<T> dv, float scale) {
  constexpr bool HOLD_K = D == 64;  // in registers, where there is room
  const int warp = warp_index(), warpgroup = warp / 4;
  const float log2_scale = scale * LOG2_E;
  const auto ping_pong_wait = [&] { bar_sync(1 + warpgroup, 256); };
  const auto ping_pong_arrive = [&] { bar_arrive(2 - warpgroup, 256); };
  if (warpgroup == 1) ping_pong_arrive();
  Job job;
  for (unsigned j = 0, n = 0; smem.next_job(j, job); ++j, ++n) {
    const int k0 = job.block * BN + 16 * warp, first = problem.first_tile(job.block);
    const int edge =
        k0 + 16 > problem.keys ? problem.queries : k0 + 15 - problem.reach;  // no mask from here on
    int tile = problem.tiles() - 1, left = problem.group * (problem.tiles() - first);
    float dk_acc[D / 2] = {}, dv_acc[D / 2] = {}, score[BM / 2], lse[BM / 2];
    unsigned held[D / 16][4];
    const auto start_scores = [&](unsigned n) {
      smem.q_pipeline.consumer_wait(n);
      wgmma_fence();
#pragma unroll
      for (int d = 0; d < D; d += 16) {
        if constexpr (HOLD_K) wgmma<T>(score, held[d / 16], at(smem.q, n, 0, d), d > 0);
        else wgmma<T>(score, at(smem.k, j, 64 * warpgroup, d), at(smem.q, n, 0, d), d > 0);
      }
      wgmma_commit();
    };
    smem.k_pipeline.consumer_wait(j);
    if constexpr (HOLD_K) {
#pragma unroll
      for (int d = 0; d < D; d += 16) ldmatrix(held[d / 16], fragment(smem.k[j % 2], d));
    }
    start_scores(n);
    spread(lse, smem.statistics[n % 2].lse);
    smem.v_pipeline.consumer_wait(j);
    wgmma_wait<0>();
#pragma unroll 1
    // region: mainloop
    for (;; ++n, tile = tile > first ? tile - 1 : problem.tiles() - 1) {
      unsigned p[BM / 16][4];  // P, and later dS, in 16 bits
      float dp[BM / 2];

      // P, from the scores that the last iteration started.
      fence_operands(score);
      if (tile * BM < edge) mask(score, problem, k0, tile * BM);
#pragma unroll
      for (int e = 0; e < BM / 2; e += 2)
        p[e / 8][e / 2 % 4] = pack<T>(exp2_approx(score[e] * log2_scale - lse[e]),
                                      exp2_approx(score[e + 1] * log2_scale - lse[e + 1]));

      // dV, and then dP. Its accumulator starts at -delta, which saves a subtraction per element.
      spread(dp, smem.statistics[n % 2].minus_delta);
      ping_pong_wait();
      fence_operands(dv_acc);
      wgmma_fence();
#pragma unroll
      for (int i = 0; i < BM; i += 16) wgmma<T, true>(dv_acc, p[i / 16], at(smem.d_out, n, i, 0));
      wgmma_commit();
      fence_operands(dp);
      wgmma_fence();
#pragma unroll
      for (int d = 0; d < D; d += 16) wgmma<T>(dp, at(smem.v, j, 64 * warpgroup, d), at(smem.d_out, n, 0, d));
      wgmma_commit();
      ping_pong_arrive();
      smem.ds_pipeline.producer_acquire(n);
      wgmma_wait<0>();
      fence_operands(dp), fence_operands(dv_acc);

      // dS replaces P, and a copy goes to the third warpgroup.
#pragma unroll
      for (int i = 0; i < BM / 16; ++i) {
        const Vector<T, 8> weights{{p[i][0], p[i][1], p[i][2], p[i][3]}};
#pragma unroll
        for (int e = 0; e < 8; e += 2)
          p[i][e / 2] = pack<T>(weights[e] * dp[8 * i + e], weights[e + 1] * dp[8 * i + e + 1]);
        stmatrix(fragment(smem.ds[n % 2], 16 * i), p[i]);
      }

      // dK, and then the next tile's scores.
      fence_operands(dk_acc);
      wgmma_fence();
#pragma unroll
      for (int i = 0; i < BM; i += 16) wgmma<T, true>(dk_acc, p[i / 16], at(smem.q, n, i, 0));
      wgmma_commit();
      if (--left == 0) break;
      start_scores(n + 1);
      warp_commit(smem.ds_pipeline, n);
      wgmma_wait<1>();  // for dK
      smem.release_q(n);
      spread(lse, smem.statistics[(n + 1) % 2].lse);
      wgmma_wait<0>();
    }
    // endregion: mainloop
    smem.v_pipeline.consumer_release(j), smem.k_pipeline.consumer_release(j);
    warp_commit(smem.ds_pipeline, n);
    wgmma_wait<0>();
    fence_operands(dk_acc);
    smem.release_q(n);
    store_rows(dv_acc, 1.0f, dv.at(job.sequence, 0, job.kv_head), dv.token_stride, k0, problem.keys);
    store_rows(dk_acc, scale, dk.at(job.sequence, 0, job.kv_head), dk.token_stride, k0, problem.keys);
  }
  if (warpgroup == 0) ping_pong_wait();  // matches the other's last arrival
}

// The third warpgroup: dS K, for one part of 64 x 64 at a time. `sent` counts the tiles that went to the writers.
template <bool ORDERED, class T, int D, int BM>
__device__ __forceinline__ void query_gradients(Smem<T, D, BM>& smem, const Problem<BM>& problem,
                                                const Part* sums, const int* counters, Rows<T> dq,
                                                float scale) {
  constexpr int PANELS = D / 64, PARTS = BM / 64 * PANELS;
  Job job;
  for (unsigned j = 0, n = 0, sent = 0; smem.next_job(j, job); ++j) {
    smem.k_pipeline.consumer_wait(j);
    problem.for_each_tile(job, [&](int head, int tile, int index) {
      float acc[32];
      const auto start = [&](int part, bool add) {
        if (part == 0) smem.ds_pipeline.consumer_wait(n);
        wgmma_fence();
#pragma unroll
        for (int i = 0; i < BN; i += 16)
          wgmma<T, true, true>(acc, at(smem.ds, n, i, part / PANELS * 64),
                               at(smem.k, j, i, part % PANELS * 64), add || i > 0);
        wgmma_commit();
      };
      const auto finish = [&](int part) {
        wgmma_wait<0>();
        fence_operands(acc);
        if (part == PARTS - 1) smem.ds_pipeline.consumer_release(n);
      };
      if (ORDERED && problem.is_last(job.block, tile)) {  // it starts from the others' sum, and stores dQ
        semaphore_wait(counters[index], job.block);
#pragma unroll 1
        for (int part = 0; part < PARTS; ++part) {
          if (job.block > 0) load_part(acc, sums[size_t(index) * PARTS + part]);
          fence_operands(acc);
          start(part, job.block > 0);
          finish(part);
          store_rows(acc, scale, dq.at(job.sequence, 0, head) + part % PANELS * 64, dq.token_stride,
                     tile * BM + part / PANELS * 64 + threadIdx.x / 32 % 4 * 16, problem.queries);
        }
      } else {
        const int phase = sent % 2;
#pragma unroll
        for (int part = 0; part < PARTS; ++part) {
          start(part, false);
          if (part > 0) warp_commit(smem.dq_pipeline, {part - 1, phase}, sent % WRITERS);
          smem.dq_pipeline.producer_acquire({part, phase});
          finish(part);
#pragma unroll
          for (int e = 0; e < 32; e += 4)
            smem.dq[part].vectors[e / 4][threadIdx.x % 128] = {acc[e], acc[e + 1], acc[e + 2], acc[e + 3]};
        }
        warp_commit(smem.dq_pipeline, {PARTS - 1, phase}, sent++ % WRITERS);
      }
      ++n;
    });
    smem.k_pipeline.consumer_release(j);
  }
}

// Each writer warp stores every third tile of dQ, since the wait at a semaphore can outlast a tile.
template <bool ORDERED, class T, int D, int BM>
__device__ __forceinline__ void write(Smem<T, D, BM>& smem, const Problem<BM>& problem, int writer,
                                      Part* sums, int* counters) {
  PipelineState<WRITERS> sent;
  Job job;
  for (unsigned j = 0; smem.next_job(j, job); ++j)
    problem.for_each_tile(job, [&](int, int tile, int index) {
      if (ORDERED && problem.is_last(job.block, tile)) return;
      if (sent.stage == writer && threadIdx.x % 32 == 0) {
        // region: write
        if (ORDERED) semaphore_wait(counters[index], job.block);
        for (int part = 0; part < smem.PARTS; ++part) {
          smem.dq_pipeline.consumer_wait({part, sent.phase}, writer);
          const bool add = !ORDERED || job.block > 0;
          cp_async_bulk_store(&sums[size_t(index) * smem.PARTS + part], &smem.dq[part], sizeof(Part), add);
          tma_store_wait<0>();
          smem.dq_pipeline.consumer_release({part, sent.phase});
        }
        if (ORDERED) semaphore_release(counters[index]);
        // endregion: write
      }
      __syncwarp();
      sent.advance();
    });
}

// counters[0] counts the tickets that have been drawn, and the rest belong to the tiles. The parameters after
// `scale` are the Problem's.
template <class T, int D, int BM, bool ORDERED>
__global__ void __launch_bounds__(512, 1)
    attention_backward(const __grid_constant__ TensorMap q, const __grid_constant__ TensorMap k,
                       const __grid_constant__ TensorMap v, const __grid_constant__ TensorMap d_out,
                       const float* statistics, int* counters, float* dq_sums, T* dq, T* dk, T* dv,
                       long long dq_sequence, long long dq_token, long long dq_head, long long dk_sequence,
                       long long dk_token, long long dk_head, long long dv_sequence, long long dv_token,
                       long long dv_head, float scale, int batch, int kv_heads, int group, int queries,
                       int keys, int reach, int gap, int inverse) {
  extern __shared__ __align__(1024) unsigned char memory[];
  auto& smem = *reinterpret_cast<Smem<T, D, BM>*>(memory);
  const Problem<BM> problem{batch, kv_heads, group, queries, keys, reach, gap, inverse};
  Part* sums = reinterpret_cast<Part*>(dq_sums);
  if (threadIdx.x == 0) smem.init(), fence_proxy_async();
  if (threadIdx.x == 32)
    prefetch_tensormap(k), prefetch_tensormap(q), prefetch_tensormap(d_out), prefetch_tensormap(v);
  __syncthreads();
  pdl_wait();

  const int warp = warp_index();
  if (warp < 8) {
    setmaxnreg_inc<208>();
    key_gradients(smem, problem, Rows<T>{dk, dk_sequence, dk_token, dk_head},
                  Rows<T>{dv, dv_sequence, dv_token, dv_head}, scale);
  } else if (warp < 12) {
    setmaxnreg_dec<64>();
    query_gradients<ORDERED>(smem, problem, sums, counters + 1, Rows<T>{dq, dq_sequence, dq_token, dq_head},
                             scale);
  } else {
    setmaxnreg_dec<32>();
    if (warp > 12) write<ORDERED>(smem, problem, warp - 13, sums, counters + 1);
    else if (threadIdx.x % 32 == 0)
      load(smem, problem, q, k, v, d_out, reinterpret_cast<const Statistics<BM>*>(statistics), counters);
  }
}

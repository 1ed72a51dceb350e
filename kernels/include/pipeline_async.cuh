// A Pipeline whose producers fill a stage with their own stores, and not by TMA. No bytes are counted, so each
// producer says when it has finished. The consumers' side is the same. From sm_90.
//
//   producer:  pipeline.producer_acquire(i);  ... write stages[i % STAGES] ...  pipeline.producer_commit(i);
#pragma once
#include "pipeline.cuh"

template <int STAGES, int GROUPS = 1>
struct PipelineAsync : Pipeline<STAGES, 1, GROUPS> {
  using State = PipelineState<STAGES>;

  // By one thread, before a __syncthreads(). A stage is full after `commits` calls of producer_commit().
  __device__ __forceinline__ void init(int commits, int consumer_warps) {
    for (int stage = 0; stage < STAGES; ++stage) {
      for (int group = 0; group < GROUPS; ++group) this->full[group][stage].init(commits);
      this->empty[stage].init(consumer_warps);
    }
  }

  // By every thread that will write. Waits until the stage is empty, as all are at first.
  __device__ __forceinline__ void producer_acquire(State state) {
    this->empty[state.stage].wait(state.phase ^ 1);
  }

  // By one thread, after its own stores. If it speaks for its warp, put a __syncwarp() first.
  __device__ __forceinline__ void producer_commit(State state, int group = 0) {
    this->full[group][state.stage].arrive();
  }
};

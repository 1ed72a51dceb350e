// A multistage pipeline: one producer thread fills stages of shared memory with TMA, and consumer warps
// empty them. Each stage has a full and an empty barrier. The stages' data is the kernel's own. From sm_90.
//
//   producer:  Mbarrier& full = pipeline.producer_acquire(i, bytes);  tma_load(stages[i % STAGES], full, ...);
//   consumer:  pipeline.consumer_wait(i);  ... read stages[i % STAGES] ...  pipeline.consumer_release(i);
#pragma once
#include "mbarrier.cuh"

// A stage, and the parity of the number of times that it has been used before. Each side keeps its own:
// either as a count of iterations since the kernel began, which converts to this, or by calling advance().
template <int STAGES>
struct PipelineState {
  int stage, phase;

  __device__ __forceinline__ PipelineState(unsigned iteration = 0)
      : stage(iteration % STAGES), phase(iteration / STAGES % 2) {}
  __device__ __forceinline__ PipelineState(int stage, int phase) : stage(stage), phase(phase) {}

  __device__ __forceinline__ void advance() {
    if (++stage == STAGES) stage = 0, phase ^= 1;
  }
};

// With multicast, every producer in a cluster of CLUSTER blocks writes to every block's stage.
// Where GROUPS of consumers take different iterations, each group has full barriers of its own.
template <int STAGES, int CLUSTER = 1, int GROUPS = 1>
struct Pipeline {
  using State = PipelineState<STAGES>;
  Mbarrier full[GROUPS][STAGES], empty[STAGES];

  // By one thread per stage, before a __syncthreads() or a cluster_sync().
  // `consumer_warps` is how many warps of one block read each stage.
  __device__ __forceinline__ void init_stage(unsigned stage, int consumer_warps) {
    for (int group = 0; group < GROUPS; ++group) full[group][stage].init(1);
    empty[stage].init(CLUSTER * consumer_warps);
  }

  // The same by one thread for all stages.
  __device__ __forceinline__ void init(int consumer_warps) {
    for (int stage = 0; stage < STAGES; ++stage) init_stage(stage, consumer_warps);
  }

  // By the producer thread. Waits until the stage is empty, as all are at first, and returns its full
  // barrier, which now expects `bytes` from TMA.
  __device__ __forceinline__ Mbarrier& producer_acquire(State state, int bytes, int group = 0) {
    empty[state.stage].wait(state.phase ^ 1);
    full[group][state.stage].arrive_expect_tx(bytes);
    return full[group][state.stage];
  }

  // By every consumer thread. Waits until the stage's bytes have arrived.
  __device__ __forceinline__ void consumer_wait(State state, int group = 0) {
    full[group][state.stage].wait(state.phase);
  }

  // By a whole consumer warp. Tells every producer that writes to the stage that this warp has read it.
  // One lane speaks for all, so all must have finished reading first: put a __syncwarp() after plain loads,
  // or a wgmma_wait() after the wgmmas that read the stage.
  __device__ __forceinline__ void consumer_release(State state) {
    const int lane = threadIdx.x % 32;
    if (CLUSTER == 1 && lane == 0) empty[state.stage].arrive();
    if (CLUSTER > 1 && lane < CLUSTER) empty[state.stage].arrive_cluster(lane);
  }

  // By every consumer thread, after its own reads; init() must then count threads, not warps. Use this where
  // a bulk copy refills what plain loads read: there, racecheck reports a hazard after consumer_release().
  __device__ __forceinline__ void consumer_release_thread(State state) {
    static_assert(CLUSTER == 1);
    empty[state.stage].arrive();
  }
};

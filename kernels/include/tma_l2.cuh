// TMA with a hint to L2. From sm_90.
#pragma once
#include "tma.cuh"

// tma_load() for a box that is read once, and so should be the first that L2 evicts.
__device__ __forceinline__ void tma_load_evict_first(void* to, Mbarrier& full, const TensorMap& map, int x,
                                                     int y, int z, int w) {
  asm volatile(
      "{ .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy, 1.0;"
      "  cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      "  [%0], [%2, {%3, %4, %5, %6}], [%1], policy; }"
      :
      : "r"(smem_address(to)), "r"(smem_address(&full)), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(w)
      : "memory");
}

// TMA with no tensor map: one thread asks for a run of bytes. Size and addresses are multiples of 16. From sm_90.
#pragma once
#include "mbarrier.cuh"

// For bytes that are read once, and so should be the first that L2 evicts. The barrier `full` counts them.
__device__ __forceinline__ void cp_async_bulk(void* to, Mbarrier& full, const void* from, int bytes) {
  asm volatile(
      "{ .reg .b64 policy;"
      "  createpolicy.fractional.L2::evict_first.b64 policy;"
      "  cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      "    [%0], [%2], %3, [%1], policy; }"
      :
      : "r"(smem_address(to)), "r"(smem_address(&full)), "l"(from), "r"(bytes)
      : "memory");
}

// The same with no hint to L2, for bytes that will be read again.
__device__ __forceinline__ void cp_async_bulk_cached(void* to, Mbarrier& full, const void* from, int bytes) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2], %3, [%1];"
               :
               : "r"(smem_address(to)), "r"(smem_address(&full)), "l"(from), "r"(bytes)
               : "memory");
}

// From shared memory to global, where tma_store_wait() waits for it. With `add`, it is a TMA reduction in fp32.
__device__ __forceinline__ void cp_async_bulk_store(void* to, const void* from, int bytes, bool add = false) {
  if (add)
    asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;"
                 :
                 : "l"(to), "r"(smem_address(from)), "r"(bytes)
                 : "memory");
  else
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
                 :
                 : "l"(to), "r"(smem_address(from)), "r"(bytes)
                 : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

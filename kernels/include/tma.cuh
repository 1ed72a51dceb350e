// The Tensor Memory Accelerator copies a whole box of a tensor at one thread's request. From sm_90.
// Coordinates are in elements, innermost first. What lies outside the tensor is read as zeros, and not written.
#pragma once
#include "mbarrier.cuh"

// Made on the host by tensor_map(), and passed as `const __grid_constant__ TensorMap`.
struct alignas(64) CUtensorMap_st {
  unsigned long long opaque[16];
};
using TensorMap = CUtensorMap_st;

// The barrier `full` counts the whole box's bytes as they arrive.
__device__ __forceinline__ void tma_load(void* to, Mbarrier& full, const TensorMap& map, int x, int y) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%2, {%3, %4}], [%1];"
      :
      : "r"(smem_address(to)), "r"(smem_address(&full)), "l"(&map), "r"(x), "r"(y)
      : "memory");
}

__device__ __forceinline__ void tma_load(void* to, Mbarrier& full, const TensorMap& map, int x, int y,
                                         int z) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%2, {%3, %4, %5}], [%1];"
      :
      : "r"(smem_address(to)), "r"(smem_address(&full)), "l"(&map), "r"(x), "r"(y), "r"(z)
      : "memory");
}

__device__ __forceinline__ void tma_load(void* to, Mbarrier& full, const TensorMap& map, int x, int y, int z,
                                         int w) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%2, {%3, %4, %5, %6}], [%1];"
      :
      : "r"(smem_address(to)), "r"(smem_address(&full)), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(w)
      : "memory");
}

__device__ __forceinline__ void tma_load(void* to, Mbarrier& full, const TensorMap& map, int x, int y, int z,
                                         int w, int u) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%2, {%3, %4, %5, %6, %7}], [%1];"
      :
      : "r"(smem_address(to)), "r"(smem_address(&full)), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(w), "r"(u)
      : "memory");
}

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

// Starts to bring a box into L2, from the first matrix of a three-dimensional map.
__device__ __forceinline__ void tma_prefetch(const TensorMap& map, int x, int y) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, 0}];" : : "l"(&map), "r"(x), "r"(y));
}

// One read of L2 fills the same place, and counts on the same barrier, in each block whose bit is set.
__device__ __forceinline__ void tma_load_multicast(void* to, Mbarrier& full, const TensorMap& map, int x,
                                                   int y, unsigned short blocks) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%2, {%3, %4}], [%1], %5;"
      :
      : "r"(smem_address(to)), "r"(smem_address(&full)), "l"(&map), "r"(x), "r"(y), "h"(blocks)
      : "memory");
}

__device__ __forceinline__ void tma_load_multicast(void* to, Mbarrier& full, const TensorMap& map, int x,
                                                   int y, int z, unsigned short blocks) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%2, {%3, %4, %5}], [%1], %6;"
      :
      : "r"(smem_address(to)), "r"(smem_address(&full)), "l"(&map), "r"(x), "r"(y), "r"(z), "h"(blocks)
      : "memory");
}

// Where the 128-byte swizzle puts a row's 16-byte chunk, in a tile that is aligned to 1024 bytes.
__device__ __forceinline__ int swizzle_128b(int row, int chunk) { return chunk ^ row % 8; }

// Ordinary stores to shared memory are not seen by TMA or wgmma until their thread has passed this.
__device__ __forceinline__ void fence_proxy_async() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ __forceinline__ void tma_store(const TensorMap& map, int x, int y, const void* from) {
  asm volatile(
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
      "cp.async.bulk.commit_group;"
      :
      : "l"(&map), "r"(x), "r"(y), "r"(smem_address(from))
      : "memory");
}

__device__ __forceinline__ void tma_store(const TensorMap& map, int x, int y, int z, const void* from) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];"
      "cp.async.bulk.commit_group;"
      :
      : "l"(&map), "r"(x), "r"(y), "r"(z), "r"(smem_address(from))
      : "memory");
}

__device__ __forceinline__ void tma_store(const TensorMap& map, int x, int y, int z, int w, int u,
                                          const void* from) {
  asm volatile(
      "cp.async.bulk.tensor.5d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4, %5}], [%6];"
      "cp.async.bulk.commit_group;"
      :
      : "l"(&map), "r"(x), "r"(y), "r"(z), "r"(w), "r"(u), "r"(smem_address(from))
      : "memory");
}

// Fetches the map itself, which the first copy would otherwise wait for.
__device__ __forceinline__ void prefetch_tensormap(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" : : "l"(&map) : "memory");
}

// Waits until all but this thread's newest PENDING stores have finished reading shared memory.
template <int PENDING> __device__ __forceinline__ void tma_store_wait() {
  asm volatile("cp.async.bulk.wait_group.read %0;" : : "n"(PENDING) : "memory");
}

// A linear layer's dW = X^T dY, and from the same reads of dY its column sums, which are the bias's gradient.
// This is Hopper's GEMM with a mainloop that also looks at B's tile. A block has one tile of dW.
// Needs: sm_90a
// Example: weight_gradient<Tile<__half, __half, 192, 192, 1, 1, 2, 1, false, false>, true>
#include "gemm_hopper.cuh"
#include "pdl.cuh"
#include "vector.cuh"

// The `down` blocks above one another load the same tiles of dY, so each adds up only every down-th of them.
// A warp has 32 columns, and a lane has eight of those in every eighth row.
template <class Tile> struct SumColumns : Accumulate<Tile> {
  static_assert(!Tile::PERSISTENT && Tile::BN <= 32 * Tile::WARPS);
  float* sums;  // this block's row of the workspace, from its first column on
  int cols, tile_row, down;

  template <class Meanwhile, class Finally>
  __device__ __forceinline__ void run(typename Tile::Smem& smem, typename Tile::State& state,
                                      float (&acc)[Tile::ACC], int warp, int steps, Meanwhile,
                                      Finally finally) const {
    using Eight = Vector<typename Tile::In, 8>;
    const int lane = threadIdx.x % 32, chunk = 4 * warp + lane / 8;
    const int offset = (chunk / 8 * 64 + lane % 8) * 128 + swizzle_128b(lane, chunk % 8) * 16;
    const bool works = 32 * warp < Tile::BN && tile_row < down;
    float own[8] = {};
    int due = works ? tile_row : -1;
    const auto add = [&](int step) {
      if (step != due) return;
      due += down;
      const char* from = smem.stages[state.stage].b.bytes + offset;
#pragma unroll
      for (int row = 0; row < 64; row += 8) {
        const auto eight = Eight::load(reinterpret_cast<const typename Tile::In*>(from + row * 128));
#pragma unroll
        for (int i = 0; i < 8; ++i) own[i] += eight[i];
      }
      __syncwarp();  // before one lane releases the stage
    };
    Accumulate<Tile>::run(smem, state, acc, warp, steps, add, finally);
#pragma unroll
    for (int i = 0; i < 8; ++i)
      for (int distance = 1; distance < 8; distance *= 2) own[i] += __shfl_xor_sync(~0u, own[i], distance);
    if (works && lane % 8 == 0 && 8 * chunk < cols)
      store_vector<8>(sums + 8 * chunk, [&](int i) { return own[i]; });
  }
};

// With SUMS, `sums` gets a row for each row of tiles and each part of K. If the grid's y slices K, each slice has
// its own dW, in fp32.
template <class Tile, bool SUMS>
__global__ void __cluster_dims__(Tile::CLUSTER) __launch_bounds__(Tile::THREADS, Tile::PER_SM)
    weight_gradient(const __grid_constant__ TensorMap x, const __grid_constant__ TensorMap dy,
                    const __grid_constant__ TensorMap dw_map, typename Tile::Out* dw, int m, int n, int k,
                    int band, float* sums) {
  const DenseScheduler<Tile> scheduler{m, n, band};
  const Output<typename Tile::Out> out{dw + size_t(blockIdx.y) * m * n, m, n, nullptr, true};
  pdl_wait();
  pdl_launch_dependents();
  if constexpr (SUMS) {
    Work work;
    DenseScheduler<Tile>(scheduler).next(work);
    const int down = (m - 1) / Tile::BM + 1, tile_row = work.row / Tile::BM;
    sums += size_t((blockIdx.y + blockIdx.x % Tile::SPLIT_K) * down + tile_row) * n + work.col;
    gemm<Tile>(x, dy, dw_map, k, scheduler, SumColumns<Tile>{{}, sums, n - work.col, tile_row, down}, out);
  } else {
    gemm<Tile>(x, dy, dw_map, k, scheduler, Accumulate<Tile>{}, out);
  }
}

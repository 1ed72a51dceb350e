// Hopper's GEMM with the epilogues of a transformer. gemm() chooses its epilogue by the Tile's output type, so
// each is a specialization for a type that only names it. N is a multiple of 8, and BM and BN of 64.
// Needs: sm_90a
// Example: matmul_fused<Tile<__half, __half, 128, 256, 2, 1, 1, 1>, Fused<__half, GELU_BACKWARD>, false>
#include "fusions.cuh"
#include "gemm_hopper.cuh"
#include "pdl.cuh"

template <class T, Fusion F> struct Fused {
  T element;
};

template <class T, Fusion F> struct Output<Fused<T, F>> : Output<T> {
  const TensorMap &other, &second;
  Mbarrier* landed;  // one for each warp
};

template <class T> __device__ __forceinline__ float2 unpack(unsigned word) {
  if constexpr (IS_BF16<T>) return {__uint_as_float(word << 16), __uint_as_float(word & 0xffff0000)};
  else return __half22float2(reinterpret_cast<const __half2&>(word));
}

// take() adds the bias and rounds, as in any GEMM, which frees the accumulator. All else is done in small pieces,
// one in each K iteration of the next tile, while the tensor cores work. A warp's first buffer receives a panel
// of the other matrix, and its second sends the results.
template <class T, Fusion F, int BN>
struct PanelEpilogue<Fused<T, F>, IDENTITY, BN> : PanelEpilogue<T, IDENTITY, BN> {
  using Plain = PanelEpilogue<T, IDENTITY, BN>;
  using Plain::buffers, Plain::col, Plain::lane, Plain::row, Plain::rows, Plain::warp, Plain::words;
  static constexpr int PANELS = BN / (F == SWIGLU ? 128 : 64), PIECES = WRITES_TWO<F> ? 3 : 2;  // of a panel
  static constexpr int FIRST = READS<F> ? 1 : 0;  // the first piece's K iteration: a load needs time
  const Output<Fused<T, F>>& fused;
  int phase = 0;

  __device__ __forceinline__ PanelEpilogue(const Output<Fused<T, F>>& out, const TensorMap& map,
                                           EpilogueBuffers<Fused<T, F>>& buffers, int warp)
      : Plain{out, map, reinterpret_cast<EpilogueBuffers<T>&>(buffers), warp}, fused(out) {}

  __device__ __forceinline__ void prepare(const Work& work) {
    Plain::prepare(work);
    if constexpr (F == SWIGLU) col += work.b_batch * BN / 2;  // as GatedScheduler took it off
    if (READS<F> && rows > 0 && lane == 0) {
      load(0);
      for (int p = 1; p < PANELS; ++p) tma_prefetch(fused.other, col + 64 * p, row);
    }
  }

  __device__ __forceinline__ void load(int p) {
    fused.landed[warp].arrive_expect_tx(sizeof buffers[0]);
    tma_load(buffers[0], fused.landed[warp], fused.other, col + 64 * p, row, 0);
  }

  // This lane's address for ldmatrix or stmatrix, in columns 16 j to 16 j + 15 of a panel.
  __device__ __forceinline__ T* place(int buffer, int j) const {
    return &buffers[buffer][lane % 16][swizzle_128b(lane, 2 * j + lane / 16) * 8];
  }

  // region: pieces
  // Sixteen columns. The first result goes to the buffer, and the second takes the product's registers.
  __device__ __forceinline__ void compute(int p, int j) {
    unsigned others[4] = {}, results[4];
    if constexpr (READS<F>) ldmatrix(others, place(0, j));
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      unsigned& word = words[4 * p + j][i];
      asm volatile("" : "+r"(word));  // or the work would be hoisted out of the K loop, and spill
      if constexpr (F == SWIGLU) others[i] = words[BN / 32 + 4 * p + j][i];
      const float2 product = unpack<T>(word), other = unpack<T>(others[i]);
      const float2 left = fuse<F>(product.x, other.x), right = fuse<F>(product.y, other.y);
      results[i] = pack<T>(left.x, right.x);
      if constexpr (F == GELU_BACKWARD) word = pack<T>(left.y, right.y);
    }
    stmatrix(place(1, j), results);
  }

  // Does the pieces that are due in K iterations `first` to `last`.
  __device__ __forceinline__ void store(int first = 0, int last = FIRST + PANELS * PIECES) {
#pragma unroll
    for (int piece = 0; piece < PANELS * PIECES; ++piece) {
      if (FIRST + piece < first || FIRST + piece > last || rows <= 0) continue;
      const int p = piece / PIECES, part = piece % PIECES;
      if (part != 1) {
        if (lane == 0) tma_store_wait<0>();  // the last store has read the buffer
        __syncwarp();
      }
      if (part == 0) {
        if constexpr (READS<F>) fused.landed[warp].wait(phase), phase ^= 1;
        compute(p, 0), compute(p, 1);
        continue;
      }
      if (part == 1) compute(p, 2), compute(p, 3);
#pragma unroll
      for (int j = 0; j < (part == 2 ? 4 : 0); ++j) stmatrix(place(1, j), words[4 * p + j]);
      fence_proxy_async();
      __syncwarp();
      if (lane == 0) {
        if (READS<F> && part == 1 && p + 1 < PANELS) load(p + 1);
        tma_store(part == 1 ? this->map : fused.second, col + 64 * p, row, 0, buffers[1]);
      }
    }
  }
  // endregion: pieces
};

// C is in fp32, and the product is added to it unrounded. Each element has one writer, so the order is fixed.
struct Added {
  short unused;  // gemm() would take a type of four bytes for a slice of K
};
template <> struct Output<Added> : Output<float> {};

template <int BN> struct PanelEpilogue<Added, IDENTITY, BN> : PartialEpilogue<BN> {
  __device__ __forceinline__ PanelEpilogue(const Output<Added>& out, const TensorMap&,
                                           EpilogueBuffers<Added>&, int warp)
      : PartialEpilogue<BN>{out, warp} {}

  __device__ __forceinline__ void take(const float (&acc)[BN / 2]) const {
    const auto& [out, warp, lane, work] = static_cast<const PartialEpilogue<BN>&>(*this);
    const int row = work.row + 16 * warp + lane / 4, col = work.col + lane % 4 * 2;
    float* to[2] = {out.at(0, row, col), out.at(0, row + 8, col)};
#pragma unroll
    for (int i = 0; i < BN / 4; ++i)
      if (row + i % 2 * 8 < out.m && col + i / 2 * 8 < out.n)
        atomicAdd(reinterpret_cast<float2*>(to[i % 2] + i / 2 * 8), {acc[2 * i], acc[2 * i + 1]});
  }
};

// For SwiGLU, B is a batch of two: the gates and what they gate. A cluster's two blocks each load half of a tile
// of B, so one takes its half from each matrix, and both from the same columns.
template <class Tile> struct GatedScheduler : DenseScheduler<Tile> {
  __device__ __forceinline__ bool next(Work& work) {
    static_assert(Tile::DOWN == 2);
    const bool more = DenseScheduler<Tile>::next(work);
    work.b_batch = blockIdx.x % 2;
    work.col = work.col / 2 - work.b_batch * Tile::BN / 2;
    return more;
  }
};

template <class Out, class In, class Old, auto... SIZES>
__device__ Tile<In, Out, SIZES...> with_output(Tile<In, Old, SIZES...>);
template <class Out, class In> constexpr bool IS_PLAIN = false;
template <class T> constexpr bool IS_PLAIN<T, T> = true;
template <class Out> constexpr bool IS_FUSED = false;
template <class T, Fusion F> constexpr bool IS_FUSED<Fused<T, F>> = true;
template <class Out> constexpr bool GATED = false;
template <class T> constexpr bool GATED<Fused<T, SWIGLU>> = true;

// Out is a Fused, Added, or the plain type of C. An fp32 C comes as twice as many 16-bit numbers.
template <class Sizes, class Out, bool BIAS>
__global__ void __cluster_dims__(Sizes::CLUSTER) __launch_bounds__(Sizes::THREADS, Sizes::PER_SM)
    matmul_fused(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
                 const __grid_constant__ TensorMap c_map, typename Sizes::In* c, int m, int n, int k,
                 int band, const typename Sizes::In* bias, const __grid_constant__ TensorMap other,
                 const __grid_constant__ TensorMap second) {
  using Tile = decltype(with_output<Out>(Sizes{}));
  extern __shared__ __align__(1024) char memory[];
  auto* landed = reinterpret_cast<Mbarrier*>(memory + sizeof(typename Tile::Smem));
  static_assert(sizeof(typename Tile::Smem) + 8 * Tile::WARPS <= 228 * 1024 / Tile::PER_SM - 1024);
  if (threadIdx.x < Tile::WARPS) landed[threadIdx.x].init(1);

  const Output<typename Tile::In> plain{c, m, n, BIAS ? bias : nullptr, true};
  const auto out = [&] {
    if constexpr (IS_FUSED<Out>) return Output<Out>{plain, other, second, landed};
    else if constexpr (IS_PLAIN<Out, typename Tile::In>) return plain;
    else return Output<Out>{Output<float>{reinterpret_cast<float*>(c), m, n}};
  }();
  pdl_wait();
  pdl_launch_dependents();
  const DenseScheduler<Tile> scheduler{m, n, band};
  if constexpr (GATED<Out>)
    gemm<Tile>(a, b, c_map, k, GatedScheduler<Tile>{scheduler}, Accumulate<Tile>{}, out);
  else gemm<Tile>(a, b, c_map, k, scheduler, Accumulate<Tile>{}, out);
}

// One token of a Llama model in one launch: the embedding, every layer, and the head.
// A block runs on each SM, and owns a share of every matrix's rows and of the KV cache. Its producer warp
// streams that share into shared memory, in order, and depends on no result. So DRAM stays busy while the
// consumer warps wait for other blocks.
// Needs: sm_90
// Example: megakernel<__nv_bfloat16, 16, 2048, 32, 8, 64, 8192, 128, 24>
#include "block_reduce.cuh"
#include "cp_async_bulk.cuh"
#include "flagged.cuh"
#include "groups.cuh"
#include "pipeline.cuh"
#include "warp_attention.cuh"

constexpr int WARPS = 8, THREADS = 32 * WARPS;  // of the consumers
constexpr int SLICE = 2048;  // a stage holds this much of two rows, or of the keys and the values

__host__ __device__ constexpr int cdiv(int a, int b) { return (a + b - 1) / b; }
__host__ __device__ constexpr int larger(int a, int b, int c) { return a > b && a > c ? a : b > c ? b : c; }

template <class T, int LAYERS, int HIDDEN, int HEADS, int KV_HEADS, int DIM, int INNER, int BLOCKS,
          int STAGES>
struct Block {
  static constexpr int GROUP = HEADS / KV_HEADS, WIDTH = HEADS * DIM, QKV = WIDTH + 2 * KV_HEADS * DIM;
  static constexpr int SPLITS = BLOCKS / KV_HEADS < 32 ? BLOCKS / KV_HEADS : 32;  // of each KV head's cache
  static constexpr int KEYS = SLICE / DIM / 16 * 16;  // in a stage
  static constexpr int CHUNK = THREADS * BLOCKS;  // rows of the head that go in one GEMV
  static_assert(KEYS > 0, "a stage holds at least 16 keys");
  static_assert(STAGES % WARPS == 0, "a stage must always go to one warp, which then sees all its phases");

  struct Layer {
    T *norm1, *qkv, *out, *norm2, *gate_up, *down, *keys, *values;
  };

  struct Workspace {  // in global memory: all that blocks tell each other, as flagged words
    unsigned x[HIDDEN], qkv[KV_HEADS][GROUP + 2][DIM], partials[HEADS][SPLITS][DIM + 4];
    unsigned heads[WIDTH], h[HIDDEN], inner[INNER];
  };

  struct Smem {
    alignas(128) T stages[STAGES][2][SLICE];
    union {
      struct {  // during a GEMV: its input, and each stage's two dot products
        alignas(16) T x[larger(HIDDEN, WIDTH, INNER)];
        float2 dots[larger(cdiv(larger(QKV, 2 * INNER, CHUNK), 2 * BLOCKS) * cdiv(HIDDEN, SLICE),
                           cdiv(HIDDEN, 2 * BLOCKS) * cdiv(WIDTH, SLICE),
                           cdiv(HIDDEN, 2 * BLOCKS) * cdiv(INNER, SLICE))];
      };
      struct {  // during attention
        alignas(16) T qkv[GROUP + 2][DIM];
        Partial<DIM> partials[WARPS][GROUP];
      };
    };
    Layer layers[LAYERS];
    Pipeline<STAGES> pipeline;
    float squares[WARPS];
  };

  Smem& smem;
  Workspace& w;
  const T *embedding, *norm, *head;
  const float *cos, *sin;  // at this position
  T* logits;
  long long* stamps;
  const int token, position, vocabulary, capacity, in_flight;
  const float eps;

  const int thread = threadIdx.x, warp = warp_index(), lane = thread % 32;
  unsigned filled = 0;  // stages so far. The producer and each consumer count for themselves.
  float2 residual = {};  // a thread keeps its own pair of the residual from layer to layer

  // Split-KV: this block attends to `keys` cached keys of one KV head. A few blocks may be left over.
  // A short cache is all left to the first split, which saves the merge and its dependency.
  const bool whole = position < WARPS * KEYS;
  const int kv_head = blockIdx.x / SPLITS, split = blockIdx.x % SPLITS;
  const int per_split = whole ? position : cdiv(position, 16 * SPLITS) * 16;
  const int keys = kv_head < KV_HEADS ? max(0, min(per_split, position - split * per_split)) : 0;

  // Rows go in pairs, as an epilogue needs them: the two that RoPE rotates, or a gate and what it gates.
  struct RowPairs {  // this block's pairs of a matrix
    int first, count;
    __device__ RowPairs(unsigned rows)
        : first(rows / 2 * blockIdx.x / BLOCKS), count(rows / 2 * (blockIdx.x + 1) / BLOCKS - first) {}
  };

  // region: producer
  __device__ void produce() {
    for (const Layer& layer : smem.layers) {
      stream<HIDDEN, DIM / 2>(layer.qkv, QKV);
      const size_t start = (size_t(kv_head) * capacity + split * per_split) * DIM;
#pragma unroll 1
      for (int j = 0; j < keys; j += KEYS)
        fill(layer.keys + start + j * DIM, layer.values + start + j * DIM, min(KEYS, keys - j) * DIM);
      stream<WIDTH>(layer.out, HIDDEN);
      stream<HIDDEN, INNER>(layer.gate_up, 2 * INNER);
      stream<INNER>(layer.down, HIDDEN);
    }
    for (int row = 0; row < vocabulary; row += CHUNK)
      stream<HIDDEN>(head + size_t(row) * HIDDEN, min(CHUNK, vocabulary - row));
  }

  // This block's share of a matrix with K columns. The two rows of a pair are APART from each other.
  template <int K, int APART = 1> __device__ void stream(const T* matrix, int rows) {
    const RowPairs pairs(rows);
#pragma unroll 1
    for (unsigned pair = pairs.first; pair < pairs.first + pairs.count; ++pair) {
      const T* row = matrix + size_t(pair / APART * APART + pair) * K;
#pragma unroll 1
      for (int k = 0; k < K; k += SLICE) fill(row + k, row + size_t(APART) * K + k, min(SLICE, K - k));
    }
  }

  __device__ void fill(const T* first, const T* second, int length) {
    const int bytes = length * sizeof(T), stage = filled % STAGES;
    if (filled >= in_flight) smem.pipeline.consumer_wait(filled - in_flight);  // until that one has landed
    Mbarrier& full = smem.pipeline.producer_acquire(filled++, 2 * bytes);  // until this one is empty
    cp_async_bulk(smem.stages[stage][0], full, first, bytes);
    cp_async_bulk(smem.stages[stage][1], full, second, bytes);
  }
  // endregion: producer

  // x is written once more than the other vectors in each launch, so it has a flag of its own.
  __device__ void consume(unsigned launches) {
    unsigned flag = (launches * LAYERS + 1) % 2, x_flag = (launches * (LAYERS + 1) + 1) % 2;
    stamp();
    embed(x_flag);
    // region: layers
    for (const Layer& layer : smem.layers) {
      collect<HIDDEN, true>(smem.x, w.x, x_flag, layer.norm1);
      gemv<HIDDEN>(QKV, [&](int pair, float a, float b) { rope_and_append(layer, pair, a, b, flag); });
      attend(flag);
      if (!whole) merge(flag);
      collect<WIDTH>(smem.x, w.heads, flag);
      gemv<WIDTH>(HIDDEN, [&](int pair, float a, float b) { add_residual(w.h, pair, a, b, flag); });
      collect<HIDDEN, true>(smem.x, w.h, flag, layer.norm2);
      gemv<HIDDEN>(2 * INNER, [&](int pair, float gate, float up) {
        publish(w.inner + pair, T(__fdividef(gate, 1 + __expf(-gate)) * up), flag);
      });
      collect<INNER>(smem.x, w.inner, flag);
      x_flag ^= 1;
      gemv<INNER>(HIDDEN, [&](int pair, float a, float b) { add_residual(w.x, pair, a, b, x_flag); });
      flag ^= 1;
    }
    // endregion: layers
    collect<HIDDEN, true>(smem.x, w.x, x_flag, norm);
    for (int row = 0; row < vocabulary; row += CHUNK)
      gemv<HIDDEN>(min(CHUNK, vocabulary - row), [&](int pair, float a, float b) {
        reinterpret_cast<unsigned*>(logits + row)[pair] = pack<T>(a, b);
      });
  }

  static __device__ void sync() { bar_sync(1, THREADS); }

  // On request, notes the time at the end of each collect, gemv and attend.
  __device__ void stamp() {
    if (!stamps || thread) return;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(stamps[blockIdx.x]));
    stamps += BLOCKS;
  }

  // Waits for a vector from other blocks, and puts it in shared memory; with NORM, after RMSNorm.
  template <int N, bool NORM = false>
  __device__ void collect(T* to, const unsigned* from, unsigned flag, const T* gain = nullptr) {
    constexpr int EACH = cdiv(N, 4 * THREADS);
    const auto at = [&](int i) { return 4 * (i * THREADS + thread); };
    alignas(8) T gains[EACH][4];
    for (int i = 0; i < EACH && NORM; ++i)
      reinterpret_cast<uint2&>(gains[i]) = *reinterpret_cast<const uint2*>(gain + min(at(i), N - 4));
    Words words[EACH];
    await(words, flag, [&](int i) { return from + min(at(i), N - 4); });
    float squares = 0;
    if constexpr (NORM) {
      for (int i = 0; i < EACH; ++i)
        for (int j = 0; j < 4; ++j) squares += at(i) < N ? words[i][j] * words[i][j] : 0;
      squares = warp_reduce(squares, Sum());
      if (lane == 0) smem.squares[warp] = squares;
      sync();
      squares = 0;
      for (float part : smem.squares) squares += part;
    }
    const float scale = rsqrtf(squares / N + eps);
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
      const auto y = [&](int j) { return NORM ? words[i][j] * scale * float(gains[i][j]) : words[i][j]; };
      if (at(i) < N) *reinterpret_cast<uint2*>(to + at(i)) = {pack<T>(y(0), y(1)), pack<T>(y(2), y(3))};
    }
    sync();
    stamp();
  }

  // Calls use(i, first, second) for those of the next `count` stages that fall to this warp.
  template <class Use> __device__ void for_own_stages(int count, Use use) {
    for (int i = (warp + WARPS - filled % WARPS) % WARPS; i < count; i += WARPS) {
      smem.pipeline.consumer_wait(filled + i);
      use(i, smem.stages[(filled + i) % STAGES][0], smem.stages[(filled + i) % STAGES][1]);
      smem.pipeline.empty[(filled + i) % STAGES].arrive();  // each lane, after its own reads
    }
    filled += count;
  }

  // The next matrix in the pipeline, times smem.x. Thread i calls epilogue(pair, a, b) for the block's pair i.
  template <int K, class Epilogue> __device__ void gemv(int rows, Epilogue epilogue) {
    constexpr int SLICES = cdiv(K, SLICE);
    const RowPairs pairs(rows);
    // region: dots
    for_own_stages(pairs.count * SLICES, [&](int i, const T* first, const T* second) {
      const int start = i % SLICES * SLICE;
      float even[4] = {}, odd[4] = {};
#pragma unroll
      for (int step = 0; step < cdiv(K < SLICE ? K : SLICE, 256); ++step) {
        const int k = 256 * step + 8 * lane;
        const auto eight = [&](const T* from) {
          return K % SLICE == 0 || start + k < K ? *reinterpret_cast<const uint4*>(from + k) : uint4{};
        };
        const uint4 a = eight(first), b = eight(second), x = eight(smem.x + start);
        mma<T>(even, {a.x, b.x, a.y, b.y}, x.x, x.y);
        mma<T>(odd, {a.z, b.z, a.w, b.w}, x.z, x.w);
      }
      const auto diagonal = [&](int j) {  // the sum of that of the result's upper (0) or lower (2) half
        const float own = lane / 4 % 2 ? even[j + 1] + odd[j + 1] : even[j] + odd[j];
        return warp_reduce(lane % 4 == lane / 8 ? own : 0.0f, Sum());
      };
      const float2 dots = {diagonal(0), diagonal(2)};
      if (lane == 0) smem.dots[i] = dots;
    });
    // endregion: dots
    sync();
    if (thread < pairs.count) {
      float a = 0, b = 0;
      for (int i = 0; i < SLICES; ++i)
        a += smem.dots[thread * SLICES + i].x, b += smem.dots[thread * SLICES + i].y;
      epilogue(pairs.first + thread, a, b);
    }
    sync();
    stamp();
  }

  __device__ void add_residual(unsigned* to, int pair, float a, float b, unsigned flag) {
    residual = {T(residual.x + a), T(residual.y + b)};
    publish(to + 2 * pair, residual, flag);
  }

  // A token outside the table gives NaN.
  __device__ void embed(unsigned flag) {
    const auto element = [&](int i) {
      return token >= 0 && token < vocabulary ? float(embedding[size_t(token) * HIDDEN + i]) : NAN;
    };
    const RowPairs pairs(HIDDEN);
    const int pair = pairs.first + thread;
    if (thread < pairs.count) add_residual(w.x, pair, element(2 * pair), element(2 * pair + 1), flag);
  }

  // Attention takes this token's key and value from the workspace. The cache gets them for later tokens.
  __device__ void rope_and_append(const Layer& layer, int pair, float a, float b, unsigned flag) {
    const int h = pair / (DIM / 2), i = pair % (DIM / 2), kv = h - HEADS;  // heads go through Q, K and V
    const float2 y = kv < KV_HEADS ? float2{a * cos[i] - b * sin[i], b * cos[i] + a * sin[i]} : float2{a, b};
    unsigned* to = kv < 0 ? w.qkv[h / GROUP][h % GROUP] : w.qkv[kv % KV_HEADS][GROUP + kv / KV_HEADS];
    publish(to + i, T(y.x), flag), publish(to + i + DIM / 2, T(y.y), flag);
    if (kv < 0) return;
    T* slot =
        (kv < KV_HEADS ? layer.keys : layer.values) + (size_t(kv % KV_HEADS) * capacity + position) * DIM;
    slot[i] = T(y.x), slot[i + DIM / 2] = T(y.y);
  }

  // Publishes this split's output for each query head of the group, followed by its log-sum-exp.
  __device__ void attend(unsigned flag) {
    if (kv_head >= KV_HEADS) return stamp(), stamp();
    collect<(GROUP + 2) * DIM>(smem.qkv[0], w.qkv[kv_head][0], flag);
    WarpAttention<T, GROUP, DIM> attention{smem.qkv};
    if (split == 0 && warp == WARPS - 1) attention.add(smem.qkv[GROUP], smem.qkv[GROUP + 1], 1);
    for_own_stages(cdiv(keys, KEYS), [&](int i, const T* k, const T* v) {
      const int count = min(KEYS, keys - i * KEYS);
      for (int j = 0; j < count; j += 16) attention.add(k + j * DIM, v + j * DIM, count - j);
    });
    attention.store(smem.partials[warp]);
    sync();
    for (int i = thread; i < GROUP * DIM; i += THREADS) {  // the warps' results become one
      const int g = i / DIM, d = i % DIM;
      float row_max = -1e30f, row_sum = 0, acc = 0;  // finite, so that an empty split gives no NaN
      for (const auto& part : smem.partials) row_max = fmaxf(row_max, part[g].row_max);
      for (const auto& part : smem.partials) {
        const float rescale = exp2f(part[g].row_max - row_max);
        row_sum += rescale * part[g].row_sum, acc += rescale * part[g].acc[d];
      }
      const float y = __fdividef(acc, fmaxf(row_sum, 1));
      if (whole && split == 0) publish(w.heads + kv_head * GROUP * DIM + i, y, flag);
      unsigned* to =
          w.partials[kv_head * GROUP + g][split];  // even with no merge, so that the flags keep step
      publish(to + d, y, flag);
      if (d < 4) publish(to + DIM + d, row_max + __log2f(row_sum), flag);
    }
    sync();
    stamp();
  }

  // A warp combines four elements of one head's output, with a lane for each split.
  __device__ void merge(unsigned flag) {
    for (int i = 4 * (warp * BLOCKS + blockIdx.x); i < WIDTH; i += 4 * WARPS * BLOCKS) {
      const unsigned* from = w.partials[i / DIM][min(lane, SPLITS - 1)];
      Words words[2];
      await(words, flag, [&](int second) { return from + (second ? DIM : i % DIM); });
      const float lse = lane < SPLITS ? words[1][0] : -INFINITY;
      const float weight = exp2f(lse - warp_reduce(lse, Max())), sum = warp_reduce(weight, Sum());
      float y = 0;
      for (int j = 0; j < 4; ++j)
        if (const float total = warp_reduce(weight * words[0][j], Sum()); lane == j) y = total;
      if (lane < 4) publish(w.heads + i + lane, __fdividef(y, sum), flag);
    }
  }
};

// `layers` is a table of addresses. Each block counts its own `launches`, and so knows which flags come next.
template <class T, int LAYERS, int HIDDEN, int HEADS, int KV_HEADS, int DIM, int INNER, int BLOCKS,
          int STAGES>
__global__ void __launch_bounds__(THREADS + 32, 1)
    megakernel(const int* token, const int* length, const long long* layers, const T* embedding,
               const T* norm, const T* head, const float* cos, const float* sin, T* logits,
               unsigned* workspace, unsigned* launches, long long* stamps, int vocabulary, int capacity,
               int in_flight, float eps) {
  using B = Block<T, LAYERS, HIDDEN, HEADS, KV_HEADS, DIM, INNER, BLOCKS, STAGES>;
  extern __shared__ __align__(128) unsigned char bytes[];
  auto& smem = *reinterpret_cast<typename B::Smem*>(bytes);
  const int id = *token, position = min(max(*length, 0), capacity - 1), angles = position * (DIM / 2);
  const unsigned before = launches[blockIdx.x];
  for (int i = threadIdx.x; i < 8 * LAYERS; i += blockDim.x)
    reinterpret_cast<long long*>(smem.layers)[i] = layers[i];
  if (threadIdx.x < STAGES) smem.pipeline.init_stage(threadIdx.x, 32);  // a warp's lanes all arrive
  __syncthreads();

  B block{smem,         *reinterpret_cast<typename B::Workspace*>(workspace),
          embedding,    norm,
          head,         cos + angles,
          sin + angles, logits,
          stamps,       id,
          position,     vocabulary,
          capacity,     in_flight,
          eps};
  if (block.warp < WARPS) block.consume(before);
  else if (block.lane == 0) block.produce(), launches[blockIdx.x] = before + 1;
}

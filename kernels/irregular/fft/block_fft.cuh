// A block transforms LINES lines of N points, by Stockham's method, with HELD points in each thread.
// HELD divides N, and has every prime factor that N has.
// Before and after, v[j] is point (t + j * THREADS) of the thread's line.
#pragma once
#include "butterfly.cuh"

constexpr int common_factor(int a, int b) { return b ? common_factor(b, a % b) : a; }

// ACROSS is for lines that lie side by side, as columns do: neighbouring lanes then take neighbouring lines.
template <int N, int HELD, int LINES, bool ACROSS> struct BlockFft {
  static constexpr int THREADS = N / HELD;  // for one line
  const unsigned t = ACROSS ? threadIdx.x / LINES : threadIdx.x % THREADS;
  const unsigned line = ACROSS ? threadIdx.x % LINES : threadIdx.x / THREADS;
  float2 v[HELD];

  // Where a point lies in its line's shared memory. If N is a power of two, a gap after every 16 spreads a stride of 16
  // over the banks. place(a + b) is place(a) + place(b) for the sums below, so most offsets are constants.
  static __device__ unsigned place(unsigned point) {
    return (N & (N - 1) ? point : point + point / 16) * (ACROSS ? LINES : 1);
  }

  // Joins transforms of length DONE, R at a time, and goes on until there is only one.
  template <int DONE = 1> __device__ __forceinline__ void transform() {
    constexpr int R = common_factor(N / DONE, HELD), EACH = HELD / R;
#pragma unroll
    for (int b = 0; b < EACH; ++b) {
      float2 u[R];
#pragma unroll
      for (int r = 0; r < R; ++r) u[r] = v[b + r * EACH];
      if constexpr (DONE > 1) twiddle(u, float((t + b * THREADS) % DONE) / (DONE * R));
      butterfly(u);
#pragma unroll
      for (int r = 0; r < R; ++r) v[b + r * EACH] = u[r];
    }
    if constexpr (DONE * R < N) {
      exchange<DONE, R>();
      transform<DONE * R>();
    }
  }

  // Each result goes to its place in the next stage's input, and the thread collects its new points.
  template <int DONE, int R> __device__ __forceinline__ void exchange() {
    constexpr int EACH = HELD / R;
    extern __shared__ float2 staged[];
    float2* mine = staged + (ACROSS ? line : line * place(N));
    if constexpr (DONE > 1) __syncthreads();  // the last exchange may still be being read
#pragma unroll
    for (int j = 0; j < HELD; ++j) {
      const unsigned i = t + j % EACH * THREADS, r = j / EACH;  // v[j] is result r of the line's butterfly i
      mine[place(i / DONE * DONE * R + i % DONE) + place(r * DONE)] = v[j];
    }
    __syncthreads();
#pragma unroll
    for (int j = 0; j < HELD; ++j) v[j] = mine[place(t) + place(j * THREADS)];
  }
};

// The blocks to ask of an SM, so that a thread has about four registers for each of its points, and at least 64.
constexpr int blocks_an_sm(int threads, int held) {
  const int blocks = 65536 / (threads * (held < 16 ? 64 : 4 * held));
  return blocks > 16 ? 16 : blocks;
}

// Transforms of a few values in one thread's registers. Every index is a constant once the loops are unrolled.
#pragma once
#include "complex.cuh"

// exp(-2 pi i k / R) for each k. The compiler works them out, from the exponential's series.
template <int R> struct Roots {
  float2 of[R];
  __device__ constexpr Roots() : of{} {
    for (int k = 0; k < R; ++k) {
      double sums[4] = {}, term = 1;  // the terms that multiply 1, -i, -1 and i
      for (int n = 0; n < 40; ++n) sums[n % 4] += term, term *= 6.283185307179586 * k / R / (n + 1);
      of[k] = {float(sums[0] - sums[2]), float(sums[3] - sums[1])};
    }
  }
};

// a * exp(-2 pi i k / R), for a constant k below R / 2. A quarter turn needs no arithmetic, and an eighth little.
template <int R> __device__ __forceinline__ float2 rotated(float2 a, int k) {
  constexpr Roots<R> roots;
  if (R % 4 == 0 && k >= R / 4) a = {a.y, -a.x}, k -= R / 4;
  if (8 * k == R) return float2{a.x + a.y, a.y - a.x} * roots.of[k].x;
  return k ? a * roots.of[k] : a;
}

// An odd number of values, straight from the definition. Inputs j and R - j meet conjugate roots, and so do
// outputs k and R - k, which saves three products in four.
template <int R> __device__ __forceinline__ void odd_butterfly(float2 (&v)[R]) {
  constexpr Roots<R> roots;
  float2 u[R];
#pragma unroll
  for (int j = 1; j <= R / 2; ++j) u[j] = v[j] + v[R - j], u[R - j] = v[j] - v[R - j];
  u[0] = v[0];
#pragma unroll
  for (int k = 1; k <= R / 2; ++k) {
    float2 cosines = u[0], sines = {0.0f, 0.0f};
#pragma unroll
    for (int j = 1; j <= R / 2; ++j) {
      cosines = cosines + u[j] * roots.of[j * k % R].x;
      sines = sines + float2{-u[R - j].y, u[R - j].x} * roots.of[j * k % R].y;
    }
    v[0] = v[0] + u[k], v[k] = cosines + sines, v[R - k] = cosines - sines;
  }
}

template <int R> __device__ __forceinline__ void butterfly(float2 (&v)[R]) {
  if constexpr (R % 2 == 0) {
    float2 even[R / 2], odd[R / 2];
#pragma unroll
    for (int k = 0; k < R / 2; ++k) even[k] = v[2 * k], odd[k] = v[2 * k + 1];
    butterfly(even);
    butterfly(odd);
#pragma unroll
    for (int k = 0; k < R / 2; ++k) {
      const float2 turned = rotated<R>(odd[k], k);
      v[k] = even[k] + turned;
      v[k + R / 2] = even[k] - turned;
    }
  } else {
    odd_butterfly(v);  // which leaves a single value as it is
  }
}

// Multiplies v[r] by root(r * turns). Two roots are computed and the others are products of them, since
// a product is cheaper. One root would do, but its fifteenth power would have fifteen times its error.
template <int R> __device__ __forceinline__ void twiddle(float2 (&v)[R], float turns) {
  float2 w[R];
#pragma unroll
  for (int r = 1; r < R; ++r) {
    const int step = r % 4 ? 1 : 4;
    w[r] = r == step ? root(r * turns) : w[r - step] * w[step];
    v[r] = v[r] * w[r];
  }
}

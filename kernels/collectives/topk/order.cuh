// Floats as unsigned keys that sort in the same order. A NaN of either sign is above everything, as in torch.
// The sorts have their own keys, in irregular/sort/keys.cuh, because they must give every NaN back unchanged.
#pragma once

constexpr unsigned SIGN = 0x80000000u;

__device__ inline unsigned key_of(float x) {
  const unsigned bits = __float_as_uint(x);
  return x != x ? ~0u : bits & SIGN ? ~bits : bits | SIGN;
}

__device__ inline float value_of(unsigned key) { return __uint_as_float(key & SIGN ? key ^ SIGN : ~key); }

"""Transforms along the middle axis of (batch, n, inner) complex numbers, by Stockham's method."""

from pathlib import Path

import torch
from torch import Tensor

from kernelbook.launch import Kernel, cdiv, device_of

from .plan import Plan

HERE = Path(__file__).parent
RADIX2 = Kernel(HERE / "radix2.cu")
PASS = Kernel(HERE / "pass.cu")


def by_stages(x: Tensor) -> Tensor:
    """n is a power of two."""
    batch, n, inner, _ = x.shape
    butterflies = batch * n * inner // 2
    for stage in range(n.bit_length() - 1):
        out = torch.empty_like(x)
        RADIX2[cdiv(butterflies, 256), 256](x, out, butterflies, n // 2 * inner, 2**stage, inner)
        x = out
    return x


def by_passes(x: Tensor, plan: Plan, spare: bool = False) -> Tensor:
    """n is a power of two, or a line that the plan fits in a block. If x is `spare`, it may be overwritten."""
    batch, n, inner, _ = x.shape
    done = 1
    for block in plan.passes(n, inner > 1, device_of(x).shared_bytes):
        width = n // block.points * inner
        lines, last = batch * width, done * block.points == n
        out = x if spare and last else torch.empty_like(x)  # the last pass writes just where it has read
        launch = PASS.of(*block)[cdiv(lines, block.lines), block.threads, block.shared_bytes]
        launch(x, out, lines, width, done, inner)
        x, spare, done = out, True, done * block.points
    return x

"""Transforms of any length along the middle axis of (batch, n, inner), as convolutions of a longer power of two."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from kernelbook.launch import Kernel, cdiv

from .plan import Block, is_power_of_two

HERE = Path(__file__).parent
MAKE_CHIRP = Kernel(HERE / "chirp.cu", "make_chirp")
WEIGH = Kernel(HERE / "chirp.cu", "weigh")
ON_CHIP = Kernel(HERE / "bluestein.cu")

Transform = Callable[[Tensor], Tensor]


def padded_length(n: int) -> int:
    """n itself if it is a power of two, and otherwise the first that holds the chirp's 2n - 1 points."""
    return n if is_power_of_two(n) else 1 << (2 * n - 1).bit_length()


def chirp_and_spectrum(x: Tensor, transform: Transform) -> tuple[Tensor, Tensor]:
    n, m = x.shape[1], padded_length(x.shape[1])
    chirp = x.new_empty(1, m, 1, 2)
    MAKE_CHIRP[cdiv(m, 256), 256](chirp, n, m)
    return chirp, transform(chirp)


def weighed(x: Tensor, weights: Tensor, length: int, conjugated: bool, scale: float = 1.0) -> Tensor:
    batch, n, inner, _ = x.shape
    out, count = x.new_empty(batch, length, inner, 2), batch * length * inner
    WEIGH[cdiv(count, 256), 256](x, weights, out, count, n, length, inner, conjugated, scale)
    return out


def in_steps(x: Tensor, transform: Transform) -> Tensor:
    n, m = x.shape[1], padded_length(x.shape[1])
    chirp, spectrum = chirp_and_spectrum(x, transform)
    x = transform(weighed(x, chirp, m, conjugated=False))
    x = transform(weighed(x, spectrum, m, conjugated=True))
    return weighed(x, chirp, n, conjugated=True, scale=1 / m)


def on_chip(x: Tensor, transform: Transform, block: Block) -> Tensor:
    batch, n, inner, _ = x.shape
    out, lines = torch.empty_like(x), batch * inner
    launch = ON_CHIP.of(*block)[cdiv(lines, block.lines), block.threads, block.shared_bytes]
    launch(x, out, *chirp_and_spectrum(x, transform), lines, n, inner)
    return out

"""Launches the sliced SGEMM. A shape that its tile does not divide takes rung 9."""

from pathlib import Path

from kernelbook.launch import Kernel

from ..sgemm.problem import Problem, sgemm_rung
from ..sgemm.rungs import aligned, double_buffer, grid

SLICED = Kernel(Path(__file__).with_name("sgemm_sliced.cu"))
BM, BN, BK, THREADS = 64, 256, 16, 256
SHARED_BYTES = 4 * BM * BN  # one team's sums, which take more room than the tiles


@sgemm_rung
def sliced(p: Problem) -> None:
    if aligned(p, BN, BK):
        SLICED[grid(p, BM, BN), THREADS, SHARED_BYTES](*p)
    else:
        double_buffer(p.a, p.b, p.c, p.alpha, p.beta)

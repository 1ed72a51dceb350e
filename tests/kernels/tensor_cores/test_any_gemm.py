"""Each part of the Hopper GEMM template, with the plan forced, since the rule gives small shapes small tiles."""

from itertools import product

import pytest
import torch

from kernelbook import emulator
from kernelbook.kernels.tensor_cores.fp8 import launch as fp8
from kernelbook.kernels.tensor_cores.fp8.op import FP8
from kernelbook.kernels.tensor_cores.grouped import launch as grouped
from kernelbook.kernels.tensor_cores.grouped.op import GROUPED
from kernelbook.kernels.tensor_cores.matmul import launch as matmul
from kernelbook.kernels.tensor_cores.matmul.model import Plan, Problem, best, tiles, waves
from kernelbook.kernels.tensor_cores.matmul.op import MATMUL
from kernelbook.measure.inputs import inputs_for
from kernelbook.measure.oracle import compare

pytestmark = [pytest.mark.slow, pytest.mark.topic("tensor_cores")]


def agrees(operation, launcher, case, **options):
    inputs = inputs_for(operation, case, "cpu")
    with emulator.watch() as seen:
        result = launcher(*inputs, **options)
    assert compare(operation, case, inputs, [result]).problem == ""
    return seen.launches


@pytest.mark.parametrize(
    ("plan", "case"),
    [
        (Plan(128, 256, down=2), {"m": 520, "n": 264, "k": 328, "bias": True, "activation": "silu"}),
        (Plan(128, 160), {"m": 140, "n": 483, "k": 72, "bias": True, "activation": "relu"}),
        (Plan(128, 128, across=2), {"m": 136, "n": 136, "k": 72, "batch": 2, "transposed": "a"}),
        (Plan(192, 192, split_k=2), {"m": 200, "n": 72, "k": 136, "transposed": "a", "bias": True}),
        (
            Plan(128, 128, slices=3),
            {"m": 70, "n": 134, "k": 264, "batch": 2, "bias": True, "activation": "relu"},
        ),
        (Plan(96, 64, split_k=2), {"m": 90, "n": 70, "k": 136}),
        (Plan(64, 64, split_k=8, per_sm=2), {"m": 33, "n": 40, "k": 584}),
        (Plan(8, 64, split_k=4, per_sm=2), {"m": 5, "n": 72, "k": 320, "transposed": "", "bias": True}),
        (Plan(16, 128), {"m": 19, "n": 300, "k": 136, "dtype": "bfloat16", "activation": "gelu_tanh"}),
    ],
    ids=str,
)
def test_a_dense_plan_is_right_at_ragged_edges(plan, case):
    agrees(MATMUL, matmul.hopper, case, plan=plan)


@pytest.mark.parametrize(
    ("plan", "case"),
    [
        (Plan(128, 256, down=2), {"m": 264, "n": 264, "k": 656, "scaling": "block"}),
        (Plan(64, 64, split_k=2), {"m": 33, "n": 200, "k": 400, "scaling": "block"}),
        (Plan(128, 256, down=2), {"m": 136, "n": 264, "k": 272, "scaling": "row"}),
        (Plan(128, 128), {"m": 136, "n": 264, "k": 272, "fast": True}),
        (Plan(16, 64), {"m": 9, "n": 70, "k": 272, "scaling": "row"}),
    ],
    ids=str,
)
def test_an_fp8_plan_applies_the_right_scales(plan, case):
    agrees(FP8, fp8.hopper, case, plan=plan)


@pytest.mark.parametrize("plan", [Plan(128, 256, down=2), Plan(16, 128)], ids=str)
def test_a_group_does_not_write_the_next_groups_rows(plan):
    agrees(
        GROUPED,
        grouped.hopper,
        {"groups": 7, "m": 450, "n": 264, "k": 72, "skew": 2.5, "unused": 3},
        plan=plan,
    )


def test_offsets_out_of_order_stay_inside_the_matrices():
    a, b, _ = inputs_for(GROUPED, {"groups": 3, "m": 20, "n": 8, "k": 8}, "cpu")
    for launcher in (grouped.hopper, grouped.mma):
        wild, tame = (torch.tensor(ends, dtype=torch.int32) for ends in ([9, -4, 99], [9, 9, 20]))
        assert torch.equal(launcher(a, b, wild), launcher(a, b, tame))


@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
def test_no_layout_is_copied(transposed):
    a, b, *_ = inputs_for(MATMUL, {"m": 72, "n": 40, "k": 24, "transposed": transposed}, "cpu")
    for x in (a, b.T):
        assert matmul.for_tma(x[None])[0].data_ptr() == x.data_ptr()


@pytest.mark.parametrize("transposed", ["a", "b"])
def test_the_portable_kernels_large_tile(transposed):
    (launch,) = agrees(MATMUL, matmul.mma, {"m": 136, "n": 130, "k": 72, "transposed": transposed})
    assert launch.blocks == 4


def test_the_rule_gives_every_shape_a_plan_that_fits_its_layout():
    sides = (1, 7, 33, 96, 130, 1000, 40000)
    for m, n, k, a_k_major, b_k_major in product(sides, sides, (8, 200, 50000), (True, False), (True, False)):
        problem = Problem(m, n, k, 1, 2, a_k_major, b_k_major)
        plan = best(problem, 132)
        assert (a_k_major or plan.bm % 64 == 0) and (b_k_major or plan.bn % 64 == 0), problem
        assert plan.split_k * plan.slices <= problem.steps and (plan.slices == 1 or n % 2 == 0), problem


def test_the_rule_fills_the_gpu():
    for sizes in ((256, 4096, 4096), (512, 512, 16384), (1409, 3072, 4096)):
        problem = Problem(*sizes)
        plan = best(problem, 132)
        assert tiles(problem, plan) * plan.cluster * plan.slices > 0.85 * 132 * waves(problem, plan, 132)


def test_one_row_goes_to_the_gemv():
    (launch,) = agrees(MATMUL, matmul.gemm, {"m": 1, "n": 13, "k": 4104, "bias": True, "activation": "gelu"})
    assert "gemv" in launch.kernel

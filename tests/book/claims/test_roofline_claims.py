"""Each ordering or cause that the chapter on the roofline claims, held against the book's records."""

import pytest
from kernelbook.kernels.machine.roofline.measurements import HINTS, INTENSITY
from pytest import approx

from kernelbook.chapter import recording

pytestmark = pytest.mark.topic("machine")


def test_the_three_kernels_stand_where_the_roofline_chapter_says():
    sgemm = recording("sgemm.roofline")
    product = sgemm["2048", "double_buffer"]
    assert sgemm.measured.peak > 0.95 * sgemm.roofs.peak
    assert 0.85 < sgemm.b_copy / sgemm.roofs.bandwidth < 0.95
    assert product.counters["dram_written_bytes"] < 0.5 * 4 * 2048**2
    assert sgemm["2048", "async_copies"].counters["dram_read_bytes"] == approx(12 * 2048**2, rel=0.05)
    for name in ("softmax", "rmsnorm"):
        run = recording(f"{name}.roofline")
        result = run["fp32", "fused"]
        assert run.copy_share("fp32") > 0.95 > product.flop_rate / sgemm.roofs.peak
        assert product.flop_rate > 20 * result.flop_rate
        assert 1 < result.counters.flops / result.flops < 1.08


def test_the_intensity_gate_counts_the_product_that_the_chapter_plots():
    sgemm = recording("sgemm.roofline")
    product = sgemm["2048", "double_buffer"]
    assert INTENSITY.value(sgemm) >= abs(product.intensity / product.counters.intensity - 1)
    with_every_write = product.counters["dram_read_bytes"] + 4 * 2048**2
    assert product.intensity == approx(product.counters.flops / with_every_write, rel=0.02)


def test_hints_do_not_move_the_count_of_writes_and_more_rounds_of_blocks_do():
    run, plain = recording("sgemm.writes"), recording("sgemm.roofline")["2048", "double_buffer"].counters
    for hint in HINTS:
        found = run["2048", hint].counters
        assert found["waves"] <= 1
        assert found["dram_written_bytes"] == approx(plain["dram_written_bytes"], abs=0.05 * 4 * 2048**2)
    small = run["2048", "small_tiles"]
    assert small.counters["waves"] > 3 and small.p50 > 1.5 * run["2048", "streaming"].p50
    assert abs(small.intensity / small.counters.intensity - 1) < INTENSITY.target


def test_one_thread_is_full_utilization():
    assert all(
        found["utilization_percent"] >= 95 for found in recording("roofline.utilization").data.values()
    )

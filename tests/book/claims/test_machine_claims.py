"""Each ordering or cause that is claimed about the hierarchy, timing and occupancy, and in the triage lab."""

from statistics import median

import pytest
from pytest import approx

from kernelbook.chapter import recording
from kernelbook.model.occupancy import occupancy
from kernelbook.reader.triage import from_counters

pytestmark = pytest.mark.topic("machine")
KIB, MIB = 2**10, 2**20


def test_latency_is_a_staircase_with_its_second_step_at_half_of_l2():
    run = recording("hierarchy.latency")
    cycles = {point["bytes"]: median(point["cycles"]) for point in run.data["global"]}
    half = run.record["gpu"]["l2_bytes"] / 2
    l1, l2, dram = cycles[4 * KIB], cycles[MIB], cycles[max(cycles)]
    assert cycles[192 * KIB] == approx(l1, rel=0.05) and l2 > 4 * l1
    assert cycles[max(size for size in cycles if size < 0.9 * half)] == approx(l2, rel=0.1)
    assert cycles[min(size for size in cycles if size > half)] > 1.2 * l2
    assert dram > max(10 * l1, 300)


def test_each_size_is_served_by_its_level_at_the_predicted_rate():
    run, shared = recording("reread.levels"), recording("reread.shared")
    small, middle, large = (run[case, "global"] for case in run.cases)
    loaded = 32 * large.counters["load_sectors"]
    assert 32 * small.counters["l2_read_sectors"] < 0.01 * loaded
    assert 32 * middle.counters["l2_read_sectors"] > 0.9 * loaded and middle.counters["l2_percent"] > 90
    assert middle.counters["dram_read_bytes"] == approx(16 * MIB, rel=0.05)
    assert large.counters["dram_read_bytes"] == approx(loaded, rel=0.02)
    assert 0.9 < loaded / small.p50 * 1e6 / (132 * 128 * 1.98e9) < 1
    assert 0.9 < loaded / large.p50 * 1e6 / run.roofs.bandwidth < 1
    assert shared["16KiB", "shared"].p50 == approx(small.p50, rel=0.05)
    assert large.p50 < 10 * small.p50


def test_each_wrong_timer_errs_in_the_direction_stated():
    took = {
        point["bytes"]: {method: median(times) for method, times in point["samples_us"].items()}
        for point in recording("timing.mistakes").data
    }
    small, middle, large = took[MIB], took[32 * MIB], took[1024 * MIB]
    bandwidth = recording("reread.levels").roofs.bandwidth
    assert large["no_synchronize"] == approx(small["no_synchronize"], rel=0.2)
    assert large["no_synchronize"] < 1024 * MIB / bandwidth * 1e6 < large["book"]
    assert min(small["host_clock"], small["idle_events"]) > 5 * small["book"]
    assert 1.3 * middle["warm_loop"] < middle["book"] < middle["evict_by_writing"] / 1.2
    assert small["idle_events"] == approx(small["host_clock"], rel=0.15)
    assert middle["warm_loop"] < 32 * MIB / bandwidth * 1e6
    assert small["warm_loop"] < small["warm"]
    assert large["warm_loop"] == approx(large["evict_by_writing"], rel=0.05)


def test_the_first_call_and_removed_work_mislead():
    calls = recording("timing.first_calls").data["samples_us"]["host_clock"]
    assert calls[0] > 100 * median(calls)
    removed = recording("timing.removed_work").data
    assert removed["unused"]["loads_in_ptx"] == 0 < removed["honest"]["loads_in_ptx"]
    repeated = removed["repeated"]
    assert repeated["bytes_in_source"] / median(repeated["samples_us"]) * 1e6 > 132 * 128 * 1.98e9


def test_the_occupancy_model_gives_every_answer_that_the_driver_gave():
    run, compared = recording("occupancy.driver"), 0
    for kernel in run.data["kernels"]:
        for dynamic, row in zip(kernel["dynamic_bytes"], kernel["blocks"], strict=True):
            for threads, blocks in zip(run.data["threads"], row, strict=True):
                fit = occupancy(run.spec, threads, kernel["registers"], kernel["static_bytes"] + dynamic)
                assert blocks in (None, fit.blocks), (kernel["kernel"], threads, dynamic)
                compared += blocks is not None
    assert compared > 2000


def test_bandwidth_follows_the_bytes_in_flight():
    points = recording("occupancy.loads").data
    by_flight = {}
    for point in points:
        flight = 32 * point["warps"] * point["loads"] * point["width"]
        by_flight.setdefault(flight, []).append(point["bytes"] / median(point["samples_us"]))
    best, latency = max(map(max, by_flight.values())), median(points[0]["samples_us"]) / points[0]["trips"]
    assert latency == approx(0.4, rel=0.2)
    for flight, rates in by_flight.items():
        assert (
            0.6
            < min(rates) / min(best, 132 * flight / latency)
            <= max(rates) / min(best, 132 * flight / latency)
            < 1.05
        )
    assert max(by_flight[32 * 64 * 4]) < 0.7 * best
    assert min(by_flight[32 * KIB]) > 0.9 * best


def test_four_independent_fmas_fill_a_scheduler():
    rates = {
        (p["chains"], p["warps"]): p["flops"] / median(p["samples_us"])
        for p in recording("occupancy.arithmetic").data
    }
    for (chains, warps), rate in rates.items():
        assert rate / max(rates.values()) == approx(min(1, chains * warps / 16), rel=0.1)


def test_occupancy_bought_with_spills_loses():
    run = recording("column_sort.spills")
    full, twelve, eight, six, free, crowded, halved = (
        run["256MiB", rung]
        for rung in (*(f"room_for_{n}" for n in (16, 12, 8, 6, 1)), "crowded_out", "two_lanes")
    )
    assert full.p50 > twelve.p50 > eight.p50 > crowded.p50 > halved.p50 > free.p50
    assert six.p50 == approx(free.p50, rel=0.03)
    assert six.counters["local_stores"] == free.counters["local_stores"] == 0 < eight.counters["local_stores"]
    assert six.counters["occupancy_percent"] > 1.3 * free.counters["occupancy_percent"]


def test_of_the_rungs_in_the_triage_lab_only_the_last_is_bound_by_its_instructions():
    run = recording("sgemm.ladder")
    rungs = ("naive", "coalesced", "shared_tiles", "thread_column", "autotuned", "double_buffer")
    found = [from_counters(run["2048", rung].counters, run.record["gpu"]["sms"]) for rung in rungs]
    assert [diagnosis.bound.answer == "compute" for diagnosis in found] == [False] * 5 + [True]
    assert [diagnosis.change for diagnosis in found[:5]] == ["coalesce", *["reuse"] * 3, "unconflict"]
    assert all(run["2048", rung].intensity > run.roofs.ridge for rung in rungs)

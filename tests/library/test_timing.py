"""The timer and the tools around it. What needs no GPU is tested with stand-ins for the tools."""

import copy
import importlib
import inspect
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch
from helpers import DOUBLE, DOUBLE_CU, kernel_from, made_up_record

import kernelbook as kb
from kernelbook import figures
from kernelbook.base import machine
from kernelbook.base.progress import quiet
from kernelbook.chapter import recording
from kernelbook.figures.summaries import summary
from kernelbook.launch.stopwatch import Stopwatch
from kernelbook.measure import comparison, environment, sanitizer, tensor_roofs, timer
from kernelbook.measure.roofs import this_gpu
from kernelbook.records.run import Run
from kernelbook.spec import catalog
from kernelbook.spec.measurement import Comparison


class Scripted:
    """A stopwatch whose calls return their own times."""

    def sample(self, call):
        return call()

    def waits_for_gpu(self, call):
        return False


def test_samples_start_once_the_times_settle_and_are_interleaved():
    warming, order = iter([900, 500, 300, 200, 150, 130]), []
    calls = {"a": lambda: order.append("a") or next(warming, 100), "b": lambda: order.append("b") or 50}
    timings = timer.time_together(calls, Scripted())
    assert timings["a"].samples_us == [100] * timer.ROUNDS
    assert order[-4:].count("a") == 2


def test_a_slow_call_gets_few_samples_and_a_noisy_one_is_flagged():
    noise = iter([100, 100, 100, 100, 100, *[100, 300] * 50])
    timings = timer.time_together({"slow": lambda: 2e6, "noisy": lambda: next(noise)}, Scripted())
    assert len(timings["slow"].samples_us) == timer.FEWEST_SAMPLES
    assert not timings["slow"].flags
    assert "vary widely" in timings["noisy"].flags[0]


def test_another_process_on_the_card_is_flagged(monkeypatch):
    monkeypatch.setattr(environment, "ask_driver", lambda query: ["12", "34"])
    assert "another process" in environment.contention()[0]


def test_a_result_above_the_roof_is_a_fault(tmp_path):
    record, _ = made_up_record(library=400.0, fast=20.0)
    (fault,) = Run(record, tmp_path).faults
    assert "Measurement fault: fast" in fault


def test_tensor_cores_are_not_held_to_an_unlisted_gpus_fp32_roof():
    run = recording("hgemm.ladder")
    unlisted = replace(run, record=run.record | {"gpu": {"name": "NVIDIA H100 PCIe", "sms": 114}})
    assert unlisted.spec is None and not unlisted.faults


def test_an_unlisted_gpus_tensor_core_work_is_held_to_its_measured_tensor_roof(monkeypatch):
    run = recording("hgemm.ladder")
    record = run.record | {"gpu": {"name": "NVIDIA H100 PCIe", "sms": 114}, "remarks": []}
    monkeypatch.setattr(comparison, "measure_roofs", lambda: dict(run.record["roofs"]))
    monkeypatch.setattr(comparison, "measure_tensor_roof", lambda _: {"flops": 3e11, "samples_us": [1000.0]})
    monkeypatch.setattr(environment, "contention", list)
    comparison.time_cases(Comparison("hgemm.x", run.operation, {}), record, quiet)
    unlisted = replace(run, record=record | {"cases": run.record["cases"]})
    assert unlisted.roofs.peak == pytest.approx(3e14) and unlisted.faults
    assert f"The ridge is at {3e14 / run.b_copy:.3g}"[:18] in figures.roofline(unlisted, run.cases[0]).alt


@pytest.mark.gpu
@pytest.mark.parametrize("roof", tensor_roofs.UNITS)
def test_a_measured_tensor_roof_is_near_the_datasheets(roof):
    found = tensor_roofs.measure_tensor_roof(roof)
    assert 0.6 < found["flops"] / min(found["samples_us"]) * 1e6 / getattr(this_gpu(), roof) < 1.2


def test_a_gpu_that_lacks_a_counter_shows_the_books():
    book = recording("transpose.rungs")
    record = copy.deepcopy(book.record)
    profile = record["cases"]["256 MiB"]["rungs"]["naive"]["profile"]
    profile["lacks"] = [name for name in profile["launches"][0]["metrics"] if "dram" in name]
    for name in profile["lacks"]:
        del profile["launches"][0]["metrics"][name]
    live = replace(book, record=record, live=True, book=book)
    assert live.profiled is book
    assert (book.nsight, live.nsight) == ("Nsight", f"Nsight, in the book's run on the {book.gpu},")
    assert "This GPU has no counter dram__bytes_read.sum" in summary(live).text()


def test_a_mig_slice_uses_measured_roofs(tmp_path):
    record, _ = made_up_record()
    assert Run(record, tmp_path).roofs.bandwidth == 3.35e12
    record["gpu"] = {"name": "NVIDIA H100 80GB HBM3 MIG 1g.10gb", "sms": 16}
    assert Run(record, tmp_path).roofs.bandwidth == pytest.approx(3e12)


@pytest.mark.parametrize(
    ("says", "advice"),
    [
        (None, "is not installed"),
        ("ERR_NVGPUCTRPERM - The user does not have permission", "NVreg_RestrictProfilingToAdminUsers=0"),
        ("Profiling failed because a driver resource was unavailable.", "busy"),
        ("LaunchFailed", "try again when the GPU is idle"),
    ],
)
def test_timings_stand_when_the_profiler_cannot_run(tmp_path, monkeypatch, says, advice):
    """The stand-in ncu is off the PATH, in the toolkit's folder."""
    ncu = tmp_path / "bin" / "ncu"
    ncu.parent.mkdir()
    ncu.write_text(f"#!/bin/sh\necho '==ERROR== {says}'\nexit 1\n")
    ncu.chmod(0o755)
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert machine.find_tool("ncu") == ncu
    if says is None:
        monkeypatch.setattr("kernelbook.nsight.ncu.find_tool", lambda name: None)
    book, _ = made_up_record(library=400.0)
    live = {**book, "remarks": [], "gpu": {"name": "Tesla T4", "sms": 40}}
    live["cases"] = {
        "2048": {
            **book["cases"]["2048"],
            "rungs": {"library": {"title": "", "role": "library", "samples_us": [9e3]}},
        }
    }
    declared = Comparison("double.x", DOUBLE, {"2048": {"n": 8}}, profile=["2048"])
    assert comparison.try_profiles([(declared, live)], quiet) == [{}]
    run = Run(live, tmp_path, live=True, book=Run(book, tmp_path))
    assert advice in run.remarks[0]
    assert (run["2048", "library"].p50, run.profiled.gpu) == (9e3, "NVIDIA H100 80GB HBM3")


def test_a_small_gpu_without_bf16_gets_a_smaller_case_in_fp16_and_is_told(monkeypatch):
    monkeypatch.setattr(comparison, "measure_roofs", lambda: {"copy": {"bytes": 2**31}})
    monkeypatch.setattr(comparison, "free_bytes", lambda: 2e9)
    monkeypatch.setattr(comparison, "has_feature", lambda *_: False)
    monkeypatch.setattr(comparison, "_time_case", lambda *_: {})
    monkeypatch.setattr(environment, "contention", list)
    record = {"remarks": []}
    comparison.time_cases(catalog.measurement("softmax.rivals"), record, quiet)
    case = record["cases"]["bf16"]["arguments"]
    assert (case["rows"], case["dtype"]) == (8192, "float16")
    assert record["cases"]["bf16"]["fitted"]
    assert ["rows=8192" in record["remarks"][0], "in fp16" in record["remarks"][1]] == [True, True]


def test_the_sanitizers_messages_go_to_the_right_case():
    log = (
        "========= COMPUTE-SANITIZER\nkernelbook-verdict a 0\noutcome passed\nkernelbook-verdict a 1\n"
        "========= Invalid __global__ write of size 4 bytes\n=========     at twice+0x70 in kernel.cu:4\n"
    )
    passed, failed = sanitizer.read_log(DOUBLE, log)
    assert (passed.outcome, failed.outcome, failed.case) == ("passed", "failed", {"n": 0})
    assert "kernel.cu:4" in failed.detail


@pytest.mark.parametrize(
    ("writes", "outcome"),
    [
        (["in 03_gluon.py:{head}", "in 03_gluon.py:{call}"], "passed"),
        (["in 03_gluon.py:{call}", "in 03_gluon.py:{own}"], "failed"),
        (["in other.py:{head}"], "failed"),
        ([""], "failed"),
    ],
)
def test_only_races_inside_tritons_dispatch_are_set_aside(writes, outcome):
    module = importlib.import_module("kernelbook.kernels.tensor_cores.languages.03_gluon")
    text = inspect.getsource(module).splitlines()
    head, call, own = (
        next(n for n, line in enumerate(text, 1) if words in line)
        for words in ("def gemm(", "gl.warp_specialize(", "c_tile.store(")
    )
    log = f"kernelbook-verdict gluon 0\n========= Error: Race reported between Read access at gemm+0x110 in 03_gluon.py:{head}\n"
    for write in writes:
        log += f"=========     and Write access at gemm+0xf50 {write.format(head=head, call=call, own=own)} [2 hazards]\n"
    log += "========= \noutcome passed\n" + "".join(
        f"kernelbook-dispatch {line}\n" for line in sanitizer.dispatch_lines()
    )
    (verdict,) = sanitizer.read_log(DOUBLE, sanitizer.without_dispatch_races(log))
    assert verdict.outcome == outcome


def test_an_exception_under_the_sanitizer_is_shown():
    log = (
        "kernelbook-verdict a 0\nTraceback (most recent call last):\n  File ...\nValueError: no such tile\n"
        "========= Target application returned an error\n"
    )
    (failed,) = sanitizer.read_log(DOUBLE, log)
    assert failed.outcome == "failed" and "ValueError: no such tile" in failed.detail


def test_cuda_visible_devices_is_honoured(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = subprocess.run(
        [sys.executable, "-m", "kernelbook", "bench", "sgemm"], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "needs an NVIDIA GPU" in done.stderr


@pytest.mark.gpu
def test_neither_the_flush_nor_the_hosts_delay_is_timed():
    x, stopwatch = torch.ones(8, device="cuda"), Stopwatch()

    def dawdling():
        time.sleep(0.003)
        x.add_(1)

    assert min(stopwatch.sample(dawdling) for _ in range(5)) < 20


@pytest.mark.gpu
def test_a_cold_sample_is_slower_than_a_warm_one():
    stopwatch = Stopwatch()
    x = torch.ones(torch.cuda.get_device_properties(0).L2_cache_size // 16, device="cuda")
    call = x.neg_
    cold, warm = (min(stopwatch.sample(call, cold) for _ in range(20)) for cold in (True, False))
    assert cold > 1.05 * warm


@pytest.mark.gpu
def test_a_call_that_synchronizes_is_flagged():
    x = torch.ones(8, device="cuda")
    assert "waits for the GPU" in timer.time_together({"item": lambda: x.sum().item()})["item"].flags[-1]


@pytest.mark.gpu
def test_a_wrong_kernel_gets_no_time():
    with pytest.raises(kb.KernelbookError, match="so it was not timed"):
        kb.bench(DOUBLE, lambda x: 3 * x)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("tool", "fault", "message"),
    [
        ("memcheck", "out[i] = 2 * x[i];", "Invalid __global__"),
        (
            "racecheck",
            "__shared__ volatile float s; s = i; if (i < n) out[i] = 2 * x[i] + 0 * s;",
            "Race reported",
        ),
    ],
)
def test_the_sanitizer_finds_planted_faults(tmp_path, tool, fault, message):
    kernel = kernel_from(tmp_path, DOUBLE_CU.replace("if (i < n) out[i] = 2 * x[i];", fault))
    assert message in kb.check(DOUBLE, kernel, sanitize=tool).having("failed")[0].detail

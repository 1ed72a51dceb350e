"""The harness on a ROCm build of torch, which is mocked: no test here has met an AMD GPU."""

import json
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

import kernelbook as kb
from kernelbook.base import machine
from kernelbook.base.errors import Unsupported
from kernelbook.cli import doctor
from kernelbook.launch import device, device_of, nvrtc, require
from kernelbook.measure import environment, roofs
from kernelbook.model import hardware

pytestmark = [pytest.mark.slow, pytest.mark.topic("transformers/amd")]

# ROCm's properties have no shared_memory_per_block_optin.
MI300X = {
    "name": "AMD Instinct MI300X",
    "major": 9,
    "minor": 4,
    "gcnArchName": "gfx942:sramecc+:xnack-",
    "multi_processor_count": 304,
    "total_memory": 196592 * 2**20,
    "shared_memory_per_block": 65536,
    "L2_cache_size": 4 * 2**20,
    "warp_size": 64,
}


def no_nvrtc():
    raise Unsupported("NVRTC is not available.")


@pytest.fixture
def rocm(monkeypatch, tmp_path):
    """A machine with AMD's driver and none of NVIDIA's software. The properties can still be changed."""
    properties = SimpleNamespace(**MI300X)
    for module in (machine, doctor):
        monkeypatch.setattr(module, "AMD_DRIVER", tmp_path)
        monkeypatch.setattr(module, "cuda_driver", lambda: None)
    monkeypatch.setattr(torch.version, "hip", "6.4.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
    monkeypatch.setattr(nvrtc, "_library", no_nvrtc)
    monkeypatch.delenv("KERNELBOOK_MODE", raising=False)
    cached = (machine.has_nvidia_gpu, machine.has_amd_gpu, device._query)
    for function in cached:
        function.cache_clear()
    yield properties
    for function in cached:
        function.cache_clear()


def test_the_gpu_is_found_but_chapters_are_live_only_when_asked(rocm, monkeypatch):
    assert machine.has_gpu() and not machine.is_live()
    monkeypatch.setenv("KERNELBOOK_MODE", "live")
    assert machine.is_live()


def test_the_driver_alone_is_no_gpu_and_the_doctor_names_the_build(rocm, monkeypatch):
    monkeypatch.setattr(torch.version, "hip", None)
    assert not machine.has_gpu()
    with pytest.raises(Unsupported, match="Install a ROCm build of torch"):
        doctor.ABILITIES["time on a GPU"]()


@pytest.mark.parametrize("ability", ["profile", "sanitize", "build CUB and CUTLASS"])
def test_the_doctor_does_not_send_an_amd_user_for_nvidias_tools(rocm, ability):
    with pytest.raises(Unsupported, match="only on NVIDIA"):
        doctor.ABILITIES[ability]()


def test_gfx942_is_not_taken_for_sm_94(rocm):
    found = device_of("cuda")
    assert (found.gfx, found.capability, found.lanes, found.shared_bytes) == ("gfx942", 0, 64, 65536)
    require("cuda", "bf16")
    with pytest.raises(Unsupported, match="needs an NVIDIA GPU"):
        _ = found.arch
    with device.t4_mode(), pytest.raises(Unsupported, match="T4 mode needs an NVIDIA GPU"):
        device_of("cuda")


def test_a_radeon_has_32_lanes_and_no_row_in_the_table(rocm):
    vars(rocm).update(name="AMD Radeon RX 7900 XTX", gcnArchName="gfx1100", major=11, minor=0, warp_size=32)
    assert (device_of("cuda").lanes, device_of("cuda").capability) == (32, 0)
    with pytest.raises(Unsupported, match="not in the table"):
        roofs.this_gpu()


def test_a_record_needs_neither_nvrtc_nor_nvidia_smi(rocm):
    record = environment.new_record("softmax.mine", "comparison", "")
    assert record["versions"]["hip"] == "6.4.0" and not {"nvrtc", "driver"} & set(record["versions"])
    assert hardware.identify(record["gpu"]["name"], record["gpu"]["sms"]) is roofs.this_gpu()
    assert roofs.this_gpu().name == "MI300X"
    assert "not looked for" in environment.contention()[0]


def test_a_cuda_rung_is_skipped_with_the_reason(rocm, monkeypatch):
    monkeypatch.setattr(device, "CPU", device_of("cuda"))
    report = kb.check("sgemm", rungs=["naive"], cpu=True)
    assert not report.having("failed")
    assert "needs an NVIDIA GPU. On AMD Instinct MI300X (gfx942)" in report.having("skipped")[0].detail


@pytest.mark.parametrize("operation", ["softmax_amd", "rmsnorm_amd"])
def test_the_configurations_for_64_lanes_are_right(operation, monkeypatch):
    monkeypatch.setattr(device, "CPU", replace(device.CPU, lanes=64))
    if machine.has_gpu():
        pytest.skip("with a GPU, the check runs there")
    report = kb.check(operation, rungs=["retuned"])
    assert {verdict.outcome for verdict in report.verdicts} == {"passed"}, report


POSING = """
import json, sys
from dataclasses import replace
from types import SimpleNamespace
sys.modules.update({"cupy": None, "cuda.bindings": None})
import torch
import kernelbook as kb
from kernelbook import catalog, doctor
from kernelbook.launch import device

real = torch.cuda.get_device_properties(0)
told = json.loads(sys.argv[1]) | {"name": "a stand-in", "total_memory": real.total_memory}
device._query = lambda _: device._amd(SimpleNamespace(**told))
doctor.has_amd_gpu = lambda: True
assert "gfx942" in doctor.ABILITIES["time on a GPU"]()

report = kb.check(replace(catalog.operation("rmsnorm_amd"), awkward=()), rungs=["retuned"])
assert report.having("passed") and report, report
run = kb.bench("softmax", cases={"small": {"rows": 4096, "cols": 128, "dtype": "bfloat16"}}, rungs=["fused"])
assert run["small", "fused"].p50 > 0 and "warps=1" in run["small", "fused"].choice and not run.faults
assert run.record["versions"]["gfx"] == "gfx942" and run.measured.peak > 1e12
from kernelbook.figures.summaries import summary
print(summary(run).markdown(), run.measured)
report = kb.check(replace(catalog.operation("sgemm"), awkward=()), rungs=["naive"])
assert "needs an NVIDIA GPU" in report.having("skipped")[0].detail and not report.having("passed"), report
"""


@pytest.mark.gpu
def test_triton_rungs_are_checked_and_timed_without_cupy_or_nvrtc():
    """Whatever GPU is here is described to the harness as ROCm would describe a gfx942."""
    done = subprocess.run([sys.executable, "-c", POSING, json.dumps(MI300X)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

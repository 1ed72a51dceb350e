"""What every record says about where and when it was made."""

import platform
import subprocess
from importlib import metadata
from typing import Any

import torch

from kernelbook.base.machine import find_tool
from kernelbook.launch import device_of, nvrtc
from kernelbook.records import format
from kernelbook.records.fingerprint import TIMING_METHOD


def ask_driver(query: str) -> list[str]:
    """Lines from nvidia-smi about the GPU in use, or none if it cannot say."""
    tool = find_tool("nvidia-smi")
    if tool is None:
        return []
    uuid = torch.cuda.get_device_properties(torch.cuda.current_device()).uuid
    try:
        command = [str(tool), f"--id=GPU-{uuid}", query, "--format=csv,noheader"]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=20, check=True
        ).stdout.splitlines()
    except (subprocess.SubprocessError, OSError):
        return []


def contention() -> list[str]:
    if torch.version.hip:
        return [
            "Other processes on an AMD GPU are not looked for. See that it is idle with `amd-smi process`."
        ]
    shared = len(ask_driver("--query-compute-apps=pid")) > 1
    return ["Contended timing: another process had this GPU open."] if shared else []


def new_record(name: str, kind: str, fingerprint: str) -> dict[str, Any]:
    device = device_of("cuda")
    installed = {(found.name or "").lower(): found.version for found in metadata.distributions()}
    libraries: tuple[str, ...] = ("kernelbook", "triton", "cuda-bindings", "nvidia-cublas")
    if device.gfx:
        tools = {"hip": str(torch.version.hip), "gfx": device.gfx}
        libraries += ("pytorch-triton",)
    else:
        driver = "".join(ask_driver("--query-gpu=driver_version"))
        tools = {"driver": driver, "nvrtc": ".".join(map(str, nvrtc.version()))}
    return format.header(name, kind, fingerprint) | {
        "method": TIMING_METHOD,
        "gpu": {
            "name": device.name,
            "capability": device.capability,
            "sms": device.sms,
            "memory_bytes": device.memory_bytes,
            "l2_bytes": torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size,
        },
        "versions": {
            "python": platform.python_version(),
            **tools,
            "torch": torch.__version__,
            **{name: version for name, version in sorted(installed.items()) if name.startswith(libraries)},
        },
        "remarks": [],
    }

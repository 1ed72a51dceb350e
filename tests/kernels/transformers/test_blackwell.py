"""The Triton tiles that were chosen on an H100 must also fit a B200's tensor memory and shared memory."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.topic("transformers/attention")]
TENSOR_MEMORY_COLUMNS, SHARED_BYTES = 512, 227 * 1024
MANY_HEADS = {
    "length": 640,
    "heads": 16,
    "causal": True,
    "padded": True,
    "slope": 0.5,
}  # enough for tall tiles
LARGEST_TILES = [
    ["attention", "general", {**MANY_HEADS, "dim": 128}],
    ["attention", "general", {**MANY_HEADS, "dim": 64}],
    ["attention", "general", {**MANY_HEADS, "dim": 128, "dtype": "float16"}],
    ["decaying_attention", "chunked", {"length": 256, "dim": 128}],
    ["lora_linear", "folded", {"tokens": 1024, "d_in": 1024, "d_out": 256, "rank": 64}],
    ["flash_attention", "tuned", {"batch_size": 1, "num_heads": 1, "seq_len": 1024, "head_dim": 128}],
    ["occupancy_decoder", "fused", {"batch_size": 1, "num_queries": 128, "num_latents": 1024, "width": 768}],
]


def test_the_largest_tiles_fit_a_b200():
    command = [sys.executable, Path(__file__).with_name("blackwell.py"), json.dumps(LARGEST_TILES)]
    lines = subprocess.check_output(command, text=True).splitlines()
    for launch, kernels in zip(LARGEST_TILES, map(json.loads, lines), strict=True):
        assert kernels, launch
        for kernel in kernels:
            assert kernel["columns"] <= TENSOR_MEMORY_COLUMNS and kernel["shared"] <= SHARED_BYTES, (
                launch,
                kernel,
            )

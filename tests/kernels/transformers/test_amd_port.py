"""The configurations for 64 lanes, and compiling for gfx942 with no GPU."""

import pytest
import torch
from helpers import DEVICE

from kernelbook.base.errors import CompileError, Refused
from kernelbook.kernels.transformers.amd import ahead, launch

pytestmark = [pytest.mark.slow, pytest.mark.topic("transformers")]


@pytest.mark.parametrize("lanes", [32, 64])
def test_every_row_has_a_configuration_and_none_has_too_many_threads(lanes):
    tuners = [
        launch.whole_row(launch.one_pass.softmax_kernel, 2**power, lanes)
        for power in range(launch.max_cols(lanes).bit_length())
    ]
    for tuner in tuners:
        assert tuner.fn is launch.one_pass.softmax_kernel.fn
        assert all(config.kwargs["BLOCK"] <= 128 * lanes * config.num_warps for config in tuner.configs)
    threads = {
        config.num_warps * lanes for tuner in (*tuners, launch.two_passes(lanes)) for config in tuner.configs
    }
    assert min(threads) == lanes and max(threads) == 1024


def test_bad_inputs_are_refused():
    x = torch.ones(4, 8, device=DEVICE)
    with pytest.raises(Refused, match="not contiguous"):
        launch.softmax(x.T)
    with pytest.raises(Refused, match="Expected"):
        launch.rmsnorm(x, x[0, :7], 1e-5)


def test_a_kernel_compiles_for_both_makers_without_a_gpu():
    builds = [{"target": target, "kernel": "rmsnorm", "warps": 1, "cols": 512} for target in ahead.TARGETS]
    amd, nvidia = ahead.reports(builds)["reports"]
    assert amd["most_threads"] == 64 and amd["opcodes"]["buffer_store_dwordx4"] == 1
    assert nvidia["registers"] > 0 and nvidia["opcodes"]["STG.E.128"] == 2


def test_a_build_that_fails_gives_the_compilers_reason():
    with pytest.raises(CompileError, match="power of 2"):
        ahead.reports([{"target": "gfx942", "kernel": "softmax", "warps": 3}])

"""The CUDA graph that every model replays."""

import gc

import pytest
import torch

from kernelbook.kernels.transformers.llama.session import Graphed

pytestmark = [pytest.mark.topic("transformers"), pytest.mark.gpu]


def test_a_discarded_graph_is_not_freed_during_a_capture():
    x = torch.ones(8, device="cuda")
    held = [Graphed(lambda x: x + 1)]
    held[0](x)

    def double(x):
        if torch.cuda.is_current_stream_capturing():
            cycle = [held.pop()]  # as a model and its bound method are
            cycle.append(cycle)
            del cycle
            assert len([[] for _ in range(10 * gc.get_threshold()[0])])  # enough to start a collection
        return 2 * x

    assert Graphed(double)(x).tolist() == [2] * 8
    assert gc.isenabled() and not held

"""Generation: a prompt and then one token at a time, with each step replayed from a CUDA graph."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kernelbook.base.errors import Refused, Unsupported

from .kv_cache import Cache, accept_room, expect


def _identity(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.data_ptr(), value.shape, value.stride(), value.dtype
    return value


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """The collector might free a discarded model's graph, which CUDA forbids during a capture."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Graphed:
    """A graph holds addresses, so it is recorded again whenever an argument lies somewhere new.

    Each replay overwrites the last one's result. The function must bear being run twice on the same arguments.
    Graphs that never run at once may share a `pool` of memory, and then overwrite each other's results too.
    """

    def __init__(self, function: Callable[..., Any], pool: Any = None) -> None:
        self.function, self.pool = function, pool
        self.recorded_for: list[Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if not arguments[0].is_cuda:
            raise Unsupported("A CUDA graph needs a GPU.")
        if (identities := [_identity(value) for value in arguments]) != self.recorded_for:
            self.recorded_for = None
            with torch._C.DisableTorchFunction():  # or the checker's guards would be recorded too
                self.function(*arguments)  # compiling and tuning cannot be recorded
                self.graph = torch.cuda.CUDAGraph()
                with _no_garbage_collection(), torch.cuda.graph(self.graph, self.pool):
                    self.result = self.function(*arguments)
            self.recorded_for = identities
        self.graph.replay()
        return self.result


class Session:
    """Counts the tokens in a cache. On a GPU every step replays one CUDA graph, whatever the lengths."""

    def __init__(
        self, prompt: Callable[..., Tensor], step: Callable[..., Tensor], cache: Cache, w: Any
    ) -> None:
        assert cache.lengths is not None
        self.cache, self.lengths, self.longest = cache, cache.lengths, 0
        self.x = cache.keys.new_empty(len(cache.keys), len(w.out))  # a graph reads its input from one place
        self._prompt, launches = partial(prompt, cache=cache, w=w), partial(step, cache=cache, w=w)
        self._step = Graphed(launches) if self.x.is_cuda else launches

    def prefill(self, x: Tensor, lengths: Sequence[int] | None = None) -> Tensor:
        """Starts afresh from x, (batch, length, hidden). `lengths` tells of prompts padded at their ends."""
        batch = len(self.x)
        expect("x", x, (batch, *x.shape[1:2], self.x.shape[1]), self.x.dtype, self.x)
        counts = [x.shape[1]] * batch if lengths is None else list(lengths)
        if len(counts) != batch or not all(0 <= count <= x.shape[1] for count in counts):
            raise Refused(f"`lengths` must be {batch} numbers from 0 to {x.shape[1]}, not {counts}.")
        y = self._prompt(x)
        self.lengths.copy_(torch.tensor(counts))
        self.longest = max(counts, default=0)
        return y

    def step(self, x: Tensor) -> Tensor:
        """x is (batch, hidden): the next token of each sequence."""
        expect("x", x.contiguous(), self.x.shape, self.x.dtype, self.x)
        accept_room(self.longest, 1, self.cache)
        y = self._step(self.x.copy_(x)).clone()
        self.lengths += 1
        self.longest += 1
        return y

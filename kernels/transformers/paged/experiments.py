"""What paging costs beside an unpaged cache, and a whole model served: by batch size, and on a trace."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kernelbook.base.errors import KernelbookError, Unsupported
from kernelbook.generation.scheduler import Chunk, Scheduler, Step
from kernelbook.launch import cdiv, device_of
from kernelbook.launch.device import has_feature
from kernelbook.launch.stopwatch import Stopwatch
from kernelbook.measure.inputs import Make, free_bytes
from kernelbook.measure.roofs import measure_roofs
from kernelbook.measure.timer import time_together

from ..language_model.config import LLAMA_1B
from ..language_model.model import Model, random_model
from ..llama.kv_cache import Cache, attend_to_cache
from .launch import attend
from .model import Batch, PagedModel, Shape
from .op import attention_bytes, attention_inputs
from .workload import LONGEST_PROMPT, LONGEST_REPLY, trace

PAGE, WARM_STEPS, TIMED_STEPS = 16, 3, 15


def unpaged(pool: Tensor, tables: Tensor, lengths: Tensor) -> Tensor:
    """Every sequence's tokens in order, end to end: (tokens, KV heads, dim)."""
    pairs = zip(tables.long(), lengths.tolist(), strict=True)
    return torch.cat([pool[table].transpose(1, 2).flatten(0, 1)[:length] for table, length in pairs])


def flash_call(
    q: Tensor, keys: Tensor, values: Tensor, tables: Tensor, lengths: Tensor, starts: Tensor
) -> Callable[[], Any]:
    """One decode step by PyTorch's variable-length FlashAttention. The copy out of the pages is made beforehand."""
    k, v = (unpaged(pool, tables, lengths) for pool in (keys, values))
    key_starts = torch.cat([lengths.new_zeros(1), lengths.cumsum(0).int()])
    # The public `varlen_attn` calls this, but its own options vary by release.
    flash = torch.ops.aten._flash_attention_forward
    no_dropout_or_mask = 0.0, False, False
    return partial(flash, q, k, v, starts, key_starts, 1, int(lengths.max()), *no_dropout_or_mask)


def slabs_of(pool: Tensor, tables: Tensor) -> Tensor:
    """(sequences, KV heads, all that a table covers, dim)."""
    return pool[tables.long()].transpose(1, 2).flatten(2, 3).contiguous()


def repaged(keys: Tensor, values: Tensor, tables: Tensor, page: int) -> tuple[Tensor, Tensor, Tensor]:
    """The same cache and its tables, in shuffled pages of another size, which divides what a table covers."""
    count = tables.numel() * keys.shape[2] // page
    order = torch.randperm(count, generator=torch.Generator().manual_seed(0)).to(keys.device)

    def cut(pool: Tensor) -> Tensor:
        slots = pool.transpose(1, 2)[tables.long()].reshape(count, page, pool.shape[1], -1)
        return slots.transpose(1, 2)[order].contiguous()

    return cut(keys), cut(values), order.argsort().int().view(len(tables), -1)


def against_unpaged(**case: Any) -> dict[str, Any]:
    """One decode step in three layouts, beside the Llama block's kernel and FlashAttention, which have no tables."""
    if device_of("cuda").capability < 80:
        raise Unsupported("FlashAttention needs an Ampere GPU or a later one.")
    least_bytes = attention_bytes(**case, new=[1], skew=1, dtype="float16")
    if free_bytes() < 10 * least_bytes:
        raise Unsupported(f"The copies of the cache need {10 * least_bytes / 1e9:.0f} GB of GPU memory.")
    q, keys, values, tables, lengths, starts = inputs = attention_inputs(Make("cuda", seed=0), **case)
    slabs = Cache(slabs_of(keys, tables), slabs_of(values, tables), lengths - 1)
    in_order = torch.arange(len(q), dtype=torch.int32, device=q.device)[:, None]
    flash = flash_call(*inputs)
    calls: dict[str, Callable[[], Any]] = {
        "pages of 16": partial(attend, *inputs),
        "pages of 1": partial(attend, q, *repaged(keys, values, tables, 1), lengths, starts),
        "slabs": partial(attend, q, slabs.keys, slabs.values, in_order, lengths, starts),
        "llama": partial(attend_to_cache, q.flatten(1), slabs, pdl=True),
        "flash": lambda: flash()[0],
    }
    for call in calls.values():
        torch.testing.assert_close(call().view_as(q), flash()[0], rtol=4e-3, atol=5e-4)
    return {
        "bytes": least_bytes,
        "samples_us": {name: timing.samples_us for name, timing in time_together(calls).items()},
        "roofs": measure_roofs(),
    }


def llama_1b() -> Model:
    return random_model(LLAMA_1B, torch.bfloat16 if has_feature("cuda", "bf16") else torch.float16, "cuda")


def timed(call: Callable[[], Any]) -> tuple[Any, int]:
    """Its result, and the microseconds that it took by the host's clock."""
    start = time.perf_counter()
    return call(), round((time.perf_counter() - start) * 1e6)


def decode_steps(paged: PagedModel, batch: int, cached: int, steps: int) -> tuple[Step, list[int]]:
    """The last of the scheduler's decode steps, which leaves `cached` tokens in each cache, and the time of each.

    What the pool already holds stands in for a prefill, so that all the sequences start equally long.
    """
    scheduler = Scheduler(paged, batch, batch)
    for first in range(batch):
        scheduler.submit([first % paged.vocabulary] * (cached - steps + 1), steps + 1)
    scheduler.admit()
    for request in scheduler.running:
        request.cached = cached - steps
    taken, samples = zip(*(timed(scheduler.step) for _ in range(steps)), strict=True)
    if len(taken[-1].chunks) != batch:
        raise KernelbookError(
            f"Only {len(taken[-1].chunks)} of {batch} sequences lasted: the model overflowed."
        )
    return taken[-1], list(samples)


def _one_batch(paged: PagedModel, batch: int, cached: int, stopwatch: Stopwatch) -> dict[str, Any]:
    step, samples = decode_steps(paged, batch, cached, WARM_STEPS + TIMED_STEPS)
    shape = Shape.of(step.chunks, padded=True)
    graphed, buffer = paged.graphs[shape]
    inputs, replayed = Batch.viewing(buffer, shape), graphed.result.tolist()
    eager = [timed(lambda: paged.next_tokens(inputs).tolist()) for _ in range(5)]
    if eager[-1][0] != replayed:
        raise KernelbookError("The graph and the launches from Python chose different tokens.")
    return {
        "served_us": samples[WARM_STEPS:],
        "graph_us": [round(stopwatch.sample(graphed.graph.replay), 1) for _ in range(5)],
        "eager_us": [microseconds for _, microseconds in eager],
    }


def throughput(batches: list[int], cached: list[int], slots: int) -> dict[str, Any]:
    """A decode step of Llama-3.2-1B's shape, on random weights, by tokens in each cache and by batch size.

    `served_us` is the scheduler's whole step by the host's clock, and `graph_us` the GPU's time for its graph.
    `eager_us` is the same kernels launched from Python. A batch that needs more than `slots`, or than the GPU has
    room for, is left out.
    """
    model, stopwatch = llama_1b(), Stopwatch()
    slots = min(slots, int(0.7 * free_bytes()) // LLAMA_1B.cache_bytes(1))
    paged = PagedModel(model, slots // PAGE, PAGE)
    paged.pool.normal_()
    found = {
        str(length): {
            str(batch): _one_batch(paged, batch, length, stopwatch)
            for batch in batches
            if batch * cdiv(length, PAGE) <= paged.pages
        }
        for length in cached
    }
    return {"dtype": str(model.embedding.dtype), "steps": found, "roofs": measure_roofs()}


class Rehearsal(PagedModel):
    """While `rehearsing`, it runs only the steps whose graphs are yet to be captured."""

    rehearsing = False

    def __call__(self, chunks: Sequence[Chunk]) -> list[int]:
        known = self.rehearsing and Shape.of(chunks, padded=True) in self.graphs
        return [0] * len(chunks) if known else super().__call__(chunks)


def step_times(paged: PagedModel, requests: int, max_batch: int, static: bool) -> list[int]:
    """The trace, with random prompts. Each reply is cut off at its length in the trace."""
    scheduler, draws = Scheduler(paged, max_batch, static=static), torch.Generator().manual_seed(0)
    prompts = torch.randint(paged.vocabulary, (requests, LONGEST_PROMPT), generator=draws).tolist()
    lengths, samples = trace(requests), []
    asked = [scheduler.submit(p[:prompt], reply) for p, (prompt, reply) in zip(prompts, lengths, strict=True)]
    while scheduler.running or scheduler.waiting:
        samples.append(timed(scheduler.step)[1])
    if [len(request.reply) for request in asked] != [reply for _, reply in lengths]:
        raise KernelbookError("A request did not get its whole reply.")
    return samples


def batching(requests: int, max_batch: int) -> dict[str, Any]:
    """Every step of the trace by the host's clock, for Llama-3.2-1B's shape. The graphs are captured beforehand."""
    paged, found = Rehearsal(llama_1b(), max_batch * (LONGEST_PROMPT + LONGEST_REPLY) // PAGE, PAGE), {}
    paged.pool.zero_()
    for name, static in (("Static", True), ("Continuous", False)):
        for paged.rehearsing in (True, False):
            found[name] = step_times(paged, requests, max_batch, static)
    return {"dtype": str(paged.pool.dtype), "step_us": found, "graphs": len(paged.graphs)}

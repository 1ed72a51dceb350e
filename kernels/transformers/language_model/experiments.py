"""Whole greedy generations by the host's clock, beside the same model under torch.compile. The weights are random."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kernelbook.base.errors import KernelbookError, Unsupported
from kernelbook.launch import require
from kernelbook.measure.inputs import free_bytes
from kernelbook.measure.roofs import measure_roofs

from ..llama.launch import torch_block
from ..llama.op import EPS
from ..llama.session import Graphed
from .config import SHAPES, Config
from .generate import Generator, Sampler, Sampling, stream, upload
from .model import Model, random_model
from .quantized import dequantized_layer

MARGIN = 0.25  # by which rounding may leave a chosen token's logit below the best; the logits' deviation is 1

Generate = Callable[[Sequence[int], int], Iterator[int]]


def torch_logits(tokens: Tensor, start: int | Tensor, last: int, *tensors: Tensor) -> Tensor:
    """The baseline, with our stacked matrices. `tensors` is what `flat` returns."""
    embedding, norm, head, cos, sin, *layers = tensors
    x = F.embedding(tokens, embedding)[None]
    for first in range(0, len(layers), 8):
        keys, values, *weights = layers[first : first + 8]
        x = torch_block(x, keys, values, start, cos, sin, *weights)
    return F.linear(F.rms_norm(x[0, -last:], norm.shape, norm, EPS), head)


def torch_first(prompt: Tensor, token: Tensor, length: Tensor, *tensors: Tensor) -> Tensor:
    length.fill_(len(prompt))
    return token.copy_(torch_logits(prompt, 0, 1, *tensors).argmax(1))


def torch_next(token: Tensor, length: Tensor, *tensors: Tensor) -> Tensor:
    drawn = torch_logits(token, length, 1, *tensors).argmax(1)
    length += 1
    return token.copy_(drawn)


def flat(model: Model, capacity: int) -> list[Any]:
    """With a static cache that is no longer than the generation, so that the mask wastes little."""
    caches = model.new_caches(capacity)
    layers = [(*cache[:2], *layer[:6]) for cache, layer in zip(caches, model.layers, strict=True)]
    return [model.embedding, model.norm, model.head, *caches[0][3:], *(x for layer in layers for x in layer)]


def torch_generator(model: Model, prompt_length: int, capacity: int, mode: str) -> Generate:
    """Compiled whole, and captured as ours is, so that no token pays for torch.compile's guards on the host.

    The prefill's graph is for just this length. The host's loop is ours, and runs ahead in the same way.
    """
    tokens, token, length, position = (
        model.embedding.new_zeros(n, dtype=torch.int32) for n in (prompt_length, 1, 1, 1)
    )
    tensors, sampler = flat(model, capacity), Sampler(position, capacity)

    def captured(function: Callable[..., Tensor], *inputs: Tensor) -> Callable[[], object]:
        compiled = torch.compile(function, mode=mode, dynamic=False, fullgraph=True)

        def launches(_: Tensor) -> None:
            if function is torch_first:
                sampler.reset(Sampling(), prompt_length - 1, 1)
            sampler.advance(compiled(*inputs, *tensors))  # which hands the token to the host

        return partial(Graphed(launches) if token.is_cuda else launches, token)

    prefill, step = captured(torch_first, tokens, token, length), captured(torch_next, token, length)
    prefill()  # a capture runs its launches twice, so make both before a sequence begins
    if capacity > prompt_length + 1:
        step()

    def generate(prompt: Sequence[int], count: int) -> Iterator[int]:
        upload(prompt, tokens)
        prefill()
        yield from stream(sampler.written[len(prompt) :][:count], step)

    return generate


def accept_tokens(name: str, model: Model, prompt: list[int], tokens: list[int]) -> None:
    """Each must be the likeliest, to within rounding, by one eager pass over the whole sequence."""
    seen = torch.tensor(prompt + tokens, device=model.embedding.device)
    logits = torch_logits(seen[:-1], 0, len(tokens), *flat(model, len(seen))).float()
    short = (logits.amax(1) - logits.gather(1, seen[len(prompt) :, None])[:, 0]).max().item()
    if not short <= MARGIN:
        raise KernelbookError(f"{name} chose a token whose logit is {short:.2f} below the best.")


def timed(
    contenders: dict[str, Generate], prompt: list[int], count: int, rounds: int
) -> dict[str, dict[str, list[float]]]:
    """Each contender hands every token to the host as it is made. Their runs are interleaved."""
    times: dict[str, Any] = {name: {"first_us": [], "rest_us": []} for name in contenders}
    for _ in range(rounds):
        for name, generate in contenders.items():
            start = time.perf_counter()
            stamps = [time.perf_counter() for _ in generate(prompt, count)]
            times[name]["first_us"].append(round((stamps[0] - start) * 1e6, 1))
            times[name]["rest_us"].append(round((stamps[-1] - stamps[0]) * 1e6, 1))
    return times


def random_prompt(config: Config, length: int) -> list[int]:
    return random.Random(0).choices(range(config.vocabulary), k=length)


def rest_bytes(config: Config, length: int, count: int, weights: str | None = None) -> int:
    """What the tokens after the first must read."""
    return sum(config.token_bytes(seen, weights=weights) for seen in range(length + 1, length + count))


def time_case(model: Model, length: int, count: int, modes: Sequence[str], rounds: int) -> dict[str, Any]:
    prompt, capacity = random_prompt(model.config, length), length + count
    torch.compiler.reset()  # or the earlier cases would count towards its limit on recompiling
    contenders: dict[str, Generate] = {"ours": Generator(model, capacity).generate}
    if count > 1:  # "ours" decodes with the persistent kernel, where that applies
        contenders["launches"] = Generator(model, capacity, decode=model.decode).generate
    contenders |= {mode: torch_generator(model, length, capacity, mode) for mode in modes}
    for name, generate in contenders.items():
        accept_tokens(name, model, prompt, [list(generate(prompt, count)) for _ in range(2)][-1])
    times = timed(contenders, prompt, count, rounds)
    return {
        "prompt": length,
        "new": count,
        "rest_bytes": rest_bytes(model.config, length, count),
        "times": times,
    }


def _config(shape: str, copies: int = 1) -> Config:
    require("cuda", "bf16")
    if (needed := copies * SHAPES[shape].weight_bytes() + 3 * 10**9) > free_bytes():
        raise Unsupported(f"This shape needs {needed / 1e9:.0f} GB of the GPU's memory.")
    return SHAPES[shape]


def generations(shape: str, cases: Sequence[Sequence[int]], modes: Sequence[str]) -> dict[str, Any]:
    """A case is the tokens of a prompt, those to write after it, and how many times to do so."""
    config = _config(shape)
    roofs, model = measure_roofs(), random_model(config, torch.bfloat16, "cuda")
    found = {
        f"{length}+{count}": time_case(model, length, count, modes, rounds) for length, count, rounds in cases
    }
    return {"roofs": roofs, "cases": found}


SAMPLINGS = {"greedy": Sampling(), "sampled": Sampling(1.0, seed=0), "top-p": Sampling(1.0, 0.9, seed=0)}


def time_choices(config: Config, device: str, length: int, count: int, rounds: int) -> dict[str, Any]:
    """Each way of sampling in bf16, and each kind of quantized weight with greedy decoding."""
    prompt, found = random_prompt(config, length), {}
    for weights, dtype in ((None, torch.bfloat16), ("int8", torch.bfloat16), ("int4", torch.float16)):
        model = random_model(config, dtype, device, weights)
        generate = Generator(model, length + count).generate
        floats = replace(model, layers=[dequantized_layer(layer) for layer in model.layers])
        accept_tokens(f"{weights or 'bf16'}", floats, prompt, list(generate(prompt, count)))
        del floats
        ways = {weights: Sampling()} if weights else SAMPLINGS
        contenders: dict[str, Generate] = {
            name: partial(generate, sampling=way) for name, way in ways.items()
        }
        timed(contenders, prompt, count, 1)
        for name, times in timed(contenders, prompt, count, rounds).items():
            found[name] = {"rest_bytes": rest_bytes(config, length, count, weights), **times}
    return {"prompt": length, "new": count, "choices": found}


def choices(shape: str, length: int, count: int, rounds: int) -> dict[str, Any]:
    config = _config(shape, copies=2)
    return {"roofs": measure_roofs(), **time_choices(config, "cuda", length, count, rounds)}

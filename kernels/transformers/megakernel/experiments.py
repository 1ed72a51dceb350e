"""Where a token's time goes, and what each remedy takes off it. The weights are random."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.profiler import DeviceType, ProfilerActivity, profile

from kernelbook.base.errors import KernelbookError, Unsupported
from kernelbook.launch import device_of
from kernelbook.measure.inputs import free_bytes
from kernelbook.measure.roofs import measure_roofs
from kernelbook.measure.timer import time_together

from ...collectives.reduce.launch import one_launch
from ..language_model.config import LLAMA_1B, LLAMA_8B, Config
from ..language_model.experiments import MARGIN, accept_tokens, random_prompt
from ..language_model.generate import Decode, Generator
from ..language_model.model import Model, random_model
from ..llama.kv_cache import Cache
from ..llama.session import Graphed
from .launch import Megakernel
from .op import PHASES

SMOLLM2_135M = Config(49152, 576, 30, 9, 3, 64, 1536, 8192, tied=True)
CONFIGS = {"135M": SMOLLM2_135M, "1B": LLAMA_1B, "8B": LLAMA_8B}
ROUNDS = 7


def _model(config: Config) -> Model:
    if device_of("cuda").capability < 90:
        raise Unsupported("The persistent kernel needs TMA.")
    if (needed := config.weight_bytes() + 3 * 10**9) > free_bytes():
        raise Unsupported(f"This shape needs {needed / 1e9:.0f} GB of the GPU's memory.")
    return random_model(config, torch.bfloat16, "cuda")


def _read_us(size: int) -> list[float]:
    """The floor: the book's sum, over as many bytes as a token reads."""
    addends = torch.rand(size // 4, device="cuda")
    return time_together({"sum": partial(one_launch, addends)})["sum"].samples_us


def generators(model: Model, capacity: int) -> dict[str, Generator]:
    """Each has one remedy more than the one before."""

    def with_kernels(fused: bool, pdl: bool, **host: bool) -> Generator:
        return Generator(model, capacity, decode=partial(model.decode, fused=fused, pdl=pdl), pdl=pdl, **host)

    persistent = Generator(model, capacity, decode=model.decode)
    persistent.decode = Megakernel(model, persistent.caches)
    return {
        "eager": with_kernels(False, False, graph=False, ahead=False),
        "graph": with_kernels(False, False, ahead=False),
        "ahead": with_kernels(False, False),
        "fused": with_kernels(True, False),
        "pdl": with_kernels(True, True),
        "persistent": persistent,
    }


def _timeline(generator: Generator, prompt: list[int]) -> dict[str, Any]:
    """One token's kernels, of which `advance` is the last, as (name's index, start, end) in µs."""
    tokens = generator.generate(prompt, 6)
    next(tokens)
    torch.cuda.synchronize()
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        list(tokens)
    on_gpu = (event for event in trace.events() if event.device_type == DeviceType.CUDA)
    events = sorted((event.time_range.start, event.time_range.end, event.name[:90]) for event in on_gpu)
    first, following = [i + 1 for i, event in enumerate(events) if "advance" in event[2]][1:3]
    zero, names = events[first][0], list(dict.fromkeys(name for *_, name in events[first:following]))
    spans = [
        [names.index(name), round(start - zero, 2), round(end - zero, 2)]
        for start, end, name in events[first:following]
    ]
    return {"names": names, "spans": spans}


def _phases(kernel: Megakernel, token: Tensor) -> dict[str, Any]:
    """In µs from the start: the blocks' mean time at each stamp, and every fourth block's over the middle layer."""
    runs = [(ns - ns.min()).double().cpu() / 1000 for ns in [kernel.stamps(token) for _ in range(5)]]
    us = sorted(runs, key=lambda us: us.max().item())[2]  # the step of median length
    layer = us[len(PHASES) * (len(kernel.caches) // 2) :][: len(PHASES) + 1]
    return {"mean_us": us.mean(1).round(decimals=2).tolist(), "layer_us": layer[:, ::4].T.tolist()}


def steps(length: int, count: int) -> dict[str, Any]:
    """Greedy generations of `count` tokens after a prompt of `length`, on Llama-3.2-1B's shape, by the host's clock."""
    model, size = _model(LLAMA_1B), LLAMA_1B.token_bytes(length + count // 2)
    roofs, read_us = measure_roofs(), _read_us(size)
    prompt = random_prompt(model.config, length)
    contenders = generators(model, length + count)
    counts = dict.fromkeys(contenders, count) | {"eager": 16}  # which Python limits, at any length
    for name, generator in contenders.items():
        accept_tokens(name, model, prompt, list(generator.generate(prompt, counts[name])))
    found: dict[str, Any] = {name: {"token_us": []} for name in contenders}
    for _ in range(ROUNDS):
        for name, generator in contenders.items():
            times = [time.perf_counter() for _ in generator.generate(prompt, counts[name])]
            found[name]["token_us"].append(round((times[-1] - times[0]) / (len(times) - 1) * 1e6, 1))
    last = contenders["persistent"]
    assert isinstance(last.decode, Megakernel)
    phases = _phases(last.decode, last.sampler.token)
    for name, generator in contenders.items():  # last, because the profiler slows later launches
        found[name]["timeline"] = _timeline(generator, prompt)
    return {"roofs": roofs, "bytes": size, "read_us": read_us, "steps": found, "phases": phases}


def _with_cache(model: Model, cached: int) -> tuple[Tensor, list[Cache]]:
    """A token, and caches that hold so many before it."""
    caches = model.new_caches(cached + 1)
    for cache in caches:
        cache.keys.normal_(), cache.values.normal_()
    length = caches[0].lengths
    assert length is not None
    return torch.ones_like(length.fill_(cached)), caches


def _race(decodes: Mapping[str, Decode], token: Tensor, caches: list[Cache]) -> dict[str, list[float]]:
    """Each is a decode step in a graph, without the sampler. All must agree with the first, to within rounding."""
    calls = {name: partial(Graphed(step), token, caches) for name, step in decodes.items()}
    expected = next(iter(calls.values()))().float()
    for name, call in calls.items():
        if not (error := (call() - expected).abs().max().item()) <= 2 * MARGIN:
            raise KernelbookError(f"A logit of {name} is {error:.2f} from that of {next(iter(calls))}.")
    return {name: timing.samples_us for name, timing in time_together(calls).items()}


def pipelines(cached: int, stages: Sequence[int], in_flight: Sequence[int]) -> dict[str, Any]:
    """The persistent kernel on Llama-3.2-1B's shape, for each length of pipeline and limit on copies in flight."""
    roofs, model = measure_roofs(), _model(LLAMA_1B)
    token, caches = _with_cache(model, cached)
    kernels = {
        f"{n} {most}": Megakernel(model, caches, n, most) for n in stages for most in in_flight if most <= n
    }
    samples = _race({"many kernels": model.decode, **kernels}, token, caches)
    points = [
        dict(zip(("stages", "in_flight"), map(int, name.split()), strict=True))
        | {"samples_us": samples[name], "mean_us": _phases(kernel, token)["mean_us"]}
        for name, kernel in kernels.items()
    ]
    return {"roofs": roofs, "bytes": model.config.token_bytes(cached + 1), "points": points}


def shapes(cases: Mapping[str, Sequence[int]]) -> dict[str, Any]:
    """Many kernels against one. For each model, `cases` has the numbers of cached tokens to try."""

    def race(model: Model, cached: int) -> dict[str, Any]:
        token, caches = _with_cache(model, cached)
        samples = _race({"pdl": model.decode, "persistent": Megakernel(model, caches)}, token, caches)
        return {"cached": cached, "bytes": model.config.token_bytes(cached + 1), "samples_us": samples}

    def races(name: str) -> list[dict[str, Any]]:
        return list(map(partial(race, _model(CONFIGS[name])), cases[name]))

    return {"roofs": measure_roofs(), "models": {name: races(name) for name in cases}}

"""The whole model against the transformers library, its sampler, and what a CUDA graph needs of a step."""

import itertools
import math
import os
import random
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from helpers import DEVICE
from torch._inductor import list_mode_options

from kernelbook import emulator
from kernelbook.base.errors import KernelbookError, Refused
from kernelbook.generation import text
from kernelbook.generation.checkpoint import Checkpoint
from kernelbook.generation.library import transformers
from kernelbook.generation.scheduler import Scheduler
from kernelbook.kernels.transformers.language_model import experiments, quantized
from kernelbook.kernels.transformers.language_model import model as models
from kernelbook.kernels.transformers.language_model.config import LLAMA_1B, LLAMA_8B, TINY, Config, Rope
from kernelbook.kernels.transformers.language_model.generate import (
    Generator,
    Sampler,
    Sampling,
    bucket,
    upload,
)
from kernelbook.kernels.transformers.language_model.glue import append_token
from kernelbook.kernels.transformers.language_model.measure import MODES, SPEED_1B, SPEED_8B, TRAINED, TRUTH
from kernelbook.kernels.transformers.language_model.model import random_model, rope_tables
from kernelbook.kernels.transformers.language_model.reference import (
    as_transformers,
    compare,
    logits_of,
    settings_of,
    tokens_and_logits,
    truth,
)
from kernelbook.kernels.transformers.llama.kv_cache import append
from kernelbook.kernels.transformers.paged.model import PagedModel
from kernelbook.launch.device import has_feature, t4_mode
from kernelbook.measure.inputs import free_bytes
from kernelbook.records.fingerprint import files_of
from kernelbook.records.run import Run
from kernelbook.records.status import recorded

pytestmark = [pytest.mark.slow, pytest.mark.topic("transformers")]

PROMPT = [5, 95, 0, 17, 17, 60, 33]
SAMPLINGS = [Sampling(), Sampling(0.7, seed=0), Sampling(0.7, 0.8, seed=0)]  # one for each method
# Nothing is a power of two, and the heads together are not as wide as the model.
ODD = Config(77, 36, 1, 3, 1, 6, 33, 64, tied=True, eps=0.1, rope=Rope(50.0, "llama3", 8.0, 32))


def tiny(weights=None, config=TINY):
    return random_model(config, torch.float16, DEVICE, weights)


def assert_agrees(model, prompt, most, tolerance, theirs=None):
    """The logits are within a tolerance of their RMS, and each token is the first of our largest."""
    tokens, logits = tokens_and_logits(model, prompt, most)
    exact = logits_of(theirs or as_transformers(model), prompt + tokens[:-1], most)
    assert (logits - exact).abs().max() <= tolerance * exact.square().mean().sqrt()
    assert tokens == logits.argmax(1).tolist()
    return tokens, exact


@pytest.mark.parametrize("weights", [None, "int8", "int4"])
@pytest.mark.parametrize("as_t4", [False, True])
def test_logits_match_transformers_on_exactly_our_weights(weights, as_t4):
    with t4_mode(as_t4):
        assert_agrees(tiny(weights), PROMPT, 3, 0.02)


def test_awkward_sizes_and_a_prompt_in_chunks(monkeypatch):
    monkeypatch.setattr(models, "CHUNK", 3)
    assert_agrees(tiny("int8", ODD), [76, 1, 2, 3, 4, 5], 3, 0.02)


@pytest.mark.parametrize("rope", [Rope(1e5), Rope(1e4, "linear", 4.0), LLAMA_1B.rope, LLAMA_8B.rope])
def test_rope_is_scaled_as_transformers_scales_it(rope):
    config = LLAMA_1B._replace(rope=rope)
    settings = transformers.AutoConfig.for_model(**settings_of(config))
    theirs = transformers.models.llama.modeling_llama.LlamaRotaryEmbedding(settings)
    torch.testing.assert_close(models.rope_frequencies(config).float(), theirs.inv_freq, rtol=1e-5, atol=0)
    for ours, table in zip(
        rope_tables(config, 99, "cpu"), theirs(torch.ones(1), torch.arange(99)[None]), strict=True
    ):
        torch.testing.assert_close(ours, table[0, :, :32], rtol=0, atol=1e-4)


def test_one_token_is_appended_as_a_prompt_is():
    model, qkv = tiny(config=ODD), torch.randn(1, 30, device=DEVICE).half()
    (ours,), (expected,) = model.new_caches(9), model.new_caches(9)
    ours.lengths.fill_(8)
    torch.testing.assert_close(append_token(qkv, ours), append(qkv[None], expected, 8).view(1, -1))
    torch.testing.assert_close(ours[:2], expected[:2])


def test_int4_rounds_to_the_nearest_step_and_its_widest_groups_reach_the_tensor_cores():
    matrix = torch.randn(24, 256, generator=torch.Generator().manual_seed(0)).to(DEVICE).half()
    matrix[0] = 0
    layer = quantized.to_int4(matrix, 128)
    steps, groups = layer.scales.float()[..., None], matrix.float().view(24, 2, 128)
    allowed = torch.where(groups / steps > 7.5, 1.01, 0.501) * steps.abs()  # +8 has no code
    assert ((quantized.dequantized(layer).view(24, 2, 128) - groups).abs() <= allowed).all()
    torch.testing.assert_close(steps.abs() * 8, groups.abs().amax(2, keepdim=True))
    expected = matrix[1:2].float() @ quantized.dequantized(layer).T
    torch.testing.assert_close(quantized.linear(matrix[1:2], layer).float(), expected, rtol=2e-3, atol=2e-2)


@pytest.mark.parametrize("weights", [None, "int8", "int4"])
def test_the_bytes_that_the_config_predicts_are_those_held(weights):
    model = tiny(weights)
    held = [model.embedding, model.norm, model.head]
    for layer in model.layers:
        held += [
            layer.norm1,
            layer.norm2,
            *(x for linear in layer.linears() for x in linear if x is not None),
        ]
    assert sum(x.nbytes for x in held) == TINY.weight_bytes(2, weights)
    assert sum(cache.keys.nbytes + cache.values.nbytes for cache in model.new_caches(9)) == TINY.cache_bytes(
        9
    )


def test_each_token_is_drawn_from_the_nucleus_by_the_seeds_next_number():
    tokens, logits = tokens_and_logits(tiny(), PROMPT, 6, sampling=Sampling(0.7, 0.8, seed=3))
    draws = random.Random(3)
    for token, row in zip(tokens, logits, strict=True):
        probabilities, order = (row.double() / 0.7).softmax(0).sort(descending=True, stable=True)
        mass = probabilities.cumsum(0)
        assert token == order[(mass < draws.random() * mass[mass >= 0.8][0]).sum()]
    assert tokens != logits.argmax(1).tolist()


def test_with_no_nucleus_the_draws_follow_the_softmax():
    """Three tokens in two tiles, and a tail of many unlikely ones that weigh as much as the likeliest."""
    weights, draws = torch.full((1100,), 0.4 / 1097), 400
    weights[[3, 500, 1099]] = torch.tensor([0.05, 0.15, 0.4])
    sampler, logits = Sampler(torch.zeros(1, dtype=torch.int32, device=DEVICE), draws), 0.7 * weights.log()
    sampler.reset(Sampling(0.7, seed=0), 0, draws)
    counts = torch.zeros(1100)
    with emulator.watch(races=False):
        for _ in range(draws):
            sampler.choose(logits[None].to(DEVICE).half(), "gumbel")
            counts[sampler.token.item()] += 1
    expected = draws * weights[[3, 500, 1099]]
    assert ((counts[[3, 500, 1099]] - expected).abs() < 3 * expected.sqrt()).all()
    assert (counts > 0).sum() > 0.3 * draws


@pytest.mark.parametrize("settings", [(-1, 1), (math.nan, 1), (math.inf, 1), (1, 1.5), (1, math.nan)])
def test_impossible_sampling_is_refused(settings):
    with pytest.raises(Refused):
        Sampling(*settings)


def test_a_generation_stops_at_a_stop_token_or_the_capacity_and_leaves_nothing_behind():
    generator = Generator(tiny(), len(PROMPT) + 3)
    tokens = list(generator.generate(PROMPT, 100))
    assert len(tokens) == 3
    for cache in generator.caches:
        cache.keys.fill_(math.nan), cache.values.fill_(math.nan)
    earlier = generator.generate(PROMPT, 3, Sampling(1e-40))
    assert [next(earlier), next(earlier)] == tokens[:2]
    assert list(generator.generate(PROMPT, 3, stop=tokens[:1])) == tokens[:1]
    with pytest.raises(KernelbookError, match="taken over"):
        next(earlier)
    for prompt in ([], [96], [-1], [1] * 10):
        with pytest.raises(Refused):
            next(generator.generate(prompt, 1))


def test_a_model_that_is_not_on_the_current_gpu_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    elsewhere = replace(random_model(TINY), embedding=SimpleNamespace(device=torch.device("cuda:1")))
    with pytest.raises(Refused, match=r"set_device\(1\)"):
        elsewhere.embed(torch.zeros(1, dtype=torch.int32))


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_the_steps_that_capture_a_graph_leave_nothing_behind(sampling):
    """On a GPU, a step runs twice from an empty cache when it is captured."""
    fresh, captured = (Generator(tiny(), 2) for _ in range(2))
    for _ in range(2):
        captured.step(sampling.method)(captured.sampler.token)
    assert list(captured.generate([5], 1, sampling)) == list(fresh.generate([5], 1, sampling))
    assert captured.logits.equal(fresh.logits) and captured.sampler.length.equal(fresh.sampler.length)


def test_padding_a_prompt_to_its_bucket_changes_neither_its_logits_nor_the_next():
    model, found = tiny(), []
    for size in (len(PROMPT), bucket(len(PROMPT))):
        caches = model.new_caches(size + 1)
        tokens = upload(PROMPT, caches[0].lengths.fill_(len(PROMPT) - 1).new_empty(size))
        first = model.prefill(tokens, caches)
        caches[0].lengths.add_(1)
        found.append((first, model.decode(tokens[:1], caches)))
    torch.testing.assert_close(*found, rtol=0, atol=0.01)
    buckets = [bucket(length) for length in range(1, models.CHUNK + 1)]
    assert all(0 <= size - length < 128 for length, size in enumerate(buckets, 1))
    assert (len(set(buckets)), max(buckets)) == (18, models.CHUNK)


def test_fusion_changes_the_logits_only_by_rounding():
    model, token = tiny(), torch.tensor([5], dtype=torch.int32, device=DEVICE)
    fused, unfused = (model.decode(token, model.new_caches(10), fused) for fused in (True, False))
    torch.testing.assert_close(fused, unfused, rtol=0, atol=0.01)


def test_an_overflow_is_an_error():
    model = tiny()
    model.layers[0].down.mul_(6e4)
    with pytest.raises(KernelbookError, match=r"new token 1 are not finite.*65504"):
        tokens_and_logits(model, PROMPT, 1)
    for bad, sampling in itertools.product((math.inf, -math.inf, math.nan), SAMPLINGS):
        sampler = Sampler(torch.zeros(1, dtype=torch.int32, device=DEVICE), 10)
        sampler.choose(torch.tensor([[0.0] * 1500 + [bad]], device=DEVICE).half(), sampling.method)
        assert sampler.token.item() == -1


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_greedy_at_llamas_vocabulary_is_the_first_largest(dtype):
    logits = torch.randn(1, LLAMA_1B.vocabulary, generator=torch.Generator().manual_seed(0)).to(dtype)
    logits[0, [70_000, 70_001, 128_255]] = 7
    logits[0, 5] = 7 - 4 * torch.finfo(dtype).eps  # the next number down
    sampler = Sampler(torch.zeros(1, dtype=torch.int32, device=DEVICE), 2)
    sampler.choose(logits.to(DEVICE), "greedy")
    assert (sampler.token.item(), sampler.length.item()) == (70_000, 1)


ALLOCATES_OR_VIEWS = {
    *(
        "empty",
        "empty_like",
        "empty_strided",
        "new_empty",
        "set_",
        "detach",
        "detach_",
        "alias",
        "lift_fresh",
    ),
    *("view", "reshape", "_reshape_alias", "as_strided", "select", "slice", "narrow", "unsqueeze", "flatten"),
    *("unflatten", "transpose", "permute", "movedim", "t", "numpy_T", "mT", "expand", "chunk", "split"),
    *("split_with_sizes", "to", "resolve_conj", "resolve_neg"),
}
COPIES = {"copy_", "_to_copy", "fill_", "item", "_local_scalar_dense", "is_pinned"}


def torch_operators(call):
    """The profiler also sees those that are called inside kernelbook.ops."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as trace:
        call()
    return {event.name.removeprefix("aten::") for event in trace.events() if event.name.startswith("aten::")}


@pytest.mark.parametrize("weights", [None, "int8", "int4"])
def test_torch_does_no_arithmetic_and_every_step_makes_the_same_launches(weights):
    generator = Generator(random_model(TINY, weights=weights), 10)
    assert torch_operators(lambda: list(generator.generate(PROMPT, 1))) <= ALLOCATES_OR_VIEWS | COPIES
    steps = []
    for _ in range(2):  # a graph could hold neither a read by the host nor a grid that grows
        with emulator.watch(count=True) as seen:
            assert torch_operators(lambda: generator.step()(generator.sampler.token)) <= ALLOCATES_OR_VIEWS
        steps.append([(launch.kernel, launch.grid) for launch in seen.launches])
    assert steps[0] == steps[1] and len(steps[0]) == 4 + TINY.layers * (11 if weights == "int4" else 5)


def test_torch_does_no_arithmetic_in_a_batch():
    scheduler = Scheduler(PagedModel(random_model(TINY._replace(layers=1)), pages=2))
    scheduler.submit(PROMPT, 1), scheduler.submit([1], 1, Sampling(0.5))
    assert torch_operators(scheduler.run) <= ALLOCATES_OR_VIEWS | COPIES | {"unbind", "new_tensor"}


def test_the_timing_checks_its_contenders_and_feeds_the_gates(tmp_path, monkeypatch):
    compile = torch.compile  # traced whole, but Inductor would take a minute
    monkeypatch.setattr(torch, "compile", lambda f, mode, **options: compile(f, backend="eager", **options))
    assert set(SPEED_1B.arguments["modes"]) <= set(list_mode_options())
    model = tiny()
    case = experiments.time_case(model, len(PROMPT), 3, ["default"], rounds=1)
    assert case["rest_bytes"] == TINY.token_bytes(8) + TINY.token_bytes(9)
    assert all(min(part) > 0 for times in case["times"].values() for part in times.values())
    with pytest.raises(KernelbookError, match="below the best"):
        experiments.accept_tokens("a contender", model, PROMPT, [1, 2, 3])
    times = {
        name: {"first_us": [3 * us], "rest_us": [us * us]}
        for name, us in zip(("ours", "launches", *MODES), (2, 3, 8, 4), strict=True)
    }
    cases = {
        label: {"rest_bytes": 100, "times": times} for label in ("32+128", "128+1", "2048+1", "2048+128")
    }
    run = Run({"data": {"cases": cases, "roofs": {"copy": {"bytes": 50, "samples_us": [1]}}}}, tmp_path)
    assert [gate.value(run) for gate in (*SPEED_1B.gates, *SPEED_8B.gates)] == pytest.approx([0.5, 4, 2, 0.5])


@pytest.fixture(scope="module")
def trained():
    try:
        checkpoint = Checkpoint(TRAINED)
        checkpoint.shards()
    except KernelbookError as error:
        if "Hugging Face" not in str(error) and "downloaded" not in str(error):
            raise
        pytest.skip(f"the checkpoint cannot be had: {error}")
    return checkpoint


def test_two_trained_layers_match_transformers(trained):
    whole = trained.load(DEVICE, torch.float16)
    model = models.Model(
        whole.config._replace(layers=2), whole.embedding, whole.layers[:2], whole.norm, whole.head
    )
    load = transformers.AutoModelForCausalLM.from_pretrained
    theirs = load(trained.folder, num_hidden_layers=2, dtype=torch.float32).to(DEVICE)
    with emulator.watch(races=False):
        tokens, exact = assert_agrees(
            model, text.raw_tokens(trained.tokenizer(), "The capital of France is"), 3, 0.02, theirs
        )
    assert tokens == exact.argmax(1).tolist()


def assert_only_rounding(run):
    assert run["same_when_ahead"] and run["error_rms"] <= 2 * run["their_error_rms"] < 0.2 * run["logits_rms"]


@pytest.mark.parametrize("weights", [None, "int4"])
def test_a_prompt_with_rows_enough_for_the_fused_gemms(weights):
    assert_only_rounding(compare(tiny(weights), quantized.MANY_ROWS, 2))


def assert_true(found):
    """Rounding may cost us twice what it costs transformers in the same type."""
    for run in found["runs"].values():
        assert run["tokens"] == run["their_tokens"]
        assert run["error_rms"] <= 2 * run["their_error_rms"] < 0.1 * run["logits_rms"]


def test_the_whole_trained_model_matched_transformers_when_recorded():
    assert_true(recorded(TRUTH).data)
    assert {"model.py", "quantized.py"} <= {x.name for x in files_of(TRUTH) if "language_model" in x.parts}


@pytest.mark.skipif(
    not os.environ.get("KERNELBOOK_WHOLE_MODEL"), reason="minutes; set KERNELBOOK_WHOLE_MODEL=1"
)
def test_the_whole_trained_model_matches_transformers(trained):
    assert_true(truth(**TRUTH.arguments))


@pytest.mark.gpu
@pytest.mark.parametrize("weights", [None, "int8", "int4"])
@pytest.mark.parametrize("config", [LLAMA_1B, LLAMA_8B], ids=["1b", "8b"])
def test_random_weights_in_llamas_shapes_match_transformers(config, weights):
    """Through the CUDA graph, after a prompt of two chunks."""
    needed = config.weight_bytes(2, weights) + (2 if weights else 1) * config.weight_bytes(4) + 4e9
    if needed > free_bytes():
        pytest.skip(f"needs {needed / 1e9:.0f} GB of GPU memory")
    dtype = torch.bfloat16 if weights != "int4" and has_feature("cuda", "bf16") else torch.float16
    model = random_model(config, dtype, "cuda", weights)
    assert_only_rounding(compare(model, models.CHUNK + 37, 16))

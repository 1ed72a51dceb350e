"""The persistent kernel across launches, at its limits, and as part of a generation."""

import pytest
import torch
from helpers import DEVICE

from kernelbook import emulator
from kernelbook.base.errors import Refused, Unsupported
from kernelbook.kernels.transformers.language_model.config import LLAMA_1B, LLAMA_8B, TINY
from kernelbook.kernels.transformers.language_model.experiments import flat, torch_logits
from kernelbook.kernels.transformers.language_model.generate import Generator
from kernelbook.kernels.transformers.language_model.model import random_model
from kernelbook.kernels.transformers.megakernel.launch import MEGAKERNEL, Megakernel, fastest_decode, obstacle
from kernelbook.launch import device_of
from kernelbook.launch.device import t4_mode, whole_hopper

pytestmark = [
    pytest.mark.slow,
    pytest.mark.topic("transformers"),
    pytest.mark.skipif(device_of(DEVICE).capability < 90, reason="needs TMA"),
]

TOKENS = [5, 95, 0, 17, 60]


def tiny(config=TINY, weights=None, dtype=torch.float16):
    return random_model(config, dtype, DEVICE, weights)


def one(token):
    return torch.tensor([token], dtype=torch.int32, device=DEVICE)


def decoded(model, tokens, **options):
    """The logits after each token, from one Megakernel, whose flags carry over from launch to launch."""
    caches = model.new_caches(len(tokens))
    kernel, logits = Megakernel(model, caches, **options), []
    for position, token in enumerate(tokens):
        caches[0].lengths.fill_(position)
        logits.append(kernel(one(token), caches))
    return torch.cat(logits)


def assert_agrees_with_torch(model, tokens, logits):
    expected = torch_logits(torch.tensor(tokens, device=DEVICE), 0, len(logits), *flat(model, len(tokens)))
    torch.testing.assert_close(logits, expected, rtol=0, atol=0.02)


@pytest.mark.parametrize("layers", [2, 3])
def test_each_launch_continues_the_sequence_whatever_the_flags_were_left_as(layers):
    model = tiny(TINY._replace(layers=layers))
    assert_agrees_with_torch(model, TOKENS, decoded(model, TOKENS))


def test_a_generation_passes_from_one_split_to_many():
    """With heads of 128, the cache is split from 128 tokens on."""
    model = tiny(TINY._replace(layers=1, heads=2, kv_heads=1, dim=128, context=131))
    generator, prompt = Generator(model, 131, ahead=False), [i * i % 96 for i in range(125)]
    generator.decode = Megakernel(model, generator.caches)
    tokens, logits = zip(
        *((token, generator.logits.clone()) for token in generator.generate(prompt, 6)), strict=True
    )
    assert_agrees_with_torch(model, [*prompt, *tokens[:-1]], torch.cat(logits))


@pytest.mark.gpu
def test_a_generator_on_hopper_takes_the_persistent_kernel():
    assert isinstance(Generator(tiny(), 8).decode, Megakernel) == (device_of(DEVICE).capability == 90)


def test_the_order_of_blocks_and_the_limit_on_copies_change_no_bit():
    model = tiny()
    with emulator.watch(reverse=True):
        throttled = decoded(model, TOKENS[:2], in_flight=1)
    assert torch.equal(throttled, decoded(model, TOKENS[:2], in_flight=24))


def test_rows_longer_than_a_stage_and_blocks_that_have_no_split():
    model = tiny(TINY._replace(layers=1, hidden=24, heads=5, kv_heads=5, inner=2056))
    with whole_hopper():
        assert_agrees_with_torch(model, TOKENS[:2], decoded(model, TOKENS[:2], stages=8))


@pytest.mark.parametrize("token", [-1, TINY.vocabulary])
def test_a_token_outside_the_table_gives_nan_and_spoils_no_later_launch(token):
    model = tiny()
    caches = model.new_caches(4)
    kernel = Megakernel(model, caches)
    assert kernel(one(token), caches).isnan().all()
    assert_agrees_with_torch(model, TOKENS[:1], kernel(one(TOKENS[0]), caches))


@pytest.mark.skipif(DEVICE != "cpu", reason="the emulator counts")
def test_tma_moves_every_weight_and_cached_key_once():
    model, cached = tiny(), 37
    caches = model.new_caches(64)
    caches[0].lengths.fill_(cached)
    with emulator.watch(count=True) as seen:
        Megakernel(model, caches)(one(5), caches)
    vectors = 2 * TINY.hidden * (2 * TINY.layers + 2)  # the gains and a row of the embedding
    assert [x.counts.bulk_load_bytes for x in seen.launches] == [TINY.token_bytes(cached) - vectors]


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({}, {"weights": "int8"}, "fp16 or bf16"),
        ({}, {"weights": "int4"}, "fp16 or bf16"),
        ({}, {"dtype": torch.float32}, "fp16 or bf16"),
        ({"dim": 24}, {}, "head size"),
        ({"dim": 256}, {}, "head size"),
        ({"inner": 36}, {}, "multiples of 8"),
        ({"vocabulary": 97}, {}, "even number"),
        ({"heads": 18}, {}, "query heads"),
        ({"hidden": 8, "heads": 5, "kv_heads": 5}, {}, "at most 4 KV heads"),
        ({"hidden": 8, "inner": 1032}, {}, "rows in a layer"),
        ({"hidden": 8, "inner": 32776}, {}, "no row longer"),
    ],
)
def test_a_model_past_a_limit_is_refused_by_name(changes, options, cause):
    model = tiny(TINY._replace(**changes), **options)
    assert cause in obstacle(model) and fastest_decode(model, []) == model.decode
    with pytest.raises(Refused, match=cause):
        Megakernel(model, model.new_caches(4))


def test_other_caches_a_bad_pipeline_and_a_t4_are_refused():
    model = tiny()
    caches = model.new_caches(4)
    with pytest.raises(Refused, match="made for"):
        Megakernel(model, caches)(one(5), model.new_caches(4))
    for options in ({"stages": 12}, {"in_flight": 0}):
        with pytest.raises(Refused, match="8, 16 or 24"):
            Megakernel(model, caches, **options)
    with t4_mode(), pytest.raises(Unsupported, match="TMA"):
        Megakernel(model, caches)


@pytest.mark.parametrize("c", [LLAMA_1B, LLAMA_8B])
def test_the_llamas_fit_an_h100_with_24_stages(c):
    block = (
        f"Block<__nv_bfloat16, {c.layers}, {c.hidden}, {c.heads}, {c.kv_heads}, {c.dim}, {c.inner}, 128, 24>"
    )
    assert MEGAKERNEL.sizeof(f"{block}::Smem") <= 227 * 1024

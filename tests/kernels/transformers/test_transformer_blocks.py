"""The Llama and GPT-2 blocks against the layers of the transformers library, and what they refuse."""

import copy
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from helpers import DEVICE

from kernelbook.base.errors import Refused
from kernelbook.kernels.transformers.gpt2 import model as gpt2
from kernelbook.kernels.transformers.llama.kv_cache import Cache, attend_to_cache
from kernelbook.kernels.transformers.llama.launch import decode
from kernelbook.kernels.transformers.llama.model import Weights, prompt, session, step
from kernelbook.kernels.transformers.llama.op import DECODE, LARGE, ODD, TINY, TOLERANCES, decode_oracle
from kernelbook.launch.device import t4_mode
from kernelbook.measure.checker import check_case
from kernelbook.measure.inputs import inputs_for
from kernelbook.measure.oracle import widened

pytestmark = [pytest.mark.slow, pytest.mark.topic("transformers")]


@pytest.fixture(scope="module")
def transformers():
    """It imports a package called `kernels`, which our folder hides if the checkout is on the path."""
    with patch.object(sys, "path", [p for p in sys.path if not Path(p, "kernels", "transformers").is_dir()]):
        import transformers.activations
    return transformers


def through(model, layer, **inputs):
    """What goes into a layer and what comes out, when the whole model runs."""
    seen = []
    hook = layer.register_forward_hook(lambda _, given, out: seen.extend([given[0], out]))
    with torch.no_grad():
        model.eval()(**inputs, use_cache=False)
    hook.remove()
    return seen[0], seen[1][0] if isinstance(seen[1], tuple) else seen[1]


def randomized(model):
    """A new model's gains are all one and its biases zero, which would hide mistakes."""
    torch.manual_seed(0)
    for weight in model.parameters():
        weight.data.normal_(0, 1 if weight.ndim == 1 else max(weight.shape) ** -0.5)
    return model.to(DEVICE)


def generated(block, x, lengths, steps):
    """Prefills each sequence to its own length, then decodes. Yields outputs, and the places that they belong."""
    y = block.prefill(x[:, : max(lengths)].contiguous(), lengths)
    for b, length in enumerate(lengths):
        yield y[b, :length], (b, slice(length))
    for t in range(steps):
        at = list(range(len(x))), [length + t for length in lengths]
        yield block.step(x[at]), at


def assert_matches(outputs, expected, dtype):
    share = TOLERANCES[dtype]
    for got, at in list(outputs):  # a later step must leave earlier outputs alone
        rms = expected[at].square().mean().sqrt().item()
        torch.testing.assert_close(got.float(), expected[at], rtol=share, atol=share * rms)


SESSIONS = [
    ([4], "float32"),
    ([5, 2], "float16"),
    pytest.param([70], "bfloat16", marks=pytest.mark.gpu),
]


@pytest.mark.parametrize(("lengths", "dtype"), SESSIONS)
def test_the_llama_block_matches_the_transformers_layer(transformers, lengths, dtype):
    if dtype == "bfloat16" and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("needs bf16")
    config = transformers.LlamaConfig(
        hidden_size=48, num_attention_heads=3, num_key_value_heads=1, intermediate_size=80,
        num_hidden_layers=1, vocab_size=8, rms_norm_eps=0.1,
    )  # fmt: skip
    model, kind = randomized(transformers.LlamaModel(config)), getattr(torch, dtype)
    embedded = torch.randn(len(lengths), max(lengths) + 2, 48, device=DEVICE)
    x, expected = through(model, model.layers[0], inputs_embeds=embedded)
    block = session(Weights.of_layer(model.layers[0].to(kind)), dim=16, capacity=x.shape[1], batch=len(x))
    assert_matches(generated(block, x.to(kind), lengths, steps=2), expected, dtype)
    with pytest.raises(Refused, match="no room"):
        block.step(x[:, 0].to(kind))


@pytest.mark.parametrize(
    "lengths", [[2, 4], *(pytest.param(n, marks=pytest.mark.gpu) for n in ([4], [4, 3, 1]))]
)
def test_the_gpt2_block_matches_the_transformers_layer(transformers, lengths):
    config = transformers.GPT2Config(n_embd=48, n_head=3, n_layer=1, vocab_size=8, n_positions=8)
    model = randomized(transformers.GPT2Model(config))
    x, expected = through(model, model.h[0], inputs_embeds=torch.randn(len(lengths), 6, 48, device=DEVICE))
    block = gpt2.session(gpt2.Weights.of_layer(model.h[0].half()), heads=3, capacity=6, batch=len(x))
    assert_matches(generated(block, x.half(), lengths, steps=2), expected, "float16")


def test_the_gpt2_block_matches_a_trained_checkpoint(transformers):
    try:
        model = transformers.GPT2Model.from_pretrained("distilbert/distilgpt2").to(DEVICE)
    except OSError as error:
        pytest.skip(f"the checkpoint cannot be downloaded: {error}")
    tokens = torch.tensor([[464, 3139, 286, 4881, 318]], device=DEVICE)  # "The capital of France is"
    x, expected = through(model, model.h[2], input_ids=tokens)
    layer = copy.deepcopy(model.h[2])  # as mapped from the file, its floats need not be aligned
    block = gpt2.session(gpt2.Weights.of_layer(layer), heads=12, capacity=8)
    assert_matches(generated(block, x, [4], steps=1), expected, "float32")


def test_layers_that_differ_from_ours_are_refused(transformers):
    small = {"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1, "vocab_size": 8}
    biased = transformers.LlamaConfig(**small, intermediate_size=8, attention_bias=True)
    with pytest.raises(Refused, match="no biases"):
        Weights.of_layer(transformers.LlamaModel(biased).layers[0])
    with pytest.raises(Refused, match="tanh GELU"):
        gpt2.Weights.of_layer(
            transformers.GPT2Model(transformers.GPT2Config(**small, activation_function="relu")).h[0]
        )


def parts(**case):
    x, *rest = inputs_for(DECODE, case, DEVICE)
    return x, Cache(*rest[:5]), Weights(*rest[5:])


def test_quantized_weights_keep_the_blocks_change_to_its_input():
    """The kernels are checked on exact int8 weights; this is the price of rounding to them."""
    x, cache, w = parts(hidden=512, heads=4, kv_heads=1, dim=128, inner=1024, cached=64)
    exact, rounded = (decode_oracle(*widened([x, *cache, *v[:-1]]))[0] - x for v in (w, w.quantized()))
    assert 0.999 < torch.cosine_similarity(exact, rounded).item() < 1 - 1e-6


def test_a_position_outside_the_cache_is_clamped_to_it():
    x, cache, w = parts(**ODD, cached=3, batch=2)
    expected = decode_oracle(*widened([x, *cache._replace(lengths=torch.tensor([0, 3])), *w[:-1]]))
    cache.lengths.copy_(torch.tensor([-5, 99]))
    torch.testing.assert_close(widened(decode(x, *cache, *w)), list(expected), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("batch, hidden", lambda x, c, w: step(x[0], c, w)),
        ("`keys`", lambda x, c, w: step(x.half(), c, w)),
        ("`lengths`", lambda x, c, w: step(x, c._replace(lengths=c.lengths.long()), w)),
        ("`sin`", lambda x, c, w: step(x, c._replace(sin=None), w)),
        ("contiguous", lambda x, c, w: step(x, c, w._replace(out=w.out.T))),
        ("`gate_up`", lambda x, c, w: step(x, c, w._replace(gate_up=w.gate_up[1:]))),
        ("`qkv`", lambda x, c, w: step(x, c, w.quantized()._replace(scales=None))),
        ("equally", lambda x, c, w: step(x, c._replace(keys=c.keys.repeat(1, 3, 1, 1)), w)),
        ("even number", lambda x, c, w: step(x, c._replace(keys=c.keys[..., 1:]), w)),
        ("no room", lambda x, c, w: prompt(x[None], c, w, start=4)),
        ("for decode", lambda x, c, w: prompt(x[None], c, w.quantized())),
        ("`lengths`", lambda x, c, w: session(w, 32, 4).prefill(x[None], [2])),
        ("`x`", lambda x, c, w: session(w, 32, 4, batch=2).step(x)),
        ("cache cannot be", lambda x, c, w: session(w, 32, 0)),
    ],
)
def test_bad_arguments_are_refused_by_name(message, call):
    with pytest.raises(Refused, match=message):
        call(*parts(**TINY, cached=3))


@pytest.mark.gpu
def test_a_large_padded_batch_with_odd_heads():
    """More sequences than a program takes, and rows that need several steps and end part of the way through one."""
    shape = {**LARGE, "hidden": 1160, "heads": 9, "kv_heads": 3, "inner": 2600, "dtype": "float16"}
    for batch in (1, 67):
        case = {**shape, "cached": 3000, "batch": batch, "padded": True}
        verdict = check_case(DECODE, DECODE.rung("ours"), case, "cuda")
        assert verdict.outcome == "passed", verdict


@pytest.mark.parametrize("as_t4", [False, True])
@pytest.mark.parametrize(
    ("dim", "group", "capacity", "lengths"),
    [(64, 4, 512, [0, 31, 32, 511]), (72, 11, 300, [0, 64, 299]), (8, 1, 9000, [8300]), (136, 2, 9, [0, 8])],
)
def test_a_new_token_attends_to_its_cache_and_to_nothing_past_it(dim, group, capacity, lengths, as_t4):
    """Whole, split with most slices empty, in several iterations, and too wide for the CUDA kernel."""
    torch.manual_seed(0)
    q = (3 * torch.randn(len(lengths), 2, group, dim, device=DEVICE)).half()
    keys, values = torch.randn(2, len(lengths), 2, capacity, dim, device=DEVICE).half()
    expected = []
    for b, length in enumerate(lengths):
        k, v = (x[b, :, : length + 1].double() for x in (keys, values))
        expected.append((q[b].double() @ k.mT / dim**0.5).softmax(2) @ v)
        keys[b, :, length + 1 :] = values[b, :, length + 1 :] = torch.nan
    cache = Cache(keys, values, torch.tensor(lengths, dtype=torch.int32, device=DEVICE))
    with t4_mode(as_t4):
        found = attend_to_cache(q.flatten(1), cache, pdl=False)
    torch.testing.assert_close(found.double(), torch.stack(expected).flatten(1), rtol=2e-3, atol=2e-3)

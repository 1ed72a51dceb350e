"""ops.attention against SDPA in fp64, on each of its three kernels; and ops.rope against its formula."""

import itertools

import pytest
import torch
from torch.nn.attention.bias import causal_lower_right, causal_upper_left
from torch.nn.functional import scaled_dot_product_attention as sdpa

from kernelbook import emulator, ops
from kernelbook.base.errors import Refused
from kernelbook.kernels.transformers.attention.launch import scheduled
from kernelbook.kernels.transformers.attention.schedule import Plan, Shape, choose, job_tiles, per_block
from kernelbook.launch.device import t4_mode

pytestmark = [pytest.mark.slow, pytest.mark.topic("transformers")]
PLACES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def drawn(*shapes, dtype=torch.float16, place="cpu"):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(place, dtype) for shape in shapes]


def qkv(batch, heads, kv_heads, queries, keys, dim, **options):
    return drawn((batch, heads, queries, dim), *[(batch, kv_heads, keys, dim)] * 2, **options)


def assert_as_sdpa(q, k, v, lower_right=False, **options):
    out = ops.attention(q, k, v, lower_right=lower_right, **options)
    if lower_right:
        mask = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).tril(k.shape[-2] - q.shape[-2])
        options |= {"is_causal": False, "attn_mask": mask}
    expected = sdpa(*(x.cpu().double() for x in (q, k, v)), **options)
    bound = 1e-5 if q.dtype == torch.float32 else 1.5e-3
    torch.testing.assert_close(out.cpu().double(), expected, rtol=bound, atol=bound)
    return out


CAUSAL, OVER_CACHE = {"is_causal": True}, {"is_causal": True, "lower_right": True}
SHAPES = {
    "ragged": ((2, 3, 3, 197, 197, 64), {}),
    "many jobs to a block": ((3, 4, 2, 260, 260, 64), CAUSAL),
    "a head of 72": ((1, 2, 2, 150, 150, 72), {"scale": 0.2}),
    "a head of 256": ((1, 4, 2, 170, 170, 256), CAUSAL),
    "more keys than queries, upper left": ((1, 2, 1, 130, 300, 64), CAUSAL),
    "more queries than keys": ((1, 2, 2, 200, 70, 64), CAUSAL),
    "one query, groups of seven": ((1, 7, 1, 1, 1100, 128), {}),
    "a draft": ((1, 4, 1, 5, 1026, 128), OVER_CACHE),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("t4", [False, True])
@pytest.mark.parametrize("name", SHAPES)
def test_attention_agrees_with_sdpa(name, t4, place):
    shape, options = SHAPES[name]
    with t4_mode(t4):
        assert_as_sdpa(*qkv(*shape, place=place), enable_gqa=True, **options)


@pytest.mark.parametrize("t4", [False, True])
def test_one_query_is_split_over_the_blocks_and_reads_the_cache_once(t4):
    q, k, v = qkv(1, 4, 1, 1, 2048, 128)
    with t4_mode(t4), emulator.watch(count=True) as seen:
        assert_as_sdpa(q, k, v, enable_gqa=True)
    attend, merge = seen.launches
    assert attend.blocks >= 4 and "merge" in merge.kernel
    assert attend.counts.load_bytes + attend.counts.bulk_load_bytes < 1.2 * (k.nbytes + v.nbytes)


@pytest.mark.parametrize(
    "plan",
    [
        Plan(192, 96, (3, 4, 4), pack=2, splits=3),
        Plan(128, 128, (3, 4, 4), section=2),
        Plan(64, 64, pack=2, splits=3, section=2),
    ],
)
def test_any_plan_is_right_even_if_a_split_hides_every_key(plan):
    q, k, v = qkv(1, 6, 3, 200, 200, 64)
    out = scheduled(*(x.transpose(1, 2) for x in (q, k, v, torch.empty_like(q))), True, 1 / 8, plan)
    expected = sdpa(q.double(), k.double(), v.double(), is_causal=True, enable_gqa=True)
    torch.testing.assert_close(out.transpose(1, 2).double(), expected, rtol=1.5e-3, atol=1.5e-3)


def test_the_model_gives_a_block_the_tiles_that_the_kernel_does():
    shape, plan = Shape(1, 5, 5, 520, 520, 64, True), Plan(128, 128, (3, 4, 4), section=2)
    q, k, v = (x.transpose(1, 2) for x in qkv(*shape[:6]))
    for block, tiles in enumerate(per_block(job_tiles(shape, plan), 4)):
        with emulator.watch(count=True, blocks=lambda _, block=block: [block]) as seen:
            scheduled(q, k, v, torch.empty_like(q), True, 1 / 8, plan)
        assert seen.launches[0].counts.tensor_fmas == tiles * 2 * 128 * 128 * 64


def test_the_chosen_section_balances_the_blocks():
    for batch, length in itertools.product((1, 2, 3, 4, 8), (2048, 3000, 4096, 8192)):
        shape = Shape(batch, 32, 32, length, length, 128, True)
        tiles = per_block(job_tiles(shape, choose(shape, 132)), 132)
        assert tiles.max() < 1.1 * tiles.mean(), shape


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("dim", [64, 128])
def test_a_late_key_may_outweigh_all_before_it(dim, place):
    q, k, v = qkv(1, 4, 4, 130, 400, dim, place=place)
    k[:, :, 300] = 30 * q[:, :, 7]
    assert_as_sdpa(q, k, v)


def test_views_of_one_projection_are_read_in_place_and_keep_their_layout():
    for seed in range(3):  # the third call follows a plan
        (fused,) = drawn((2, 40, 3, 2, 64))
        q, k, v = (fused + seed / 4).permute(2, 0, 3, 1, 4)
        assert assert_as_sdpa(q, k, v, is_causal=True).transpose(1, 2).is_contiguous()


@pytest.mark.parametrize("leading", [(), (3,), (2, 1, 2)])
def test_attention_takes_any_leading_dimensions(leading):
    assert assert_as_sdpa(*drawn(*[(*leading, 9, 64)] * 3)).is_contiguous()


@pytest.mark.parametrize(("dtype", "dim"), [(torch.float32, 16), (torch.float16, 20)])
def test_what_tma_cannot_take_goes_to_the_general_kernel(dtype, dim):
    assert_as_sdpa(*qkv(2, 2, 1, 5, 40, dim, dtype=dtype), scale=0.3, **OVER_CACHE)


def test_pytorchs_causal_masks_are_understood():
    q, k, v = qkv(1, 1, 1, 3, 9, 64)
    assert torch.equal(
        ops.attention(q, k, v, causal_lower_right(3, 9)), assert_as_sdpa(q, k, v, **OVER_CACHE)
    )
    assert torch.equal(ops.attention(q, k, v, causal_upper_left(3, 9)), assert_as_sdpa(q, k, v, **CAUSAL))


Q, K, _ = qkv(2, 4, 2, 3, 2, 8)
REFUSALS = {
    "enable_gqa": lambda: ops.attention(Q, K, K),
    "`dropout_p`": lambda: ops.attention(Q, Q, Q, dropout_p=0.1),
    "`attn_mask` can only": lambda: ops.attention(Q, Q, Q, torch.zeros(3, 3)),
    "other lengths": lambda: ops.attention(Q, Q, Q, causal_lower_right(3, 9)),
    "`scale`": lambda: ops.attention(Q, Q, Q, scale=-1.0),
    "head size included": lambda: ops.attention(Q, Q, Q[..., :4]),
    "batch dimensions": lambda: ops.attention(Q, Q[:1], Q[:1]),
    "as many keys": lambda: ops.attention(Q, K, K, enable_gqa=True, **OVER_CACHE),
    "must be even": lambda: ops.rope(Q[..., :7], Q, Q),
    "or half of it": lambda: ops.rope(Q, Q[..., :2], Q[..., :2]),
    "must broadcast": lambda: ops.rope(Q, K, K),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_name_their_cause(message):
    with pytest.raises(Refused, match=message):
        REFUSALS[message]()


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(
    ("shape", "order", "table", "table_dtype"),
    [
        ((2, 3, 5, 32), (0, 1, 2, 3), (5, 32), torch.float16),
        ((2, 5, 3, 32), (0, 2, 1, 3), (2, 1, 5, 16), torch.float32),
        ((2, 3, 2, 3, 6), (0, 1, 2, 3, 4), (2, 1, 2, 1, 3), torch.float16),
        ((6, 5), (1, 0), (6,), torch.float16),
    ],
)
def test_rope_agrees_with_its_formula(shape, order, table, table_dtype, interleaved, place):
    x = drawn(shape, place=place)[0].permute(order)
    cos, sin = drawn(table, table, dtype=table_dtype, place=place)
    out = ops.rope(x, cos, sin, interleaved)
    x, cos, sin = x.double(), cos.double(), sin.double()
    if cos.shape[-1] < x.shape[-1]:
        cos, sin = (t.repeat_interleave(2, -1) if interleaved else torch.cat((t, t), -1) for t in (cos, sin))
    a, b = (x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    turned = torch.stack((-b, a), -1 if interleaved else -2).flatten(-2)
    torch.testing.assert_close(out.double(), x * cos + turned * sin, rtol=1e-3, atol=1e-5)

"""The paged kernels beyond their operations' cases, and a tiny Llama served through them."""

import random
from dataclasses import replace

import pytest
import torch
from helpers import DEVICE

from kernelbook import emulator
from kernelbook.base.errors import KernelbookError, Refused
from kernelbook.generation.scheduler import Scheduler
from kernelbook.kernels.transformers.language_model.config import LLAMA_1B, TINY
from kernelbook.kernels.transformers.language_model.generate import Sampling
from kernelbook.kernels.transformers.language_model.model import Model, random_model, random_tensors
from kernelbook.kernels.transformers.language_model.reference import as_transformers
from kernelbook.kernels.transformers.paged import experiments
from kernelbook.kernels.transformers.paged.launch import append, attend, fixed_splits
from kernelbook.kernels.transformers.paged.model import Batch, PagedModel, Shape, bucket, pack
from kernelbook.kernels.transformers.paged.op import APPEND, PAGED
from kernelbook.launch.device import t4_mode, whole_hopper
from kernelbook.measure.checker import check_case
from kernelbook.measure.inputs import inputs_for

pytestmark = [pytest.mark.slow, pytest.mark.topic("transformers")]

RAGGED = {"batch": 3, "shortest": 20, "longest": 260, "new": [1, 20, 7]}
SMALL = {"batch": 2, "shortest": 5, "longest": 40}


@pytest.mark.parametrize(
    ("t4", "case"),
    [
        (False, {**RAGGED, "dtype": "bfloat16", "heads": 6, "kv_heads": 2}),
        (
            False,
            {"batch": 131, "shortest": 1, "longest": 3, "new": [1, 2]},
        ),  # the search for a tile goes round twice
        (False, {"batch": 259, "shortest": 1, "longest": 70, "skew": 99}),  # many sequences in one part
        (False, {**SMALL, "heads": 32, "dim": 256, "page": 1}),
        (False, {**SMALL, "heads": 2, "kv_heads": 2, "page": 256, "new": [40]}),
        (True, RAGGED),
        (True, {"batch": 2, "shortest": 1, "longest": 260}),
        (True, {**SMALL, "heads": 32, "dim": 256, "dtype": "float32"}),  # the most shared memory
    ],
)
def test_attention(t4, case):
    with t4_mode(t4):
        verdict = check_case(PAGED, PAGED.rung("balanced"), case, DEVICE, trials=1)
    assert verdict.outcome == "passed", verdict


def test_decode_is_balanced_whatever_the_lengths():
    inputs = inputs_for(PAGED, {"batch": 6, "shortest": 127, "longest": 7040, "skew": 99}, "cpu")
    most = {}
    for rung in (fixed_splits, attend):
        with emulator.watch(count=True, races=False) as whole:
            rung(*inputs)
        loads = []
        for block in range(whole.launches[0].blocks):
            with emulator.watch(count=True, races=False, blocks=lambda n, block=block: [block % n]) as one:
                rung(*inputs)
            loads.append(one.launches[0].counts.load_sectors)
        most[rung] = max(loads) / (sum(loads) / len(loads))
    assert most[attend] < 1.15 and most[fixed_splits] > 4


def test_a_sequence_in_more_pieces_than_the_merge_takes_at_once():
    with whole_hopper():
        case = {"batch": 2, "shortest": 1, "longest": 9000, "spread": 4.0}
        verdict = check_case(PAGED, PAGED.rung("balanced"), case, DEVICE, trials=1)
    assert verdict.outcome == "passed", verdict


@pytest.mark.parametrize(("t4", "dtype"), [(False, "bfloat16"), (True, "float16")])
def test_append(t4, dtype):
    with t4_mode(t4):
        verdict = check_case(APPEND, APPEND.rung("slots"), {"tokens": 33, "dtype": dtype}, DEVICE, trials=1)
    assert verdict.outcome == "passed", verdict


def test_moving_the_pages_changes_no_bit_and_no_count():
    q, keys, values, tables, *rest = inputs_for(PAGED, RAGGED, "cpu")
    order = torch.randperm(len(keys), generator=torch.Generator().manual_seed(0))
    assert keys.isnan().any()
    with emulator.watch(count=True, races=False) as here:
        before = attend(q, keys, values, tables, *rest)
    with emulator.watch(count=True, races=False) as there:
        after = attend(q, keys[order], values[order], order.argsort().int()[tables], *rest)
    assert torch.equal(before, after) and here.launches[0].counts == there.launches[0].counts


def test_a_pool_of_more_than_2_to_the_31_elements():
    from kernelbook.measure.hollow import Hollow

    qkv, keys, values, slots, *rope = inputs_for(APPEND, {"tokens": 3}, "cpu")
    with Hollow():
        large = [torch.empty(2**21 + 1, *keys.shape[1:], dtype=keys.dtype) for _ in range(2)]
    outputs = []
    for pools in ([keys, values], large):
        last = len(pools[0]) - 1
        q, *_ = append(qkv, *pools, slots.new_tensor([0, 1, 2]) + 16 * last, *rope)
        outputs.append(attend(q, *pools, *map(slots.new_tensor, ([[last]], [3], [0, 3]))))
    assert torch.equal(*outputs) and outputs[0].any()


@pytest.mark.parametrize(
    ("operation", "name", "change", "said"),
    [
        (PAGED, "q", lambda x: x.float(), "`q` must be torch.float16"),
        (PAGED, "q", lambda x: x[:1], "cannot share 1 new tokens"),
        (PAGED, "q", lambda x: x.repeat(1, 9, 1), "36 query heads"),
        (PAGED, "values", lambda x: x[1:], "`values` must have shape"),
        (PAGED, "tables", lambda x: x.long(), "`tables` must be torch.int32"),
        (PAGED, "tables", lambda x: x[:, :2], "`tables` must be contiguous"),
        (PAGED, "starts", lambda x: x[1:], "`starts` must have shape"),
        (APPEND, "qkv", lambda x: x[:, :2].contiguous(), "must hold Q"),
        (APPEND, "slots", lambda x: x[1:], "`slots` must have shape"),
        (APPEND, "cos", lambda x: x.half(), "`cos` must be torch.float32"),
    ],
)
def test_refusals(operation, name, change, said):
    given = dict(
        zip(operation.argument_names, inputs_for(operation, operation.canonical[0], DEVICE), strict=True)
    )
    with pytest.raises(Refused, match=said):
        operation.ladder[1].load()(**given | {name: change(given[name])})


PROMPTS = [[5, 9, 2, 77, 31, 8, 60], [3], [44, 12, 90]]
SAMPLINGS = [None, Sampling(1.5, 0.9, seed=1), Sampling(0.7, seed=2)]
NEW = 4


@pytest.fixture(scope="module")
def tensors():
    return {name: x.to(DEVICE) for name, x in random_tensors(TINY, torch.float32).items()}


@pytest.fixture(scope="module")
def model(tensors):
    return Model.of(TINY, tensors.__getitem__)


class Keeping(PagedModel):
    """Starts full of NaN, and keeps each step's logits. A graph replays the copy, but would not call Python."""

    def __init__(self, model, pages, page_size):
        super().__init__(model, pages, page_size)
        self.pool.fill_(float("nan"))
        self.kept, self.latest = [], self.pool.new_empty(64, self.vocabulary)

    def logits(self, batch):
        return self.latest[: len(batch.last_rows)].copy_(super().logits(batch))

    def __call__(self, chunks):
        tokens = super().__call__(chunks)
        self.kept.append(self.latest[: len(chunks)].clone())
        return tokens


@pytest.fixture(scope="module")
def crowded(model):
    """Three requests in a cache too small for them."""
    scheduler = Scheduler(paged := Keeping(model, pages=4, page_size=4), max_tokens=6)
    requests = [scheduler.submit(prompt, NEW, how) for prompt, how in zip(PROMPTS, SAMPLINGS, strict=True)]
    steps = scheduler.run()
    assert any(step.preempted for step in steps) and steps[0].chunks[0].end < len(PROMPTS[0])
    return requests, steps, paged.kept


def assert_logits_are_those_of_transformers(model, requests, steps, logits, **tolerance):
    reference = as_transformers(model).requires_grad_(False)
    expected = {r: reference(torch.tensor([r.tokens], device=DEVICE)).logits[0] for r in requests}
    for step, rows in zip(steps, logits, strict=True):
        wanted = torch.stack([expected[request][end - 1] for request, _, end in step.chunks])
        torch.testing.assert_close(rows.float(), wanted.float(), **tolerance)
    return expected


def test_every_steps_logits_are_those_of_transformers(crowded, model):
    requests = crowded[0]
    expected = assert_logits_are_those_of_transformers(model, *crowded, rtol=1e-4, atol=1e-4)
    greedy, *sampled = (r.reply == expected[r][-NEW - 1 : -1].argmax(1).tolist() for r in requests)
    assert greedy and not any(sampled)


def test_a_request_writes_the_same_alone(crowded, model):
    scheduler = Scheduler(PagedModel(model, pages=4, page_size=4), max_batch=1)
    requests = [scheduler.submit(prompt, NEW, how) for prompt, how in zip(PROMPTS, SAMPLINGS, strict=True)]
    scheduler.run()
    assert [request.reply for request in requests] == [request.reply for request in crowded[0]]


def test_padding_changes_no_token_and_no_slot(model):
    class Padded(PagedModel):
        def __call__(self, chunks):
            shape = Shape.of(chunks, padded=True)
            assert shape.sampled > len(chunks)
            batch = Batch.viewing(pack(chunks, shape, self.page_size).to(DEVICE), shape)
            return self.next_tokens(batch).tolist()[: len(chunks)]

    models, replies = [kind(model, pages=4, page_size=4) for kind in (PagedModel, Padded)], []
    for paged in models:
        paged.pool.fill_(float("nan"))
        scheduler = Scheduler(paged)
        requests = [scheduler.submit(prompt, 2, how) for prompt, how in zip(PROMPTS, SAMPLINGS, strict=True)]
        assert len(scheduler.run()) == 2  # a prefill and a decode
        replies.append([request.reply for request in requests])
    assert replies[0] == replies[1] and models[0].pool.isnan().any()
    torch.testing.assert_close(models[1].pool, models[0].pool, equal_nan=True)


def test_buckets():
    assert [*map(bucket, (1, 2, 3, 5, 8, 129, 256, 257, 513, 2048))] == [
        1,
        2,
        4,
        8,
        8,
        256,
        256,
        512,
        768,
        2048,
    ]


def crowd(paged, longest, max_batch):
    """Forty requests, half of them sampled."""
    draws, scheduler = random.Random(0), Scheduler(paged, max_batch, max_tokens=longest)
    requests = [
        scheduler.submit(
            draws.choices(range(paged.vocabulary), k=draws.randint(1, longest)),
            draws.randint(1, 24),
            Sampling(1.0, 0.9, seed) if seed % 2 else None,
        )
        for seed in range(40)
    ]
    steps = scheduler.run()
    assert all(len(request.reply) == request.most for request in requests)
    assert len(scheduler.allocator.free) == paged.pages
    return requests, steps


@pytest.mark.gpu
def test_in_graphs_a_full_cache_drops_no_request_and_changes_no_token(model):
    together, steps = crowd(paged := Keeping(model, pages=40, page_size=4), 40, max_batch=12)
    alone, _ = crowd(Keeping(model, pages=40, page_size=4), 40, max_batch=1)
    assert any(step.preempted for step in steps) and 4 < len(paged.graphs) < len(steps) / 4
    assert [request.reply for request in together] == [request.reply for request in alone]


@pytest.mark.gpu
def test_in_graphs_and_16_bits_a_requests_logits_are_those_that_it_has_alone():
    model = random_model(LLAMA_1B._replace(layers=2, vocabulary=4096), torch.float16, "cuda")
    requests, steps = crowd(paged := Keeping(model, pages=160, page_size=16), 600, max_batch=12)
    assert any(step.preempted for step in steps)
    assert_logits_are_those_of_transformers(model, requests, steps, paged.kept, rtol=0, atol=0.03)


def test_an_overflow_spoils_neither_a_neighbour_nor_its_pages_next_owner(crowded, model):
    embedding = model.embedding.clone()
    embedding[1] = float("inf")
    scheduler = Scheduler(PagedModel(replace(model, embedding=embedding), pages=2, page_size=4))
    bad = scheduler.submit([1] * 4, 1)
    good = [scheduler.submit(PROMPTS[i], 1, SAMPLINGS[i]) for i in (1, 2)]
    scheduler.run()
    assert [request.reply for request in good] == [request.reply[:1] for request in crowded[0][1:]]
    with pytest.raises(KernelbookError, match="not finite"):
        _ = bad.reply


def test_a_logit_of_minus_infinity_is_an_overflow_too(model):
    paged, logits = PagedModel(model, pages=2), torch.tensor([[0, -float("inf")], [0, 1]], device=DEVICE)
    paged.logits = lambda batch: logits
    scheduler = Scheduler(paged)
    bad, good = scheduler.submit([1], 1), scheduler.submit([2], 1)
    scheduler.run()
    assert (bad.tokens[-1], good.reply) == (-1, [1])


def test_the_throughput_experiments_steps_in_fp16():
    model = random_model(TINY._replace(layers=1), torch.float16, DEVICE)
    paged = PagedModel(model, pages=4)
    paged.pool.normal_()
    step, samples = experiments.decode_steps(paged, batch=2, cached=17, steps=2)
    assert len(samples) == 2 and [chunk[1:] for chunk in step.chunks] == [(16, 17)] * 2


def test_the_unpaged_baseline_is_given_the_same_problem():
    inputs = inputs_for(PAGED, SMALL, "cpu")
    call = experiments.flash_call(*inputs)
    on_meta = [x.to("meta") if torch.is_tensor(x) else x for x in call.args]  # it has no CPU kernel
    assert call.func(*on_meta)[0].shape == inputs[0].shape
    q, k, v, _, starts, _, longest, *_ = call.args
    pairs = zip(q.double(), *(x.double().split(starts.diff().tolist()) for x in (k, v)), strict=True)
    got = torch.stack([(query @ keys[:, 0].T / 8).softmax(1) @ values[:, 0] for query, keys, values in pairs])
    torch.testing.assert_close(got, PAGED.oracle(*(x.double() for x in inputs[:3]), *inputs[3:]))
    assert longest == 40


@pytest.mark.parametrize("page", [1, 48])
def test_repaging_keeps_every_token(page):
    _, keys, values, tables, lengths, _ = inputs_for(PAGED, SMALL, "cpu")
    *pools, new_tables = experiments.repaged(keys, values, tables, page)
    for old, new in zip((keys, values), pools, strict=True):
        assert new.shape[2] == page
        assert torch.equal(
            experiments.unpaged(new, new_tables, lengths), experiments.unpaged(old, tables, lengths)
        )


def test_the_baseline_on_more_sequences_than_it_pads_at_once():
    verdict = check_case(PAGED, PAGED.rung("gathered"), {**SMALL, "batch": 35}, DEVICE, trials=1)
    assert verdict.outcome == "passed", verdict

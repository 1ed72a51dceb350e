# ---
# jupyter:
#   jupytext:
#     cell_metadata_filter: tags,-all
#     custom_cell_magics: cuda,triton
#     formats: ipynb,py:percent
#     notebook_metadata_filter: kernelspec,jupytext,-jupytext.text_representation.jupytext_version
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Paged attention and continuous batching
#
# [The last chapter's model](35_language_model.ipynb) writes for one user, and reads all its weights for every token. The same pass over the weights could make a token for each of a hundred users. But their prompts differ in length, and nobody knows when a reply will end. Where do a hundred growing KV caches go, and who takes part in each step?
#
# By the end of this chapter you will be able to:
#
# - work out how much memory a KV cache wastes, with pages and without;
# - write attention that reads through block tables, and share unequal sequences evenly among the SMs;
# - follow a scheduler through admission and preemption, and measure what continuous batching saves;
# - predict how throughput and latency change with the batch size.

# %% tags=["parameters", "remove-cell"]
mode = ""  # "live", "recorded", or empty to go live if there is a GPU

# %% tags=["setup", "remove-cell"]
# Set-up. This does nothing where Kernelbook is installed; elsewhere, as on Colab, it installs it.
import importlib.metadata, importlib.util, pathlib, runpy, shutil, site, subprocess, sys  # noqa: E401

REPOSITORY = ""
WHEEL = ""

if importlib.util.find_spec("kernelbook") is None:
    def _run(*command: object) -> str:  # returns what went wrong
        done = subprocess.run([*map(str, command)], capture_output=True, text=True)
        return done.stdout + done.stderr if done.returncode else ""

    _here, _copy = pathlib.Path.cwd(), pathlib.Path("kernelbook-source").resolve()
    _wheels = (WHEEL, *(path.as_uri() for path in sorted(_here.glob("kernelbook-*.whl"))[-1:]))
    _choices = [("kernelbook", f" @ {wheel}") for wheel in _wheels if wheel]
    _zips = [path for path in _here.glob("[Kk]ernelbook*.zip") if "workspace" not in path.name]
    _errors, _also = [], ["scipy"]
    if _zips and not _copy.exists():
        shutil.unpack_archive(max(_zips), _copy)
    elif REPOSITORY and not _choices and not _copy.exists():
        _errors.append(_run("git", "clone", "--depth=1", "--", REPOSITORY, _copy))
    if _project := next(_copy.rglob("pyproject.toml"), None):
        _choices.insert(0, (f"--editable={_project.parent}", ""))
    _extra = "[cpu]"  # Triton, and CUDA's compiler and headers
    if importlib.util.find_spec("torch"):
        _also.append(f"torch=={importlib.metadata.version('torch')}")  # keep the torch that is here
        # Importing torch now would leave it without NumPy, if that is yet to be installed.
        _built = runpy.run_path(str(pathlib.Path(importlib.util.find_spec("torch").origin).with_name("version.py")))
        if _cuda := (_built["cuda"] or "").partition(".")[0]:
            _also.append(f"cuda-bindings=={_cuda}.*")
            _extra = "" if shutil.which("nvcc") else f"[cuda{_cuda}]"  # an installed toolkit serves, as on Colab
        elif _built["hip"]:
            _extra = ""  # AMD's torch brings its own Triton
    for _name, _place in _choices:
        if not (_error := _run(sys.executable, "-m", "pip", "install", _name + _extra + _place, *_also)):
            break
        _errors.append(_error)
    else:
        _advice = "Put Kernelbook's wheel or zip file beside this notebook (on Colab, in the Files pane), then run this cell again."
        raise RuntimeError("\n".join([*_errors, _advice]))
    site.main()
    importlib.invalidate_caches()
# End of the set-up (388b0037). Add any lines of your own below.

# %% tags=["hide-input"]
from dataclasses import replace
from importlib.metadata import version
from statistics import mean, median

import kernelbook as kb
from kernelbook import chapter, page
from kernelbook.drawings import paged as drawings
from kernelbook.drawings.paged import active, medians
from kernelbook.figures.roofline import Point, points_roofline
from kernelbook.figures.tables import Table, duration
from kernelbook.generation.scheduler import Scheduler
from kernelbook.kernels.transformers.language_model.config import LLAMA_1B, LLAMA_8B, TINY
from kernelbook.kernels.transformers.paged.op import PAGED, sizes
from kernelbook.kernels.transformers.paged.workload import Lengths, serve, trace
from kernelbook.model.roofline import Roofs

live = chapter.begin(mode)

# %% [markdown]
# ## Where the memory goes
#
# To a server, a *request* is one prompt and the reply that is being written to it. Each of a request's tokens needs a *slot* in the cache: room for one key and one value, in every KV head of every layer.
#
# [Our cache](34_llama_block.ipynb#one-graph-for-every-length) has so far been one contiguous piece of memory per sequence, which we will call a *slab*. A slab cannot grow, because another one follows it. So it must start out long enough for the longest reply that we allow.
#
# Take a cache of 24 slots, and a limit of 8 tokens. Three requests, which now have 3, 6 and 2 tokens, take a slab each. The cache is then full, although 13 of its 24 slots are empty, and a fourth request must wait. Memory that is held but not used is called *internal fragmentation*.

# %% tags=["remove-input"]
page.show(drawings.reservations())

# %% [markdown]
# Slabs cut to size would not help, even if we could foresee each reply's length. As requests ended, they would leave holes of odd sizes. Two holes of 3 slots cannot take a request of 5. That is *external fragmentation*.
#
# Operating systems cure both kinds with *paging*, and so can we. Cut the cache into a *pool* of small *pages* of one size, and give a request another page only when its last one is full. With pages of 4, our three requests hold 1 + 2 + 1 pages, and two pages are still free. Any page suits any request, so no hole is too small. Only a request's last page has empty slots.
#
# Now take real sizes: Llama-3.1-8B in 16 bits, on an 80 GB GPU. Suppose that we allow 8,192 tokens, and that the average request has 1,000 at any moment. With pages of 16, the last page has from 0 to 15 empty slots, or 7.5 on average.

# %%
# NBVAL_CHECK_OUTPUT
slot_bytes = 2 * LLAMA_8B.layers * LLAMA_8B.kv_heads * LLAMA_8B.dim * 2  # K and V, at 2 bytes each
slots = (80e9 - LLAMA_8B.weight_bytes()) // slot_bytes
print(f"A slot is {slot_bytes // 1024} KiB, and {slots:,.0f} fit beside the weights.")
for name, held in (("slabs", 8192), ("pages", 1000 + 7.5)):
    print(f"{name}: {slots // held:3.0f} requests, with {1 - 1000 / held:.1%} of their slots empty")

# %% [markdown]
# ## Block tables
#
# A request's pages may lie anywhere in the pool, so it keeps a list of them in order: its *block table*. vLLM, which introduced this design as *PagedAttention*, calls a page a block. We say page, since a block already means a group of threads.
#
# Suppose that pages have 4 slots, and a request's table is [5, 0, 3]. Where is its token 6? We count from 0, and 6 = 1 × 4 + 2, so it is in the request's page 1, at row 2. Entry 1 of the table says that this is page 0 of the pool, so the token has slot 0 × 4 + 2 = 2. In general, with $P$ slots per page,
#
# $$\text{slot}(j) = \text{table}[\lfloor j / P \rfloor] \cdot P + j \bmod P.$$
#
# In the figure, four requests share 24 slots. Step forward, and watch a table grow as its last page fills. By step 5, A's and C's pages are scattered. In steps 3 and 6 the pool runs out, and D has to give its pages back; [the scheduler](#the-scheduler) explains why. A page size of 12 gives each request one slab.

# %% tags=["remove-input"]
page.play("block_tables", step=5)

# %% [markdown]
# ## The kernel
#
# One layer's keys are now a pool of shape (pages, KV heads, page size, dim), and so are its values. We could gather each sequence's pages into a contiguous copy and call our old kernel. But [decode attention](28_decode.ipynb) is limited by memory, and that would move the cache three times: a read and a write for the copy, and then the read that we wanted. So the kernel must follow the table itself.
#
# Little else changes. As in [the Llama block](34_llama_block.ipynb#attention-and-the-whole-step), a program takes one KV head of one sequence, with the query heads that share it [packed as the rows of a tile](30_attention_shapes.ipynb#packing-grouped-queries). It handles one [split of the keys](27_attention.ipynb#rung-4-splitting-the-keys), from `begin` to `end`, and the same merge kernel combines the splits.
#
# Here is its loop. The two lines that compute `page` and `at` are new. Each key looks up its own page, so a tile of keys can span several pages, or part of one. The page number is widened to 64 bits, because a pool can have more than $2^{31}$ elements. `position` is each query's place in its sequence. The counts under the cell are for one sequence of 8,192 tokens.
#
# **Try it.** The last tile runs past the sequence's end, into slots that are not its own. They may hold anything that an earlier request left, and the checker fills every unused slot with NaN. Those slots' scores are replaced by $-\infty$ in any case, so the masks on the loads may look needless.
#
# Replace `inside` with `d < DIM` in the load of `k`, and predict whether the check passes. Then put it back, and do the same for `v`.

# %% tags=["kernel-0d773a"] magic_args="transformers/paged/01_attend.py loop" language="triton"
# for first in range(begin, end, KEYS):
#     j = first + tl.arange(0, KEYS)
#     page = tl.load(table + j // PAGE, j < end, other=0).to(tl.int64)
#     at = ((page * KV_HEADS + head) * PAGE + j % PAGE)[:, None] * DIM + d
#     inside = (j[:, None] < end) & (d < DIM)
#     k = tl.load(keys + at, inside, other=0.0)
#     v = tl.load(values + at, inside, other=0.0)
#
#     scores = tl.dot(query, tl.trans(k), input_precision="ieee") * scale
#     scores = tl.where(j[None, :] <= position[:, None], scores, float("-inf"))
#     new_max = tl.maximum(row_max, tl.max(scores, 1))
#     p, rescale = tl.exp2(scores - new_max[:, None]), tl.exp2(row_max - new_max)
#     acc = tl.dot(p.to(v.dtype), v, acc * rescale[:, None], input_precision="ieee")
#     row_max, row_sum = new_max, row_sum * rescale + tl.sum(p, 1)

# %%
chapter.try_edit(PAGED, "tables", "one")

# %% tags=["remove-input"]
page.answer(
    "Without the mask on `k` it passes: a stale key spoils only its own score, which `tl.where` replaces. "
    "Without the mask on `v` it fails. A stale value gets a weight of zero, but 0 × NaN is NaN, and that is added to the accumulator. "
    "A test on a freshly zeroed pool would never show this."
)
page.source(PAGED, "tables", folded=True)

# %% [markdown]
# ### What does the scattering cost?
#
# [Coalescing](06_coalescing.ipynb) asks that every 32-byte sector we load be used in full. A key of 128 fp16 numbers is 256 bytes, or 8 whole sectors, and it lies within one page. So we predict that the order of the pages makes no difference, and neither does their size.
#
# Take two sequences, of 100 and 300 tokens, and one KV head. Their keys and values should cost 400 × 2 × 8 = 6,400 sectors. The table adds a 4-byte entry for each page, and a page of 16 holds 8 KiB of K and V. The emulator counts by source line, so we can count the table's sectors separately.

# %%
# NBVAL_CHECK_OUTPUT
two = {"batch": 2, "shortest": 100, "longest": 300, "dim": 128}
layouts = {"pages of 16, in order": {"shuffled": False}, "pages of 16, shuffled": {}, "pages of 1, shuffled": {"page": 1}}
sectors = {}
for name, layout in layouts.items():
    (counted,) = kb.trace(PAGED, rungs="tables", case=two | layout)
    sectors[name] = {counted.texts[line].partition(" = ")[0]: counts.load_sectors for line, counts in counted.lines.items()}
    print(f"{name:22} emulated sectors of K and V: {sectors[name]['k'] + sectors[name]['v']:,}")

# %% [markdown]
# K and V cost exactly the predicted sectors in all three layouts. What the table costs depends on the compiler, which decides which threads load its entries.

# %%
for name, of_line in sectors.items():
    print(f"{name:22} emulated sectors of the table, with Triton {version('triton')}: {of_line['page']}")

# %% [markdown]
# Triton 3.7 has a warp look up 32 keys in one request. The table then adds next to nothing, even with a page for every token. Triton 3.6 makes a look-up for every request that loads K, which covers only two keys. That adds one sector per such request in every layout, though it reads the same few sectors over and over.
#
# Equal sectors do not prove equal time. A key's address now depends on an earlier load, which adds latency. DRAM also serves long runs of addresses better than short ones, which is why our layout keeps a head's 16 keys together, in 4 KiB. The emulator sees neither effect, so we will time them.

# %% tags=["claim", "remove-cell"]
def claim_scattering_costs_no_sectors():
    """K and V cost exactly the predicted sectors in all three layouts.
    Triton 3.7 has a warp look up 32 keys in one request. The table then adds next to nothing
    Triton 3.6 makes a look-up for every request that loads K, which covers only two keys. That adds one sector per such request in every layout
    """
    for layout in ({"shuffled": False}, {}, {"page": 1}):
        (counted,) = kb.trace(PAGED, rungs="tables", case={"batch": 2, "shortest": 100, "longest": 300, "dim": 128} | layout)
        k, v, table = (counts for name in ("k", "v", "page") for line, counts in counted.lines.items() if counted.texts[line].startswith(f"{name} = "))
        assert k.load_sectors + v.load_sectors == 6400
        if version("triton").startswith("3.6."):
            assert table.load_sectors == table.load_requests == k.load_requests == 400 // 2
        else:
            assert table.load_requests == kb.cdiv(100, 32) + kb.cdiv(300, 32) and 0 < table.load_sectors < 64


# %% [markdown]
# ## Equal work for every program
#
# Our kernel cuts every sequence into the same number of splits. Take three sequences with 9, 1 and 2 tiles of keys, and a GPU with room for six programs. With two splits each, one program gets 5 tiles and another gets none. The kernel lasts for 5 tiles, where 12 / 6 = 2 should do.

# %% tags=["remove-input"]
page.show(drawings.work_per_program())

# %% [markdown]
# The cure is [Stream-K's](20_shapes.ipynb#split-k). Lay all the sequences' tiles end to end, and cut that line into equal *parts*, one per program. We want the same launch whatever the lengths, so that a CUDA graph can replay it. So each program finds its own part, from a [prefix sum](13_scan.ipynb) of the tile counts.
#
# Here the counts are [9, 1, 2], their prefix sum is [9, 10, 12], and each part's `quota` is 2 tiles. Part 4 begins at tile 4 × 2 = 8. No entry of the prefix sum is 8 or less, so it begins in the first sequence, A. Part 5 begins at tile 10. Two entries are 10 or less, so it skips two sequences and begins in C.

# %% tags=["remove-input"]
page.source(PAGED, "balanced", "parts")

# %% [markdown]
# A part may cross from one sequence into the next, as part 4 does. The program then runs our loop once for each, and writes a partial output for each. A second kernel merges every sequence's partial outputs by their log-sum-exp, as before.
#
# When will this matter? An H100 holds 396 of these programs at once, three per SM. Each of 8 KV heads gets 49 parts, which makes 392. We take two batches of 64 sequences. In the *spread* batch, the lengths run evenly from 256 to 8,192. In the *skewed* one, most are short and the longest is 32,768. Our first kernel gives both batches four splits. That makes 64 × 8 × 4 = 2,048 programs, in about five waves.

# %%
# NBVAL_CHECK_OUTPUT
for case, name in (("decode", "spread"), ("skewed", "skewed")):
    given = PAGED.timed[case]
    cached = [length for length, _ in sizes(64, given["shortest"], given["longest"], [1], given.get("skew", 1))]
    print(f"{name}: the longest split has {max(cached) // 4:,} keys, and an equal part {sum(cached) // 49:,}")

# %% [markdown]
# An equal part is how long the kernel should last. In the spread batch, even the longest split is shorter than that. The GPU starts new programs as old ones end, which should even out most of the difference. In the skewed batch, the longest split is over twice an equal part, and will still be running when most SMs have nothing left to do. With equal parts, both batches should run at about the speed of a copy.

# %% tags=["claim", "remove-cell"]
def claim_the_launches_are_as_we_assumed():
    """An H100 holds 396 of these programs at once, three per SM.
    Each of 8 KV heads gets 49 parts, which makes 392.
    Our first kernel gives both batches four splits.
    """
    speed = chapter.recording("paged.speed")
    fixed, equal = (speed["skewed", rung].counters for rung in ("tables", "balanced"))
    assert equal["blocks"] == 8 * 49
    assert fixed["blocks"] == 64 * 8 * 4 and min(equal["blocks_by_registers"], equal["blocks_by_shared"]) == 3


# %% [markdown]
# Now we time both kernels. The baseline is the approach that we rejected: PyTorch gathers the pages into a contiguous copy, with every sequence padded to the longest, and calls its own attention. Its name in the results is `gathered`.
#
# The next cell prints a warning about `gathered` on the case called `prefill`. There the baseline reads the longest prompt's length back from the GPU, so its time includes the host's work. We do not use that time: our table has only the decode cases.

# %%
speed, unpaged, append, throughput, batching = chapter.measure_together(
    "paged.speed", "paged.unpaged", "paged_append.speed", "paged.throughput", "paged.batching"
)

# %% tags=["remove-input"]
cases = {"decode": "64, spread", "skewed": "64, skewed", "many": "256 short, with dim 64", "one": "1, of 8,192 tokens"}
rows = [
    [name, *(f"{duration(result.p50)} ({result.byte_rate / speed.b_copy:.2f})" for result in speed.results(case))]
    for case, name in cases.items()
]
headers = ["Sequences", *(result.title for result in speed.results("decode"))]
page.show(Table(headers, rows, ["One layer's decode attention in fp16. In brackets is the fraction of a large copy's bandwidth.", f"{speed.provenance}."]))

# %% [markdown]
# Equal parts gain a little on the spread batch, much more on the skewed one, and nothing on 256 short sequences. A single sequence gets only about half the bandwidth from either kernel: it has too few bytes to outweigh the fixed cost of two launches.
#
# Nsight confirms the cause on the skewed batch. It counts the cycles in which an SM has at least one warp, as `sm__cycles_active`.

# %% tags=["remove-input"]
profiled = {result.title: result.counters for result in (speed.profiled["skewed", rung] for rung in ("tables", "balanced"))}
rows = [
    [title, f"{c['blocks']:,.0f}", f"{c['dram_read_bytes'] / 1e6:.0f} MB", f"{active(c):.0%}", f"{c['dram_percent']:.0f}%"]
    for title, c in profiled.items()
]
page.show(Table(["The skewed batch", "Programs", "Read from DRAM", "SMs active", "DRAM busy"], rows, [f"{speed.profiled.provenance}."]))
page.screenshot(
    "paged.speed", "skewed", "balanced", "speed_of_light",
    alt="Nsight Compute's speed of light panel for the kernel with equal parts. Memory is near its limit, and compute is far below it.",
    marks=[(430, 111)],
)  # fmt: skip

# %% [markdown]
# Both kernels read the same bytes. With fixed splits, SMs sit idle for part of the time, and the few programs that remain cannot keep DRAM busy. With equal parts, DRAM is near its peak (1).

# %% tags=["claim", "remove-cell"]
def claim_equal_parts_help_as_predicted():
    """Equal parts gain a little on the spread batch, much more on the skewed one, and nothing on 256 short sequences.
    A single sequence gets only about half the bandwidth from either kernel
    Both kernels read the same bytes. With fixed splits, SMs sit idle for part of the time
    With equal parts, DRAM is near its peak (1).
    """
    speed = chapter.recording("paged.speed")
    gain = {case: speed[case, "tables"].p50 / speed[case, "balanced"].p50 for case in speed.cases}
    assert 1 < gain["decode"] < 1.15 and gain["skewed"] > 1.4 and gain["many"] == chapter.approx(1, abs=0.01)
    assert all(0.4 < speed["one", rung].byte_rate / speed.b_copy < 0.6 for rung in ("tables", "balanced"))
    fixed, equal = (speed["skewed", rung].counters for rung in ("tables", "balanced"))
    assert fixed["dram_read_bytes"] == chapter.approx(equal["dram_read_bytes"], rel=0.03)
    assert active(fixed) < active(equal) - 0.1 and fixed["dram_percent"] < 75 and equal["dram_percent"] > 85


# %% [markdown]
# ### What does paging cost in time?
#
# Now we run the kernel with equal parts on the spread batch, in three layouts. A slab is just a page as long as the longest sequence. Beside those are two kernels that know nothing of pages.

# %% tags=["remove-input"]
layouts = {
    "slabs": "Ours, on slabs",
    "pages of 16": "Ours, on shuffled pages of 16",
    "pages of 1": "Ours, on shuffled pages of 1",
    "llama": "The Llama block's kernel, on slabs",
    "flash": "PyTorch's variable-length FlashAttention, on one contiguous cache",
}
times = {name: median(unpaged.data["samples_us"][name]) for name in layouts}
rows = [[layouts[name], duration(us), f"{unpaged.data['bytes'] / us * 1e6 / unpaged.b_copy:.2f}"] for name, us in times.items()]
page.show(Table(["Kernel and layout", "Time", "Of a copy's bandwidth"], rows, [f"No serving engine's own paged kernel was timed. {unpaged.provenance}."]))

# %% [markdown]
# Pages of 16 are within 1 % of slabs, and even pages of 1 are within 2 %. The two kernels without tables are slower than ours, so on this batch the choice of kernel matters more than the layout does.

# %% tags=["claim", "remove-cell"]
def claim_paging_costs_little_time():
    """Pages of 16 are within 1 % of slabs, and even pages of 1 are within 2 %. The two kernels without tables are slower than ours"""
    us = {name: median(samples) for name, samples in chapter.recording("paged.unpaged").data["samples_us"].items()}
    assert us["pages of 16"] == chapter.approx(us["slabs"], rel=0.01) and us["pages of 1"] == chapter.approx(us["slabs"], rel=0.02)
    assert min(us["llama"], us["flash"]) > 1.05 * us["pages of 16"]


# %% [markdown]
# ## Ragged prefill
#
# Prompts differ in length too. Padding prompts of 100, 100 and 1,000 tokens to one length would send 3,000 rows through every GEMM, for the sake of 1,200. Instead we lay the new tokens end to end, with no padding, as a *ragged* batch. The GEMMs, the norms and the MLP treat each row by itself, so they never notice.
#
# Only attention needs to know where a sequence starts. We give it the prefix sum of the numbers of new tokens, here [0, 100, 200, 1200]. Our kernel calls that `starts`, and FlashAttention calls it `cu_seqlens`, for cumulative sequence lengths.
#
# Each sequence also has a length, which counts its cached tokens and its new ones. The new ones are always the last. So a sequence of length 7 with 3 new tokens has them at positions 4, 5 and 6, and each attends to the keys up to its own position.
#
# That one rule covers every case. In the drawing, A is a whole prompt, B is in decode, and C is the second piece of a longer prompt. `starts` is [0, 5, 6, 9], and the lengths are [5, 7, 7].

# %% tags=["remove-input"]
page.show(drawings.ragged([(5, 5), (7, 1), (7, 3)]))

# %% [markdown]
# So our first kernel serves prefill as it stands. A tile of queries just holds several tokens, where in decode it held one. A tile never holds two sequences, since it reads through one table. Each program searches `starts` for its own sequence.
#
# Let us check it against fp64 on such a mixture: a whole prompt, a decode and the end of a longer prompt, in shuffled pages.

# %%
from kernelbook.measure.checker import check

mixture = {"batch": 3, "shortest": 20, "longest": 60, "new": [60, 1, 9]}
check(replace(PAGED, canonical=[mixture], awkward=[]), [PAGED.rung("tables")], "cuda" if live else "cpu")

# %% tags=["remove-input"]
prefill = speed["prefill", "tables"]
page.say(
    f"On a larger batch, of 8 sequences with 256 new tokens each and lengths from 1,024 to 4,096, the kernel takes {duration(prefill.p50)} and reaches {prefill.flop_rate / 1e12:.0f} TFLOP/s ({speed.provenance}). "
    "Its roof is the tensor cores' peak, and this simple loop reaches less than half of that."
)

# %% tags=["claim", "remove-cell"]
def claim_our_prefill_is_far_from_the_peak():
    """Its roof is the tensor cores' peak, and this simple loop reaches less than half of that."""
    speed = chapter.recording("paged.speed")
    prefill, peak = speed["prefill", "tables"], speed.spec.fp16_tensor
    assert prefill.flop_rate / prefill.byte_rate > peak / speed.b_copy and prefill.flop_rate < peak / 2


# %% [markdown]
# Before attention, a second kernel applies RoPE to the new tokens, and writes their keys and values into the pool. The host tells it two numbers for each token: its position, which sets the angle, and its slot.

# %% tags=["remove-input"]
appended = append["8192", "slots"]
page.say(f"For 8,192 tokens that kernel takes {duration(appended.p50)}, at {appended.byte_rate / append.b_copy:.2f} of a copy's bandwidth ({append.provenance}).")

# %% [markdown]
# The whole model needs nothing more. It calls [the last chapter's `block`](35_language_model.ipynb#the-layers) with these two kernels as its attention, and computes logits only for each sequence's last row.

# %% tags=["remove-input"]
page.source(PAGED, "model.py", "forward")
page.source("transformers/paged", "01_append.py", folded=True)

# %% [markdown]
# ## Continuous batching
#
# We can now run any mixture of requests in one step. A *scheduler* chooses the mixture. It is a Python program on the host, unrelated to warp schedulers.
#
# The simplest policy is *static batching*: take a batch of requests, run until all have ended, and take the next. Suppose that the batch has two places, and that four replies turn out to need 5, 1, 2 and 2 tokens. The first batch takes 5 steps and the second takes 2. For four of those seven steps, a place is empty while requests are waiting.
#
# *Continuous batching* decides afresh before every step. When a request ends, the next one takes its place at once, and its prompt shares a step with the others' decode. The same four requests take five steps.

# %% tags=["remove-input"]
four = [Lengths(3, reply) for reply in (5, 1, 2, 2)]
policies = {"Static": True, "Continuous": False}
page.show(drawings.schedules({name: serve(four, 1024, max_batch=2, static=static) for name, static in policies.items()}))

# %% [markdown]
# ### The scheduler
#
# Our scheduler keeps a list of running requests and a queue of waiting ones, both in order of arrival. It hands out pages from a *free list*.

# %% tags=["remove-input"]
page.source("library", "generation/scheduler.py", "allocator")

# %% [markdown]
# *Admission* moves a request from the queue into the batch, once there are pages for its prompt. Nothing is set aside for its reply, since that would bring the slabs back. So the pool can run dry later, when a running request needs one more page.
#
# Waiting for a page would risk deadlock, as every running request might be waiting for one. Instead the youngest request, the last to arrive, is *preempted*: it gives up all its pages, and returns to the head of the queue. That is what happened to D in [the figure of block tables](#block-tables).
#
# A preempted request loses no tokens, only their keys and values. When it is admitted again, its prompt and its reply so far go through one prefill, which *recomputes* them.
#
# Finally, a step has a budget of new tokens, spent on the oldest requests first. A prompt that exceeds the budget is continued in the next step, as C was in the ragged batch. This is *chunked prefill*. It keeps one long prompt from stalling everyone else's next token.

# %% tags=["remove-input"]
page.source("library", "generation/scheduler.py", "step")

# %% [markdown]
# Could a request be preempted for ever? One too long for the whole pool is refused at the start. So the oldest can always get its pages, and it advances in every step. When it ends, the next becomes the oldest.
#
# ### A graph for each bucket
#
# A step is well over a hundred launches, and Python takes longer to make them than the GPU takes to run them. [A CUDA graph](34_llama_block.ipynb#one-graph-for-every-length) removes that cost, but it fixes every shape and address, and our batch keeps changing.
#
# So we round the batch up to a *bucket*, [as we did a prompt](35_language_model.ipynb#a-graph-for-the-prompt), and capture a graph for each bucket when it is first needed. A batch of 5 replays the graph for 8. The three rows of padding are given a slot of −1, so that they write nothing to the cache, and their tokens are thrown away. They cost little, because a GEMM with so few rows is limited by reading its weights. A step with prompts in it rounds up its number of new tokens too.
#
# The tokens, lengths and block tables all go into one buffer, which the graph reads. The grids never change, since our kernels find their own work.

# %% tags=["remove-input"]
page.source(PAGED, "model.py", "replay")

# %% [markdown]
# ### Does a reply depend on its neighbours?
#
# It should not. Attention keeps the sequences apart, but sampling could still connect them. If all requests drew from one random generator, each one's numbers would depend on who else was in the batch. So every request has a generator of its own.
#
# Let us test that on a tiny Llama with random weights, in the emulator. Two requests run one at a time, and then together, in a pool too small for both.

# %%
# NBVAL_CHECK_OUTPUT
import torch

from kernelbook.kernels.transformers.language_model.generate import Sampling
from kernelbook.kernels.transformers.language_model.model import random_model
from kernelbook.kernels.transformers.paged.model import PagedModel

model = random_model(TINY._replace(layers=1), torch.float32)
for max_batch in (1, 2):
    scheduler = Scheduler(PagedModel(model, pages=2, page_size=4), max_batch)
    requests = [scheduler.submit(prompt, 3, Sampling(temperature=1.0, seed=7)) for prompt in ([5, 9, 2], [44, 12])]
    steps = scheduler.run()
    print(f"batch of {max_batch}: {[request.reply for request in requests]}", end="; ")
    print(f"steps: {len(steps)}, preemptions: {sum(len(step.preempted) for step in steps)}")

# %% [markdown]
# The replies are the same, although one request was preempted on the way. Only rounding could make them differ. The batch's size decides which GEMM kernel runs and where attention cuts a sequence, and so the order of the additions. The logits can therefore differ in their last bits, and now and then that tips the choice between two tokens.
#
# ## Static against continuous, on a trace
#
# A *request trace* is a list of requests to replay. Ours has 256, all waiting at the start, with made-up lengths from a seeded generator. Most replies are short and a few are long. The batch has 16 places.
#
# We can predict both policies. A static batch lasts as long as its longest reply. A continuous batch, if it stayed full, would make 16 tokens in every step.

# %%
# NBVAL_CHECK_OUTPUT
lengths = trace()
replies = [reply for _, reply in lengths]
print(f"replies: {mean(replies):.0f} tokens on average, and up to {max(replies)}")
print(f"static:     {sum(max(replies[i : i + 16]) for i in range(0, 256, 16)):,} steps")
print(f"continuous: {sum(replies) / 16:,.0f} steps at least")

# %% [markdown]
# Now we run the real scheduler. A schedule depends only on lengths, so a stand-in replaces the model, and ends each reply where the trace says. The pool is large enough for anything. *Batch occupancy* is the fraction of the 16 places that are filled, on average.

# %% tags=["remove-input"]
def schedule_table(runs):
    rows = [
        [name, f"{len(run.steps):,}", f"{mean(run.batch_sizes) / 16:.0%}", max(step.pages for step in run.steps), run.preemptions, f"{run.computed:,}"]
        for name, run in runs.items()
    ]
    headers = ["", "Steps", "Batch occupancy", "Most pages held", "Preemptions", "Tokens computed"]
    return Table(headers, rows, ["Counted from the scheduler's run of the seeded trace."])


runs = {name: serve(lengths, 16 * 512, max_batch=16, static=static) for name, static in policies.items()}
page.show(schedule_table(runs))

# %% [markdown]
# Static batching takes exactly the predicted steps. Continuous batching computes the same tokens in about a third of the steps. It takes more than our bound because the batch drains at the end, once the queue is empty.
#
# Here are the same two schedules on a GPU, with a model in the shape of Llama-3.2-1B and random weights. Every step is timed by the host's clock, after the graphs have been captured.

# %% tags=["remove-input"]
page.show(drawings.batch_sizes(batching, runs))
(static_s, static_step), (continuous_s, continuous_step) = ((sum(us) / 1e6, mean(us)) for us in map(batching.data["step_us"].get, runs))
page.say(
    f"Static batching takes {static_s:.2f} s, and continuous batching {continuous_s:.2f} s, which is {static_s / continuous_s:.1f}× as fast. "
    f"The average step takes {duration(static_step)} in the first, and {duration(continuous_step)} in the second."
)

# %% [markdown]
# Each tooth of the sawtooth is one static batch, which shrinks until a single long reply has the GPU to itself. Most of the gain in steps becomes a gain in time, because a full step takes only a little longer than a nearly empty one. Both read the same weights.

# %% tags=["claim", "remove-cell"]
def claim_continuous_batching_saves_steps():
    """Static batching takes exactly the predicted steps.
    computes the same tokens in about a third of the steps
    the batch drains at the end
    """
    static, continuous = (serve(trace(), 16 * 512, max_batch=16, static=static) for static in (True, False))
    replies = [reply for _, reply in trace()]
    assert len(static.steps) == sum(max(replies[i : i + 16]) for i in range(0, 256, 16))
    assert static.computed == continuous.computed and 0.3 < len(continuous.steps) / len(static.steps) < 0.37
    assert continuous.batch_sizes == sorted(continuous.batch_sizes, reverse=True) and continuous.batch_sizes[0] == 16


def claim_fewer_steps_are_less_time():
    """Most of the gain in steps becomes a gain in time, because a full step takes only a little longer"""
    static, continuous = map(chapter.recording("paged.batching").data["step_us"].get, ("Static", "Continuous"))
    assert [len(static), len(continuous)] == [len(serve(trace(), 16 * 512, max_batch=16, static=s).steps) for s in (True, False)]
    assert 1 < mean(continuous) / mean(static) < 1.2


# %% [markdown]
# ### When memory is short
#
# A full batch holds more pages, so continuous batching makes memory matter more. Let us shrink the pool to 2,048 slots. A request may reach 512 tokens, so that is room for four slabs, as in the table's first row. The second cuts the same memory into pages of 16, and the third has half as much memory.

# %% tags=["remove-input"]
pools = {"4 slabs of 512": (2048, 512), "128 pages of 16": (2048, 16), "64 pages of 16": (1024, 16)}
page.show(schedule_table({name: serve(lengths, *pool, max_batch=16) for name, pool in pools.items()}))

# %% [markdown]
# In the same memory, pages keep about three times as many requests running as slabs do. The price is the tokens that are computed again after a preemption, and it rises as the pool shrinks. Our scheduler will give the last free pages to a newcomer, only to take them back a few steps later. Keeping a few in reserve would lessen that.
#
# In every run, each request still gets its whole reply. A full cache makes requests wait, and drops none.

# %% tags=["claim", "remove-cell"]
def claim_pages_fit_more_requests_and_drop_none():
    """pages keep about three times as many requests running as slabs do
    it rises as the pool shrinks
    each request still gets its whole reply
    """
    slabs, pages, fewer = (serve(trace(), *pool, max_batch=16) for pool in ((2048, 512), (2048, 16), (1024, 16)))
    assert 2.7 < mean(pages.batch_sizes) / mean(slabs.batch_sizes) < 3.3
    assert slabs.computed < pages.computed < fewer.computed
    for run in (slabs, pages, fewer):
        assert [len(request.reply) for request in run.requests] == [reply for _, reply in trace()]


# %% [markdown]
# ## Throughput against latency
#
# How large should the batch be? Whoever pays for the GPU wants *throughput*, in tokens per second over all requests. Each user wants low *latency*, the time from one of their tokens to the next, which is the time of a step. [The roofline](05_roofline.ipynb) predicts both.
#
# A decode step has two parts. The GEMMs read each of the $W$ weights once, at 2 bytes each, and do 2 FLOPs with it for each of the $b$ sequences. Their arithmetic intensity is $b$, so a larger batch moves them towards the ridge.
#
# Attention gains nothing from the batch, because each sequence brings its own cache of $S$ slots, at $c$ bytes each. Each cached number serves only four query heads, so the intensity stays at 4. For a bandwidth $B$ and a peak of $F$ FLOP/s, a step takes at least
#
# $$t = \max\left(\frac{2W}{B}, \frac{2Wb}{F}\right) + \frac{bSc}{B}.$$
#
# We take $B$ from a large copy on the GPU that we will time, and $F$ from its datasheet. The model has the shape of Llama-3.2-1B.

# %%
throughput = throughput if throughput.spec else throughput.book  # a GPU that has a datasheet here
roofs = Roofs(peak=throughput.spec.fp16_tensor, bandwidth=throughput.b_copy)
W, c = LLAMA_1B.weight_bytes() // 2, LLAMA_1B.cache_bytes(1)


def predicted(b, S):
    return roofs.floor(2 * W * b, 2 * W) + b * S * c / roofs.bandwidth


print(f"{throughput.gpu}: B = {roofs.bandwidth / 1e12:.2f} TB/s, F = {roofs.peak / 1e12:.0f} TFLOP/s")
for b in (1, 16, 64, 256):
    print(f"predicted at batch {b:3}, S = 1,024: {predicted(b, 1024) * 1e3:.2f} ms, {b / predicted(b, 1024):6,.0f} tokens/s")

# %% [markdown]
# Now we time the scheduler's decode steps, with sampling, by the host's clock. Each marker doubles the batch, and the dashed lines are the prediction.

# %% tags=["remove-input"]
page.show(drawings.throughput(throughput, predicted))

# %% [markdown]
# Each curve starts almost straight up. While the weights are most of the bytes, doubling the batch nearly doubles the throughput, and costs little latency.
#
# It bends where the caches weigh as much as the weights, at $b = 2W / Sc$. For 1,024 tokens that is a batch of about 74, and for 8,192 tokens only about 9. Beyond the bend, a larger batch mostly makes everyone wait longer. With 128 tokens the bend should lie beyond our largest batch.
#
# The measured curves lie to the right of the predicted ones, and the one for 128 tokens bends after all. The table shows where the time goes.

# %% tags=["remove-input"]
shown = [(b, S, step) for S, batches in ((1024, (1, 16, 64, 256)), (128, (256,))) for b, step in medians(throughput, S).items() if b in batches]
rows = [
    [b, f"{S:,}", duration(1e6 * predicted(b, S)), *(duration(step[way]) for way in ("graph_us", "served_us", "eager_us")), f"{b / step['served_us'] * 1e6:,.0f}"]
    for b, S, step in shown
]
headers = ["b", "S", "Predicted", "The graph, on the GPU", "The whole step", "With no graph", "Tokens per second"]
page.show(Table(headers, rows, ["The whole step is the graph and the scheduler, and gives the tokens per second. With no graph, Python launches the same kernels, and the scheduler is not counted.", f"{throughput.provenance}."]))

# %% [markdown]
# The graph takes longer than predicted, because we counted neither the small kernels nor the start and end of each launch. [The next chapter](37_last_microseconds.ipynb) goes after that time, for one sequence. The excess is more than twice as large at a batch of 256 as at 1, and we have not profiled why. With no graph, a small batch would take several times as long.
#
# The whole step adds the scheduler's Python, which grows with the batch, and during which the GPU is idle. At a batch of 256 that is over a quarter of the step. Production servers hide it by preparing the next step while this one runs.

# %% tags=["claim", "remove-cell"]
def claim_where_the_curves_bend():
    """For 1,024 tokens that is a batch of about 74, and for 8,192 tokens only about 9.
    With 128 tokens the bend should lie beyond our largest batch.
    """
    run = chapter.recording("paged.throughput")
    short, middle, long = (LLAMA_1B.weight_bytes() / LLAMA_1B.cache_bytes(S) for S in (128, 1024, 8192))
    assert (round(middle), round(long)) == (74, 9)
    assert min(run.spec.fp16_tensor / run.b_copy, short) > 256


def claim_where_a_steps_time_goes():
    """The measured curves lie to the right of the predicted ones, and the one for 128 tokens bends after all.
    The excess is more than twice as large at a batch of 256 as at 1
    With no graph, a small batch would take several times as long.
    The whole step adds the scheduler's Python, which grows with the batch
    At a batch of 256 that is over a quarter of the step.
    """
    run = chapter.recording("paged.throughput")
    for S in (128, 1024, 8192):
        steps = medians(run, S)
        read_us = {b: (LLAMA_1B.weight_bytes() + b * LLAMA_1B.cache_bytes(S)) / run.b_copy * 1e6 for b in steps}
        excess = {b: step["graph_us"] - read_us[b] for b, step in steps.items()}
        host = {b: step["served_us"] - step["graph_us"] for b, step in steps.items()}
        assert min(excess.values()) > 0 and 0 < host[1] < host[8] < host[32]
        assert steps[1]["eager_us"] > 3 * steps[1]["served_us"]
        if S < 8192:
            assert excess[256] > 2 * excess[1] and steps[256]["served_us"] > 2 * steps[1]["served_us"]
            assert host[256] > steps[256]["served_us"] / 4


# %% [markdown]
# Finally, here are the graphs on the roofline, with a step's FLOPs and bytes counted as in our prediction.

# %% tags=["remove-input"]
def point(b, S, step):
    flops = 2 * W * b + LLAMA_1B.heads // LLAMA_1B.kv_heads * b * S * c
    return Point(f"b = {b}, S = {S:,}", flops / step["graph_us"] * 1e6, flops / (2 * W + b * S * c), None)


points = [point(*case) for case in shown]
page.show(points_roofline(roofs, f"Decode steps: {throughput.gpu}", points))
page.say(f"*{throughput.provenance}.*")

# %% [markdown]
# A larger batch climbs the slope, but by less and less, because the caches grow with it. Even at a batch of 256, a whole step is still on the memory side of the ridge.

# %% tags=["claim", "remove-cell"]
def claim_a_step_stays_on_the_memory_side():
    """Even at a batch of 256, a whole step is still on the memory side of the ridge."""
    run, weights = chapter.recording("paged.throughput"), LLAMA_1B.weight_bytes()
    for caches in (256 * LLAMA_1B.cache_bytes(S) for S in (128, 1024)):
        assert (256 * weights + 4 * caches) / (weights + caches) < run.spec.fp16_tensor / run.b_copy


# %% [markdown]
# ## Summary
#
# - A contiguous cache must reserve for the longest reply. A paged cache wastes less than one page per request.
# - Paged attention adds one look-up to each key's address, and loads the same sectors of K and V. It must mask stale values, since 0 × NaN is NaN.
# - Unequal lengths leave SMs idle. Each program can find an equal part of the work from a prefix sum, with no help from the host.
# - A ragged batch needs no padding. Decode, prefill and chunked prefill differ only in how many of a sequence's tokens are new.
# - Continuous batching refills the batch at every step. When pages run out, the youngest request is preempted, and later recomputed. Padding the batch to a bucket lets every step replay a graph.
# - Batching shares the weights and not the caches. A larger batch costs little latency until the caches outweigh the weights.

# %% [markdown]
# ## Exercises
#
# **1. Slots on the GPU.** Our host works out each new token's slot in Python. Do it in a kernel. `tables` has 8 entries per sequence, pages have 16 slots, and `lengths` and `starts` are as in the ragged batch. For each row of the batch, write to `out` the slot in which that row's key and value belong.

# %% language="cuda"
# // Launch: grid=sequences, block=32
# __global__ void new_slots(const int* tables, const int* lengths, const int* starts, int* out, int sequences) {
#   const int s = blockIdx.x;
#   // TODO: fill out[starts[s]] up to out[starts[s + 1] - 1]
# }

# %%
kb.grade("paged_attention.slots", new_slots)  # noqa: F821

# %% tags=["remove-input"]
page.solution("paged_attention.slots")

# %% [markdown]
# **2. Whose token is this?** This kernel finds the sequence that each row of a ragged batch belongs to. `starts` has `sequences + 1` entries, and no sequence is empty. The kernel's answers are right, but with 256 sequences and 1,024 tokens it makes thousands of load requests. Bring that down to 400.

# %% language="cuda"
# // Launch: grid=cdiv(tokens, 128), block=128
# __global__ void find_owners(const int* starts, int* out, int sequences, int tokens) {
#   const int token = blockIdx.x * blockDim.x + threadIdx.x;
#   if (token >= tokens) return;
#   int s = 0;
#   while (starts[s + 1] <= token) ++s;  // TODO: look at fewer entries
#   out[token] = s;
# }

# %%
kb.grade("paged_attention.owners", find_owners)  # noqa: F821

# %% tags=["remove-input"]
page.solution("paged_attention.owners")

# %% [markdown]
# **3. A shared prefix.** Requests that begin with the same text can list the same pages in their tables, which is called *prefix caching*. It saves memory, and a kernel that knows of it can save loads too. Here are four requests. `q` is (4, 32), `tables` is (4, 8), and `lengths` counts all of each request's tokens. The first `shared` pages of every table are full, and are the same for all four. `k` and `v` are (pages, 16, 32), with NaN in every unused slot.
#
# Write the attention of all four, in one warp; [decode's paged exercise](28_decode.ipynb#exercises) does it for one. When they share 80 tokens, and their own tokens add up to another 80, you may load at most 1,800 sectors.

# %% language="cuda"
# // Launch: grid=1, block=32
# __global__ void shared_prefix(const float* q, const float* k, const float* v, const int* tables,
#                               const int* lengths, float* out, int shared) {
#   // TODO: out is (4, 32), and the scores are scaled by 1 / sqrt(32)
# }

# %%
kb.grade("paged_attention.prefix", shared_prefix)  # noqa: F821

# %% tags=["remove-input"]
page.solution("paged_attention.prefix")

# %% [markdown]
# **4. A promise to the user.** You serve the 1B model on the GPU of our prediction, with 8,192 tokens cached per request, and promise a token every 5 ms. What is the largest batch that the roofline allows? Which would raise it more: weights in INT8, or a cache in INT8?

# %% tags=["remove-input"]
budget = 5e-3 * roofs.bandwidth
page.answer(
    f"In 5 ms a step can read {budget / 1e9:.1f} GB. The weights take {2 * W / 1e9:.2f} GB and each cache {8192 * c / 1e9:.3f} GB, "
    f"so the predicted limit is {(budget - 2 * W) // (8192 * c):.0f} requests. Halving the weights gives {(budget - W) // (8192 * c):.0f}, "
    f"and halving the cache {(budget - 2 * W) // (4096 * c):.0f}, ignoring the scales. Past the bend, the cache is what matters."
)

# %% [markdown]
# ## Further reading
#
# - Kwon, Li and others, [vLLM: Easy, Fast, and Cheap LLM Serving with PagedAttention](https://blog.vllm.ai/2023/06/20/vllm.html), 2023, introduces block tables, and shares pages between requests by copy-on-write. It found that earlier systems wasted 60 to 80 % of the cache's memory.
# - vLLM's [unified attention kernel](https://github.com/vllm-project/vllm/blob/001394336840495fb529a33f71767ecbfdc88372/vllm/v1/attention/ops/triton_unified_attention.py) is a production Triton kernel for prefill and decode together. Ours follows its plan, in which each tile searches for its sequence.
# - vLLM's guide to [optimization and tuning](https://docs.vllm.ai/en/stable/configuration/optimization/) describes preemption by recomputation as an operator meets it.
# - [nano-vllm](https://github.com/GeeeekExplorer/nano-vllm) is a whole engine in about 1,200 lines of Python, and our scheduler follows its design. It also has prefix caching, which our scheduler lacks.

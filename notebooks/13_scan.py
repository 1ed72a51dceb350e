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
# # Scan and compaction
#
# A reduction keeps only the final sum. A *scan*, or prefix sum, keeps every sum on the way: it turns 3, 1, 4, 1, 5 into 3, 4, 8, 9, 14. That is the *inclusive* scan; the *exclusive* one leaves each element out of its own sum, and gives 0, 3, 4, 8, 9.
# It matters because it answers the question that a thread with a variable amount of output must ask: *where does mine go?* Filtering, sorting and building sparse matrices all rest on it.
#
# On a CPU it is a one-line loop, in which every step needs the one before. This chapter makes that loop run on a GPU at nearly the speed of a copy. By the end you will be able to:
#
# - count a scan's work, depth, launches and passes over memory, and say which of them sets its time;
# - let the blocks of one launch hand results to each other safely;
# - turn the same kernel into a segmented scan or a filter.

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
import kernelbook as kb
from kernelbook import chapter, figures, page
from kernelbook.model import hardware
from kernelbook.figures.tables import Table, duration, size
from kernelbook.kernels.collectives.scan.op import SCAN, LARGE, TILE
from kernelbook.drawings import scan as drawings
from kernelbook.drawings.scan_costs import costs
from kernelbook.nsight.counters import Counters

live = chapter.begin(mode)

# %% [markdown]
# ## Two networks
#
# Addition is associative, so we may group the terms as we please. As for [reductions](12_reduction.ipynb), we judge a grouping by its *work*, the number of additions, and its *depth*, the longest chain of additions that must be done one after another. The CPU's loop has work $n - 1$, which cannot be bettered, and depth $n - 1$, which could not be worse.

# %% tags=["remove-input"]
page.show(drawings.networks())

# %% [markdown]
# In **Hillis and Steele's** scan, also called *Kogge–Stone*, every element adds the one that is 1 place to its left, then 2, then 4. Each step doubles the stretch that an element has summed, so the depth is $\log_2 n$. But nearly every element is busy in every step, and the work is about $n \log_2 n$.
#
# The **work-efficient** scan, or *Brent–Kung*, goes up a reduction tree, keeping the partial sums, and then comes
# down again to fill in the gaps. In the drawing, the first three steps finish the sums 4, 9 and 31. The next adds the
# 9 to 14, the sum of the following two elements. The last step finishes each remaining place by adding its left
# neighbour. Its work is under $2n$, and it pays with twice the depth.

# %% [markdown]
# Step through both networks on sixteen numbers. Guess how many additions and how many steps each will take, before you reach the end.

# %% tags=["remove-input"]
page.play("scan_network")

# %% [markdown]
# ## Counting passes
#
# On a GPU, neither number is the first thing to count. A scan does one useful addition for every eight bytes, so it lies far down the roofline's slope, and what counts is memory. Call one read, or one write, of the whole array a *pass*. For $n$ floats and a bandwidth $B$,
#
# $$t \approx \frac{Q}{B} = \text{passes} \times \frac{4n}{B}.$$
#
# No scan can make fewer than two passes, which is what a copy makes. On $2^{26}$ floats, one that took each of Hillis and Steele's 26 steps through memory would make 52. Here are the four designs by which we shall come down from 52 to two, with their times at an H100's datasheet bandwidth.

# %%
# NBVAL_CHECK_OUTPUT
one_pass = 4 * 2**26 / hardware.GPUS["H100"].bandwidth
designs = {"a launch per step": 2 * 26, "scan, then add": 4, "sum, then scan": 3, "all at once": 2}
for design, passes in designs.items():
    print(f"{design:16} {passes:2} passes {passes * one_pass * 1e6:5.0f} µs")

# %% [markdown]
# From here on we use $B_\text{copy}$, the bandwidth that a copy really reaches. The next cell measures all the rungs, and this chapter's other operations, beside CUB, NVIDIA's library of such algorithms. Each is first checked against an fp64 scan, to $5 \times 10^{-5}$ of the outputs' root mean square (a sum that passes near zero keeps the error that it had before, so a relative check would be unfair). Integer scans must be exact.

# %%
ladder, compaction, segmented, windows = chapter.measure_together(
    "scan.ladder", "compaction.rungs", "segmented_scan.rungs", "max_window.rungs"
)

# %% tags=["remove-input"]
profiled = ladder.profiled
n = profiled.arguments(LARGE)["n"]
counters = {result.name: result.counters for result in profiled.results(LARGE) if "profile" in result.entry}
cost = costs(ladder.arguments(LARGE)["n"])


def predicted(rung):
    return cost[rung].passes * 4 * ladder.arguments(LARGE)["n"] / ladder.b_copy * 1e6


def outcome(rung):
    return f"Its {cost[rung].passes} passes should take {duration(predicted(rung))} on the {ladder.gpu}, and it takes {duration(ladder[LARGE, rung].p50)}."


# %% [markdown]
# ## Rung 1: a launch for each step
#
# A step must not begin until the previous one has finished everywhere, and the simple way to make a whole grid wait
# is to end the kernel. So the host launches this with `offset` = 1, 2, 4 and so on, swapping two buffers.

# %% tags=["remove-input"]
page.source(SCAN, "global")
page.say(outcome("global"))

# %% [markdown]
# The kernel is a good one, and runs at nearly the speed of a copy. (It loads twice as much as a copy does, but until `offset` is large the second load finds its data in a cache.) It is the algorithm that is wrong: all that extra work has become extra traffic.
#
# ## Rungs 2 and 3: tiles
#
# Within a block, a step needs only a barrier. So cut the array into *tiles*, and let each block scan one in shared memory. Each tile then lacks just one number, the sum of all the tiles before it. To get these, scan the tiles' totals, by the same method. A last kernel adds them in.
# So the tiles (3, 1, 4, 1) and (5, 9, 2, 6) first become (3, 4, 8, 9) and (5, 14, 16, 22), and the second tile then adds 9 to each element. The array is read and written twice: four passes. We can try both networks in the tile. Here is Hillis and Steele's.

# %% tags=["kernel-411a8f"] magic_args="collectives/scan/02_hillis_steele.cu" language="cuda"
# // Rung 2: a block scans 1,024 elements in shared memory, and reports their total. A thread owns two.
# // Example: scan_hillis_steele<float>
# constexpr int SIZE = 1024, THREADS = 512;
#
# template <class T> __global__ void scan_hillis_steele(const T* x, T* out, T* aggregates, long long n) {
#   __shared__ T buffers[2][SIZE];
#   T *now = buffers[0], *next = buffers[1];
#   const long long first = (long long)blockIdx.x * SIZE;
#   const int mine[] = {int(threadIdx.x), int(threadIdx.x) + THREADS};
#   for (int i : mine) now[i] = first + i < n ? x[first + i] : 0;
#   __syncthreads();
#
# #pragma unroll
#   for (int offset = 1; offset < SIZE; offset *= 2) {
#     for (int i : mine) next[i] = i >= offset ? now[i - offset] + now[i] : now[i];
#     __syncthreads();
#     T* spare = now;
#     now = next, next = spare;
#   }
#
#   for (int i : mine)
#     if (first + i < n) out[first + i] = now[i];
#   if (threadIdx.x == 0) aggregates[blockIdx.x] = now[SIZE - 1];
# }

# %%
chapter.try_edit(SCAN, "hillis_steele", "2^24")

# %% [markdown]
# Why two buffers? Point `next` at `buffers[0]` too, so that each step works in place. Predict what happens, and run it.

# %% tags=["remove-input"]
page.answer(
    "It is a race: one thread overwrites element i while another still needs its old value. To work in place, every thread must read, wait at a barrier and"
    " only then write, so one buffer costs two barriers per step."
)

# %% [markdown]
# And here are the work-efficient scan's two sweeps. `now(i)` is element `i` of a tile that is padded against bank conflicts.

# %% tags=["remove-input"]
page.source(SCAN, "work_efficient", "sweeps")
page.source(SCAN, "work_efficient", folded=True)
page.source(SCAN, "add_earlier.cu", folded=True)
columns = []
for rung, barriers in (("hillis_steele", 11), ("work_efficient", 20)):
    found = counters[rung]
    columns.append({
        "Barriers in a tile": barriers,
        "Additions per element": found["fadd"] / n,
        "Instructions per element": 32 * found.main["metrics"]["smsp__inst_executed.sum"] / n,
        "Shared memory busy": f"{found['l1_percent']:.0f}%",
        "Warps' time at barriers": f"{found.stalls['barrier'] / (1 + sum(found.stalls.values())):.0%}",
        "Time": duration(profiled[LARGE, rung].p50),
    })
rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
note = f"A warp's instruction counts as 32. Instructions and percentages are the tile kernel's. {profiled.provenance}."
page.show(Table(["", "2. Hillis–Steele", "3. work-efficient"], rows, [note]))
page.say(f"Four passes should take {duration(predicted('work_efficient'))} on the {ladder.gpu}.")

# %% [markdown]
# Neither comes near its prediction, and for different reasons. Hillis and Steele's scan sends every element through shared memory at every step, and that unit is nearly saturated. The tree relieves it, does less than a third of the additions, and is only a little faster. It has nearly twice the barriers, and near the root one warp works while fifteen wait. Even an idle warp must test its index and reach the barrier, so the tree issues *more* instructions.


# %% tags=["claim", "remove-cell"]
def claim_the_tree_trades_shared_memory_traffic_for_barriers_and_instructions():
    """that unit is nearly saturated. The tree relieves it, does less than a third of the additions, and is only a little faster.
    the tree issues *more* instructions
    """
    ladder = chapter.recording("scan.ladder")
    counters = {result.name: result.counters for result in ladder.results(LARGE) if "profile" in result.entry}
    shallow, tree = counters["hillis_steele"], counters["work_efficient"]
    assert shallow["l1_percent"] > 85 and tree["l1_percent"] < 50
    assert tree["fadd"] < shallow["fadd"] / 3
    assert tree["warp_instructions"] > shallow["warp_instructions"]
    assert next(iter(tree.stalls)) == "barrier" and tree.stalls["barrier"] > shallow.stalls["barrier"]
    assert 1 < ladder[LARGE, "hillis_steele"].p50 / ladder[LARGE, "work_efficient"].p50 < 1.2


# %% tags=["remove-input"]
page.screenshot(
    "scan.ladder", LARGE, "work_efficient", "stalls",
    alt="Nsight Compute's warp states for the work-efficient tile kernel. The longest bar is Stall Barrier.",
)  # fmt: skip

# %% [markdown]
# That is the trade: work-efficiency is bought with synchronization. The way out is to give the block much less to synchronize about.
#
# ## Rung 4: three passes
#
# The most work-efficient scan of all is the CPU's loop, and it needs no barriers. So coarsen the threads: give each a *run* of 60 neighbouring elements, in a blocked arrangement. It sums them in a loop; the block scans those sums, one for each thread; and the thread goes through its run again, starting from the sum of the runs before it.

# %% tags=["remove-input"]
page.show(drawings.runs())

# %% [markdown]
# Only a sixtieth of the data now goes through a network, in step 2, so we may as well use the shallow one. In a warp it takes five shuffles and no barrier (`shuffle_idx` is a shuffle that reads the lane that it is given). The block's four warps then exchange their totals through shared memory, and each thread gets back two numbers: the `prefix`, which is the sum of the runs before its own, and the `aggregate`, which is the tile's total.

# %% tags=["remove-input"]
page.source("include", "block_scan.cuh", "scan")

# %% [markdown]
# A blocked arrangement is just what [the chapter on coalescing](06_coalescing.ipynb#a-chunk-for-each-thread) warned against, so the tile travels between global and shared memory striped, and threads take their runs from there. (`tile.load` uses asynchronous copies, which on recent GPUs go straight to shared memory without passing through registers.)
#
# Why 60, and not 64? A thread reads its run 16 bytes at a time, and shared memory serves such reads eight lanes at once, with four banks for each. Runs of 64 would all start in bank 0, and the eight would conflict. Runs of 60 start in banks 0, 28, 24 and so on down to 4, and just cover all 32.
#
# We can also save a pass. Rungs 2 and 3 write out sums that are not final, only to read them back. It is cheaper to find the tiles' totals first, which writes almost nothing, and scan each tile when its starting value is known.


# %% tags=["claim", "remove-cell"]
def claim_runs_of_fifteen_vectors_take_the_fewest_wavefronts():
    """Runs of 60 start in banks 0, 28, 24 and so on down to 4, and just cover all 32."""
    ladder = chapter.recording("scan.ladder")
    counters = {result.name: result.counters for result in ladder.results(LARGE) if "profile" in result.entry}
    found = counters["look_back"]
    assert found["shared_load_wavefronts"] / found["shared_loads"] < 4.2


# %% tags=["remove-input"]
page.source(SCAN, "three_pass")
page.source("include", "block_tile.cuh", "tile", folded=True)
page.say(outcome("three_pass"))

# %% [markdown]
# ## Rung 5: a chain
#
# To get down to two passes, a block must learn its starting value while it still holds its tile, and so from another block of the same launch. (Such a scan is called *single-pass*, because it reads its input once.) Give each tile a *slot* in global memory, which the code, like CUB, calls its descriptor. A block loads and sums its tile, waits until its left neighbour's slot holds a *prefix* (the sum of everything up to the end of that tile), adds its own total, and fills its own slot.
#
# Two things can go wrong when blocks wait for each other.
#
# **The neighbour may never run.** A GPU holds only so many blocks at once, and CUDA does not promise to start them in order. If they all waited for one that had no room to start, the kernel would hang. So a block does not take its tile from `blockIdx`. It draws a *ticket* by adding 1 to a counter atomically, and takes the tile of that number. Then whoever holds a lower ticket must already be running.
#
# **The flag may arrive before the value.** As with the reduction's partial sums and their flags, we put both in one
# 64-bit word, which is written all at once. The flag is now a *status*, which starts as `TILE_INVALID` and becomes
# `TILE_INCLUSIVE`.

# %% tags=["remove-input"]
page.source("include", "look_back.cuh", "tile_state", folded=True)
page.source(SCAN, "chained")
tiles = kb.cdiv(ladder.arguments(LARGE)["n"], TILE)
page.say(f"{outcome('chained')} That is {1000 * ladder[LARGE, 'chained'].p50 / tiles:.0f} ns for each of its {tiles:,} tiles.")

# %% [markdown]
# It moves the fewest bytes yet, and DRAM stands almost idle. Here depth decides. Every link of the chain is a store to L2 followed by a load from it, about two of the L2 latencies that [the chapter on memory](04_memory.ipynb#latency) measured, and the links cannot overlap.
#
# ## Rung 6: decoupled look-back
#
# Merrill and Garland saw that a block need not wait for its neighbour's prefix. Each block publishes its own *total* as soon as it has it, which depends on nobody. Then it looks back along the slots, adding up totals, until it meets a prefix. That gives it a prefix of its own to publish, which cuts short the search for those who come after.


# %% tags=["claim", "remove-cell"]
def claim_a_link_of_the_chain_is_about_two_trips_to_l2():
    """DRAM stands almost idle
    about two of the L2 latencies
    """
    from statistics import median

    N = 2**26
    ladder = chapter.recording("scan.ladder")
    counters = {result.name: result.counters for result in ladder.results(LARGE) if "profile" in result.entry}
    probe = chapter.recording("hierarchy.latency").data
    cycles_per_us = probe["spin_cycles"] / median(point["spin_us"] for point in probe["global"])
    in_l2 = next(median(point["cycles"]) for point in probe["global"] if point["bytes"] >= 2**22)
    assert ladder[LARGE, "chained"].p50 / (N / TILE) == chapter.approx(2 * in_l2 / cycles_per_us, rel=0.25)
    assert counters["chained"]["dram_percent"] < 10


# %% tags=["remove-input"]
page.show(drawings.look_back())

# %% [markdown]
# Here tile 6 finds that the earlier tiles come to 55. It adds its own 7, and publishes the prefix 62, although tiles 3 to 5 have yet to finish.

# %% [markdown]
# Step through a look-back yourself. Then move the nearest finished prefix further away: the search grows longer, but does the answer change?

# %% tags=["remove-input"]
page.play("look_back")

# %% [markdown]
# To read the slots one by one would take a round trip to L2 for each, so a warp reads 32 at a time, one for each lane. The lanes must then agree on where to stop, and they do it with a *ballot*, an instruction that gathers one bit from each lane into a word and gives that word to them all. If lanes 0 to 5 read the drawing's slots, and vote on whether they saw a prefix, the word is `000111`, with lane 0 on the right.
#
# Its highest set bit, which `__clz` finds by counting the leading zeros, is the nearest prefix: lane 2. Lanes 0 and 1 drop out, since that prefix includes their tiles. If no bit is set, the warp adds all 32 totals, and moves 32 slots to the left. (`__any_sync` is a ballot that says only whether any bit is set.)

# %% tags=["remove-input"]
page.source("include", "look_back.cuh", "look_back")
page.changes(SCAN, "chained", "look_back", "scan")
page.say(outcome("look_back"))

# %% [markdown]
# The slots must start as zeros, so every call begins with a small launch that clears them, and our times include it.

# %%
if live:
    import torch
    from kernelbook.kernels.collectives.scan.launch import LOOK_BACK
    from kernelbook.kernels.collectives.shared import tile_state

    x = torch.randint(0, 100, (10_000_001,), dtype=torch.int32, device="cuda")
    out, blocks = torch.empty_like(x), kb.cdiv(len(x), 128 * 60)
    LOOK_BACK.of("unsigned", 128, 60)[blocks, 128](x, out, len(x), tile_state(x, blocks))
    assert torch.equal(out, x.cumsum(0, dtype=torch.int32))

# %% [markdown]
# The waiting is shorter, but it has not gone, and while a block waits it has no loads in flight. [Little's
# law](07_occupancy.ipynb#how-many-warps-are-enough) says what to do about that: load more bytes per wait. Here is the
# same kernel with shorter runs.

# %%
by_tile, sizes, repeats = chapter.measure_together("scan.tiles", "scan.sizes", "scan.repeats")

# %% tags=["remove-input"]
page.show(figures.ladder(by_tile, LARGE, "The look-back needs large tiles"))

# %% [markdown]
# With the smallest tiles, it loses to rung 4, for all its fewer bytes. With the largest, the blocks on an SM fill nearly all of its shared memory, and some are always loading while the others look back.
#
# ## Rung 7: a head start
#
# One wait is left before any byte moves: the ticket's round trip to L2. But tickets come out in nearly the order of `blockIdx`, so a block can guess. It asks L2 to *prefetch* the tile that `blockIdx` suggests, and then draws its ticket. If the guess is wrong, it has fetched a tile for some other block that is starting at about the same moment, and little is wasted. Correctness still rests on the ticket alone.


# %% tags=["claim", "remove-cell"]
def claim_the_look_back_needs_tiles_that_fill_shared_memory():
    """With the smallest tiles, it loses to rung 4
    the blocks on an SM fill nearly all of its shared memory
    """
    from kernelbook.kernels.collectives.scan.op import RUN

    ladder = chapter.recording("scan.ladder")
    counters = {result.name: result.counters for result in ladder.results(LARGE) if "profile" in result.entry}
    tiles = chapter.recording("scan.tiles")
    times = [tiles[LARGE, f"run_{run}"].p50 for run in (4, 12, 28, RUN)]
    assert times == sorted(times, reverse=True)
    assert tiles.copy_share(LARGE, "run_4") < ladder.copy_share(LARGE, "three_pass")
    assert counters["look_back"]["blocks_by_shared"] * counters["look_back"]["shared_bytes"] > 0.9 * 228 * 1024


# %% tags=["remove-input"]
page.changes(SCAN, "look_back", "prefetch", "body")
page.source("include", "block_tile.cuh", "prefetch", folded=True)
page.say(outcome("prefetch"))
page.show(figures.ladder(ladder, LARGE, "Scanning 2²⁶ floats"))

# %% [markdown]
# The gain is a few per cent, and only on long arrays. The prefetch instruction needs Hopper, so on an older GPU rungs
# 6 and 7 are the same kernel. The bars count only the two passes that a scan must make.
#
# ## Accounting for every pass
#
# Here is what each design should cost, counted by hand, with Nsight's counts in brackets. First the two measures that we began with.


# %% tags=["claim", "remove-cell"]
def claim_nsight_counts_the_predicted_work_launches_and_passes():
    """Here is what each design should cost, counted by hand, with Nsight's counts in brackets."""
    N = 2**26
    PASS = 4 * N
    COSTS = costs(N)
    ladder = chapter.recording("scan.ladder")
    counters = {result.name: result.counters for result in ladder.results(LARGE) if "profile" in result.entry}
    for rung in [name for name in COSTS if name != "global"]:
        assert counters[rung]["fadd"] / N == chapter.approx(COSTS[rung].work, rel=0.03)
        assert len(counters[rung].launches) == COSTS[rung].launches
        assert counters[rung].dram_bytes / PASS == chapter.approx(COSTS[rung].passes, rel=0.06)


def claim_prefetching_gains_a_little_on_long_arrays_and_wastes_little():
    """little is wasted
    The gain is a few per cent, and only on long arrays.
    """
    N = 2**26
    PASS = 4 * N
    ladder = chapter.recording("scan.ladder")
    counters = {result.name: result.counters for result in ladder.results(LARGE) if "profile" in result.entry}
    sizes = chapter.recording("scan.sizes")
    gain = {case: sizes[case, "look_back"].p50 / sizes[case, "prefetch"].p50 for case in sizes.cases}
    assert 1.02 < gain.pop("2^26") < 1.1 and 1.02 < gain.pop("2^28") < 1.1
    assert max(gain.values()) < 1.02
    assert counters["prefetch"]["dram_read_bytes"] < 1.02 * PASS


# %% tags=["remove-input"]
def against_nsight(rung, expected, count):
    return f"{expected:.3g} ({count(counters[rung]):.3g})" if rung in counters else f"{expected:.3g}"


work, traffic = [], []
for rung, expected in costs(n).items():
    result = profiled[LARGE, rung]
    work.append([result.title, against_nsight(rung, expected.work, lambda found: found["fadd"] / n), f"{expected.depth:,}", duration(result.p50)])
    traffic.append([
        result.title, against_nsight(rung, expected.launches, lambda found: len(found.launches)),
        against_nsight(rung, expected.passes, lambda found: round(found.dram_bytes / (4 * n), 1)), size(4 * n * expected.passes),
    ])
note = f"The look-back's depth is its worst, in which it meets no prefix. Rung 1 was not profiled. {profiled.provenance}."
page.show(Table(["Rung", "Additions per element", "Depth", "Time"], work, [note]))

# %% [markdown]
# Neither predicts the time. Rungs 5 and 6 do the same work, and the shallowest rung is the slowest. Now the traffic, which does predict it, except where shared memory (rung 2), barriers (rung 3) or the chain (rung 5) get in the way.


# %% tags=["claim", "remove-cell"]
def _over_predicted(ladder, rung):
    N = 2**26
    PASS = 4 * N
    COSTS = costs(N)
    return ladder[LARGE, rung].p50 / (COSTS[rung].passes * PASS / ladder.b_copy * 1e6)


def claim_passes_predict_the_time_of_the_rungs_that_memory_bounds():
    """Now the traffic, which does predict it, except where shared memory (rung 2), barriers (rung 3) or the chain (rung 5) get in the way."""
    ladder = chapter.recording("scan.ladder")
    for rung in ("global", "three_pass", "look_back", "prefetch"):
        assert 1 < _over_predicted(ladder, rung) < 1.25
    for rung in ("hillis_steele", "work_efficient", "chained"):
        assert _over_predicted(ladder, rung) > 1.5


def claim_work_and_depth_do_not_order_the_times():
    """Rungs 5 and 6 do the same work, and the shallowest rung is the slowest."""
    N = 2**26
    COSTS = costs(N)
    ladder = chapter.recording("scan.ladder")
    assert COSTS["chained"].work == COSTS["look_back"].work
    assert min(COSTS, key=lambda rung: COSTS[rung].depth) == max(COSTS, key=lambda rung: ladder[LARGE, rung].p50)


# %% tags=["remove-input"]
page.show(Table(["Rung", "Launches", "Passes", "DRAM bytes"], traffic, [f"{profiled.provenance}."]))

# %% [markdown]
# Each of those passes belongs to one launch. The table leaves out the small launches, which scan the totals or clear the slots, and move next to nothing.

# %% tags=["remove-input"]
jobs = {
    "work_efficient": ["3: scan tiles", "3: add earlier"], "three_pass": ["4: sum tiles", "4: scan tiles"],
    "prefetch": ["7: scan"], "cub": ["CUB: scan"],
}
rows = []
for rung in filter(counters.get, jobs):  # without nvcc there is no CUB
    launches = [Counters([launch]) for launch in counters[rung].launches]
    for job, found in zip(jobs[rung], (found for found in launches if found["dram_read_bytes"] > 2 * n), strict=False):
        rows.append([job, *(f"{found[name] / (4 * n):.2f}" for name in ("dram_read_bytes", "dram_written_bytes")), duration(found["nanoseconds"] / 1000)])
page.show(Table(["Rung and launch", "Passes read", "Passes written", "Under Nsight"], rows, [f"{profiled.provenance}."]))

# %% [markdown]
# Every write comes out a little short of a whole pass, because the end of the output is still in L2 when the kernel finishes. Otherwise there is nothing to explain: the last rung reads the array once and writes it once, and all the polling of slots stays in L2. CUB has the same design and the same traffic, but keeps DRAM less busy.
#
# What is left of the gap to a copy is the clearing launch, and waiting. Our warps' commonest stall is at a barrier,
# where three of a block's four warps wait for the one that looks back.
#
# On [the roofline](05_roofline.ipynb), the filled points count only the additions and bytes that a scan needs. Nsight's hollow ones count those that were made, so wasted additions move a rung up and to the right without making it any quicker. The highest hollow point belongs to rung 2, and not to the fastest rung.


# %% tags=["claim", "remove-cell"]
def claim_each_launch_makes_whole_passes_less_what_stays_in_l2():
    """Every write comes out a little short of a whole pass
    CUB has the same design and the same traffic
    """
    N = 2**26
    PASS = 4 * N
    ladder = chapter.recording("scan.ladder")
    counters = {result.name: result.counters for result in ladder.results(LARGE) if "profile" in result.entry}
    in_l2 = ladder.record["gpu"]["l2_bytes"] / PASS
    for launch in (launch["metrics"] for found in counters.values() for launch in found.launches):
        read, written = launch["dram__bytes_read.sum"] / PASS, launch["dram__bytes_write.sum"] / PASS
        assert read < 0.01 or 1 <= read < 1.02
        assert written < 0.02 or 1 - in_l2 < written < 1
    assert counters["cub"].dram_bytes == chapter.approx(counters["prefetch"].dram_bytes, rel=0.02)


def claim_what_is_left_is_waiting_and_cub_has_more_of_it():
    """but keeps DRAM less busy
    Our warps' commonest stall is at a barrier
    """
    ladder = chapter.recording("scan.ladder")
    counters = {result.name: result.counters for result in ladder.results(LARGE) if "profile" in result.entry}
    assert next(iter(counters["prefetch"].stalls)) == "barrier"
    assert counters["cub"]["dram_percent"] < counters["prefetch"]["dram_percent"]


def claim_wasted_additions_put_hillis_and_steele_highest_on_the_roofline():
    """The highest hollow point belongs to rung 2, and not to the fastest rung."""
    ladder = chapter.recording("scan.ladder")
    counters = {result.name: result.counters for result in ladder.results(LARGE) if "profile" in result.entry}
    rates = {name: found.flops / ladder[LARGE, name].p50 for name, found in counters.items()}
    assert rates["hillis_steele"] > max(rates["chained"], rates["prefetch"])


# %% tags=["remove-input"]
page.show(figures.roofline(profiled, LARGE, ["hillis_steele", "chained", "prefetch"], "Three scans on the roofline"))

# %% [markdown]
# Finally, here are the best rungs on arrays of other lengths.

# %% tags=["remove-input"]
library = sizes.library(LARGE)
page.show(figures.sweep(sizes, [library.name, "three_pass", "look_back", "prefetch"], sizes.cases, "Scans of different lengths", "floats"))
page.say(
    f"Our fastest rung has {sizes.versus('2^24'):.2f} times the speed of {library.title} on 2²⁴ floats, and {sizes.versus('2^28'):.2f} times on 2²⁸, "
    f"where it reaches {sizes.copy_share('2^28'):.0%} of $B_\\text{{copy}}$."
)

# %% [markdown]
# Short arrays never get near the roof. Their time goes on launches and on a few round trips to memory, whichever design we use.
#
# ## Is it deterministic?
#
# Floating-point addition is not quite associative, so a different grouping gives different last bits. Rungs 1 to 5 always group their terms in the same way. The look-back does not: where it meets a prefix depends on which blocks happened to be quick. The table counts the different outputs that one input gave.


# %% tags=["claim", "remove-cell"]
def claim_long_arrays_come_near_a_copy_and_short_ones_do_not():
    """Short arrays never get near the roof."""
    sizes = chapter.recording("scan.sizes")
    assert sizes.copy_share("2^28") > 0.9
    assert all(sizes.copy_share("2^20", result.name) < 0.3 for result in sizes.results("2^20"))


# %% tags=["remove-input"]
answers = repeats.data["answers"]
rows = [[rung.title, answers["float32"][rung.name], answers["int32"][rung.name]] for rung in SCAN.rungs]
page.show(Table(["Rung", "fp32", "int32"], rows, [f"Different outputs in {repeats.data['calls']} calls on one input. {repeats.provenance}."]))
page.say(
    f"If you need the same bits every time, take the three-pass scan. On 2²⁸ floats it needs {duration(sizes['2^28', 'three_pass'].p50)}, "
    f"against the fastest rung's {duration(sizes.best('2^28').p50)}."
)

# %% [markdown]
# Integer addition is associative even when it overflows, so anything that scans counts is deterministic on every rung.
#
# ## Segmented scan
#
# Suppose that the array holds many short sequences end to end, with a flag at the *head* of each, and we want each one's exclusive scan.
#
# | value | 3 | 1 | 4 | 1 | 5 | 9 |
# |:--|--:|--:|--:|--:|--:|--:|
# | head | 1 | 0 | 0 | 1 | 0 | 0 |
# | output | 0 | 3 | 4 | 0 | 1 | 6 |
#
# This needs no new algorithm, because `block_exclusive_scan` and `look_back` ask only that their operator be associative. What must a stretch of the array tell those that follow it? Two things: its sum since its last head, and whether it has a head at all, since if it does, nothing earlier can get past it.
# Cut the example into three stretches of two, and these pairs are (4, yes), (1, yes) and (14, no). Joining the first two gives (1, yes), and joining the third to that gives (15, yes).


# %% tags=["claim", "remove-cell"]
def claim_only_the_look_back_of_floats_varies():
    """Rungs 1 to 5 always group their terms in the same way. The look-back does not
    anything that scans counts is deterministic on every rung
    """
    answers = chapter.recording("scan.repeats").data["answers"]
    assert {rung for rung, count in answers["float32"].items() if count > 1} == {"look_back", "prefetch"}
    assert set(answers["int32"].values()) == {1}


# %% tags=["remove-input"]
page.source(segmented.operation, "restart.cuh")
page.source(segmented.operation, "look_back", folded=True)
found, length = segmented.profiled[LARGE, "look_back"].counters, segmented.profiled.arguments(LARGE)["n"]
page.say(
    f"With the flags there are three passes to make. {segmented.nsight} counts {found.dram_bytes / (4 * length):.1f}, "
    f"with {len(found.launches)} launches and {found['fadd'] / length:.1f} additions per element. "
    f"On the {segmented.gpu} the kernel reaches {segmented.copy_share(LARGE):.0%} of $B_\\text{{copy}}$ with segments of about 256, "
    f"and {segmented.copy_share('one segment'):.0%} when the whole array is one segment."
)

# %% [markdown]
# The lengths of the segments make no difference, which could not be said of a kernel that gave each segment to a thread or a block. The depth is the look-back's, and so is the variation in the last bits, within any segment that spans several tiles. Notice that this operator does not commute. That is why the look-back combines its 32 slots with a scan, in order, and not with the previous chapter's reduction, whose shuffles pair the lanes out of order.
#
# ## Stream compaction
#
# To *compact* an array is to keep the elements that pass a test, here the positive ones, in their order and with no
# gaps. Mark each kept element with a 1, and the exclusive scan of the marks is its place in the output.
#
# | index | 0 | 1 | 2 | 3 | 4 | 5 |
# |:--|--:|--:|--:|--:|--:|--:|
# | value | 7 | −2 | 5 | 0 | −1 | 3 |
# | mark | 1 | 0 | 1 | 0 | 0 | 1 |
# | place | **0** | 1 | **1** | 2 | 2 | **2** |
#
# Written as three kernels, with half of the elements kept, this makes 2 passes to mark, 2 to scan, and 2½ to
# *scatter*, which is to read each value and its place and store the kept values there. But the marks and places need
# never exist in memory. A single kernel can read the values and write the kept ones, in 1½ passes, so it should be
# $6.5 / 1.5 \approx 4.3$ times as fast.
#
# Within a warp, a scan of single bits does not even need shuffles. A ballot gathers the 32 marks into one word, and a
# lane's place is the number of set bits below its own, which `__popc` counts. In the example the word is `100101`.
# Lane 5 masks that to `00101`, and counts 2. Each warp packs its kept values in shared memory, so that it can write
# them out in full, coalesced rows.


# %% tags=["claim", "remove-cell"]
def claim_the_segmented_scan_makes_three_passes_whatever_the_segments():
    """The lengths of the segments make no difference"""
    N = 2**26
    PASS = 4 * N
    run = chapter.recording("segmented_scan.rungs")
    assert run[LARGE, "look_back"].counters.dram_bytes / PASS == chapter.approx(3, rel=0.06)
    assert run["one segment", "look_back"].p50 == chapter.approx(run[LARGE, "look_back"].p50, rel=0.03)


def claim_fusing_the_compaction_gains_what_its_passes_predict():
    """in 1½ passes, so it should be $6.5 / 1.5"""
    N = 2**26
    PASS = 4 * N
    run = chapter.recording("compaction.rungs")
    assert run[LARGE, "composed"].p50 / run[LARGE, "fused"].p50 == chapter.approx(6.5 / 1.5, rel=0.25)
    assert run[LARGE, "fused"].counters.dram_bytes / PASS == chapter.approx(1.5, rel=0.08)


# %% tags=["remove-input"]
page.source(compaction.operation, "fused")
page.source(compaction.operation, "composed", folded=True)
page.show(figures.ladder(compaction, LARGE, "Keeping half of 2²⁶ floats"))
found = compaction.profiled[LARGE, "fused"].counters
page.say(
    f"On the {compaction.gpu} the single kernel is {compaction[LARGE, 'composed'].p50 / compaction[LARGE, 'fused'].p50:.1f} times as fast as the three, "
    f"and {compaction.nsight} counts {found.dram_bytes / (4 * compaction.profiled.arguments(LARGE)['n']):.2f} passes."
)

# %% [markdown]
# Its work is a comparison and a few integer additions per element, and its depth and two launches are the look-back's. It scans counts, so it is deterministic. The count stays on the GPU, as CUB's does. `x[x > 0]` in PyTorch has to bring it to the host to size its result, and so stops the queue of launches.
#
# Some callers want no count, but zeros in the rest of the output. That seems to need the count first, or a pass to
# clear the output. Yet a warp that knows how many elements were kept before its own also knows how many were
# *dropped*. Zeros are all alike, so `ZERO_FILL` lays one down for each dropped element, working back from the far
# end. In the example the kept values take places 0, 1 and 2, and the three dropped elements put zeros in places 5, 4
# and 3. The values and the zeros always meet exactly.

# %%
zero_filled = chapter.measure("compaction_zero_filled.rungs")

# %% tags=["remove-input"]
page.say(
    f"That form takes {duration(zero_filled[LARGE, 'fused'].p50)} on the {zero_filled.gpu}. "
    f"The baseline ({zero_filled.library(LARGE).title}) takes {duration(zero_filled.library(LARGE).p50)}."
)

# %% [markdown]
# ## The best window
#
# Compaction shared a kernel with the steps before and after its scan, which is called *fusing* them. Here is one more problem of that kind. Which $w$ neighbouring elements have the largest sum? Sliding the window one place adds $x_i$ and drops $x_{i-w}$, so the windows' sums are the scan of those changes. With $w = 2$, and zeros before the start:
#
# | $x_i$ | 2 | −1 | 5 | −3 | 9 | −5 |
# |:--|--:|--:|--:|--:|--:|--:|
# | change | 2 | −1 | 3 | −2 | 4 | −2 |
# | window's sum | | 1 | 4 | 2 | **6** | 4 |
#
# The first rung is our look-back scan. It loads two tiles, $w$ apart, and keeps only the maximum of what it would have stored. The trailing tile has just been read by another block, and is still in L2, so we predict one pass: half of a scan's time.

# %% tags=["remove-input"]
page.source(windows.operation, "look_back", folded=True)
looking = windows[LARGE, "look_back"]
page.say(
    f"On the {windows.gpu}, with windows of {windows.arguments(LARGE)['window']:,} in {windows.arguments(LARGE)['n']:,} integers, "
    f"one pass should take {duration(looking.least_bytes / windows.b_copy * 1e6)}. It takes {duration(looking.p50)}."
)

# %% [markdown]
# The prediction is far too hopeful, and Little's law again says why. A block waits for its ticket and its look-back
# just as the scan's did, and holds its shared memory meanwhile. But there is now much less DRAM traffic per wait,
# because only one of its two tiles is new and nothing is written.
#
# Need it wait at all? A scan must know its starting value to write its outputs, and here there are none. Adding a constant to all of a tile's sums does not change *which* is the largest. So let each block start from zero, and report two numbers: the *rise* of the sum across its tile, and the *peak* that it reaches on the way.
#
# Cut the example into tiles of three. The first rises by 4, with a peak of 4. The second goes −2, 2, 0, so it rises by 0, with a peak of 2. That peak stands on top of the first tile's rise, and the answer is $\max(4,\; 4 + 2) = 6$. Joining such summaries is associative, so the problem was a reduction all along, though one whose order matters.


# %% tags=["claim", "remove-cell"]
def claim_the_window_waits_on_its_look_back():
    """The prediction is far too hopeful"""
    run = chapter.recording("max_window.rungs")
    assert run.copy_share(LARGE, "look_back") < 0.7


# %% tags=["remove-input"]
page.source(windows.operation, "summaries", "summary")
page.source(windows.operation, "summaries", folded=True)
columns = []
for rung in windows.operation.rungs:
    result = windows.profiled[LARGE, rung.name]
    found = result.counters
    columns.append({
        "Passes from DRAM": found["dram_read_bytes"] / result.least_bytes,
        "Passes from L2": 32 * found["l2_read_sectors"] / result.least_bytes,
        "Warps' time at barriers": f"{found.stalls['barrier'] / (1 + sum(found.stalls.values())):.0%}",
        "L2 busy": f"{found['l2_percent']:.0f}%",
        "Time": duration(result.p50),
        "Of B_copy": f"{windows.profiled.copy_share(LARGE, rung.name):.0%}",
    })
rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
page.show(Table(["", *(rung.title for rung in windows.operation.rungs)], rows, [f"{windows.profiled.provenance}."]))
page.say(f"With {windows.library(LARGE).title}, storing the sums and then reducing them takes {duration(windows.library(LARGE).p50)} on the {windows.gpu}.")

# %% [markdown]
# Both rungs make the one pass that we predicted, and in the second the waiting at barriers has all but gone. What is left is a cost that we did not count. Every element crosses from L2 to an SM twice, once as it enters the window and once as it leaves, and L2 is now the busiest unit. The small launch that joins the summaries makes up the rest.
#
# ## Summary
#
# - Count passes over memory first. Work and depth matter when they turn into traffic, barriers or a chain of round trips.
# - Be serial in a thread, use shuffles in a warp, and keep barriers for the few values that are left.
# - A block may wait for another if a ticket proves that it is running, and if status and value travel together.
# - Look-back scans in two passes, but a float's last bits then vary. Three passes are deterministic.
# - Any associative operator can be scanned, and what comes before or after the scan can share its kernel. If only a summary of the sums is wanted, a reduction may do.


# %% tags=["claim", "remove-cell"]
def claim_without_a_look_back_the_window_is_bound_by_l2():
    """Both rungs make the one pass that we predicted, and in the second the waiting at barriers has all but gone.
    Every element crosses from L2 to an SM twice
    L2 is now the busiest unit
    """
    N = 2**26
    PASS = 4 * N
    run = chapter.recording("max_window.rungs")
    looking, joining = (run[LARGE, rung].counters for rung in ("look_back", "summaries"))
    for found in (looking, joining):
        assert found["dram_read_bytes"] == chapter.approx(PASS, rel=0.02)
        assert 32 * found["l2_read_sectors"] == chapter.approx(2 * PASS, rel=0.1)
    assert run[LARGE, "look_back"].p50 > 1.2 * run[LARGE, "summaries"].p50
    assert next(iter(looking.stalls)) == "barrier"
    assert joining.stalls["barrier"] < 0.1 * (1 + sum(joining.stalls.values()))
    assert joining["l2_percent"] > max(90, joining["dram_percent"], joining["sm_percent"])
    assert Counters(joining.launches[1:])["nanoseconds"] < 0.1 * joining["nanoseconds"]


# %% [markdown]
# ## Exercises
#
# **1. Record highs.** Any associative operator can be scanned. For each row of 32 temperatures, write the highest so far, so that 3, 1, 4, 1, 5 becomes 3, 3, 4, 4, 5. Load each element once, and use no shared memory. `__shfl_up_sync(~0u, value, d)` returns the `value` of the lane `d` places earlier, or the caller's own if there is none.

# %% language="cuda"
# // Launch: grid=rows, block=32
# __global__ void record_highs(const float* x, float* out) {
#   const int i = blockIdx.x * 32 + threadIdx.x;
#   float best = x[i];
#   // TODO: five steps
#   out[i] = best;
# }

# %%
kb.grade("scan.record_highs", record_highs)  # noqa: F821

# %% tags=["remove-input"]
page.solution("scan.record_highs")

# %% [markdown]
# **2. Partition.** Rearrange each row of 32 so that its negative values come first and the others after them, each group in its old order. So 7, −2, 5, −1 becomes −2, −1, 7, 5. One `__ballot_sync(~0u, test)` tells every lane all that it needs. This is one pass of a [radix sort](43_sorting.ipynb).

# %% language="cuda"
# // Launch: grid=rows, block=32
# __global__ void partition(const float* x, float* out) {
#   const int lane = threadIdx.x, first = blockIdx.x * 32;
#   const float value = x[first + lane];
#   // TODO: work out this value's place in the row, and store it there
# }

# %%
kb.grade("scan.partition", partition)  # noqa: F821

# %% tags=["remove-input"]
page.solution("scan.partition")

# %% [markdown]
# **3. Short segments.** When segments are short, no block need wait for another: a warp can find its starting value by reading leftwards to the nearest head. The kernel below does that much. Finish it, so that it scans each row of 32 and carries the open segment into the next. It must waste no sectors in its stores, and on a GPU have at least half the speed of the look-back. Is it deterministic? What happens to its work if there is only one segment?

# %% language="cuda"
# // Launch: grid=cdiv(n, 4 * 2048), block=128
# __global__ void short_segments(const float* values, const int* flags, float* out, int n) {
#   const int lane = threadIdx.x % 32, first = (blockIdx.x * 4 + threadIdx.x / 32) * 2048;
#   if (first >= n) return;
#   float carry = 0;
#   for (int row = first - 32, heads = 0; row >= 0 && !heads; row -= 32) {
#     heads = __ballot_sync(~0u, flags[row + lane]);
#     if (lane >= 31 - __clz(heads)) carry += values[row + lane];
#   }
#   for (int flip = 16; flip > 0; flip /= 2) carry += __shfl_xor_sync(~0u, carry, flip);
#   for (int i = first + lane; i - lane < min(first + 2048, n); i += 32) {
#     // TODO: a ballot of the flags tells each lane how far to its left it may reach
#   }
# }

# %%
kb.grade("segmented_scan.short", short_segments)  # noqa: F821

# %% tags=["remove-input"]
page.solution("segmented_scan.short")
page.answer(
    "It is deterministic, since no grouping depends on timing. With one segment, every warp reads all the way back to the start, "
    "and the work grows as $n^2$."
)

# %% [markdown]
# **4. A recurrence.** A decaying average obeys $h_i = a_i h_{i-1} + x_i$. Find a type and an associative operator whose scan computes it. Which choice of $a_i$ gives an inclusive segmented scan?

# %% tags=["remove-input"]
page.answer(
    "Each step is a map $h \\mapsto ah + x$, so scan the pairs $(a, x)$. Doing $(a_1, x_1)$ and then $(a_2, x_2)$ is $(a_2 a_1,\\; a_2 x_1 + x_2)$, "
    "and the identity is $(1, 0)$. Composing maps is always associative. For segments, let $a_i$ be 0 at a head and 1 elsewhere."
)

# %% [markdown]
# **5. A repeatable look-back.** Rung 5 is deterministic and rung 6 is not. In what order could rung 6 add up the slots, so as to get exactly rung 5's bits?

# %% tags=["remove-input"]
page.answer(
    "Find the nearest prefix first, and then add the totals to it one at a time, from left to right. Those are the very additions that the chain "
    "would have made, so by induction every prefix has the chain's bits, wherever the search stopped. They are now made in registers, "
    "at a few cycles each, and not through L2."
)

# %% [markdown]
# ## Further reading
#
# - Mark Harris, Shubhabrata Sengupta and John Owens, "Parallel prefix sum (scan) with CUDA", *GPU Gems 3*, chapter 39, which builds on Blelloch's work-efficient scan.
# - CUB's [look-back policy](https://nvidia.github.io/cccl/unstable/cub/api/structcub_1_1ScanLookbackPolicy.html), the choices that NVIDIA tunes in its own decoupled look-back, among them the threads per block and the items per thread.

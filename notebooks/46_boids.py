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
# # Boids
#
# A flock has no leader. Each bird watches a few others near it, and the shape of the whole follows from that. Craig Reynolds called his simulated birds *boids*.
#
# The same computation lies under particle fluids, molecular dynamics and crowds of robots. Each moving thing, or *agent*, must find its neighbours. It must do so again at every step, because they have all moved.
#
# This chapter builds a whole simulation out of parts that we already have. By the end you will be able to:
#
# - turn a search of all pairs into a histogram, a scan, a scatter and a short loop, and predict the work of each version;
# - say when that makes the time linear, and when it only makes it smaller;
# - test a simulation whose exact course two correct programs will not agree on.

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
import math
from statistics import median

import kernelbook as kb
from kernelbook import chapter, figures, page
from kernelbook.figures.tables import Table, duration
from kernelbook.kernels.irregular.boids.op import BOIDS, Rules
from kernelbook.drawings import boids as drawings
from kernelbook.drawings.boids_film import animation
from kernelbook.exercises.boids.exercises import with_rules
from kernelbook.kernels.irregular.boids.measure import step_us
from kernelbook.nsight.counters import Counters

live = chapter.begin(mode)

# %%
film = chapter.measure("boids.film")

# %% tags=["remove-input"]
animation(film)

# %% tags=["remove-input"]
page.say(f"*A small flock, computed by this chapter's last kernel and coloured by heading. {film.provenance}.*")

# %% [markdown]
# ## Three rules
#
# A flock has $n$ agents. An agent is four floats: a position $p$ and a velocity $v$ in the plane. Its *neighbours* are the other agents closer than a radius $r = 5$. Write $d_j = p_j - p$ for the *displacement* from the agent to neighbour $j$. Three rules steer it:
#
# - **alignment**, to fly as its neighbours do: $u_\text{align} = \operatorname{mean}_j (v_j - v)$;
# - **cohesion**, to move to their middle: $u_\text{cohere} = \operatorname{mean}_j d_j$;
# - **separation**, to back away from any closer than $s = 2$: $u_\text{avoid} = -\sum_j d_j \max(0,\; 1 - |d_j|^2 / s^2)$.
#
# Take an agent with a single neighbour, which is one unit to its right and has the same velocity. Alignment is zero. Cohesion is $(1, 0)$, towards the neighbour. Separation is $(-0.75, 0)$, away from it. With no neighbours, all three would be zero.
#
# The agent adds a little of each to its velocity. Then it speeds up slightly, unless it is at the limit $v_\text{max} = 0.5$, and moves:
#
# $$u = v + 0.05\,u_\text{align} + 0.01\,u_\text{cohere} + 0.05\,u_\text{avoid},$$
#
# $$v' = u \min(1.05,\; v_\text{max} / |u|), \qquad p' = p + v'.$$
#
# Separation is often written with $1 / |d_j|$, which is infinite when two agents meet. Our formula avoids that by never dividing by a distance.
#
# The box in which they fly is *periodic*. An agent that leaves on the right comes back on the left, and agents see each other across the edges. In a box of width 100, agents at 1 and at 99 are only 2 apart.
#
# Every number here is a setting. `alignment_only()` turns off cohesion, separation, the speeding up, the speed limit and the boundary, which leaves the Multi-Agent task of LeetGPU's catalogue.
#
# All our kernels share one statement of the rules. They differ only in which pairs of agents they pass to the function `meet`.

# %% tags=["remove-input"]
page.source(BOIDS, "boids.cuh", "boid")

# %% [markdown]
# A step reads one array and writes another. If it updated agents in place, a thread would see some neighbours before their move and some after, depending on which threads happened to run first.
#
# ## All pairs
#
# The plain way to find an agent's neighbours is to test every other agent, and that is our rung 1. Each thread owns one agent. A block loads a tile of 128 agents into shared memory, each thread tests them all, and the block moves on to the next tile.

# %% [markdown]
# You can edit this kernel. What does each `__syncthreads()` protect? Predict, and then delete them one at a time.

# %% tags=["kernel-2ed0d1"] magic_args="irregular/boids/01_all_pairs.cu kernel" language="cuda"
# __global__ void all_pairs(const float* agents, float4* out, int n, RULE_PARAMETERS) {
#   __shared__ float4 tile[TILE];
#   const int i = blockIdx.x * TILE + threadIdx.x;
#   Boid boid{load_agent(agents, min(i, n - 1)), {RULE_VALUES}};
#   for (int first = 0; first < n; first += TILE) {
#     const int count = min(TILE, n - first);
#     if (threadIdx.x < count) tile[threadIdx.x] = load_agent(agents, first + threadIdx.x);
#     __syncthreads();
# #pragma unroll 8
#     for (int j = 0; j < count; ++j) boid.meet(tile[j], nearest_image(boid.me, tile[j], boid.rules));
#     __syncthreads();
#   }
#   if (i < n) out[i] = boid.next();
# }

# %%
chapter.try_edit(BOIDS, "all_pairs", "small")

# %% tags=["remove-input"]
page.answer("The first keeps threads from reading a tile before it is filled. The second keeps a fast warp from refilling it while a slow one still reads. Delete either, and the check reports a data race on `tile`. A flock that fits in one tile still passes without the second, since the tile is never refilled.")

# %% [markdown]
# This version stays useful, because it has no search to get wrong. The same method in fp64 is our *oracle*, the reference against which every rung is checked. (To save time on a large flock, the oracle first rules out agents by their $x$ alone. It uses no grid.)
#
# The kernel's time is easy to predict. Nearly every agent that a thread tests is too far away, and in the compiled loop it takes 19 instructions to reject one. There is a load, twelve for the displacement in a periodic box, three to square and compare it, and three for the branch.
#
# Each of an SM's four schedulers issues at most one instruction per cycle, for 32 lanes. That gives a lower bound on the time. We work it out for our *standard flock*: 100,000 agents, in a box that gives each of them 30 neighbours on average.

# %%
# NBVAL_CHECK_OUTPUT
n, neighbours, radius = 100_000, 30, 5
side = radius * math.sqrt(math.pi * n / neighbours)
issue_rate = 4 * 132 * 1.98e9  # warp instructions per second, on an H100 or H200 at its boost clock

pair_instructions = 19 * n * n / 32
print(f"a box of side {side:.0f}; one test in {n / neighbours:,.0f} finds a neighbour")
print(f"{pair_instructions / 1e9:.1f} billion warp instructions, at least {pair_instructions / issue_rate * 1e3:.1f} ms")

# %% [markdown]
# The next cell measures every version. The timer's remark is about our PyTorch baseline.

# %%
ladder, scaling, steps, gathering = chapter.measure_together(
    "boids.ladder", "boids.scaling", "boids.steps", "boids.gathering"
)

# %% tags=["remove-input"]
brute = ladder.profiled["100k", "all_pairs"].counters
page.say(
    f"On the {ladder.gpu}, all pairs takes {duration(ladder['100k', 'all_pairs'].p50)}. {ladder.nsight} counts {brute['warp_instructions'] / 1e9:.1f} billion "
    f"warp instructions, and the schedulers issue in {brute['issue_percent']:.0f}% of their cycles."
)

# %% [markdown]
# On Hopper that fits into a frame at 60 Hz, which lasts 16.7 ms. But twice the agents would not, and tuning can win only a small factor from a kernel that already issues in most cycles. We need fewer tests.
#
# ## Nine cells
#
# Cut the box into square cells at least $r$ wide. Every neighbour of an agent then lies in its own cell or one of the eight around it. We call the agents in those nine cells its *candidates*.


# %% tags=["claim", "remove-cell"]
def claim_all_pairs_is_bound_by_its_instructions_and_just_fits_a_frame():
    """that fits into a frame at 60 Hz, which lasts 16.7 ms. But twice the agents would not
    already issues in most cycles
    """
    N = 100_000
    ladder = chapter.recording("boids.ladder")
    found = ladder["100k", "all_pairs"]
    assert found.counters["warp_instructions"] == chapter.approx(19 * N * N / 32, rel=0.1)
    assert found.counters["issue_percent"] > 60
    assert found.p50 < 16_700 < 4 * found.p50


# %% tags=["remove-input"]
page.show(drawings.nine_cells())

# %% [markdown]
# We need a list of the agents in each cell. A fixed amount of room per cell would waste memory on the empty cells and overflow in the crowded ones, and a flock does make crowds. So the lists lie end to end in one array of $n$ entries, and `offsets[c]` says where cell `c`'s list begins.
#
# This is the uniform grid from [the search for nearest neighbours](44_graphs.ipynb#a-uniform-grid). Sorting the agents into its cells is called *binning*, and takes three steps:
#
# 1. **Count** each cell's agents, which is [a histogram](14_histograms.ipynb). The value that `atomicAdd` returns is the agent's *rank* within its cell: 0 for the first to arrive, 1 for the next, and so on. (The code keeps the cell and the rank together as a `ticket`.)
# 2. **Scan** the counts, with [look-back](13_scan.ipynb), to get the offsets.
# 3. **Scatter** each agent, and its index, to its cell's offset plus its rank.
#
# Here it is by hand, for seven agents in four cells.

# %%
# NBVAL_CHECK_OUTPUT
cell_of = [2, 0, 3, 2, 0, 2, 3]
ranks = [cell_of[:i].count(cell) for i, cell in enumerate(cell_of)]
offsets = [sum(cell < c for cell in cell_of) for c in range(5)]
places = [offsets[cell] + rank for cell, rank in zip(cell_of, ranks, strict=True)]
print("ranks:  ", ranks, "\noffsets:", offsets, "\norder:  ", [places.index(place) for place in range(7)])

# %% [markdown]
# Agent 3 is the second to arrive in cell 2, so its rank is 1. That cell's list begins at offset 2, so the agent goes to entry 3.
#
# After binning comes the *neighbour pass*, the kernel in which each agent visits its candidates. Cells are numbered along the rows, so the lists of three cells side by side form one contiguous *run* of entries. The kernel therefore needs three loops and not nine.
#
# Only at the edge of a periodic box does a run break in two. There the loop shifts the positions in the far cell by one box width.

# %% tags=["remove-input"]
page.source(BOIDS, "boids.cuh", "walk")
page.source("irregular/grid", "binning.cu", folded=True)

# %% [markdown]
# ### Indices or agents
#
# Rung 2 is the natural first attempt. Thread $i$ takes agent $i$, and the lists hold agents' indices. This has two faults. Agents 0 to 31 are scattered all over the box, so the lanes of a warp read 32 different neighbourhoods. And each candidate costs two dependent loads, first its index and then the agent itself.
#
# Rung 3 removes the second fault by reading a copy of the agents that is sorted by cell. It removes the first by sorting the *threads* too: thread $i$ takes entry $i$ of that copy.
#
# With about ten agents per cell, a warp now covers only three or four cells. Lanes in the same cell read the same runs together, and ask for the same address. One scattered store at the end puts each agent back at its own index.

# %% tags=["remove-input"]
page.source(BOIDS, "lists")
page.changes(BOIDS, "lists", "sorted", "body")

# %%
if live:
    import torch
    from kernelbook.kernels.irregular.boids import launch
    from kernelbook.kernels.irregular.grid.launch import bin_points

    cells, rules = 10, Rules(side=52.0)
    agents = launch.scattered(1000, rules, device="cuda")
    bins = bin_points(agents, (cells, cells), box=((-26, -26), (26, 26)))
    out = torch.empty_like(agents)
    launch.SORTED[kb.cdiv(len(agents), 128), 128](bins.rows, bins.offsets, bins.order, out, len(agents), cells, *rules.numbers)
    torch.testing.assert_close(out, launch.all_pairs(agents, rules))

# %% [markdown]
# ### A prediction
#
# Nine cells cover $9r^2$ and the circle covers $\pi r^2$. So an agent with $k$ neighbours has
#
# $$\frac{9}{\pi}\,k \approx 2.9\,k$$
#
# candidates, whatever $n$ is.
#
# Each candidate costs about 19 instructions again, because two changes cancel. The displacement is cheaper, since the loop already knows whether it has crossed an edge of the box. But a third of the candidates are now neighbours, so some lane of the warp nearly always needs the ten instructions that update its accumulators.

# %%
# NBVAL_CHECK_OUTPUT
candidates = 9 / math.pi * neighbours
pass_instructions = 19 * n * candidates / 32
print(f"{candidates:.0f} candidates per agent, {n / candidates:,.0f} times fewer tests")
print(f"{pass_instructions / 1e6:.1f} million warp instructions, at least {pass_instructions / issue_rate * 1e6:.1f} µs")

# %% tags=["remove-input"]
CASES = {"small": "1,000 agents", "100k": "100,000", "catalogue": "10,000, alignment only"}
rows = [[rung.title, *(duration(ladder[case, rung.name].p50) for case in CASES)] for rung in BOIDS.ladder]
note = f"One step, binning included. The last flock is sparse, in a box of side 2,000. {ladder.provenance}."
page.show(Table(["Rung", *CASES.values()], rows, [note]))
page.say(
    f"The standard flock starts with {steps.data['100000']['candidates'][0] - 1:.0f} other agents in the nine cells, on average. "
    f"Rung 3 is {ladder['100k', 'all_pairs'].p50 / ladder['100k', 'sorted'].p50:.0f} times as fast as all pairs."
)

# %% [markdown]
# The count of candidates is right, yet the gain is well short of a thousand. To see why, look at the launches that make up a step.


# %% tags=["claim", "remove-cell"]
def claim_the_candidates_are_as_predicted_and_the_gain_is_less():
    """The count of candidates is right, yet the gain is well short of a thousand."""
    CANDIDATES = 9 / math.pi * 30
    ladder = chapter.recording("boids.ladder")
    steps = chapter.recording("boids.steps")
    assert all(found["candidates"][0] - 1 == chapter.approx(CANDIDATES, rel=0.02) for found in steps.data.values())
    assert 100 < ladder["100k", "all_pairs"].p50 / ladder["100k", "sorted"].p50 < 500


# %% tags=["remove-input"]
launches = [Counters([launch]) for launch in ladder.profiled["100k", "sorted"].counters.launches]
names = ["clear the counts", "count", "clear the scan's state", "scan", "scatter", "neighbour pass"]
rows = [
    [name, f"{found['blocks']:,.0f}", f"{found['warp_instructions']:,.0f}", duration(found["nanoseconds"] / 1000)]
    for name, found in zip(names, launches, strict=True)
]
note = f"Nsight runs each launch alone and empties the caches first, so these times need not add up to the step's. {ladder.profiled.provenance}."
page.show(Table(["Launch", "Blocks", "Warp instructions", "Time"], rows, [note]))
last = launches[-1]
page.say(
    f"The neighbour pass executes {last['warp_instructions'] / pass_instructions:.1f} times the instructions that we predicted, with {last['active_lanes']:.0f} lanes of 32 active. "
    f"Its occupancy is {last['occupancy_percent']:.0f}%, the schedulers issue in {last['issue_percent']:.0f}% of their cycles, "
    f"and a load touches {last['load_sectors'] / last['load_requests']:.1f} sectors, where 32 different `float4`s would need at least 16. "
    f"By the timer, binning alone takes {duration(median(scaling.data['density']['100000']['binning']))}."
)
page.screenshot(
    "boids.ladder", "100k", "sorted", "stalls",
    alt="Nsight Compute's warp states for the neighbour pass: the longest stall is long scoreboard, a wait for a load from global memory.",
)  # fmt: skip

# %% [markdown]
# Three things stand between the prediction and the timer.
#
# - **Binning is not free.** Its five launches do hardly any work, but each takes microseconds to start, wait for memory and finish. Together they cost about as much as the neighbour pass.
# - **The lanes diverge.** A warp's three or four cells have runs of different lengths. The warp loops until the longest is done, and the lanes that finish first stand idle. Our count also left out setting up the runs and moving the agent.
# - **The flock is small.** One thread per agent fills little more than a third of Hopper's thread slots. With such low occupancy, there are few other warps to run while one waits for a load. That wait is the *long scoreboard* stall in the screenshot.
#
# ## How the time grows
#
# "The grid is $O(n)$" is true only under a condition, so we enlarge the flock in two ways. First the box grows with it, and each agent keeps its 30 neighbours.


# %% tags=["claim", "remove-cell"]
def _us(kind, rung, n):
    return median(chapter.recording("boids.scaling").data[kind][str(n)][rung])


def claim_what_stands_between_the_prediction_and_the_timer():
    """Its five launches do hardly any work
    Together they cost about as much as the neighbour pass.
    the lanes that finish first stand idle
    That wait is the *long scoreboard* stall
    """
    N = 100_000
    CANDIDATES = 9 / math.pi * 30
    ladder = chapter.recording("boids.ladder")
    *binning, last = (Counters([launch]) for launch in ladder["100k", "sorted"].counters.launches)
    assert len(binning) == 5
    assert sum(found["warp_instructions"] for found in binning) < last["warp_instructions"] / 10
    assert 0.4 < _us("density", "binning", N) / _us("density", "sorted", N) < 0.65
    assert 1.2 < last["warp_instructions"] / (19 * N * CANDIDATES / 32) < 2
    assert last["active_lanes"] < 28 and last["occupancy_percent"] < 40
    assert next(iter(last.stalls)) == "long_scoreboard"
    assert last["load_sectors"] / last["load_requests"] < 5


# %% tags=["remove-input"]
TITLES = {rung.name: rung.title for rung in BOIDS.rungs} | {"binning": "binning alone"}
TICKS = [100, 1000, 10_000, 100_000, 1_000_000]


def against_size(kind):
    return lambda run: {
        title: {int(n): median(times[name]) for n, times in run.data[kind].items() if name in times}
        for name, title in TITLES.items()
    }


page.show(figures.curves(scaling, against_size("density"), "At a fixed density", "agents", "µs per step", log="xy", ticks=TICKS))
found = against_size("density")(scaling)
pairs, indices, copies = (found[TITLES[name]] for name in ("all_pairs", "lists", "sorted"))
page.say(
    f"From 25,000 agents to 100,000, the time of all pairs grows {pairs[100_000] / pairs[25_000]:.1f} times, and that of rung 3's lists of agents {copies[100_000] / copies[25_000]:.1f} times. "
    f"With four times as many again, they grow {pairs[400_000] / pairs[100_000]:.1f} and {copies[400_000] / copies[100_000]:.1f} times. "
    f"Two million agents take {duration(copies[2_000_000])} with lists of agents, and {duration(indices[2_000_000])} with lists of indices."
)

# %% [markdown]
# Both axes are logarithmic, so a slope of one means linear growth and a slope of two means quadratic. Neither method shows its true slope until the GPU is full. A small flock leaves SMs idle, so more agents are nearly free: all pairs looks linear, and the grid looks constant.
#
# That is why four times the agents, from 25,000 to 100,000, cost the grid less than four times the time. It is a sign of fixed costs, and does not mean that the grid is better than $O(n)$.
#
# For the chart's smallest flock, one launch beats six, and all pairs wins. At the other end the two kinds of list draw far apart. Binning's fixed cost no longer hides the difference between their neighbour passes.
#
# Now keep the standard flock's box, and pack more agents into it.


# %% tags=["claim", "remove-cell"]
def claim_true_slopes_appear_only_once_the_gpu_is_full():
    """Neither method shows its true slope until the GPU is full."""
    N = 100_000
    assert _us("density", "all_pairs", 6400) / _us("density", "all_pairs", 1600) == chapter.approx(4, rel=0.2)
    assert _us("density", "sorted", 6400) / _us("density", "sorted", 1600) < 1.2
    assert _us("density", "all_pairs", 400_000) / _us("density", "all_pairs", N) == chapter.approx(16, rel=0.2)
    assert _us("density", "sorted", 2_000_000) / _us("density", "sorted", 400_000) == chapter.approx(5, rel=0.25)


def claim_all_pairs_wins_the_smallest_flock_and_sorted_lists_the_largest():
    """one launch beats six, and all pairs wins. At the other end the two kinds of list draw far apart"""
    N = 100_000
    assert _us("density", "all_pairs", 100) < _us("density", "sorted", 100)
    gains = [_us("density", "lists", n) / _us("density", "sorted", n) for n in (1600, N, 2_000_000)]
    assert gains == sorted(gains) and gains[-1] > 4


# %% tags=["remove-input"]
page.show(figures.curves(scaling, against_size("box"), "In a fixed box", "agents", "µs per step", log="xy", ticks=TICKS))
packed = against_size("box")(scaling)[TITLES["sorted"]]
page.say(
    f"From 400,000 agents to five times as many, rung 3's time grows {packed[2_000_000] / packed[400_000]:.0f} times, "
    f"where at a fixed density it grew {copies[2_000_000] / copies[400_000]:.1f} times."
)

# %% [markdown]
# The grid's curve bends up towards the slope of all pairs. With twice the agents in the same box, each agent has twice the candidates, so there are four times the tests. In general, nine cells cover a fraction $9r^2 / L^2$ of a box of side $L$, and the grid makes
#
# $$n \cdot \frac{9r^2}{L^2}\,n$$
#
# tests, which is quadratic with a small constant. No search can cure that, for the number of true neighbours is quadratic too. To stay linear you would have to change the model, say by using only the nearest few neighbours.
#
# ## A running flock
#
# So far we have timed one step from a uniform start, which is the grid's best case. A flock does not stay uniform. So we let it fly for 200 steps and time every one, each on the state that the last one left.
#
# An animation is judged by its slow frames. So beside the median, p50, we report p95, the time that only one step in twenty exceeds.


# %% tags=["claim", "remove-cell"]
def claim_in_a_fixed_box_the_grid_turns_quadratic():
    """The grid's curve bends up towards the slope of all pairs."""
    assert 5**1.5 < _us("box", "sorted", 2_000_000) / _us("box", "sorted", 400_000) <= 5**2


# %% tags=["remove-input"]
rows = [
    [f"{n:,}, {label}", *(duration(step_us(steps, n, percentile, clock)) for percentile in (50, 95))]
    for label, clock in (("on the GPU", "samples_us"), ("from Python", "host_us"), ("as a graph", "graph_us"))
    for n in (25_000, 100_000)
]
note = f"On the GPU is the book's timer, with a cold cache. The others are the host's clock, from the call until the GPU has finished. {steps.provenance}."
page.show(Table(["Agents, and how timed", "p50", "p95"], rows, [note]))

# %% [markdown]
# Compare the GPU's times with those from Python. A Python loop sees something slower, and much the same for both sizes. Python takes longer to make six launches than the GPU takes to run them, and no change to a kernel can help with that.
#
# What does help is [a CUDA graph](10_timelines.ipynb#launch-gaps). No launch's size depends on the data, and the host never waits within a step. So the whole step can be captured once, and replayed with one call.

# %% tags=["remove-input"]
page.source(BOIDS, "launch.py", "captured")

# %% [markdown]
# Replayed as a graph, a step takes little longer by the host's clock than by the GPU's.
#
# Let the flock fly ten times as long, and the agents gather into crowds, which slow the grid down.


# %% tags=["claim", "remove-cell"]
def claim_python_is_the_limit_until_the_step_is_a_graph():
    """A Python loop sees something slower, and much the same for both sizes
    a step takes little longer by the host's clock than by the GPU's
    """
    N = 100_000
    steps = chapter.recording("boids.steps")
    small, large = (step_us(steps, n, 50, "host_us") for n in (25_000, N))
    assert large == chapter.approx(small, rel=0.25) and large > 3 * step_us(steps, N, 50)
    assert step_us(steps, N, 95, "graph_us") < 1.5 * step_us(steps, N, 95)


# %% tags=["remove-input"]
def since_the_start(run):
    ages = {int(age): (median(found["samples_us"]), found["candidates"]) for age, found in run.data.items()}
    return {label: {age: values[i] / ages[0][i] for age, values in ages.items()} for i, label in enumerate(("time of a step", "candidates per agent"))}


page.show(figures.curves(gathering, since_the_start, "100,000 agents gather into flocks", "step", "relative to the start", log=""))

# %% [markdown]
# The box holds as many agents as ever, so why is there more work? Take two cells with ten agents each. Testing the pairs within each cell takes $10^2 + 10^2 = 200$ tests. Move all twenty into one cell, and it takes $20^2 = 400$. The work grows with the sum of the squares of the cells' counts, so crowds are expensive.
#
# The time rises by less than the number of candidates does, since only the neighbour pass visits them. Separation is what stops the rise. Without it the flocks would go on shrinking, and within each the search would be all pairs again.
#
# ## Testing a simulation
#
# The obvious test is to run the kernel and the oracle for a thousand steps and compare. But a correct kernel fails that test. Flocking is *chaotic*: a small difference grows until the two flocks have nothing in common.
#
# Even two runs of rung 3 can drift apart. The atomics hand out ranks in no fixed order, so neighbours are added up in a different order, and that changes the rounding. Our tests therefore ask three other questions.
#
# **Is one step right?** From the same state, each value must be within $10^{-5}$ of the oracle's, plus a millionth of its size. For five steps of a small flock, the kernel must also follow the oracle's own flight.
#
# There is a trap here. Alignment and cohesion *jump* when an agent crosses the radius. If two agents are $r$ apart to within rounding, fp32 may count them as neighbours while fp64 does not. The answers then differ by about $0.05\,|v_j - v| / k$, which is around a hundred times the tolerance.
#
# How likely is that? The doubtful pairs are those at a distance between $r(1 - \varepsilon)$ and $r(1 + \varepsilon)$, where $\varepsilon = 2^{-24}$ is one rounding. That thin ring has $4\varepsilon$ times the area of the circle, so it holds $4\varepsilon$ times as many pairs.


# %% tags=["claim", "remove-cell"]
def _flown(agents, rules, count):
    from kernelbook.kernels.irregular.boids.op import oracle

    for _ in range(count):
        agents = oracle(agents, rules)
    return agents


def claim_a_gathering_flock_slows_its_step_and_then_levels_off():
    """The time rises by less than the number of candidates does"""
    import numpy as np

    ages = chapter.recording("boids.gathering").data
    times, crowds = np.array([(median(ages[age]["samples_us"]), ages[age]["candidates"]) for age in sorted(ages, key=int)]).T
    slowed, crowded = (np.median(values[10:]) / values[0] for values in (times, crowds))
    assert 1.15 < slowed < crowded and crowded > 1.8
    assert crowds[-1] < 1.3 * crowds[10]


def claim_without_separation_flocks_go_on_shrinking():
    """Without it the flocks would go on shrinking"""
    from dataclasses import replace

    from kernelbook.kernels.irregular.boids.launch import scattered
    from kernelbook.kernels.irregular.boids.op import nearest_image

    def nearest(rules):
        at = _flown(scattered(60, rules, "cpu").double(), rules, 400)[:, :2]
        return nearest_image(at[None] - at[:, None], rules).norm(dim=2).fill_diagonal_(math.inf).amin(1).median()

    assert nearest(replace(Rules(30.0), separation=0)) < nearest(Rules(30.0)) / 10


def claim_a_difference_of_one_rounding_grows_to_the_size_of_the_radius():
    """a small difference grows until the two flocks have nothing in common"""
    from kernelbook.kernels.irregular.boids.launch import scattered
    from kernelbook.kernels.irregular.boids.op import nearest_image

    rules = Rules(40.0)
    start = scattered(120, rules, "cpu")
    gap = _flown(start, rules, 600) - _flown(start.double(), rules, 600)
    assert nearest_image(gap[:, :2], rules).norm(dim=1).median() > rules.radius / 2


# %%
# NBVAL_CHECK_OUTPUT
print(f"{n * neighbours / 2 * 4 * 2**-24:.2f} pairs per step lie within one rounding of the radius")

# %% [markdown]
# So a naive test would fail now and then, and a tolerance loose enough to pass would also pass a kernel that misses neighbours. We do two things instead.
#
# - The checker's agents start at multiples of 1/256. There fp32 computes the square of a short distance exactly, so no pair is in doubt.
# - For a state in mid-flight, the test finds in fp64 the agents that have another almost exactly at the radius. It leaves out only those, and reports how many there were.
#
# **Do the invariants hold?** An *invariant* is something that must be true after every step. The state stays finite, no speed passes the limit, and no agent leaves the box. We check these even when all the agents start at one point, or far too fast.
#
# **Is the boundary invisible?** Agents must see each other across edges and corners. Slide the whole flock round the box, and its next state must slide with it.


# %% tags=["claim", "remove-cell"]
def claim_the_timed_flights_were_whole_and_right():
    """The state stays finite, no speed passes the limit"""
    steps = chapter.recording("boids.steps")
    for found in steps.data.values():
        assert len(found["samples_us"]) == 200 and found["finite"]
        assert found["top_speed"] == chapter.approx(Rules.max_speed, rel=1e-6)
        assert found["last_step"]["worst_share"] <= 1 and found["last_step"]["doubtful"] < 5
        assert found["candidates"][1] > 1.3 * found["candidates"][0]


# %% tags=["remove-input"]
end = steps.data["100000"]
judged = end["last_step"]
page.say(
    f"After its 200 timed steps the standard flock is {'finite' if end['finite'] else 'not finite'}, and its top speed is {end['top_speed']:.6f} against a limit of {Rules.max_speed}. "
    f"In the last step a sample of {judged['judged']:,} agents was compared with the oracle and {judged['doubtful']} left out, and the worst error was {judged['worst_share']:.0%} of the tolerance."
)

# %% [markdown]
# ## Summary
#
# - A neighbour search is a histogram, a scan, a scatter and a loop over three runs of candidates. Sort the *threads* by cell as well as the data.
# - The grid's work is $n$ times the local density. It is linear only while that density stays put, and a simulation can change its own.
# - Once the algorithm is right, a step is mostly fixed costs: launches on the GPU, and Python before them.
# - Test a chaotic system one step at a time, and by its invariants. Treat a discontinuity as a special case, and do not loosen the tolerance for it.

# %% [markdown]
# ## Exercises
#
# **1. A periodic boundary.** Agent `i` stands at the integer position `at[i]`, on a circle of length 100. Set `out[i]` to the number of other agents that are closer to it than 5, in either direction.

# %% language="cuda"
# // Launch: grid=1, block=n
# __global__ void periodic(const int* at, int* out, int n) {
#   // TODO
# }

# %%
kb.grade("boids.periodic", periodic)  # noqa: F821

# %% tags=["remove-input"]
page.solution("boids.periodic")

# %% [markdown]
# **2. Offsets without a scan.** Agent `i` is in cell `cell_of[i]`, and that array is already sorted. For `c` from 0 to `cells` inclusive, set `out[c]` to the number of agents in cells below `c`, with at most two loads per agent.

# %% language="cuda"
# // Launch: grid=cdiv(n + 1, 64), block=64
# __global__ void cell_offsets(const int* cell_of, int* out, int n, int cells) {
#   // TODO
# }

# %%
kb.grade("boids.offsets", cell_offsets)  # noqa: F821

# %% tags=["remove-input"]
page.solution("boids.offsets")

# %% [markdown]
# **3. A small flock.** With 1,000 agents the grid is all fixed cost, and all pairs has only eight blocks. Give each agent a whole warp, whose lanes divide the flock among them and then add up what they saw. Add with shuffles, and let neighbouring lanes load neighbouring agents, so that a request touches at least eight sectors on average. On a GPU it must also be 1.3 times as fast as rung 3. `with_rules` compiles your text after `boids.cuh`.


# %%
def by_warps(agents, rules):
    kernel = with_rules("""
    __global__ void by_warps(const float* agents, float4* out, int n, RULE_PARAMETERS) {
      // TODO: lane l meets agents l, l + 32, ...; sum the Boid's four members with shuffles
    }""")
    out = agents.new_empty(agents.shape)
    kernel[kb.cdiv(len(agents), 4), 128](agents, out, len(agents), *rules.numbers)
    return out


kb.grade("boids.by_warps", by_warps)

# %% tags=["remove-input"]
page.solution("boids.by_warps")

# %% [markdown]
# **4. Smaller cells.** Make the cells $r / 2$ wide, and search five by five of them. How many candidates are left? Why might the step be no faster?

# %% tags=["remove-input"]
page.answer(
    f"They cover $6.25r^2$ in place of $9r^2$, so {candidates:.0f} candidates become {candidates * 6.25 / 9:.0f}. But there are five runs to set up and not three, "
    "and four times the cells to clear and scan. A warp also covers four times as many cells, so fewer lanes share a load, and the runs are less even, so more lanes wait for the longest."
)

# %% [markdown]
# **5. Bin less often.** No agent moves more than $v_\text{max} = 0.5$ in a step. How wide must the cells be if one binning is to serve for four steps, and what does that cost?

# %% tags=["remove-input"]
page.answer(
    "The fourth step uses lists that are three moves old, and two agents can close by $2v_\\text{max}$ in each move. So the cells must be $r + 3 = 8$ wide. "
    f"That saves three binnings in four, and makes {(8 / 5) ** 2:.1f} times the candidates: a poor bargain here. "
    "It is a good one in molecular dynamics, where an atom moves a tiny fraction of the radius in a step. The margin is there called the *skin*."
)

# %% [markdown]
# ## Further reading
#
# - NVIDIA's [CUDA samples](https://github.com/NVIDIA/cuda-samples): `particles` builds a uniform grid for a particle simulation.
# - The manual of LIGGGHTS, a particle simulator, on its [`neighbor` command](https://github.com/CFDEMproject/LIGGGHTS-PUBLIC/blob/master/doc/neighbor.txt): binning, and how the skin trades rebuilds for pair tests.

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
# # Graphs and clustering
#
# In most of this book, the shape of an array tells us how much work there is and which thread should do it. In this chapter the *contents* decide. The same kernel can be slow on two graphs for opposite reasons, and moving some points closer together can slow a search many times over.
#
# By the end you will be able to:
#
# - predict the time of a breadth-first search from the shape of its graph, and fix the two ways in which it leaves a GPU idle;
# - turn all-pairs shortest paths into a tiled matmul, and say what its roof is;
# - run k-means so that it is reproducible, and stops without asking the host;
# - replace a search of all pairs with a uniform grid, and know when that pays.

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
from statistics import median

import numpy as np

import kernelbook as kb
from kernelbook import chapter, figures, page
from kernelbook.figures.style import figure3
from kernelbook.figures.tables import Table, duration
from kernelbook.drawings.bfs import frontier
from kernelbook.drawings.kmeans import lloyd
from kernelbook.drawings.nearest import widening
from kernelbook.drawings.shortest_paths import phases
from kernelbook.nsight.counters import Counters

live = chapter.begin(mode)


def label(run, case):
    names = {"road": "Roads", "power law": "Power law", "500²": "500 × 500 cells", "2048": "2,048 vertices"}
    return names.get(case) or f"{run.arguments(case)['n']:,} points" + (", in clumps" if case == "clumps" else "")


def times(run):
    """A row for each rung, and a column for each case."""
    rows = [[result.title, *(duration(run[case, result.name].p50) for case in run.cases)] for result in run.results(run.cases[0])]
    page.show(Table(["Rung", *(label(run, case) for case in run.cases)], rows, [f"{run.provenance}."]))


# %% [markdown]
# We take all the measurements first. The timer will remark that the graph searches, and some of the baselines, wait for the GPU. Unlike most of the book's timings, theirs therefore include the host's work.

# %% tags=["hide-output"]
census, searches, hops, mazes, paths, rounds, clusters, neighbours, scaling = chapter.measure_together(
    "bfs.census", "bfs.ladder", "bfs.two_hops", "bfs_grid.ladder", "shortest_paths.ladder",
    "shortest_paths.phases", "kmeans.ladder", "nearest.ladder", "nearest.scaling",
)  # fmt: skip

# %% [markdown]
# ## Breadth-first search
#
# A graph is a set of *vertices* joined by *edges*. Take five vertices with the edges 0 → 1, 0 → 2, 2 → 3 and 4 → 0. Each vertex has an *adjacency list* of the vertices that its edges lead to. Vertex 0's list is 1, 2, and the lists of vertices 1 and 3 are empty.
#
# We store the lists end to end, as `columns` = 1, 2, 3, 0. A second array says where each list begins: `starts` = 0, 2, 2, 3, 3, 4. So the list of vertex `v` runs from `columns[starts[v]]` to `columns[starts[v + 1] - 1]`. This is the compressed sparse row (CSR) format of [a sparse matrix](23_quantized_sparse.ipynb), without the values.
#
# *Breadth-first search* (BFS) finds the fewest edges that lead from a source to each vertex. That number is the vertex's *level*. If the source is vertex 0, then vertices 1 and 2 are at level 1, vertex 3 is at level 2, and vertex 4 is never reached.
#
# The search works one level at a time. The vertices of the latest level are the *frontier*. Follow all their edges, and the vertices that you reach for the first time are the next frontier. All the edges of one level can be followed in parallel, but the next level must wait until they are done.
#
# In the drawing the vertices are the cells of a maze, and an edge joins any two that share a side.

# %% tags=["remove-input"]
page.show(frontier())

# %% [markdown]
# So the graph decides both how much can run in parallel and how often we must wait. We use two random graphs that lie at the extremes.
#
# - The *road* graph is a square lattice of 256 × 256 crossings, with three streets in ten closed. It has many levels, each with a small frontier.
# - The *power-law* graph is like a social network. Most of its million vertices have about ten edges, and a few *hubs* have thousands. It has only a few levels.


# %% tags=["claim", "remove-cell"]
def claim_the_graphs_lie_at_the_extremes():
    """We use two random graphs that lie at the extremes."""
    census = chapter.recording("bfs.census").data
    road, power_law = census["graphs"]["road"], census["graphs"]["power law"]
    assert len(road["vertices"]) > 250 and len(power_law["vertices"]) < 10
    assert max(road["longest"]) == 4 and max(power_law["longest"]) > 10_000
    assert max(road["vertices"]) < 1024


# %% tags=["remove-input"]
shapes = census.data["graphs"]
facts = {
    "Vertices reached": lambda graph: sum(graph["vertices"]),
    "Edges followed": lambda graph: sum(graph["edges"]),
    "Levels": lambda graph: len(graph["vertices"]),
    "Widest frontier": lambda graph: max(graph["vertices"]),
    "Most edges of one vertex": lambda graph: max(graph["longest"]),
}
rows = [[name, *(f"{fact(shapes[case]):,}" for case in searches.cases)] for name, fact in facts.items()]
page.show(Table(["", *(label(searches, case) for case in searches.cases)], rows, [f"{census.provenance}."]))

# %% [markdown]
# Rung 1 launches one thread per vertex at every level. Most of those threads find that their vertex is not in the frontier, and do nothing.
#
# Rung 2 keeps the frontier in a queue, and launches threads only for that. Each vertex enters the queue once, so one array serves for the whole search. The frontier is the part from `head` to `end`, and newly found vertices are added at the `tail`. After each level the host must read the tail, to learn how many threads the next level needs.
#
# Several threads may reach a new vertex together, and only one should queue it. `atomicCAS`, *compare and swap*, settles that. It writes the new level only if the old one is still −1, and returns what it found, so exactly one thread sees −1 and wins.
#
# The winner, and so the queue's order, can differ from run to run. The levels do not, and every rung must match SciPy's exactly.

# %% tags=["remove-input"]
BFS = searches.operation
page.source(BFS, "sweep", folded=True)
page.source(BFS, "queue")
page.source(BFS, "launch.py", "queue")

# %% [markdown]
# ### A prediction
#
# Counting bytes is no guide here: at the speed of a copy, either graph could be read in well under a tenth of a millisecond. Instead we count the things that must happen one after another. There are two kinds.
#
# First, each level costs a *round trip*, in which the host launches a kernel and waits to read the tail. Call its time $t_\text{trip}$.
#
# Second, a level lasts as long as its slowest thread, which is the one with the longest adjacency list. If three vertices have 2, 4 and 1,000 edges, their level takes the time of 1,000 edges. Say that the longest list in level $\ell$ has $e_\ell$ edges, and that each takes $t_\text{edge}$. Then for $L$ levels,
#
# $$t \approx L\, t_\text{trip} + t_\text{edge} \sum_\ell e_\ell.$$
#
# We measure $t_\text{trip}$ with an empty frontier, and estimate $t_\text{edge}$. An edge to a vertex that has been visited costs one access to L2, the load of its level. An edge to a new vertex costs three: the load, the compare-and-swap and the addition to the tail. Take two on average, and allow each 0.15 µs, a round figure for [L2's latency](04_memory.ipynb).

# %%
trip_us, edge_us = median(census.data["round_trip_us"]), 2 * 0.15


def predicted_us(graph):
    return len(graph["longest"]) * trip_us, edge_us * sum(graph["longest"])


# %% tags=["remove-input"]
terms = {case: predicted_us(shapes[case]) for case in searches.cases}
columns = [map(duration, (*both, sum(both), searches[case, "queue"].p50)) for case, both in terms.items()]
rows = list(zip(("Round trips", "Longest lists", "Predicted time", "Measured time"), *columns, strict=True))
note = f"The queue rung. A round trip takes {duration(trip_us)}, and depends mostly on the host. {searches.provenance}."
page.show(Table(["", *(label(searches, case) for case in searches.cases)], rows, [note]))

# %% [markdown]
# The model names a different bottleneck for each graph. On the roads the GPU waits for the host, and that accounts for nearly all of the time. On the power-law graph it waits for a handful of threads. There the prediction is low, as the next measurement will explain.
#
# ### Hubs: cut the lists into pieces
#
# Giving one thread a thousand times the work of another is called *load imbalance*. The cure is a more even unit of work. Rung 3 cuts each new vertex's list into *pieces* of at most 32 edges, and queues those. For example, a vertex whose edges are numbers 100 to 169 is queued as three entries: 100 to 131, 132 to 163 and 164 to 169.
#
# Eight lanes share a piece, so they read neighbouring entries of `columns`. No lane follows more than four edges per level, whatever the graph. A hub of 16,000 edges becomes 500 pieces, and is spread over sixteen blocks.
#
# Rung 3 also makes fewer atomic additions to the tail. The block [scans](13_scan.ipynb) its threads' counts of new entries, and reserves room for all of them with one atomic.


# %% tags=["claim", "remove-cell"]
def claim_the_model_names_the_culprit():
    """The model names a different bottleneck for each graph."""
    searches = chapter.recording("bfs.ladder")
    census = chapter.recording("bfs.census").data
    for case, waits_for_host in [("road", True), ("power law", False)]:
        longest = census["graphs"][case]["longest"]
        trips, lists = len(longest) * median(census["round_trip_us"]), 0.3 * sum(longest)
        assert trips > 5 * lists if waits_for_host else lists > 5 * trips
        assert 0.5 < searches[case, "queue"].p50 / (trips + lists) < 2
        assert searches[case, "queue"].least_bytes / searches.b_copy < 50e-6


# %% tags=["remove-input"]
page.source(BFS, "pieces", "expand")
page.source(BFS, "pieces.cuh", folded=True)

# %% [markdown]
# To see the difference in Nsight Compute, we start at the largest hub and stop after two levels. The first frontier is then one very long list, and the second is thousands of lists of every length.

# %% tags=["remove-input"]
rows = []
for level in (0, 1):
    for rung in ("queue", "pieces"):
        result = hops.profiled["two hops", rung]
        found = Counters([result.counters.launches[1 + level]])
        rows.append([f"{('first', 'second')[level]}, {rung}", f"{found['blocks']:,.0f}", f"{found['active_lanes']:.1f}", duration(found["nanoseconds"] / 1000)])
two = shapes["two hops"]
note = f"The frontiers have {two['edges'][0]:,} and {two['edges'][1]:,} edges. Durations are Nsight's. {hops.profiled.provenance}."
page.show(Table(["Level and rung", "Blocks", "Active lanes of 32", "Duration"], rows, [note]))
hub = Counters([hops.profiled["two hops", "queue"].counters.launches[1]])
page.say(f"The hub's thread takes {hub['nanoseconds'] / 1000 / two['edges'][0]:.2f} µs per edge, where we allowed {edge_us:.2f}. Nearly all of its neighbours are new, and so cost three accesses. Nsight also empties the caches before each launch, so the first of the three goes to DRAM.")

# %% [markdown]
# With one thread per vertex, the hub is one lane of one warp on one SM. In the next level about half of the lanes are active on average. That sounds tolerable, but it hides the real loss: the launch lasts until its longest list is done, long after the other warps have finished. Pieces are over a hundred times as fast on both levels.
#
# ### Narrow frontiers: stay in one block
#
# Pieces do nothing for the roads, where no list is longer than four. There the cost is the round trip between levels. But look at the roads' widest frontier in the first table: one block could hold it.
#
# A block has a barrier of its own, `__syncthreads()`, which costs a tiny fraction of a round trip. Rung 4 therefore runs level after level in a single block. It returns to the host only when the search is over or the frontier has outgrown the block. Wide levels go to rung 3's kernel.


# %% tags=["claim", "remove-cell"]
def claim_a_thread_a_vertex_leaves_lanes_idle():
    """the hub is one lane of one warp on one SM. In the next level about half of the lanes are active
    Pieces are over a hundred times as fast on both levels.
    """
    run = chapter.recording("bfs.two_hops")
    queue, pieces = ([Counters([launch]) for launch in run["two hops", rung].counters.launches[1:]] for rung in ("queue", "pieces"))
    assert queue[0]["blocks"] == 1 and queue[0]["active_lanes"] < 1.1
    assert queue[1]["active_lanes"] == chapter.approx(16, abs=3) and queue[1]["sm_percent"] < 1
    assert all(slow["nanoseconds"] > 100 * fast["nanoseconds"] for slow, fast in zip(queue, pieces, strict=True))
    graph = chapter.recording("bfs.census").data["graphs"]["two hops"]
    assert graph["vertices"][1] > 0.9 * graph["edges"][0] and queue[0]["nanoseconds"] > 450 * graph["edges"][0]


# %% tags=["remove-input"]
page.source(BFS, "hybrid", "body")
page.source(BFS, "launch.py", "hybrid")
times(searches)
levels = len(shapes["road"]["vertices"])
page.say(
    f"Pieces make the power-law search {searches['power law', 'queue'].p50 / searches['power law', 'pieces'].p50:.0f} times as fast as the queue. "
    f"One block brings a level of the roads from {duration(searches['road', 'pieces'].p50 / levels)} down to {duration(searches['road', 'hybrid'].p50 / levels)}."
)

# %% [markdown]
# The fastest search of the roads leaves every SM but one idle. What remains of each level is a chain of dependent memory accesses: read the queue, read the neighbour from `columns`, read its level, and compare and swap.
#
# Notice too that the queue, which saves nearly all of rung 1's threads, saves no time. Those idle threads were never the bottleneck. On the power-law graph the bottleneck is the thread that walks a hub's list, and the queue's two atomics make that walk slower.
#
# With the hubs cut up, round trips are most of the power-law search too. Ours are made from Python, and would be shorter from C++. PyTorch's search needs a dozen calls per level.


# %% tags=["claim", "remove-cell"]
def claim_each_cure_suits_one_graph():
    """Pieces do nothing for the roads
    The fastest search of the roads leaves every SM but one idle.
    the queue, which saves nearly all of rung 1's threads, saves no time
    round trips are most of the power-law search too
    """
    searches = chapter.recording("bfs.ladder")
    census = chapter.recording("bfs.census").data
    road, power_law = ({r.name: r.p50 for r in searches.results(case)} for case in ("road", "power law"))
    assert power_law["queue"] > 5 * power_law["pieces"] and road["pieces"] > 0.8 * road["queue"]
    assert road["pieces"] > 5 * road["hybrid"] and searches.best("road").name == "hybrid"
    assert road["queue"] > 0.9 * road["sweep"] and power_law["queue"] > power_law["sweep"]
    trips = len(census["graphs"]["power law"]["vertices"]) * median(census["round_trip_us"])
    assert trips > 0.5 * power_law["pieces"]


# %%
if live:
    import torch
    from kernelbook.kernels.irregular.bfs.launch import hybrid

    # 0 → 1, 0 → 2, 2 → 3 and 4 → 0
    columns, starts = (torch.tensor(x, dtype=torch.int32, device="cuda") for x in ([1, 2, 3, 0], [0, 2, 2, 3, 3, 4]))
    assert hybrid(columns, starts, source=0).tolist() == [0, 1, 1, 2, -1]

# %% [markdown]
# ### A maze
#
# A maze is like a road graph, but it needs no adjacency lists, because a cell's four neighbours follow from its index. If we want only the distance from one cell to another, it needs no array of levels either. One bit per cell is enough, meaning "wall, or already reached".
#
# The bits of a 500 × 500 maze take 31 KiB, and fit in shared memory. That shortens the chain of accesses: a single `atomicOr` tests a cell and claims it, without leaving the SM.

# %% tags=["remove-input"]
page.source(mazes.operation, "shared", folded=True)
times(mazes)

# %% [markdown]
# A quarter of the cells are walls, and the path runs from corner to corner, which is about a thousand levels. Both rungs are the same kernel in one block, so the difference between them is the trip to L2 for the bits, in every level. PyTorch floods the whole grid at each step.
#
# ## All-pairs shortest paths
#
# Now give each edge a length, and ask for the distance between every two of $n$ vertices. Start with a matrix $D$, in which $D_{ij}$ is the length of the edge from $i$ to $j$, or $\infty$ if there is none.
#
# The *Floyd–Warshall* algorithm improves $D$ in $n$ steps. Step $k$ allows paths to pass through vertex $k$. Every pair $i, j$ asks whether going by way of $k$ is shorter than the best path so far:
#
# $$D_{ij} \leftarrow \min(D_{ij},\; D_{ik} + D_{kj}).$$
#
# Here are four vertices in a line, with short edges between neighbours, and two long edges that skip a vertex. We watch the distances from vertex 0.


# %% tags=["claim", "remove-cell"]
def claim_bits_in_shared_memory_shorten_a_level():
    """the difference between them is the trip to L2 for the bits"""
    run = chapter.recording("bfs_grid.ladder")
    assert run["500²", "global"].p50 > 1.2 * run["500²", "shared"].p50


# %%
# NBVAL_CHECK_OUTPUT
inf = np.inf
D = np.array([
    [0,   3,   7,   inf],
    [inf, 0,   1,   8],
    [inf, inf, 0,   2],
    [inf, inf, inf, 0],
])  # fmt: skip
for k in range(4):
    D = np.minimum(D, D[:, [k]] + D[[k], :])
    print(f"after step {k}: {D[0]}")

# %% [markdown]
# Step 1 finds that vertex 2 is only $3 + 1$ away. Step 2 builds on that 4 to reach vertex 3 in $4 + 2$.
#
# Look at the formula again. Put $+$ for $\min$ and $\times$ for $+$, and it becomes the inner line of a matmul. A matmul with these two operations is called a *min-plus matmul*, and nothing about it is irregular.
#
# The catch is that $k$ must be the *outer* loop, since each step reads what the last one wrote. So rung 1, like our PyTorch baseline, makes a pass over the whole matrix for each $k$, and does only two operations per element.
#
# *Blocked* Floyd–Warshall makes one pass serve 64 values of $k$. Cut the matrix into tiles of 64 × 64, and take the vertices in groups of 64 to match. Each *round* allows paths through one more group, and has three phases.
#
# 1. **The pivot.** This is the tile on the diagonal, which holds the distances within the group. It depends only on itself, so one block takes it through the 64 steps in shared memory.
# 2. **The pivot's row and column.** The other tiles of its row hold the distances from the group to other vertices. The pivot now has the best path between any two members, so a path out of the group has only to choose the member at which it leaves. That is one min-plus matmul with the pivot. The tiles of its column are treated likewise.
# 3. **The rest.** Any other path through the group runs to some member, and on from there. Phase 2 has found both halves. So each remaining tile takes one min-plus matmul, of a tile from the pivot's column and a tile from its row.
#
# In the last two phases the order of $k$ no longer matters, and [SGEMM's](15_sgemm.ipynb) tiles in shared memory and in registers apply unchanged.

# %% tags=["remove-input"]
page.show(phases())
page.source(paths.operation, "stepwise", folded=True)
page.source(paths.operation, "registers", "min_plus")
page.source(paths.operation, "registers", "close_pivot", folded=True)

# %% [markdown]
# The compute roof is lower than SGEMM's, though. A multiplication and an addition fuse into one instruction, but an addition and a minimum of floats take two, and tensor cores cannot help. So the best that we can hope for is half of the fp32 peak $P$. There are $F = 2n^3$ operations to do, which gives
#
# $$t \ge \frac{2n^3}{P / 2}.$$
#
# As for bytes, rung 1 reads the matrix $n$ times. The blocked method reads three tiles for each one that it updates, but has only $n / 64$ rounds.

# %%
# NBVAL_CHECK_OUTPUT
n, peak = 2048, 67e12  # an H100 or H200
print(f"at least {2 * n**3 / (peak / 2) * 1e6:.0f} µs, in {3 * n // 64} launches")
print(f"a launch for each vertex reads {4 * n**3 / 1e9:.0f} GB; blocked, about {4 * n**3 * 3 / 64 / 1e9:.1f} GB")

# %% tags=["remove-input"]
page.show(figures.ladder(paths, "2048", "All-pairs shortest paths, 2,048 vertices"))
best = paths["2048", "registers"]
page.say(f"The last rung takes {duration(best.p50)}, which is {best.flop_rate / (paths.roofs.peak / 2):.0%} of the min-plus roof, and is {paths.versus('2048'):.0f} times as fast as PyTorch.")
spans = {phase: median(samples) for phase, samples in rounds.data.items()}
rows = [[phase, tiles, f"{tiles / 32**2:.1%}", duration(us), f"{us / sum(spans.values()):.0%}"] for (phase, us), tiles in zip(spans.items(), (1, 62, 31**2), strict=True)]
page.show(Table(["Phase", "Blocks", "Percent of work", "Time", "Percent of time"], rows, [f"Each phase timed alone. {rounds.provenance}."]))

# %% [markdown]
# In the chart, the dashed line is the full peak, so our roof is at half of it. Rung 1 is not timed, but PyTorch's bar shows the same design. Rung 2 has tiles of 32 and one element per thread, and rung 3 has our tiles of 64, with 4 × 4 elements in each thread's registers.
#
# The table shows where much of the remaining gap lies. The first two phases have too few blocks to fill the GPU, so they take far more of the time than of the work. Their fraction of the time shrinks as $n$ grows.
#
# The third phase alone runs at about half of the roof. It is a matmul with an inner dimension of only 64. A block loads three tiles and stores one for the sake of a short loop, and it has no next tile to prefetch.
#
# How are the results checked? With integer lengths every sum is exact in fp32, so the check allows no error at all. SciPy is the reference up to 512 vertices. Beyond that it is too slow, so we use plain Floyd–Warshall in fp64, itself tested against SciPy. (The large power-law graph above is likewise checked by a simple search that is tested against SciPy's.)
#
# ## K-means
#
# K-means divides points into $k$ clusters, each with a centre called its *centroid*. *Lloyd's algorithm* repeats one step: label each point with its nearest centroid, then move each centroid to the mean of its points. A centroid with no points stays where it is.
#
# Take the points 0, 2, 100 and 104 on a line, with centroids at 0 and 100. The first two points are nearer to 0 and the others to 100, so the centroids move to 1 and 102. A second step changes nothing. The drawing shows the same process in a plane.


# %% tags=["claim", "remove-cell"]
def claim_shortest_paths_climb_towards_half_of_the_peak():
    """they take far more of the time than of the work
    The third phase alone runs at about half of the roof.
    """
    run = chapter.recording("shortest_paths.ladder")
    stepwise, blocked, registers = (run["2048", rung] for rung in ("torch", "blocked", "registers"))
    assert stepwise.p50 > blocked.p50 > registers.p50
    assert 0.25 < registers.flop_rate / (run.roofs.peak / 2) < 1
    spans = {phase: median(us) for phase, us in chapter.recording("shortest_paths.phases").data.items()}
    assert spans["rest"] < 0.75 * sum(spans.values())
    assert 2 * 31**2 * 64**3 / spans["rest"] * 1e6 / (run.roofs.peak / 2) == chapter.approx(0.5, abs=0.1)


# %% tags=["remove-input"]
page.show(lloyd())

# %% [markdown]
# In the drawing's first step, the green centroid takes some points that belong with the blue one. The second step puts that right, and the third changes nothing.
#
# No step can increase the points' total squared distance from their centroids, so the algorithm converges. But the result depends on the details, and two programs cannot be compared until they agree on three things.
#
# - **The start.** We use *k-means++*, from a seed. The first centroid is a random point, and each later one is a point drawn with a chance proportional to its squared distance from those already chosen.
# - **The end.** We stop after the first step in which no centroid moves further than a distance `settled`, or after `steps` steps. If `settled` is not given, we always take all the steps. The labels that we return are those assigned just before the centroids last moved.
# - **The rounding.** Among millions of points, some are almost equally near to two centroids, and one changed label changes every later step. So we fix how a distance is rounded: in fp32, with no fused multiply-add.
#
# The sums for the means need care too. Atomics add in no fixed order, so a sum's last bits vary from run to run. We accumulate in fp64, where those bits almost always vanish when the mean is rounded to fp32. The check can then insist on every label.
#
# Now for speed. A step is [a histogram](14_histograms.ipynb) with one bin per cluster, which adds up coordinates as well as counts. With five clusters, every lane wants one of the same few bins.
#
# Such *contention* did no harm when we only counted, because one instruction could add up the lanes that shared a bin. But shared memory has no instruction that adds fp64 numbers. Each lane must read the old sum, add to it, and store the result with a compare-and-swap. If another lane has got there first, the swap fails and the lane tries again.
#
# So of the lanes that share a bin, only one succeeds per try. With 32 lanes and five bins, some bin has at least seven lanes, and the warp needs at least seven tries.
#
# The cure is *privatization*, as for histograms: give each lane its own copy of the table. That leaves only the collisions between warps, and most additions should succeed at the first try.


# %% tags=["claim", "remove-cell"]
def claim_lane_tables_cure_the_collisions():
    """The cure is *privatization*, as for histograms: give each lane its own copy of the table."""
    run = chapter.recording("kmeans.ladder")
    assert run["large", "one_table"].p50 > 3 * run["large", "lane_tables"].p50
    assert run["catalogue", "lane_tables"].p50 / 30 < 12


# %% tags=["remove-input"]
page.source(clusters.operation, "lane_tables", "assign")
page.source(clusters.operation, "lane_tables", folded=True)
times(clusters)
step_us = clusters["catalogue", "lane_tables"].p50 / clusters.arguments("catalogue")["steps"]
page.say(
    f"The large case, of {clusters.arguments('large')['steps']} steps, runs {clusters['large', 'one_table'].p50 / clusters['large', 'lane_tables'].p50:.1f} times as fast with one table per lane. "
    f"A step must read 8 bytes per point, and the last must also write a label of 4. By that count the second rung reaches {clusters.copy_share('large', 'lane_tables'):.0%} of $B_\\text{{copy}}$. "
    f"The small case takes {duration(step_us)} for each of its {clusters.arguments('catalogue')['steps']} steps, which is little more than the latency of two small kernels."
)

# %% [markdown]
# Must the host wait after every step, as it did in BFS, to learn whether to stop? No, because here it knows the next launch's size without asking, and can queue launches ahead.
#
# The kernel that moves the centroids sets a flag when they have converged. Any later launch reads the flag and returns at once. The host reads the flag only once in sixteen steps, so that it can stop launching.

# %%
if live:
    import torch
    from kernelbook.kernels.irregular.kmeans.launch import kmeans

    x = torch.tensor([0.0, 2, 100, 104], device="cuda")
    labels, cx, cy, steps = kmeans(x, torch.zeros_like(x), k=2, seed=0, settled=1e-3)
    assert sorted(cx.tolist()) == [1, 102] and steps == 2

# %% [markdown]
# ## Nearest neighbours
#
# For each of $n$ points in space, which other point is closest? The direct answer is to try all pairs.
#
# As in a matmul, a value that has been loaded should be used many times. So a warp takes eight points, and each of its lanes keeps all eight in registers. The lanes divide the candidates among them, and test each one against all eight points. At the end, a warp reduction picks the nearest.

# %% tags=["remove-input"]
NEAREST = neighbours.operation

# %% [markdown]
# You can edit this kernel. Suppose that you delete `&& j != first + i`. Predict what each point will report as its nearest neighbour, and then try it.

# %% tags=["kernel-6607d9"] magic_args="irregular/nearest/01_all_pairs.cu kernel" language="cuda"
# __global__ void all_pairs(const float* points, int* out, int n) {
#   const int first = (blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32) * OWNED, lane = threadIdx.x % 32;
#   float3 own[OWNED];
#   Neighbour best[OWNED];
#   for (int i = 0; i < OWNED; ++i) own[i] = point_at(points, min(first + i, n - 1));
# #pragma unroll 4
#   for (int j = lane; j < n; j += 32) {
#     const float3 candidate = point_at(points, j);
#     for (int i = 0; i < OWNED; ++i) {
#       const float squared = squared_distance(own[i], candidate);
#       if (squared < best[i].squared && j != first + i) best[i] = {squared, j};
#     }
#   }
# #pragma unroll
#   for (int i = 0; i < OWNED; ++i) {
#     const Neighbour nearest = warp_reduce(best[i], Nearer());
#     if (lane == 0 && first + i < n) out[first + i] = nearest.index;
#   }
# }

# %%
chapter.try_edit(neighbours.operation, "all_pairs", "catalogue")

# %% tags=["remove-input"]
page.answer("Itself, at distance zero, so the check fails. (Ties go to the lowest index, so points that coincide all report the first of them.)")

# %% [markdown]
# To predict the kernel's time, count the instructions for one pair:
#
# - six for the squared distance: three subtractions, a multiplication and two fused multiply-adds;
# - two comparisons, with the best distance so far and with the point's own index;
# - two selections, to keep the distance and the index.
#
# That makes ten. Each of an SM's four schedulers issues at most one instruction per cycle, for 32 lanes, which gives a lower bound on the time.

# %%
# NBVAL_CHECK_OUTPUT
n, sms, clock = 2**16, 132, 1.98e9  # an H100 or H200 at its boost clock
instructions = 10 * n**2 / 32
print(f"{instructions / 1e9:.2f} billion warp instructions, at least {instructions / (4 * sms * clock) * 1e3:.2f} ms")

# %% tags=["remove-input"]
found = neighbours.profiled["uniform", "all_pairs"].counters
pairs = neighbours.profiled.arguments("uniform")["n"] ** 2
page.say(
    f"It takes {duration(neighbours['uniform', 'all_pairs'].p50)} on the {neighbours.gpu}. {neighbours.nsight} counts {32 * found['warp_instructions'] / pairs:.1f} instructions per pair, with the loads and the loop, "
    f"and the schedulers issue in {found['issue_percent']:.0f}% of their cycles."
)
page.screenshot(
    "nearest.ladder", "uniform", "all_pairs", "scheduler",
    alt="Nsight Compute's scheduler statistics for the all-pairs search: each scheduler has warps to choose from, and issues in most cycles.",
)  # fmt: skip

# %% [markdown]
# The extra instructions and the idle cycles account for the gap, and by the profiler's standards this is a healthy kernel. But no counter can tell us that the algorithm is wasteful. Almost every instruction is spent on two points that are far apart.
#
# ### A uniform grid
#
# A point's nearest neighbour is usually close by, so we should look only there. A *uniform grid* cuts the points' bounding box into about $n$ equal cells, and lists the points in each cell.
#
# The lists differ in length, so we store them as we stored the graph: end to end, with an array of offsets. Suppose that five points fall in cells 2, 0, 2, 1 and 2. The three cells hold 1, 1 and 3 points, so their lists begin at offsets 0, 1 and 2. Cell 2's points fill entries 2 to 4, in any order.
#
# Building the lists is a *counting sort*, made from parts that we already have:
#
# 1. **Count** the points of each cell with `atomicAdd`. The value that it returns is the point's *rank* within its cell: 0 for the first to arrive, 1 for the next, and so on. (The code keeps the cell and the rank together as a `ticket`.)
# 2. **Scan** the counts, which gives the offset of each cell's list.
# 3. **Scatter** each point to its cell's offset plus its rank.
#
# Every array's size is known beforehand, so the host never waits. [The boids](46_boids.ipynb) of a later chapter use the same code.


# %% tags=["claim", "remove-cell"]
def claim_all_pairs_is_bound_by_issue():
    """The extra instructions and the idle cycles account for the gap"""
    run = chapter.recording("nearest.ladder")
    found = run["uniform", "all_pairs"].counters
    assert 10 < 32 * found["warp_instructions"] / 2**32 < 12 and found["issue_percent"] > 70
    cycles = found["warp_instructions"] / (4 * 132) / (found["issue_percent"] / 100)
    assert cycles / found["clock_hz"] * 1e6 == chapter.approx(run["uniform", "all_pairs"].p50, rel=0.1)


# %% tags=["remove-input"]
page.source("irregular/grid", "binning.cu", folded=True)

# %% [markdown]
# A point first searches within a radius of one cell's width. That takes in its own cell and the 26 around it.
#
# This is not always enough. If the best candidate is further away than the radius, a nearer point may lie just outside the cells that were searched. So the point searches again, with the candidate's distance as the radius. The drawing shows such a case, in a plane. (If a point finds no candidate at all, it doubles the radius.)

# %% tags=["remove-input"]
page.show(widening())
page.source(NEAREST, "grid", "search")

# %% [markdown]
# The answer is therefore exact wherever the points lie. Ties go to the lowest index, so the order within a cell does not matter. With one point per cell, each one tests about 27 others and not $n$, so the work should grow as $n$ where that of all pairs grows as $n^2$.


# %% tags=["remove-input"]
def by_size(run):
    return {NEAREST.rung(rung).title: {int(n): median(samples) for n, samples in sizes.items()} for rung, sizes in run.data.items()}


page.show(figures.curves(scaling, by_size, "Nearest neighbours of uniform points", "points", "µs", log="xy", ticks=[4**5, 4**7, 4**9, 4**11]))
times(neighbours)

# %% [markdown]
# The grid's times include finding the box and building the lists. That is eight launches in all, so on a few thousand points the all-pairs kernel wins. From then on the gap widens with $n$.
#
# But compare the table's last two columns. The last has the same number of points, gathered into eight tight clumps. All pairs does not notice. On the grid, most cells are now empty and a few hold hundreds or thousands of points, so most of the advantage is gone.
#
# A uniform grid suits points of roughly uniform density. For other data there are trees, such as the k-d tree, which divide space finely only where the points are.
#
# ## Summary
#
# - When the data decides the work, count what must happen in sequence: the levels, and the longest task in each.
# - Cut unequal tasks into equal pieces. When there is little work between barriers, use one block and its cheap barrier.
# - Let the GPU decide when to stop, and keep the host from waiting.
# - Look for a regular kernel in disguise. Shortest paths is a matmul, k-means a histogram, and a grid a count, a scan and a scatter.
# - A kernel at its roof may still be the wrong algorithm.
#
# The last table sets our best rungs beside their baselines. All five operations beat their baselines. That is easy, because the baselines are plain PyTorch, which has no kernels of its own for such work. We have not run a specialist library such as cuGraph or cuML.


# %% tags=["claim", "remove-cell"]
def claim_each_operation_beats_pytorch():
    """All five operations beat their baselines."""
    for name in ["bfs", "bfs_grid", "shortest_paths", "kmeans", "nearest"]:
        run = chapter.recording(f"{name}.ladder")
        assert min(map(run.versus, run.cases)) > 1


def claim_clumps_cost_the_grid_and_not_all_pairs():
    """All pairs does not notice.
    most of the advantage is gone
    """
    run = chapter.recording("nearest.ladder")
    assert run["clumps", "all_pairs"].p50 == chapter.approx(run["uniform", "all_pairs"].p50, rel=0.05)
    assert run["clumps", "grid"].p50 > 10 * run["uniform", "grid"].p50


def claim_all_pairs_wins_only_on_few_points():
    """on a few thousand points the all-pairs kernel wins. From then on the gap widens with $n$."""
    data = chapter.recording("nearest.scaling").data
    gains = [median(samples) / median(data["grid"][n]) for n, samples in data["all_pairs"].items()]
    assert gains == sorted(gains) and gains[1] < 1 < gains[2]


# %% tags=["remove-input"]
compared = {"BFS": searches, "Maze": mazes, "Shortest paths": paths, "K-means": clusters, "Nearest": neighbours}
rows = [[f"{name}: {label(run, case).lower()}", duration(run.best(case).p50), f"{figure3(run.versus(case))}×"] for name, run in compared.items() for case in run.cases]
page.show(Table(["Case", "Our best", "Speed against PyTorch"], rows, [f"{origin}." for origin in dict.fromkeys(run.provenance for run in compared.values())]))

# %% [markdown]
# ## Exercises
#
# **1. Bottom-up BFS.** When the frontier is wide, it is cheaper for each unvisited vertex to look for a parent in it. Row `v` of `parents` lists the `degree` vertices with an edge to `v`, and the frontier is level 1. Set `out[v]` to 2 if `v` is unvisited (level −1) and has a parent in the frontier, and otherwise to `levels[v]`. Make at most 0.4 loads per edge.

# %% language="cuda"
# // Launch: grid=cdiv(n, 64), block=64
# __global__ void bottom_up(const int* parents, const int* levels, int* out, int n, int degree) {
#   // TODO
# }

# %%
kb.grade("bfs.bottom_up", bottom_up)  # noqa: F821

# %% tags=["remove-input"]
page.solution("bfs.bottom_up")

# %% [markdown]
# **2. A min-plus GEMV.** Set `out[i]` to the minimum over `k` of `lengths[i * n + k] + distances[k]`, with one warp per row and coalesced loads.

# %% language="cuda"
# // Launch: grid=n, block=32
# __global__ void relax(const float* lengths, const float* distances, float* out, int n) {
#   // TODO
# }

# %%
kb.grade("shortest_paths.relax", relax)  # noqa: F821

# %% tags=["remove-input"]
page.solution("shortest_paths.relax")

# %% [markdown]
# **3. Good news is rare.** Four of the ten instructions per pair keep track of the best so far. Yet among $n$ candidates in random order, the best improves only about $\ln n$ times. Write an all-pairs search that sets `out[i]` to the index of point `i`'s nearest neighbour, and updates its best only in a rare branch, guarded by `__any_sync`. Ties must still go to the lowest index, and a lone point gets −1.

# %% language="cuda"
# // Launch: grid=cdiv(n, 32), block=128
# __global__ void rarely(const float* points, int* out, int n) {
#   // TODO: a warp owns eight points; ask with __any_sync whether any lane has beaten the warp's best
# }

# %%
kb.grade("nearest.rarely", rarely)  # noqa: F821

# %% tags=["remove-input"]
page.solution("nearest.rarely")

# %% [markdown]
# **4. One barrier.** The search's rung 4, which stays in one block, has two barriers in its loop. What could go wrong without the first?

# %% tags=["remove-input"]
page.answer(
    "After the second barrier, every thread reads `tail` to learn where the level ends. Without the first, a fast warp could start the next level and move "
    "`tail` before a slow one had read it. The slow warp would take vertices of the level after for members of this one, and give their neighbours too low a level. "
    "The warps could also disagree on when to leave the loop."
)

# %% [markdown]
# **5. An outlier.** A million points fill a unit cube, and one more lies a thousand units away along each axis. How many pairs does the grid test, and how would you fix it?

# %% tags=["remove-input"]
page.answer(
    "The grid has 100 cells per side, each ten units wide, so the whole cube falls in one cell and all $10^{12}$ pairs are tested. "
    "Choose a box that holds most of the points, say from percentiles of a sample. The binning puts whatever lies outside into the nearest cell, so the search can stay exact, "
    "provided that its radius may grow beyond the box."
)

# %% [markdown]
# ## Further reading
#
# - Scott Beamer's [`bfs.cc`](https://github.com/sbeamer/gapbs/blob/master/src/bfs.cc), a direction-optimizing BFS for CPUs. It switches to exercise 1's bottom-up step on wide levels.
# - NVIDIA's [CUDA samples](https://github.com/NVIDIA/cuda-samples): `particles` builds a uniform grid for a particle simulation.

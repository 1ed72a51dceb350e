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
# # Timelines
#
# Nsight Compute looks inside one kernel. But a program can be slow when every one of its kernels is fast, because the GPU spends its time waiting: for a copy, or for the host to launch the next kernel. A *timeline* shows those waits. By the end of this chapter you will be able to:
#
# - record a timeline with `torch.profiler`, and read it;
# - overlap copies with kernels, using pinned memory and streams;
# - recognize launch gaps, and close them with a CUDA graph.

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

import kernelbook as kb
from kernelbook import chapter, page
from kernelbook.drawings.timelines import end_us, on_gpu, timeline
from kernelbook.figures.tables import Table, duration

live = chapter.begin(mode)

# %% [markdown]
# ## Recording one
#
# A timeline has a row for the host and rows for the GPU, with time running to the right. Each bar on the host's row is a call into CUDA. Each bar on the GPU's rows is a kernel or a copy. PyTorch's profiler collects both.

# %% tags=["remove-input"]
page.source("machine/timelines", "measure.py", "profile")

# %% [markdown]
# `record_function` gives a stretch of the host's time a name, so that you can find it among thousands of events. We run the program three times and keep the last, because the first pays for setting things up. Afterwards, `profiler.export_chrome_trace("trace.json")` saves a file that a trace viewer such as Perfetto opens. The pictures here are drawn from such files.
#
# Our program is a round trip. It copies 64 MiB to the GPU, runs a kernel on it and copies the result back.

# %% tags=["remove-input"]
page.source("machine/timelines", "measure.py", "round-trip")
page.source("machine/timelines", "iterate.cu", folded=True)

# %%
traced = chapter.measure("timelines.traces")

# %% tags=["remove-input"]
page.show(timeline(traced, "pageable", "A round trip from ordinary memory"))

# %% [markdown]
# ## Pinned memory
#
# The copies take most of the time. And look at the host's row: it is stuck inside each copy, although we asked for `non_blocking=True`.
#
# A copy is done by a *copy engine*, a part of the GPU that reads the host's memory directly. But ordinary memory is *pageable*: the operating system may move its pages at any moment. So the driver first copies the data, piece by piece, into a buffer of its own whose pages cannot move, and the host does that work.
#
# Memory whose pages cannot move is *pinned*. Ask for it yourself, with `pin_memory=True` in PyTorch or `cudaMallocHost` in C++, and the extra copy goes away. Here is the same program with pinned arrays, on the same scale.

# %% tags=["claim", "remove-cell"]
def claim_pageable_copies_dominate_and_block_the_host():
    """The copies take most of the time.
    it is stuck inside each copy
    """
    run = chapter.recording("timelines.traces")
    copies = sum(event["us"] for event in on_gpu(run, "pageable") if event["kind"] == "copy")
    calls = sum(event["us"] for event in run.data["traces"]["pageable"] if "Memcpy" in event["name"] and event["kind"] == "call")
    assert copies > 0.5 * end_us(on_gpu(run, "pageable")) and calls > 0.9 * copies

# %% tags=["remove-input"]
page.show(timeline(traced, "pinned", "The same from pinned memory", end_us(on_gpu(traced, "pageable"))))

# %% [markdown]
# The copies are much shorter. The host's calls have all but vanished: each one puts its work in a queue and returns. Pin only what you copy often, since pinning is slow and takes that memory away from the rest of the machine.
#
# ## Streams and overlap
#
# That queue is a *stream*. Work in one stream runs in order, each item after the previous one has finished. Work in
# different streams may run at the same time.
#
# Our three steps use three different parts of the GPU: one copy engine, the SMs, and another copy engine for the way
# back. In one stream, two of them are always idle. So cut the array into chunks, and give each chunk a stream. While
# one chunk is being computed, the next can be arriving and the previous one leaving.

# %% tags=["claim", "remove-cell"]
def claim_pinned_copies_are_shorter_and_do_not_block():
    """The copies are much shorter. The host's calls have all but vanished"""
    run = chapter.recording("timelines.traces")
    pageable, pinned = (sum(event["us"] for event in on_gpu(run, name) if event["kind"] == "copy") for name in ("pageable", "pinned"))
    calls = sum(event["us"] for event in run.data["traces"]["pinned"] if "Memcpy" in event["name"] and event["kind"] == "call")
    assert pinned < 0.7 * pageable and calls < 0.1 * pinned

# %% tags=["remove-input"]
page.source("machine/timelines", "measure.py", "overlapped")

# %% [markdown]
# How long should that take? Suppose that each step takes 8 ms on the whole array, so 24 ms in all. With eight chunks, a step takes 1 ms per chunk. The first chunk is back after 3 ms, and each of the other seven follows 1 ms later, which makes 10 ms.
#
# In general, let the three steps take $t_\text{in}$, $t_\text{kernel}$ and $t_\text{out}$ on the whole array. The first of $c$ chunks goes through all three, and the rest follow at the pace of the slowest step:
#
# $$t = \frac{t_\text{in} + t_\text{kernel} + t_\text{out}}{c} + \frac{c - 1}{c}\,\max(t_\text{in}, t_\text{kernel}, t_\text{out}).$$
#
# This is a *pipeline*. The same arithmetic returns inside a single kernel, when [loads overlap with arithmetic](15_sgemm.ipynb).

# %%
# NBVAL_CHECK_OUTPUT
def pipelined(steps, chunks):
    return sum(steps) / chunks + (chunks - 1) / chunks * max(steps)


print([pipelined([8, 8, 8], chunks) for chunks in (1, 2, 8, 64)])

# %% [markdown]
# Add chunks in the figure, and see the gain shrink with each. Then make the memory pageable.

# %% tags=["remove-input"]
page.play("streams")

# %% tags=["remove-input"]
page.show(timeline(traced, "overlapped", "Eight chunks on eight streams"))
steps = [event["us"] for event in on_gpu(traced, "pinned")]
rows = [[name, duration(end_us(on_gpu(traced, name)))] for name in ("pageable", "pinned", "overlapped")]
rows.append(["overlapped, predicted", duration(pipelined(steps, traced.data["chunks"]))])
page.show(Table(["Round trip", "Time"], rows, [traced.provenance]))

# %% [markdown]
# The staircase is the picture of a pipeline. Overlap makes the round trip faster, though not as fast as predicted. The formula assumes that the host queues each chunk in time, and here it does. It also assumes that a step keeps its speed while the others run. The kernels do, but the copies do not. Compare the first copy in, which runs alone, with the later ones: a copy in is slower while a copy out is running.
#
# The host must not touch a pinned array while a copy of it may still be in flight. Call `torch.cuda.synchronize()`, or wait for an event, before you read the result.
#
# ## Launch gaps
#
# Now a different program: twelve tiny kernels in a row, first launched one by one, and then recorded once as a *CUDA graph* and replayed.

# %% tags=["claim", "remove-cell"]
def claim_overlap_helps_less_than_predicted():
    """Overlap makes the round trip faster, though not as fast as predicted.
    the host queues each chunk in time, and here it does
    The kernels do, but the copies do not.
    a copy in is slower while a copy out is running
    """
    run = chapter.recording("timelines.traces")
    steps, chunks = [event["us"] for event in on_gpu(run, "pinned")], run.data["chunks"]
    ideal = sum(steps) / chunks + (chunks - 1) / chunks * max(steps)
    assert ideal < end_us(on_gpu(run, "overlapped")) < 0.8 * end_us(on_gpu(run, "pinned"))
    ins, kernels, outs = ([event for event in on_gpu(run, "overlapped") if word in event["name"]] for word in ("HtoD", "iterate", "DtoH"))
    assert end_us(ins) - ins[0]["start_us"] < 1.02 * sum(event["us"] for event in ins)
    assert all(event["us"] < 1.05 * steps[1] / chunks for event in kernels)
    assert min(event["us"] for event in ins if end_us([event]) > outs[0]["start_us"]) > 1.3 * ins[0]["us"]

# %% tags=["remove-input"]
page.source("machine/timelines", "measure.py", "graph")
scale = max(end_us(on_gpu(traced, name)) for name in ("launches", "graph"))
page.show(timeline(traced, "launches", "Twelve launches", scale))
page.show(timeline(traced, "graph", "One graph of twelve kernels", scale))


def gap_us(name):
    kernels = on_gpu(traced, name)
    return median(second["start_us"] - end_us([first]) for first, second in zip(kernels, kernels[1:], strict=False))  # noqa: RUF007


page.say(f"The median gap between two kernels is {gap_us('launches'):.1f} µs with separate launches, and {gap_us('graph'):.1f} µs in the graph.")

# %% [markdown]
# In this model, lengthen the kernel until the gaps close. Then shorten it again, and launch it as a graph.

# %% tags=["remove-input"]
page.play("launch_gaps")

# %% [markdown]
# In the first picture each kernel follows its own launch, and the GPU is idle for longer than it works. The program is *launch-bound*: making the kernels faster would change nothing. In the second, one call hands over all twelve, and they run almost back to back.
#
# The profiler itself makes each call slower, so these gaps are wider than they would be without it. Use a timeline to find where the time goes, and [a timer](04_memory.ipynb) to say how much.
#
# A graph repeats exactly what was captured, with the same addresses and sizes. To give it new inputs, copy them into the tensors that it was captured with.
#
# ## The same with Nsight Systems
#
# *Nsight Systems* is NVIDIA's timeline profiler. It works on any program, with or without PyTorch. Its named ranges are called *NVTX* ranges:
#
# ```python
# with torch.cuda.nvtx.range("program"):
#     program()
# ```
#
# ```sh
# nsys profile --trace=cuda,nvtx -o trace python program.py    # writes trace.nsys-rep
# nsys stats trace.nsys-rep                                    # totals by kernel, copy and call
# nsys-ui trace.nsys-rep                                       # the timeline
# ```
#
# We have not run these three commands; the traces on this page are from `torch.profiler`.
#
# ## Summary
#
# - Look at a timeline before you tune a kernel. If the GPU's rows are mostly empty, the kernel is not the problem.
# - A copy from pageable memory is slow and blocks the host. One from pinned memory is neither.
# - Chunks on separate streams form a pipeline, which runs at the pace of its slowest step.
# - Gaps between short kernels are the host's time. A CUDA graph removes most of it.
#
# ## Exercises
#
# **1. Where overlap stops.** A copy in takes 2 ms, the kernel 20 ms and the copy out 2 ms. What is the most that any number of chunks can gain?

# %% tags=["claim", "remove-cell"]
def claim_launches_leave_the_gpu_idle_and_a_graph_does_not():
    """the GPU is idle for longer than it works
    they run almost back to back
    """
    run = chapter.recording("timelines.traces")
    busy = {}
    for name in ("launches", "graph"):
        kernels = on_gpu(run, name)
        busy[name] = sum(event["us"] for event in kernels) / (end_us(kernels) - kernels[0]["start_us"])
    assert busy["launches"] < 0.5 < busy["graph"]

# %% tags=["remove-input"]
page.answer(f"The time falls from 24 ms towards 20, the slowest step, so the gain is at most {24 / 20}×. Eight chunks give {pipelined([2, 20, 2], 8)} ms.")

# %% [markdown]
# **2. One launch in place of twelve.** The best way to close a gap is to have no second launch. The function below applies $x/2 + 1$ twelve times, with a launch for each. Make it load and store each element only once.

# %% language="cuda"
# __global__ void halve_and_add(const float* x, float* out, int n) {
#   const int i = blockIdx.x * 128 + threadIdx.x;
#   if (i < n) out[i] = 0.5f * x[i] + 1.0f;
# }

# %%
def twelve_times(x):
    out = x.new_empty(x.shape)
    for step in range(12):  # TODO: one launch, and a loop in the kernel
        halve_and_add[kb.cdiv(len(x), 128), 128](out if step else x, out, len(x))  # noqa: F821
    return out


kb.grade("timelines.one_launch", twelve_times)

# %% tags=["remove-input"]
page.solution("timelines.one_launch")

# %% [markdown]
# ## Further reading
#
# - NVIDIA, Nsight Systems [User Guide](https://docs.nvidia.com/nsight-systems/2022.1/UserGuide/index.html), on profiling from the command line, and [Post-Collection Analysis Guide](https://docs.nvidia.com/nsight-systems/AnalysisGuide/index.html), on the reports that `nsys stats` prints.

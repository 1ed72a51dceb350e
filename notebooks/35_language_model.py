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
# # From a block to a model
#
# [The last chapter](34_llama_block.ipynb) built one transformer block. It takes vectors and returns vectors, and it has never written a word. What else does a language model need?
#
# Very little, and we have written most of it already. In this chapter we load a trained model, and have it answer a question with every kernel our own.
#
# By the end you will be able to:
#
# - follow a prompt through the tokenizer, the embedding, the layers, the logits and the sampler;
# - serve prompts of many lengths from a few CUDA graphs, and keep the GPU from waiting for the host;
# - count the bytes behind one token, and from them bound the tokens per second;
# - say what RoPE scaling changes;
# - tell rounding from a bug, and measure what quantization costs a trained model.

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

import numpy as np
import torch

import kernelbook as kb
from kernelbook import chapter, emulator, page
from kernelbook.drawings import language_model as drawings
from kernelbook.figures.tables import Table, duration, size
from kernelbook.kernels.transformers.language_model.config import LLAMA_1B, LLAMA_8B, TINY, Config
from kernelbook.kernels.transformers.language_model.generate import Generator
from kernelbook.kernels.transformers.language_model.measure import MODES, copy_share, versus_compile
from kernelbook.kernels.transformers.language_model.model import random_model, rope_frequencies
from kernelbook.kernels.transformers.language_model.op import ARGMAX, HEAD
from kernelbook.model import hardware

live = chapter.begin(mode)

# %% [markdown]
# ## The loop
#
# A language model does one thing. Given some text, it scores every piece of text that could come next. To write, we pick one of those pieces, add it to the text, and ask again. This is called *autoregressive* generation.

# %% tags=["remove-input"]
page.show(drawings.loop())

# %% [markdown]
# We will go down this picture with a real model, SmolLM2-135M-Instruct. It has Llama's architecture, and it is small enough for the emulator. You can run it yourself, with a GPU or without one:
#
# ```sh
# kernelbook generate HuggingFaceTB/SmolLM2-135M-Instruct --prompt "What is the capital of France?"
# ```
#
# That needs `pip install 'kernelbook[models]'`, and downloads the model; [the manual](../docs/generating.md) has the options. This chapter downloads nothing. It reads a record of that run, and its own cells use a tiny model with random weights.

# %%
truth = chapter.measure("language_model.truth")
smol, reply = Config(**truth.data["config"]), truth.data["runs"]["bf16"]

# %% tags=["remove-input"]
page.say(f"The model has {smol.layers} layers and a hidden size of {smol.hidden}. In the emulator, our kernels reply:\n\n> {reply['text']}")

# %% [markdown]
# ## Text becomes tokens
#
# A *tokenizer* cuts text into pieces from a fixed list, the *vocabulary*, and replaces each piece by its number. Those numbers are the tokens. A common word is one token, usually with the space before it. A rare word takes several.
#
# A model that was trained to chat also expects its input in a particular form, with special tokens to mark who is speaking. A *chat template*, which comes with the model, puts our question into that form. Here is all that the model is given, with a bar between tokens:

# %% tags=["remove-input"]
prompt = truth.data["prompt"]
page.listing("│".join(piece.replace("\n", "\\n\n") for _, piece in prompt).replace("\n│", "\n"))
page.say(f"That is {len(prompt)} tokens, from a vocabulary of {smol.vocabulary:,}. The first five are {', '.join(str(token) for token, _ in prompt[:5])}.")

# %% [markdown]
# The template added a system message, and ended by opening the assistant's turn. So the likeliest continuation is an answer. When the model has finished, it writes `<|im_end|>` itself. That is its *stop token*, and it ends our loop.
#
# None of this is arithmetic, so we leave it to the `transformers` library, on the host. Its *detokenizer* turns the reply's tokens back into text. A token may contain only some of a character's bytes, so a program that prints as it goes must wait until the character is whole.
#
# ## Tokens become vectors
#
# The *embedding* is a matrix with one row for each token of the vocabulary. A token's vector is simply its row. Reading rows by index is called a *gather*.
#
# Neighbouring tokens have unrelated rows, which sounds bad for coalescing. But each row is contiguous, and over a thousand bytes long even in SmolLM2. As long as a warp stays within a row, it uses every byte of every sector. You will write this kernel in the first exercise.
#
# ## The layers
#
# The vectors now pass through the transformer blocks, or *layers*, one after another. Each has its own weights and its own KV cache. For one new token, a layer is [the last chapter's `step`](34_llama_block.ipynb#attention-and-the-whole-step), which `decode_layer` calls, and the whole model is a loop.
#
# On its own, a step could not let its first GEMV [start early](34_llama_block.ipynb#starting-early), in case the kernel before it was writing the weights. Here we know that no kernel in the loop writes a weight or the sequence's length. `chained=True` tells the step so.

# %% tags=["remove-input"]
page.source(HEAD, "model.py", "decode")

# %% [markdown]
# The prompt takes the other path, the prefill, where all its tokens go through a layer together. [The last chapter's prefill](34_llama_block.ipynb#prefill) borrowed cuBLAS for its GEMMs. This one uses our own, and on Hopper their epilogues add the residual and apply SwiGLU. Here are [the block's two equations](34_llama_block.ipynb#one-block-two-jobs), written out:

# %% tags=["remove-input"]
page.source(HEAD, "model.py", "block")
page.source(HEAD, "model.py", folded=True)

# %% [markdown]
# ### RoPE scaling
#
# One detail of the layers differs from model to model. [RoPE](32_serving.ipynb#position-rope) treats a head as pairs of numbers, and turns each pair by an angle that grows with the token's position. The first pair turns by a radian per position, and each later pair turns more slowly, like the hands of a clock.
#
# Suppose that a model was trained on 8,192 positions, and we want it to read more. The fast pairs went round many times in training, so they have seen every angle. The slowest never finished one turn. At a later position they reach angles that the model has never met.
#
# *RoPE scaling* slows the pairs down, so that a longer text fits into the familiar angles. *Linear* scaling divides every frequency by one factor. But that also slows the fast pairs, which are the ones that tell neighbouring tokens apart.
#
# Llama 3.1 therefore treats the pairs differently. A pair that made more than four turns in the original 8,192 positions is left alone. One that made less than one turn is slowed by the whole factor, which is 8. Those between get a blend. In the plot, Llama 3.1's line crosses from the unscaled one to the linear one.

# %% tags=["remove-input"]
page.source(HEAD, "model.py", "rope")
original = LLAMA_8B.rope.original_context
scalings = {"unscaled": "default", "linear": "linear", "Llama 3.1": "llama3"}
frequencies = {name: rope_frequencies(LLAMA_8B._replace(rope=LLAMA_8B.rope._replace(kind=kind))) for name, kind in scalings.items()}
page.show(drawings.turns({name: (found * original / (2 * math.pi)).tolist() for name, found in frequencies.items()}, original))

# %% [markdown]
# Our kernels read their cosines and sines from a table, so scaling changes the table and no kernel. That makes it easy to overlook. With the wrong table nothing crashes, and a short prompt hardly changes, because only the slow pairs differ.
#
# ## Vectors become logits
#
# After the last layer comes one more RMSNorm, and one more matmul. Its matrix is the *LM head*, for "language model", and has nothing to do with attention's heads. It has a row for each token of the vocabulary. The dot product of that row with our vector is the token's *logit*.
#
# The LM head has the same shape as the embedding, and small models often use one matrix for both. They are said to have *tied embeddings*. That saves memory, but no traffic: the gather reads one row, and the LM head still reads them all.
#
# In a prefill we need logits only after the prompt's last token. So even there the LM head is a GEMV. As in the QKV GEMV, the RMSNorm is fused in: that is the `gemv_norm` that ends `decode`.
#
# ## Logits become a token
#
# Here are the largest logits for the first token of the reply. A softmax turns logits into probabilities, and dividing them first by a *temperature* controls how sharp the result is. For instance, if one logit is larger than another by 2, its token is $e^2 \approx 7$ times as likely. At a temperature of $T = 0.5$ the difference becomes 4, and the ratio 55.

# %% tags=["remove-input"]
words, logits = reply["likeliest"][0][:5], np.array(reply["likeliest_logits"][0][:5])
shares = [np.exp((logits - logits[0]) / temperature) for temperature in (0.5, 1, 2)]
rows = [[repr(word), f"{logits[i]:.2f}", *(f"{share[i] / share.sum():.1%}" for share in shares)] for i, word in enumerate(words)]
page.show(Table(["Token", "Logit", "T = 0.5", "T = 1", "T = 2"], rows, [f"Probabilities among these five alone. From {truth.provenance}."]))

# %% [markdown]
# *Greedy* decoding takes the largest logit. Llama 3 has 128,256 logits, too many for one thread block to search quickly. So each program of the kernel below searches a tile of 1,024. A second kernel, `advance`, picks among the tiles' winners.
#
# The same search can also draw a token at random. Divide each logit by $T$, and add the noise $-\ln(-\ln r)$, where $r$ is uniform between 0 and 1 and differs for every logit. Each token then comes out on top with exactly its softmax probability. This is the *Gumbel-max trick*, and it needs no sum and no sort. The kernel makes every $r$ from one random seed, `u`. Top-p sampling does need more, so it keeps [its own kernel](33_sampling.ipynb#top-p-sampling).
#
# **Try it.** The last tile is only partly full, and its load already says `other=0.0`. Delete the line that sets those places to −∞. For which logits is the answer now wrong?

# %% tags=["kernel-e96d9a"] magic_args="transformers/language_model/glue.py argmax" language="triton"
# @triton.jit
# def argmax_kernel(
#     logits: tl.tensor, temperature: tl.tensor, u: tl.tensor, scores: tl.tensor, candidates: tl.tensor,
#     vocabulary: int, TILE: tl.constexpr, PDL: tl.constexpr,
# ) -> None:  # fmt: skip
#     """A program owns TILE logits, and finds the first largest. A NaN or an infinity scores +inf, as token -1."""
#     launch_dependents(PDL)
#     tile = tl.program_id(0)
#     i = tile * TILE + tl.arange(0, TILE)
#     wait_for_primary(PDL)
#     x = tl.load(logits + i, i < vocabulary, other=0.0).to(tl.float32)
#     if temperature is not None:
#         x = x / tl.load(temperature) + gumbel(tl.load(u), i)
#     x = tl.where(tl.abs(x) < float("inf"), x, float("inf"))
#     x = tl.where(i < vocabulary, x, float("-inf"))
#     best = tl.max(x)
#     first = tl.min(tl.where(x == best, i, vocabulary))
#     tl.store(scores + tile, best)
#     tl.store(candidates + tile, tl.where(best < float("inf"), first, -1))

# %%
chapter.try_edit(ARGMAX, "tiles", "llama")

# %% tags=["remove-input"]
page.answer(
    "Whenever all the real logits of the last tile are negative, as they are in the check. A zero from past the end then wins that tile. If the other tiles' logits are negative too, the model writes a token that does not exist. "
    "Adding a constant to all the logits changes no probability, so nothing keeps a model's logits positive. The identity of a maximum is −∞, and not 0."
)

# %% [markdown]
# ### One graph per token
#
# A token takes six launches per layer, or five if the cache is so short that attention needs no merge. Four more surround the layers: the gather, the LM head, the search and `advance`. Python cannot issue those as fast as a GPU runs them, so we capture them all in [one CUDA graph](34_llama_block.ipynb#one-graph-for-every-length).
#
# A replay cannot be given new arguments. So whatever changes from token to token must live in DRAM, and a kernel must change it. That is the other job of `advance`. It stores the chosen token where the gather will look, adds one to the length, and fetches the next seed from a list that the host drew beforehand.
#
# The host needs the token too, to print it and to see whether it should stop. So `advance` also stores it in *pinned* host memory, which a kernel can write directly.
#
# Notice that the next replay needs nothing from the host. So the host launches it *before* it waits for the token, and the GPU always has work queued. If that token turns out to be the stop token, one step is wasted. Below, `written` is the pinned memory, and an event after each step tells the host that its token is there.

# %% tags=["remove-input"]
page.source(HEAD, "generate.py", "stream")
page.source(HEAD, "generate.py", folded=True)

# %% [markdown]
# ### A graph for the prompt
#
# Our block's prefill had no graph, so [the caller waited for Python](34_llama_block.ipynb#what-the-caller-sees) as well as for the GPU. A graph fixes its shapes, and we cannot afford one for every length of prompt. So we round the length up to a *bucket*: 32, 64, or a multiple of 128. A prompt of 100 tokens is padded at its end to 128.
#
# Padding costs little, since the GEMM works on whole tiles of rows anyway. Nor does it change the answer. The causal mask hides the padding from every real token, and decode steps overwrite the padding's keys and values before reading them.
#
# A bucket's graph is captured when it is first needed. Only one runs at a time, so they all share the memory for their activations. A prompt of more than 2,048 tokens goes through in chunks of that size, to bound that memory, and with no graph.
#
# There is also work to leave out. What do we need from the *last* layer? Later tokens need its keys and values, for the whole prompt. But its output feeds only the LM head, which wants only the last token. So for the whole prompt we run only that layer's QKV GEMM. Then the last token goes through the layer as a decode step. In a model of 16 layers, that saves nearly a sixteenth of the arithmetic.

# %% tags=["remove-input"]
page.source(HEAD, "model.py", "prefill")

# %% [markdown]
# ## The bytes behind a token
#
# Decode is memory-bound, so its cost is its bytes. One token must read every layer's weights, the LM head, and the keys and values of all the tokens so far.
#
# Let us count them for the tiny model. It has 2 layers, a hidden size of 64, 4 query heads and 2 KV heads of dimension 16, an MLP of width 128, and a vocabulary of 96. Every number takes two bytes.

# %%
# NBVAL_CHECK_OUTPUT
matrices = {"QKV": (4 + 2 * 2) * 16 * 64, "output": 64 * 4 * 16, "gate and up": 2 * 128 * 64, "down": 64 * 128}
layer_bytes, head_bytes = 2 * sum(matrices.values()), 2 * 96 * 64  # one layer, and the LM head
cache_bytes = 2 * (2 * 2 * 16)  # a key and a value for each KV head
print(f"matrices: 2 × {layer_bytes:,} + {head_bytes:,} = {2 * layer_bytes + head_bytes:,} bytes")
print(f"cache, with 8 tokens: 2 × 8 × {cache_bytes} = {2 * 8 * cache_bytes:,} bytes")

# %% [markdown]
# With so few tokens, the matrices are nearly all of it, so they are what we will check. We give the model a prompt of seven tokens, and have the emulator count the first decode step. With no merge, its two layers should make 2 × 5 + 4 = 14 launches.

# %%
model = random_model(TINY)
writer = Generator(model, capacity=10, decode=model.decode).generate([5, 95, 0, 17, 17, 60, 33], most=2)
first = next(writer)  # the prefill
with emulator.watch(count=True) as seen:
    second = next(writer)
print(f"tokens {first} and {second}; {len(seen.launches)} launches for the second")

# %% tags=["remove-input"]
def main_load(launch):
    """The bytes of the source line that loads most. In a GEMV, that is the one that loads the weights."""
    return max(counts.load_bytes for counts in launch.lines.values())


gemvs = [launch for launch in seen.launches if launch.kernel.startswith("gemv")]
predicted = {name: 2 * count for name, count in matrices.items()} | {"LM head": head_bytes}
rows = [[name, f"{expected:,}", f"{main_load(launch):,}", f"{launch.counts.load_bytes:,}"] for (name, expected), launch in zip(predicted.items(), gemvs[-5:], strict=True)]
page.show(Table(["GEMV", "Predicted", "Weights loaded", "All loads"], rows, ["Bytes, for the second layer and the LM head. Emulated."]))
assert sum(map(main_load, gemvs)) == 2 * layer_bytes + head_bytes

# %% [markdown]
# Every weight is loaded exactly once. The last column is larger, and we can account for that too. A thread block owns eight rows here. It also loads the input vector, which is as long as one row, and so adds an eighth. Where RMSNorm is fused in, its gains add another eighth. The epilogue loads a little more: the residual, or RoPE's table.
#
# That leaves 8,192 bytes of the QKV GEMV's loads. Its 16 blocks have 128 threads each, and every thread loads the sequence's length, which is 4 bytes.
#
# The emulator counts what threads ask for, and it has no caches. On a GPU, those repeated vectors are a few kilobytes that stay in L1 or L2. Only the weights and the KV cache need come from DRAM, so they are what we count.

# %% tags=["claim", "remove-cell"]
def claim_a_gemv_loads_its_weights_once_and_its_vectors_once_per_block():
    """Every weight is loaded exactly once.
    the input vector, which is as long as one row, and so adds an eighth. Where RMSNorm is fused in, its gains add another eighth.
    That leaves 8,192 bytes of the QKV GEMV's loads.
    """
    model = random_model(TINY)
    with emulator.watch(count=True) as seen:
        model.decode(torch.zeros(1, dtype=torch.int32), model.new_caches(10))
    gemvs = [launch for launch in seen.launches if launch.kernel.startswith("gemv")][-5:]
    assert 16 * 128 * 4 in [counts.load_bytes for counts in gemvs[0].lines.values()]
    for launch, matrix, vectors, length in zip(gemvs, [*model.layers[1].matrices, model.head], (2, 1, 2, 1, 2), (8192, 0, 0, 0, 0), strict=True):
        assert max(counts.load_bytes for counts in launch.lines.values()) == matrix.nbytes
        assert 0 <= launch.counts.load_bytes - length - matrix.nbytes * (1 + vectors / 8) < matrix.nbytes / 10


# %% [markdown]
# ### A bound on tokens per second
#
# No kernel can read those bytes faster than DRAM delivers them, so
#
# $$\text{tokens per second} \le \frac{\text{bandwidth}}{\text{bytes per token}}.$$
#
# Llama-3.2-1B has 1.24 billion weights, which is 2.47 GB in bf16. Its embeddings are tied, so a token reads every weight. An H100's datasheet gives 3,350 GB/s. So one sequence cannot pass about 1,350 tokens per second, however many FLOPs the GPU has. The KV cache lowers that a little. `Config.token_bytes` counts both, for any model:

# %%
# NBVAL_CHECK_OUTPUT
print("predicted upper bounds, with 2,048 tokens in the cache")
for name, config in (("Llama-3.2-1B", LLAMA_1B), ("Llama-3.1-8B", LLAMA_8B)):
    for weights in (None, "int8", "int4"):
        moved = config.token_bytes(2048, weights=weights)
        bounds = ", ".join(f"{gpu} {hardware.GPUS[gpu].bandwidth / moved:5,.0f}" for gpu in ("H100", "T4"))
        print(f"{name} {weights or '16-bit':6} {moved / 1e9:5.2f} GB per token; tokens/s: {bounds}")

# %% [markdown]
# With its untied embedding, the 8B model takes 16 GB in 16 bits, which would fill a T4's whole memory. There it must be quantized to run at all.
#
# Notice that INT4 does not cut the 1B model's bytes to a quarter. We quantize the layers and leave the LM head in 16 bits. With a vocabulary of 128,256, the LM head is a fifth of that model. Once the layers are in INT4, the LM head is about half of what a token reads.
#
# A real generation falls short of the bound, because DRAM never quite reaches its datasheet, and because time is lost between kernels. With a short cache, the 1B model's 16 layers make 16 × 5 + 4 = 84 launches per token, and its weights take a predicted 0.74 ms on an H100. So each microsecond lost per launch would add 11%.
#
# The 8B model has 32 layers, so it makes about twice the launches for six times the bytes. We should expect a small model to be the harder one to run at the speed of memory.

# %% tags=["claim", "remove-cell"]
def claim_the_head_and_the_launches_weigh_on_a_small_model():
    """the LM head is a fifth of that model. Once the layers are in INT4, the LM head is about half of what a token reads.
    the 1B model's 16 layers make 16 × 5 + 4 = 84 launches per token, and its weights take a predicted 0.74 ms on an H100. So each microsecond lost per launch would add 11%.
    about twice the launches for six times the bytes
    the 8B model takes 16 GB in 16 bits
    """
    head, small, large = 2 * LLAMA_1B.vocabulary * LLAMA_1B.hidden, LLAMA_1B.token_bytes(0), LLAMA_8B.token_bytes(0)
    assert head / small == chapter.approx(0.2, abs=0.02)
    assert head / LLAMA_1B.token_bytes(2048, weights="int4") == chapter.approx(0.5, abs=0.03)
    microseconds = small / hardware.GPUS["H100"].bandwidth * 1e6
    assert (5 * LLAMA_1B.layers + 4, round(microseconds, -1), round(84 / microseconds, 2)) == (84, 740, 0.11)
    assert round((6 * LLAMA_8B.layers + 4) / 84) == 2 and round(large / small) == 6
    assert round(LLAMA_8B.weight_bytes() / 1e9) == 16


# %% [markdown]
# ## How fast it is
#
# We time whole greedy generations by the host's clock, with every token reaching the host as it is made. The weights are random, but have the shapes of the two Llamas. The baseline is the same model under `torch.compile`, with or without max-autotune, whichever is faster. It too has CUDA graphs, and launches each step early.
#
# Compiling that baseline takes many minutes, so the 1B shape's figures come from the book's record even if you run live. To replace that record with one from your GPU, run `kernelbook record language_model.1b --force`. The 8B shape has no such baseline, so a live run does time it.
#
# The tables have one more contender. The *persistent kernel* runs all the layers in one launch. `kernelbook generate` uses it where it can, and [a later chapter](37_last_microseconds.ipynb) builds it.

# %%
small = chapter.recording("language_model.1b")
large, head = chapter.measure_together("language_model.8b", "lm_head.speed")

# %% tags=["remove-input"]
def token_us(run, case, name):
    found = run.data["cases"][case]
    return median(found["times"][name]["rest_us"]) / (found["new"] - 1)


def token_row(run, case, name, title):
    each, share = token_us(run, case, name), copy_share(run, case, name)
    of_datasheet = f"{share * run.b_copy / run.spec.bandwidth:.0%}" if run.spec else "unknown"
    return [title, duration(each), f"{1e6 / each:,.0f}", f"{share:.1%}", of_datasheet]


compiled = max(MODES, key=lambda name: copy_share(small, "32+128", name))
titles = {compiled: "torch.compile", "launches": "this chapter", "ours": "persistent"}
for shape, run, case in (("1B", small, "32+128"), ("8B", large, "2048+128")):
    found = run.data["cases"][case]
    rows = [token_row(run, case, name, title) for name, title in titles.items() if name in found["times"]]
    note = f"{found['new']} new tokens in bf16, after a prompt of {found['prompt']:,}. {run.provenance}."
    fallback = ["Where the persistent kernel cannot run, its row repeats this chapter's kernels."] if live else []
    page.show(Table([f"The {shape} shape", "Per token", "Tokens/s", "Of B_copy", "Of datasheet"], rows, [note, *fallback]))
page.say(
    f"In the 1B shape's record, this chapter's kernels write at {versus_compile(small, '32+128', 'rest_us', 'launches'):.2f}× the speed of `torch.compile`, "
    f"and the persistent kernel at {versus_compile(small, '32+128', 'rest_us'):.2f}×."
)

# %% [markdown]
# On the book's GPU, this chapter's kernels bring the large model closer to the speed of memory than the small one, as predicted. The persistent kernel closes that gap.
#
# For scale, [Hazy Research reported](https://hazyresearch.stanford.edu/blog/2025-05-27-no-bubbles) 78% of an H100's bandwidth from their persistent kernel in May 2025, and at most 50% from the serving engines vLLM and SGLang. They too ran Llama-3.2-1B in bf16, for 128 tokens after 32. Their percentages are of the datasheet, like our last column, where both of our 1B rows are higher. That is only a rough guide: we have run none of those programs on our GPU.

# %% tags=["claim", "remove-cell"]
def claim_the_large_model_comes_closer_and_the_small_one_passes_the_published_figure():
    """this chapter's kernels bring the large model closer to the speed of memory than the small one
    The persistent kernel closes that gap.
    our last column, where both of our 1B rows are higher
    """
    small, large = map(chapter.recording, ("language_model.1b", "language_model.8b"))
    gaps = {name: copy_share(large, "2048+128", name) - copy_share(small, "32+128", name) for name in ("launches", "ours")}
    assert gaps["launches"] > 0.03 and abs(gaps["ours"]) < 0.01
    for name in gaps:
        assert copy_share(small, "32+128", name) * small.b_copy > 0.78 * hardware.GPUS["H100"].bandwidth


# %% [markdown]
# ### Faster than a copy
#
# On the book's GPU, the persistent kernel keeps up with $B_\text{copy}$, the bandwidth that we measure with a large copy. That seems to leave no time for anything but reading. Have we miscounted the bytes, or is a cache supplying them? The LM head lets us check, since it is one long launch that Nsight can measure alone:

# %% tags=["remove-input"]
profiled = head.profiled
fused = profiled["1b", "fused"]
counters = fused.counters
rows = [[size(fused.least_bytes), size(counters["dram_read_bytes"]), f"{counters['dram_percent']:.0f}%", duration(fused.p50), f"{profiled.copy_share('1b', 'fused'):.1%}"]]
page.show(Table(["Bytes by hand", "Read from DRAM", "DRAM busy", "Time", "Of B_copy"], rows, [f"The 1B shape's last norm and LM head, in fp16, from a cold cache. The time is by the book's timer, so Nsight's own differs a little. {profiled.provenance}."]))
if profiled is not head:
    page.say(f"On your GPU it takes {duration(head['1b', 'fused'].p50)}, at {head.copy_share('1b', 'fused'):.1%} of that GPU's B_copy.")
page.screenshot(
    "lm_head.speed", "1b", "fused", "speed_of_light",
    alt="Nsight Compute's speed of light panel for the LM head. Memory throughput is close to its peak, and far above compute throughput.",
)  # fmt: skip

# %% [markdown]
# DRAM really delivers the whole matrix, and the vectors that every block reloads add nothing to that. So the count is right, and no cache is helping. Yet on the book's GPU this GEMV passes $B_\text{copy}$, and is faster per byte than any whole model.
#
# The likely reason is that half of a copy's bytes are writes. DRAM loses time whenever it switches between reading and writing, which is called *bus turnaround*. Decode writes almost nothing, so it seldom pays that cost. The datasheet's bandwidth is the true limit, and nothing here passes it.
#
# The LM head also shows what a token would cost with no boundaries between kernels. Suppose that all of a token's bytes came at its rate, and charge the rest of the time to the launches. The two times must come from the same kind of GPU, so this table uses only the book's records.

# %% tags=["remove-input"]
rows, book_large, book_head = [], chapter.recording("language_model.8b"), chapter.recording("lm_head.speed")
for shape, run, case, launches in (("1B", small, "32+128", 5 * LLAMA_1B.layers + 4), ("8B", book_large, "2048+128", 6 * LLAMA_8B.layers + 4)):
    if run.gpu != book_head.gpu:  # a reader has recorded it again
        continue
    found, each = run.data["cases"][case], token_us(run, case, "launches")
    reading = found["rest_bytes"] / (found["new"] - 1) / book_head["1b", "fused"].byte_rate * 1e6
    rows.append([shape, duration(reading), duration(each), launches, f"{(each - reading) / launches:.1f} µs"])
page.show(Table(["Shape", "At the LM head's rate", "Measured", "Launches", "Lost per launch"], rows, [f"One token, with this chapter's kernels. The LM head was timed in a separate run, so the last column is rough. {book_head.provenance}."]))

# %% [markdown]
# Both models lose about a microsecond per launch. The small one suffers more mainly because its launches are shorter.

# %% tags=["claim", "remove-cell"]
def claim_reads_alone_pass_a_copy_and_not_the_datasheet():
    """DRAM really delivers the whole matrix, and the vectors that every block reloads add nothing to that.
    is faster per byte than any whole model
    The datasheet's bandwidth is the true limit, and nothing here passes it.
    """
    small, large, head = map(chapter.recording, ("language_model.1b", "language_model.8b", "lm_head.speed"))
    fused = head["1b", "fused"]
    assert fused.counters["dram_read_bytes"] == chapter.approx(fused.least_bytes, rel=0.01)
    shares = [copy_share(run, case, name) for run, case in ((small, "32+128"), (large, "2048+128")) for name in ("launches", "ours")]
    assert 1 < max(shares) < head.copy_share("1b", "fused") < head.spec.bandwidth / head.b_copy


def claim_a_launch_costs_both_models_about_the_same():
    """Both models lose about a microsecond per launch."""
    rate = chapter.recording("lm_head.speed")["1b", "fused"].byte_rate
    for shape, case, launches in (("1b", "32+128", 5 * LLAMA_1B.layers + 4), ("8b", "2048+128", 6 * LLAMA_8B.layers + 4)):
        found = chapter.recording(f"language_model.{shape}").data["cases"][case]
        lost = median(found["times"]["launches"]["rest_us"]) - found["rest_bytes"] / rate * 1e6
        assert 0.8 < lost / (found["new"] - 1) / launches < 1.2


# %% [markdown]
# ### The first token
#
# We time the first token by the host's clock, starting from a prompt that is already tokenized. The baseline has a graph here too.

# %% tags=["remove-input"]
rows = []
for case, found in small.data["cases"].items():
    times = {name: median(samples["first_us"]) for name, samples in found["times"].items()}
    rows.append([f"{found['prompt']:,}", duration(min(times[name] for name in MODES)), duration(times["ours"]), f"{versus_compile(small, case, 'first_us'):.2f}×"])
note = f"The 1B shape, once the graphs have been captured. The first row comes from the generations above, and the others from generations of one token. {small.provenance}."
page.show(Table(["Prompt", "torch.compile", "Ours", "Speed-up"], rows, [note]))

# %% [markdown]
# We win at 128 tokens and at 2,048. Fused epilogues and a shorter last layer both save us work, though we have not timed them separately. Sixteen times the tokens take far less than sixteen times as long, because even a short prompt must read every weight.
#
# At 32 tokens we are slightly behind, and slower than we are at 128. The likely cause is that a prompt this short uses a different matmul kernel. It has no fused epilogues, so each layer needs more launches.

# %% tags=["claim", "remove-cell"]
def claim_our_first_token_comes_sooner_except_after_the_shortest_prompt():
    """We win at 128 tokens and at 2,048.
    Sixteen times the tokens take far less than sixteen times as long
    At 32 tokens we are slightly behind, and slower than we are at 128.
    """
    small = chapter.recording("language_model.1b")
    assert min(versus_compile(small, case, "first_us") for case in ("128+1", "2048+1")) > 1.05
    assert 0.95 < versus_compile(small, "32+128", "first_us") < 1
    shortest, short, long = (median(small.data["cases"][case]["times"]["ours"]["first_us"]) for case in ("32+128", "128+1", "2048+1"))
    assert short < shortest and long < 8 * short


# %% [markdown]
# ## Is it the same model?
#
# A sensible reply is weak evidence, because a model with a small bug can still write fluently. So we compare our logits with those of `transformers`, which runs the same weights in fp32, at every token of the reply.
#
# They cannot be equal, since we round to 16 bits after every kernel. How large an error can rounding explain? As a yardstick, we run `transformers` in 16 bits too. Both errors are measured from its fp32 logits.
#
# The first table is for SmolLM2's *trained* weights, in the emulator. The second is for *random* weights in Llama's shapes, on a GPU, through the graphs and, on Hopper, the persistent kernel.

# %%
agreement = chapter.measure("language_model.agreement")

# %% tags=["remove-input"]
rows = [
    [name.replace("on a T4", "(T4 code)"), f"{run['error_rms']:.3f}", f"{run['their_error_rms']:.3f}", "same" if run["tokens"] == run["their_tokens"] else "differ", run["text"]]
    for name, run in truth.data["runs"].items()
]
note = f"RMS error of the logits, whose own RMS is {reply['logits_rms']:.1f}. The INT8 model computes in bf16, and the INT4 model in fp16. In those two rows, transformers is given the same quantized weights. From {truth.provenance}."
page.show(Table(["Run", "Our error", "Theirs in 16 bits", "Greedy tokens", "Reply"], rows, [note]))
rows = [
    [shape.upper(), f"{run['prompt']:,}", f"{run['error_rms']:.3f}", f"{run['their_error_rms']:.3f}", f"{run['same_tokens']} of {run['new']}"]
    for shape, run in agreement.data.items()
]
page.show(Table(["Shape", "Prompt", "Our error", "Theirs in 16 bits", "Same token"], rows, [f"In bf16. These logits have an RMS of {agreement.data['1b']['logits_rms']:.1f}. {agreement.provenance}."]))

# %% [markdown]
# Our error is of the same size as theirs, and with trained weights the greedy tokens are the same. That need not last. When two logits nearly tie, rounding can pick the other token, as it did once for the 8B shape on the book's GPU. From there on, two models left to themselves would write different texts. So we feed both the same tokens, and compare their logits.
#
# The two runs that compute in fp16 have the smaller errors, because fp16 has three more bits of mantissa than bf16. It pays for them in range: its largest number is 65,504. Some models' activations pass that, and a T4 has no bf16 to fall back on. An overflow reaches the logits as a NaN or an infinity, so our sampler reports it, and generation stops with an error.

# %% tags=["claim", "remove-cell"]
def claim_we_differ_from_transformers_by_rounding():
    """Our error is of the same size as theirs, and with trained weights the greedy tokens are the same.
    rounding can pick the other token, as it did once for the 8B shape on the book's GPU
    The two runs that compute in fp16 have the smaller errors
    """
    runs = chapter.recording("language_model.truth").data["runs"]
    assert all(0.33 < run["error_rms"] / run["their_error_rms"] < 2 and run["tokens"] == run["their_tokens"] for run in runs.values())
    assert all(0.33 < run["error_rms"] / run["their_error_rms"] < 2 for run in chapter.recording("language_model.agreement").data.values())
    large = chapter.recording("language_model.agreement").data["8b"]
    assert large["same_tokens"] == large["new"] - 1
    assert max(runs[name]["error_rms"] for name in ("fp16 on a T4", "INT4")) < min(runs[name]["error_rms"] for name in ("bf16", "INT8")) / 3


# %% [markdown]
# ## What quantization costs
#
# In the INT8 and INT4 rows, both sides had the same quantized weights. So those rows show that our kernels multiply correctly, but not that those weights are still a good model.
#
# Our INT8 weights have one scale per row, as in [the last chapter](34_llama_block.ipynb#moving-along-the-roofline). [INT4](23_quantized_sparse.ipynb#four-bit-weights) has only 16 levels, so it gives each small group of weights a scale of its own. The levels are the integers from −8 to 7. We choose the scale so that the group's weight of largest magnitude becomes −8. If that weight is positive, the scale is negative. Each weight is divided by the scale, and goes to the nearest level.
#
# Take the group 0.40, −0.13, 0.02 and 0.26. Its scale is 0.40 / −8 = −0.05, so the levels are −8, 3, 0 and −5. They stand for 0.40, −0.15, 0 and 0.25. This method is called *round to nearest*.
#
# To see the damage, we feed a fixed text to the original model and to the quantized one. At each position, each gives probabilities for the next token: call them $p$ and $q$. There are three usual measures.
#
# - *Perplexity* asks how surprised a model is by the text. At each position, take the probability that it gave to the token that really came next. Average the negative logarithms of those, and raise $e$ to that power. A perplexity of 40 is like choosing blindly among 40 tokens.
# - *KL divergence* asks how far the model has moved from the original. It is $\sum_i p_i \ln (p_i / q_i)$, averaged over the positions, and it is zero only if nothing has changed.
# - *Top-1 agreement* is the fraction of positions at which both would choose the same token greedily.

# %%
quality = chapter.measure("language_model.quality")

# %% tags=["remove-input"]
rows = [[name, size(found["bytes"]), f"{found['perplexity']:.1f}", f"{found['kl']:.4f}", f"{found['top_1']:.1%}"] for name, found in quality.data["weights"].items()]
note = (
    f"SmolLM2-135M-Instruct on {quality.data['tokens']} tokens of this book's prose, with INT4 in groups of {quality.data['group']}. "
    f"Computed in fp32 by PyTorch, from exactly the weights that our kernels use. {quality.provenance}."
)
page.show(Table(["Weights", "Size", "Perplexity", "KL", "Top-1 agreement"], rows, [note]))

# %% [markdown]
# INT8 loses almost nothing. INT4 loses a good deal: it changes the likeliest token at more than a quarter of the positions. Yet it still named the capital of France, which shows how little one good answer proves.
#
# Do not carry these figures over to other models. They come from one small model and one short text, and round to nearest is the simplest method. Methods such as GPTQ use sample text to choose each weight's level better, in the same number of bits.

# %% tags=["claim", "remove-cell"]
def claim_int8_costs_little_and_int4_much():
    """INT8 loses almost nothing. INT4 loses a good deal: it changes the likeliest token at more than a quarter of the positions. Yet it still named the capital of France"""
    found = chapter.recording("language_model.quality").data["weights"]
    assert found["INT8"]["perplexity"] < 1.01 * found["bf16"]["perplexity"] and found["INT4"]["top_1"] < 0.75
    assert "Paris" in chapter.recording("language_model.truth").data["runs"]["INT4"]["text"]


# %% [markdown]
# And what does it buy? Here is the 1B shape with each kind of weight, and with each way of sampling. On Hopper the bf16 rows use the persistent kernel, which cannot read quantized weights.

# %%
choices = chapter.measure("language_model.choices")

# %% tags=["remove-input"]
titles = {"greedy": "bf16, greedy", "sampled": "bf16, Gumbel-max", "top-p": "bf16, top-p of 0.9", "int8": "INT8, greedy", "int4": "INT4, greedy"}
steps = choices.data["new"] - 1
rows = [[titles[name], size(found["rest_bytes"] / steps), duration(median(found["rest_us"]) / steps)] for name, found in choices.data["choices"].items()]
page.show(Table(["Decode", "Bytes per token", "Time per token"], rows, [f"Random weights, through the same code as the generate command. {choices.provenance}."]))

# %% [markdown]
# On the book's GPU, the time falls by much less than the bytes do, so the quantized models lose time elsewhere. Without the persistent kernel, INT8 pays for all 84 launches again. But at a microsecond each, they explain under half of the time that it loses. It must also convert every weight from an integer. We have profiled neither quantized model.
#
# INT4 takes about as long as INT8, so here it only saves memory. Its GEMVs have no fused epilogues, which at least doubles the launches, and they do not start early.
#
# Gumbel-max is as fast as greedy. Top-p is not: it runs on one SM, and a random model's logits are so alike that it can prune few tokens.

# %% tags=["claim", "remove-cell"]
def claim_fewer_bytes_buy_less_than_their_share_and_only_a_nucleus_costs_time():
    """the time falls by much less than the bytes do
    at a microsecond each, they explain under half of the time that it loses
    INT4 takes about as long as INT8, so here it only saves memory.
    Gumbel-max is as fast as greedy. Top-p is not
    """
    found = chapter.recording("language_model.choices").data["choices"]
    times = {name: median(way["rest_us"]) / median(found["greedy"]["rest_us"]) for name, way in found.items()}
    assert all(1.15 * found[name]["rest_bytes"] / found["greedy"]["rest_bytes"] < times[name] < 1 for name in ("int8", "int4"))
    steps, rate = chapter.recording("language_model.choices").data["new"] - 1, chapter.recording("lm_head.speed")["1b", "fused"].byte_rate
    assert (median(found["int8"]["rest_us"]) - found["int8"]["rest_bytes"] / rate * 1e6) / steps / 2 > 84
    assert times["int4"] == chapter.approx(times["int8"], rel=0.01)
    assert times["sampled"] < 1.01 and times["top-p"] > 1.05


# %% [markdown]
# ## Summary
#
# - A model is a gather, a stack of blocks, a norm and an LM head. A tokenizer comes before it, and a sampler after it.
# - With the token, the length and the seeds in DRAM, one CUDA graph makes a whole token, and the host can launch it early.
# - Prompts are padded to a few buckets, each with a graph. Only their last token needs all of the last layer.
# - A token reads every weight once, so bandwidth over bytes bounds the tokens per second. In a small model the LM head and the launches matter too.
# - Decode hardly writes, so it can pass $B_\text{copy}$. It cannot pass the datasheet.
# - RoPE scaling changes a table, and no kernel.
# - Judge kernels by their logits, with the reference's own rounding as the yardstick. Judge quantization by perplexity and KL divergence.
#
# All of this serves one sequence. [The next chapter](36_paged_attention.ipynb) shares each read of the weights among many.

# %% [markdown]
# ## Exercises
#
# **1. A gather in CUDA.** One warp copies one token's row of an fp32 table. `hidden` is a multiple of 4, and the tensors are aligned to 16 bytes. A row of 512 floats must take at most four store requests.

# %% language="cuda"
# // Launch: grid=length, block=32
# __global__ void look_up(const float* table, const int* tokens, float* out, int hidden) {
#   // TODO: row blockIdx.x of out is the table's row for that token
# }

# %%
kb.grade("language_model.look_up", look_up)  # noqa: F821

# %% tags=["remove-input"]
page.solution("language_model.look_up")

# %% [markdown]
# **2. Round to nearest.** One warp owns a group of 32 weights. Replace each by the number that its INT4 level stands for, as in [the example above](#what-quantization-costs). The warp may make only one load request.

# %% language="cuda"
# // Launch: grid=groups, block=32
# __global__ void round_to_int4(const float* w, float* out) {
#   const int i = 32 * blockIdx.x + threadIdx.x;
#   // TODO: find the group's scale, and then this weight's level
#   out[i] = w[i];
# }

# %%
kb.grade("language_model.round_to_int4", round_to_int4)  # noqa: F821

# %% tags=["remove-input"]
page.solution("language_model.round_to_int4")

# %% [markdown]
# **3. KL divergence in one pass.** Each row of `a` and `b` holds two models' logits, whose softmaxes are $p$ and $q$. Compute each row's KL divergence, reading every logit only once. Some logits are too large for `expf`. Start on paper, by writing $\ln p_i$ as a logit minus a log-sum-exp.

# %% language="cuda"
# // Launch: grid=rows, block=32
# __global__ void divergence(const float* a, const float* b, float* out, int vocabulary) {
#   // TODO: out[blockIdx.x] is the sum of p (ln p - ln q) over that row
# }

# %%
kb.grade("language_model.divergence", divergence)  # noqa: F821

# %% tags=["remove-input"]
page.solution("language_model.divergence")

# %% [markdown]
# **4. A long conversation.** Llama-3.2-1B has 16 layers, each with 8 KV heads of dimension 64. In bf16, how long must a sequence be for the bound on tokens per second to fall to half of what it is with an empty cache? At that length, by what factor would INT4 weights raise the bound?

# %% tags=["remove-input"]
length = round(LLAMA_1B.token_bytes(0) / LLAMA_1B.cache_bytes(1))
page.answer(
    f"Each cached token adds a key and a value, of 64 two-byte numbers, for each KV head of each layer: 16 × 8 × 2 × 64 × 2 = {LLAMA_1B.cache_bytes(1):,} bytes. The cache equals the weights at about {round(length, -3):,} tokens, which is within the model's context of {LLAMA_1B.context:,}. "
    f"INT4 then raises the bound only {LLAMA_1B.token_bytes(length) / LLAMA_1B.token_bytes(length, weights='int4'):.1f} times, since it leaves the cache as it is."
)

# %% [markdown]
# ## Further reading
#
# - PyTorch's [gpt-fast](https://github.com/pytorch-labs/gpt-fast) is a whole Llama in under a thousand lines of Python. Its README gives tokens per second and bandwidth with 16-bit, 8-bit and 4-bit weights: set them beside our bound.
# - Hazy Research's [Look Ma, No Bubbles!](https://hazyresearch.stanford.edu/blog/2025-05-27-no-bubbles) works out the same bound for Llama-3.2-1B, and explains what a hundred launches per token cost.
# - Hugging Face's guide to [chat templates](https://huggingface.co/docs/transformers/main/chat_templating) shows how differently models expect the same conversation to be written, and how a template is made.
# - The [GPTQ repository](https://github.com/IST-DASLab/gptq) has scripts that measure perplexity for round to nearest and for GPTQ, on models of many sizes.
